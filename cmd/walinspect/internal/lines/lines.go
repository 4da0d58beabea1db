// Package lines splits text, however it was saved, into batches of lines.
package lines

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrTooLong reports a line past the limit.
var ErrTooLong = errors.New("the line is too long")

// A batch is small enough to stay in the processor's cache on its way to the log.
const (
	readSize = 256 << 10
	maxLines = 4096
)

// Read passes the lines of r to emit, without their endings or a byte-order mark. They
// are valid until emit returns. Every whole line is passed on before Read waits for more
// input or returns an error.
func Read(r io.Reader, limit int, emit func(lines [][]byte) error) error {
	b := &batcher{source: r, emit: emit}
	text := decode(bufio.NewReaderSize(b, readSize))
	for {
		part, err := text.ReadSlice('\n')
		b.text = append(b.text, part...)
		line := b.text[b.start:]
		if err == nil {
			line = bytes.TrimSuffix(line[:len(line)-1], []byte("\r"))
		}
		unfinished := err != nil && errors.Is(err, bufio.ErrBufferFull)
		switch {
		case len(line) > limit && (!unfinished || len(line) > limit+len("\r")):
			return b.finish(fmt.Errorf("%w: the limit is %d bytes", ErrTooLong, limit))
		case err == nil:
			b.add(line)
		case unfinished:
		case errors.Is(err, io.EOF):
			if len(line) > 0 {
				b.add(line)
			}
			return b.finish(nil)
		default:
			return b.finish(err)
		}
	}
}

// decode leaves out the decoder where no mark can start, since that waits for three
// bytes, and would hold back a shorter first line from a pipe.
func decode(raw *bufio.Reader) *bufio.Reader {
	if first, _ := raw.Peek(1); len(first) == 0 || first[0] < 0xEF {
		return raw
	}
	return bufio.NewReader(transform.NewReader(raw, unicode.BOMOverride(transform.Nop)))
}

// batcher gathers lines. It also stands between the buffers and the source, where it
// learns that the buffers hold no more.
type batcher struct {
	source io.Reader
	emit   func([][]byte) error
	err    error // of the source or of emit; it ends the input

	lines [][]byte
	text  []byte // the lines, and from start on an unfinished one
	start int
}

func (b *batcher) Read(p []byte) (n int, _ error) {
	if b.err == nil {
		b.flush()
	}
	if b.err == nil {
		n, b.err = b.source.Read(p)
	}
	return n, b.err
}

func (b *batcher) add(line []byte) {
	if b.lines, b.start = append(b.lines, line), len(b.text); len(b.lines) == maxLines {
		b.flush()
	}
}

func (b *batcher) flush() {
	if len(b.lines) == 0 {
		return
	}
	if err := b.emit(b.lines); err != nil {
		b.err, b.emit = err, func([][]byte) error { return err }
	}
	b.lines, b.text, b.start = b.lines[:0], append(b.text[:0], b.text[b.start:]...), 0
}

// finish returns the error that came first in the input.
func (b *batcher) finish(err error) error {
	if b.flush(); b.err != nil && !errors.Is(b.err, io.EOF) {
		return b.err
	}
	return err
}
