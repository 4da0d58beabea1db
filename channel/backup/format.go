package backup

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/walchan/walchan/channel"
)

// A backup is the magic, then records. Numbers are little-endian.
//
//	| kind 1 | number 8 | length 4 | payload | CRC-32C 4 |
//
// Each checksum covers all that precedes it but the earlier checksums, so a record
// cannot be dropped, repeated or moved.
const (
	magic         = "walchan backup\x00"
	formatVersion = 1

	headSize   = 1 + 8 + 4
	sumSize    = 4
	maxPayload = 1 << 20
)

type kind byte

const (
	kindStart kind = iota + 1 // the format version; this record's layout never changes
	kindFile                  // a file's size, and its name
	kindData                  // an offset in that file, and bytes; those in no record are zero
	kindEnd                   // the count of files
)

type record struct {
	kind    kind
	number  uint64
	payload []byte
}

// ErrCorrupt is a backup that was cut or altered, or something that is no backup.
var ErrCorrupt = errors.New("backup is cut, altered or not a backup")

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

type encoder struct {
	to   *bufio.Writer
	sum  uint32
	size int64
}

func newEncoder(w io.Writer) *encoder {
	e := &encoder{to: bufio.NewWriter(w), size: int64(len(magic))}
	_, _ = e.to.WriteString(magic) // to keeps its first error, and returns it from every later call
	return e
}

func (e *encoder) write(r record) error {
	head := le.AppendUint32(le.AppendUint64([]byte{byte(r.kind)}, r.number), uint32(len(r.payload)))
	for _, b := range [...][]byte{head, r.payload} {
		e.sum = crc32.Update(e.sum, castagnoli, b)
		_, _ = e.to.Write(b)
	}
	e.size += int64(headSize + len(r.payload) + sumSize)
	_, err := e.to.Write(le.AppendUint32(head[:0], e.sum))
	return err
}

type decoder struct {
	from *bufio.Reader
	sum  uint32
	size int64
	buf  []byte
}

func newDecoder(r io.Reader) (*decoder, error) {
	d := &decoder{from: bufio.NewReader(r), buf: make([]byte, headSize+maxPayload+sumSize)}
	start := d.buf[:len(magic)]
	if err := d.fill(start); err != nil {
		return nil, err
	} else if string(start) != magic {
		return nil, corrupt("it does not start as one")
	}
	switch first, err := d.read(); {
	case err != nil:
		return nil, err
	case first.kind != kindStart:
		return nil, corrupt("it has no version")
	case first.number != formatVersion:
		return nil, fmt.Errorf("%w: the backup is of format %d", channel.ErrVersion, first.number)
	}
	return d, nil
}

// read returns the next record, checked. Its payload is valid until the next call.
func (d *decoder) read() (record, error) {
	at := d.size
	if err := d.fill(d.buf[:headSize]); err != nil {
		return record{}, err
	}
	length := le.Uint32(d.buf[headSize-4:])
	if length > maxPayload {
		return record{}, corrupt("the record at byte %d claims %d bytes", at, length)
	}
	end := headSize + int(length)
	if err := d.fill(d.buf[headSize : end+sumSize]); err != nil {
		return record{}, err
	}
	if d.sum = crc32.Update(d.sum, castagnoli, d.buf[:end]); d.sum != le.Uint32(d.buf[end:]) {
		return record{}, corrupt("the record at byte %d fails its checksum", at)
	}
	return record{kind: kind(d.buf[0]), number: le.Uint64(d.buf[1:]), payload: d.buf[headSize:end]}, nil
}

func (d *decoder) fill(b []byte) error {
	n, err := io.ReadFull(d.from, b)
	d.size += int64(n)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return corrupt("it ends early, after %d bytes", d.size)
	}
	return err
}

func (d *decoder) expectEOF() error {
	_, err := d.from.ReadByte()
	if err == nil {
		return corrupt("more follows its end, at byte %d", d.size)
	} else if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
