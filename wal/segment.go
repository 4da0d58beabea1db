package wal

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/walchan/walchan/internal/disk"
)

// ID tells one log's files from another's. It is random and never zero.
type ID uint32

func (id ID) String() string { return fmt.Sprintf("%08x", uint32(id)) }

// Segment is one file of the log. Its name repeats its fields, so that listing a
// long log opens no file.
type Segment struct {
	Start Position
	Size  int64
	Log   ID
}

// Bounds on [Options.SegmentSize].
const (
	MinSegmentSize = disk.PageSize
	MaxSegmentSize = 1 << 30
)

const (
	segmentSuffix = ".seg"
	spareSuffix   = ".spare" // a file on its way into or out of the log
)

// Name returns the segment's file name. Names sort in log order.
func (s Segment) Name() string { return s.name(segmentSuffix) }

// End returns the position just past the segment.
func (s Segment) End() Position { return s.Start + Position(s.Size) }

func (s Segment) name(suffix string) string {
	var raw [16]byte
	binary.BigEndian.PutUint64(raw[:], uint64(s.Start))
	binary.BigEndian.PutUint64(raw[8:], uint64(s.Size)<<32|uint64(s.Log))
	var digits [32]byte
	hex.Encode(digits[:], raw[:])
	return string(digits[:16]) + "-" + string(digits[16:24]) + "-" + string(digits[24:]) + suffix
}

// Frames lie between the two copies of the header.
func (s Segment) firstFrame() Position { return s.Start + headerSize }
func (s Segment) lastByte() Position   { return s.End() - headerSize }

// OwnsFile reports whether a log might have made a file of this name.
func OwnsFile(name string) bool {
	_, segment := parseName(name, segmentSuffix)
	_, spare := parseName(name, spareSuffix)
	return segment || spare
}

func parseName(name, suffix string) (Segment, bool) {
	stem, ok := strings.CutSuffix(name, suffix)
	if !ok || len(stem) != 34 || stem[16] != '-' || stem[25] != '-' || stem != strings.ToLower(stem) {
		return Segment{}, false
	}
	raw, err := hex.DecodeString(stem[:16] + stem[17:25] + stem[26:])
	if err != nil {
		return Segment{}, false
	}
	be := binary.BigEndian
	s := Segment{Start: Position(be.Uint64(raw)), Size: int64(be.Uint32(raw[8:])), Log: ID(be.Uint32(raw[12:]))}
	aligned := s.Start%disk.PageSize == 0 && s.Size%disk.PageSize == 0
	return s, aligned && s.Log != 0 && s.Start < maxStart && s.Size >= MinSegmentSize && s.Size <= MaxSegmentSize
}

// A segment starts and ends with the same header, so that one lost page does not
// cost the salt, and with it every frame.
const (
	headerSize    = 64
	magic         = "walchan\x00"
	formatVersion = 1

	maxStart Position = 1 << 63 // keeps sums of positions from overflowing
)

type header struct {
	Segment
	salt  salt
	grain int // the page-cache unit that the file was prepared with; only a hint
}

func (h header) encode() []byte {
	b := make([]byte, headerSize)
	copy(b, magic)
	le.PutUint32(b[8:], formatVersion)
	le.PutUint32(b[12:], uint32(h.Log))
	le.PutUint64(b[16:], uint64(h.Start))
	le.PutUint64(b[24:], uint64(h.salt))
	le.PutUint32(b[32:], uint32(h.Size))
	le.PutUint32(b[36:], uint32(h.grain))
	le.PutUint32(b[60:], crc32.Checksum(b[:60], castagnoli))
	return b
}

// decodeHeader reports whether b is a header. The checksum comes before the
// version, so that a flipped bit is damage and not a future format.
func decodeHeader(b []byte) (header, bool, error) {
	if len(b) < headerSize || string(b[:8]) != magic || le.Uint32(b[60:]) != crc32.Checksum(b[:60], castagnoli) {
		return header{}, false, nil
	}
	if v := le.Uint32(b[8:]); v != formatVersion {
		return header{}, false, fmt.Errorf("%w: found %d, and this program reads %d", ErrVersion, v, formatVersion)
	}
	return header{
		Segment: Segment{Log: ID(le.Uint32(b[12:])), Start: Position(le.Uint64(b[16:])), Size: int64(le.Uint32(b[32:]))},
		salt:    salt(le.Uint64(b[24:])),
		grain:   int(min(le.Uint32(b[36:]), maxGrain)),
	}, true, nil
}
