package main

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"time"
)

const (
	// These keep a transaction small beside the queue.
	readSize = 64 << 10
	maxLines = 1000
	// maxLine is where a longer line is cut into several events.
	maxLine = 1 << 20
	// checkSize is how many bytes before a position vouch for it.
	checkSize = 1 << 10
)

// position is how far a file has been stored. The size alone would miss a file that
// was truncated and has grown again, or a new one that got a deleted one's id.
type position struct {
	Offset int64
	Check  uint32 // of the bytes before Offset
}

func (p position) encode() []byte {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(nil, uint64(p.Offset)), p.Check)
}

// decodePosition returns the start of the file if nothing is stored.
func decodePosition(stored []byte) (p position) {
	_, _ = binary.Decode(stored, binary.LittleEndian, &p)
	return p
}

// logFile is a file that is followed. It stays open, and so readable, whatever
// becomes of its name.
type logFile struct {
	*os.File
	id       string
	path     string // where it was last seen
	at       position
	size     int64
	modified time.Time
	active   time.Time // when it last changed its size or matched a pattern
}

// window reads up to n bytes from a position, and the bytes before that vouch for
// it. One read gets both, so a truncation cannot come between them.
func (f *logFile) window(at position, n int64) (data []byte, before int, valid bool, err error) {
	before = int(min(at.Offset, checkSize))
	data = make([]byte, int64(before)+n)
	got, err := f.ReadAt(data, at.Offset-int64(before))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, 0, false, err
	}
	return data[:got], before, got >= before && crc32.ChecksumIEEE(data[:before]) == at.Check, nil
}

// resumes reports whether the file is the one that its position was stored for.
func (f *logFile) resumes() bool {
	_, before, valid, _ := f.window(f.at, 0)
	return valid && before > 0
}

// read returns the next lines and the position after them, which is the start of
// the file if that was truncated. A last line without its newline waits for it,
// unless the file is final.
func (f *logFile) read(final bool) (lines [][]byte, next position, err error) {
	at, n := f.at, min(max(f.size-f.at.Offset, 0), readSize)
	for {
		data, before, valid, err := f.window(at, n)
		if err != nil {
			return nil, at, err
		}
		if !valid {
			at, n = position{}, min(f.size, readSize)
			continue
		}
		format := formatOf(f)
		text, atEnd := data[before:], at.Offset+n >= f.size
		if end := format.wholeLines(text); end > 0 {
			text = text[:end]
		} else if !atEnd && n < maxLine {
			n = min(2*n, maxLine, f.size-at.Offset)
			continue
		} else if len(text) < maxLine && !final {
			text = nil
		}
		end := before + len(text)
		next = position{Offset: at.Offset + int64(len(text)), Check: crc32.ChecksumIEEE(data[max(end-checkSize, 0):end])}
		lines, err = format.split(text, at.Offset == 0)
		return lines, next, err
	}
}
