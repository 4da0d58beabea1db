package otel

import (
	"encoding/binary"
	"fmt"

	"github.com/walchan/walchan/channel"
)

const (
	// metadataKey is where the Collector's queue keeps its indices. It rewrites
	// them in every batch, and they grow with the requests in flight.
	metadataKey = "qmv0"
	// maxInline is the longest value, but for that one, to be kept in the index.
	maxInline = 128
	// overhead is about what a key costs on disk beyond its bytes: framing, and
	// the metadata that was written with it.
	overhead = 256
)

// slot is what the index holds for a key: its value, or the event that has it.
//
//	0, the value
//	1, the offset and the size, as uvarints
type slot struct {
	inline []byte // nil if the value is in the log
	offset uint64
	size   int64
}

const (
	inlineTag = iota
	loggedTag
)

func fitsInline(key string, value []byte) bool { return len(value) <= maxInline || key == metadataKey }

func inlineSlot(value []byte) slot {
	if value == nil {
		value = []byte{}
	}
	return slot{inline: value, size: int64(len(value))}
}

func (s slot) logged() bool { return s.inline == nil }

// indexed estimates a key's share of a snapshot of the index.
func (s slot) indexed(key string) int64 { return int64(len(key) + len(s.inline) + 10) }

// cost estimates the disk that a key needs. What is in the index is also in the
// table's changelog and in both of its snapshots.
func (s slot) cost(key string) int64 { return overhead + s.size + 4*s.indexed(key) }

func (s slot) appendTo(b []byte) []byte {
	if !s.logged() {
		return append(append(b, inlineTag), s.inline...)
	}
	return binary.AppendUvarint(binary.AppendUvarint(append(b, loggedTag), s.offset), uint64(s.size))
}

var errSlot = fmt.Errorf("%w: an entry of the index is in an unknown form", channel.ErrVersion)

// decodeSlot keeps b.
func decodeSlot(b []byte) (slot, error) {
	if len(b) > 0 && b[0] == inlineTag {
		return inlineSlot(b[1:]), nil
	}
	if len(b) > 0 && b[0] == loggedTag {
		if offset, n := binary.Uvarint(b[1:]); n > 0 {
			if size, m := binary.Uvarint(b[1+n:]); m > 0 && 1+n+m == len(b) && size <= channel.MaxTxSize {
				return slot{offset: offset, size: int64(size)}, nil
			}
		}
	}
	return slot{}, errSlot
}
