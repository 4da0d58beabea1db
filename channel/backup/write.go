package backup

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/walchan/walchan/channel"
)

// Summary describes a backup.
type Summary struct {
	Files int `json:"files"`
	// FileBytes is the room that the files take once restored.
	FileBytes int64 `json:"file_bytes"`
	// Bytes is the length of the stream, which leaves out their unused parts.
	Bytes int64 `json:"bytes"`
}

// Write streams a savepoint of ch to w. It holds every transaction that had returned
// before the call. After an error, what was written is a cut backup, and Restore refuses it.
//
// Producers and consumers carry on, but what is yet to be copied is not reclaimed, and
// views are not snapshotted. Close, and attaching or dropping a view, wait for a write
// to w that is under way, so give a connection a deadline.
func Write(ctx context.Context, ch *channel.Channel, w io.Writer) (Summary, error) {
	summary, err := write(ctx, ch, w)
	if err != nil {
		return Summary{}, fmt.Errorf("back up: %w", err)
	}
	return summary, nil
}

func write(ctx context.Context, ch *channel.Channel, w io.Writer) (s Summary, err error) {
	out := newEncoder(w)
	if err := out.write(record{kind: kindStart, number: formatVersion}); err != nil {
		return s, err
	}
	buf := make([]byte, maxPayload)
	err = ch.Savepoint(ctx, func(name string, size int64, content io.Reader) error {
		s.Files, s.FileBytes = s.Files+1, s.FileBytes+size
		err := out.write(record{kind: kindFile, number: uint64(size), payload: []byte(name)})
		for at := int64(0); at < size && err == nil; at += maxPayload {
			chunk := buf[:min(maxPayload, size-at)]
			if _, err = io.ReadFull(content, chunk); err != nil {
				return fmt.Errorf("read %s: %w", name, err)
			}
			err = writeData(out, at, chunk)
		}
		return err
	})
	if err == nil {
		err = out.write(record{kind: kindEnd, number: uint64(s.Files)})
	}
	if err == nil {
		s.Bytes, err = out.size, out.to.Flush()
	}
	return s, err
}

// writeData leaves out blocks of zeros: files are allocated ahead, and often nearly empty.
func writeData(out *encoder, at int64, chunk []byte) error {
	for len(chunk) > 0 {
		from := leadingBlocks(chunk, true)
		to := from + leadingBlocks(chunk[from:], false)
		if from < to {
			if err := out.write(record{kind: kindData, number: uint64(at) + uint64(from), payload: chunk[from:to]}); err != nil {
				return err
			}
		}
		at, chunk = at+int64(to), chunk[to:]
	}
	return nil
}

var zeroBlock [512]byte

// leadingBlocks returns the length of b's first run of blocks that are, or are not, zero.
func leadingBlocks(b []byte, zero bool) (n int) {
	for n < len(b) {
		block := b[n:min(n+len(zeroBlock), len(b))]
		if bytes.Equal(block, zeroBlock[:len(block)]) != zero {
			break
		}
		n += len(block)
	}
	return n
}
