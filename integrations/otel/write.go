package otel

import (
	"slices"
	"strings"
)

// write sets a key or deletes it.
type write struct {
	key     string
	value   []byte
	deleted bool
}

// lazy reports whether a crash that loses the write can cause no more than a
// repeated delivery.
func (w write) lazy() bool { return w.deleted || w.key == metadataKey }

// result is what a Get sees of the write.
func (w write) result() []byte {
	if w.deleted {
		return nil
	}
	return append([]byte{}, w.value...)
}

func allLazy(writes []write) bool {
	return !slices.ContainsFunc(writes, func(w write) bool { return !w.lazy() })
}

func allDeletes(writes []write) bool {
	return !slices.ContainsFunc(writes, func(w write) bool { return !w.deleted })
}

// writeSet is the last write to each key.
type writeSet map[string]write

// sorted makes the log's bytes depend on the writes alone.
func (s writeSet) sorted() []write {
	writes := make([]write, 0, len(s))
	for _, w := range s {
		writes = append(writes, w)
	}
	slices.SortFunc(writes, func(a, b write) int { return strings.Compare(a.key, b.key) })
	return writes
}
