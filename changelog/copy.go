package changelog

import "iter"

// Copy is a table's committed state at one version. It never changes, never delays a
// writer, outlives the channel and is safe for concurrent use. It shares memory with
// the table, and keeps alive only what has been changed since.
type Copy struct {
	version uint64
	entries func() *tree
}

// Version returns the count of changes that the copy includes.
func (c *Copy) Version() uint64 { return c.version }

// Len returns the number of keys.
func (c *Copy) Len() int { return c.entries().Len() }

// Get is as [Table.Get].
func (c *Copy) Get(key []byte) (value []byte, ok bool) { return export(c.entries().Get(probe(key))) }

// Range is as [Table.Range].
func (c *Copy) Range(from, to []byte) iter.Seq2[[]byte, []byte] { return scan(c.entries, from, to) }

// Prefix is as [Table.Prefix].
func (c *Copy) Prefix(prefix []byte) iter.Seq2[[]byte, []byte] {
	return c.Range(prefix, prefixEnd(prefix))
}
