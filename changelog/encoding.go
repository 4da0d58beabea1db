package changelog

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// Kind is the [channel.View] kind of tables. It names these encodings, in which every
// number is a uvarint:
//
//	change:   2*len(key) + (1 if deleted), key, value
//	snapshot: the count of entries, then for each: len(key), len(value), key, value
const Kind = "table"

// ErrMalformed is a change or a snapshot that passes its checksum, but that no table wrote.
var ErrMalformed = errors.New("not in a table's encoding")

const streamBuffer = 64 << 10

func appendChange(b, key, value []byte, deleted bool) []byte {
	head := uint64(len(key)) << 1
	if deleted {
		head |= 1
	}
	return append(append(binary.AppendUvarint(b, head), key...), value...)
}

// splitChange returns a change's key and value, joined as they are in it.
func splitChange(change []byte) (data []byte, keyLen int, deleted bool, err error) {
	head, n := binary.Uvarint(change)
	if n <= 0 || head>>1 > uint64(len(change)-n) {
		return nil, 0, false, fmt.Errorf("change: %w", ErrMalformed)
	}
	return change[n:], int(head >> 1), head&1 == 1, nil
}

func writeSnapshot(to io.Writer, entries *tree) (err error) {
	w := bufio.NewWriterSize(to, streamBuffer)
	head := binary.AppendUvarint(nil, uint64(entries.Len()))
	_, _ = w.Write(head) // w keeps its first error, and returns it from every later call
	entries.Ascend(func(e entry) bool {
		head = binary.AppendUvarint(head[:0], uint64(e.keyLen))
		head = binary.AppendUvarint(head, uint64(len(e.value())))
		_, _ = w.Write(head)
		_, err = w.WriteString(e.data)
		return err == nil
	})
	return w.Flush()
}

func readSnapshot(from io.Reader, add func(entry)) error {
	r := bufio.NewReaderSize(from, streamBuffer)
	count, err := binary.ReadUvarint(r)
	var data []byte
	for ; count > 0 && err == nil; count-- {
		keyLen, keyErr := binary.ReadUvarint(r)
		valueLen, valueErr := binary.ReadUvarint(r)
		if err = errors.Join(keyErr, valueErr); err != nil {
			break
		}
		if keyLen > MaxKeySize || valueLen > MaxValueSize {
			return fmt.Errorf("snapshot: %w", ErrMalformed)
		}
		size := int(keyLen + valueLen)
		data = slices.Grow(data[:0], size)[:size]
		if _, err = io.ReadFull(r, data); err == nil {
			add(newEntry(data, int(keyLen)))
		}
	}
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
