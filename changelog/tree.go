package changelog

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/google/btree"
)

// entry is a key and its value in one allocation. Being a string, it can be shared
// by any number of copies of a table.
type entry struct {
	data   string
	keyLen uint32
	// The key's first 12 bytes, padded with zeros. They settle most comparisons
	// within the tree's node, without the cache miss that data costs.
	low  uint32
	high uint64
}

func newEntry(data []byte, keyLen int) entry {
	var start [12]byte
	copy(start[:], data[:keyLen])
	be := binary.BigEndian
	return entry{data: string(data), keyLen: uint32(keyLen), high: be.Uint64(start[:]), low: be.Uint32(start[8:])}
}

func probe(key []byte) entry { return newEntry(key, len(key)) }

func (e entry) before(other entry) bool {
	switch {
	case e.high != other.high:
		return e.high < other.high
	case e.low != other.low:
		return e.low < other.low
	}
	return e.key() < other.key()
}

func (e entry) key() string   { return e.data[:e.keyLen] }
func (e entry) value() string { return e.data[e.keyLen:] }

// export returns a found entry's value for a caller to keep. It is nil only if none was found.
func export(e entry, found bool) ([]byte, bool) {
	if !found {
		return nil, false
	}
	return []byte(e.value()), true
}

type tree = btree.BTreeG[entry]

const degree = 32

func newTree() *tree { return btree.NewG(degree, entry.before) }

// edit sets a key or deletes it.
type edit struct {
	entry
	deleted bool
}

// apply makes the edit, and returns the one that takes it back.
func (e edit) apply(entries *tree) (undo edit) {
	var existed bool
	if e.deleted {
		undo.entry, existed = entries.Delete(e.entry)
	} else {
		undo.entry, existed = entries.ReplaceOrInsert(e.entry)
	}
	if !existed {
		return edit{entry: e.entry, deleted: true}
	}
	return undo
}

// size is about what the key takes in a snapshot after the edit.
func (e edit) size() int64 {
	const lengths = 2
	if e.deleted {
		return 0
	}
	return int64(lengths + len(e.data))
}

// scan yields copies of the entries from one key up to another, or with an empty to,
// to the end. Each loop asks open for a tree that nobody changes, or nil.
func scan(open func() *tree, from, to []byte) iter.Seq2[[]byte, []byte] {
	first, end := probe(from), string(to)
	return func(yield func(key, value []byte) bool) {
		entries := open()
		if entries == nil {
			return
		}
		entries.AscendGreaterOrEqual(first, func(e entry) bool {
			if end != "" && e.key() >= end {
				return false
			}
			data := []byte(e.data)
			return yield(data[:e.keyLen:e.keyLen], data[e.keyLen:])
		})
	}
}

// prefixEnd returns the first key after all that have a prefix, or nil if none is.
func prefixEnd(prefix []byte) []byte {
	for i, b := range slices.Backward(prefix) {
		if b != 0xff {
			end := bytes.Clone(prefix[:i+1])
			end[i]++
			return end
		}
	}
	return nil
}
