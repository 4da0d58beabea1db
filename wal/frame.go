package wal

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/walchan/walchan/internal/disk"
)

// Position is a place in the log: a segment's first position plus a byte offset
// in its file. Positions rise, with a jump at the end of each segment.
type Position uint64

// Valid reports whether a log could have a frame at p. Check a stored position
// with it before use.
func (p Position) Valid() bool { return p%frameAlign == 0 && p < maxStart }

// Extent says where a frame lies.
type Extent struct {
	Segment Position // where its segment starts
	At      Position
	End     Position // where the next frame goes
}

// Frame is one entry of the log.
type Frame struct {
	Extent
	Synced  Position // how far the log was synced when the frame was written
	Payload []byte   // valid until the Reader's next call
}

// MaxPayload is the most that one frame can hold.
const MaxPayload = 256 << 20

// A frame is a header and a payload, padded to frameAlign:
//
//	0  tag     finds frames after damage, and rejects stale bytes without a checksum
//	4  crc     of all that follows, seeded with the salt and the position
//	8  length  of the payload, and sealBit
//	12 lag     how far the synced mark trails this frame, in units of frameAlign
const (
	frameHeaderSize = 16
	frameAlign      = 8

	tagByte   = 0xF9   // starts every tag; occurs in neither zeros nor UTF-8
	buriedBit = 1 << 8 // flipped in the tag of a frame that recovery has cut
	sealBit   = 1 << 31
	noMark    = math.MaxUint32

	// A seal is a segment's last frame. It holds the first position of the next.
	sealSize = frameHeaderSize + 8
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// FrameSize returns how many bytes of a segment a payload of n bytes takes.
func FrameSize(n int) int { return (frameHeaderSize + n + frameAlign - 1) &^ (frameAlign - 1) }

// salt is drawn afresh each time a file becomes a segment. It keeps the file's
// earlier frames, and payloads that imitate a frame, from parsing.
type salt uint64

func (s salt) tag(at Position) uint32 { return (uint32(s)^uint32(at>>2))<<8 | tagByte }

func (s salt) checksum(at Position, covered []byte) uint32 {
	return crc32.Update(uint32(s>>32)^uint32(at)^uint32(at>>32), castagnoli, covered)
}

// tagged reports whether b starts with the tag for at, live or buried.
func (s salt) tagged(at Position, b []byte) bool { return (le.Uint32(b)^s.tag(at))&^buriedBit == 0 }

// putFrame encodes a frame at the start of dst.
func (s salt) putFrame(dst []byte, at, synced Position, flags uint32, parts [][]byte) {
	n := frameHeaderSize
	for _, part := range parts {
		// No single store may span two pages. A full btrfs cleans every dirty page on each
		// write fault, so the two would never be writable together.
		for len(part) > 0 {
			toPageEnd := disk.PageSize - (uint(at)+uint(n))%disk.PageSize
			copied := copy(dst[n:], part[:min(uint(len(part)), toPageEnd)])
			n, part = n+copied, part[copied:]
		}
	}
	lag := uint64(min((at-synced)/frameAlign, noMark))
	le.PutUint64(dst[8:], uint64(uint32(n-frameHeaderSize)|flags)|lag<<32)
	le.PutUint64(dst, uint64(s.tag(at))|uint64(s.checksum(at, dst[8:n]))<<32)
}

// payloadLength reads a frame's header, and reports whether it can be one.
func (s salt) payloadLength(at Position, header []byte) (int, bool) {
	n := int(le.Uint32(header[8:]) &^ sealBit)
	return n, le.Uint32(header) == s.tag(at) && n <= MaxPayload
}

// intact checks a whole frame, without its padding.
func (s salt) intact(at Position, frame []byte) bool {
	return le.Uint32(frame[4:]) == s.checksum(at, frame[8:])
}

func isSeal(frame []byte) bool { return le.Uint32(frame[8:])&sealBit != 0 }

func syncedMark(at Position, frame []byte) Position {
	lag := Position(le.Uint32(frame[12:]))
	if lag == noMark || lag*frameAlign > at {
		return 0
	}
	return at - lag*frameAlign
}
