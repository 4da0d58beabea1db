package checkpoint

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// The trailer is the last bytes of a region; docs/format-regions.md has the table.
// Its signature keeps its place and meaning in every version of the format.
const (
	fieldsSize    = 24
	signatureSize = 16
	trailerSize   = fieldsSize + signatureSize

	magic   = "walchkpt"
	version = 1
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	le         = binary.LittleEndian
)

// trailer describes one saved body.
type trailer struct {
	stamp  int64 // Unix nanoseconds; orders the regions
	length int64
	sum    uint32 // of the body
}

func (t trailer) encode() []byte {
	b := make([]byte, 0, trailerSize)
	b = le.AppendUint64(b, uint64(t.stamp))
	b = le.AppendUint64(b, uint64(t.length))
	b = le.AppendUint32(b, t.sum)
	b = le.AppendUint32(b, crc32.Checksum(b, castagnoli))
	b = append(b, magic...)
	b = le.AppendUint32(b, version)
	return le.AppendUint32(b, crc32.Checksum(b[fieldsSize:], castagnoli))
}

func decodeTrailer(b [trailerSize]byte) (trailer, error) {
	fields, signature := b[:fieldsSize], b[fieldsSize:]
	if string(signature[:len(magic)]) != magic {
		return trailer{}, invalid("it has no trailer")
	}
	if !endsInItsChecksum(signature) {
		return trailer{}, invalid("the version does not match its checksum")
	}
	if v := le.Uint32(signature[len(magic):]); v != version {
		return trailer{}, fmt.Errorf("%w %d (this release reads %d)", ErrVersion, v, version)
	}
	if !endsInItsChecksum(fields) {
		return trailer{}, invalid("the trailer does not match its checksum")
	}
	return trailer{stamp: int64(le.Uint64(fields)), length: int64(le.Uint64(fields[8:])), sum: le.Uint32(fields[16:])}, nil
}

func endsInItsChecksum(b []byte) bool {
	n := len(b) - crc32.Size
	return crc32.Checksum(b[:n], castagnoli) == le.Uint32(b[n:])
}
