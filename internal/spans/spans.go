// Package spans keeps sets of offsets that are mostly one run from zero.
package spans

import (
	"iter"
	"math"

	"github.com/google/btree"
)

// Span is the offsets from From up to, but not including, To.
type Span struct {
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
}

// Len returns the number of offsets in s.
func (s Span) Len() uint64 { return s.To - min(s.From, s.To) }

// Set is all offsets below a low-water mark, and spans above it that neither touch
// the mark nor each other. Work at the mark allocates nothing. The zero value is
// empty; copy a Set only with Clone.
type Set struct {
	low   uint64
	tree  *btree.BTreeG[Span]
	above uint64 // offsets in tree
}

// Below returns the set of all offsets below low.
func Below(low uint64) Set { return Set{low: low} }

// Low returns the first offset that is not in the set.
func (s *Set) Low() uint64 { return s.low }

// Len returns the number of offsets in the set.
func (s *Set) Len() uint64 { return s.low + s.above }

// Ranges returns the number of spans above the low-water mark.
func (s *Set) Ranges() int {
	if s.above == 0 {
		return 0
	}
	return s.tree.Len()
}

// Clone returns an independent copy in constant time.
func (s *Set) Clone() Set {
	if s.above == 0 {
		return Set{low: s.low}
	}
	return Set{low: s.low, tree: s.tree.Clone(), above: s.above}
}

// Add adds a span, and returns how many of its offsets are new.
func (s *Set) Add(add Span) uint64 {
	if add.Len() == 0 || add.To <= s.low {
		return 0
	}
	before := s.Len()
	for {
		old, ok := s.lastFrom(add.To)
		if !ok || old.To < add.From {
			break
		}
		s.delete(old)
		add = Span{min(add.From, old.From), max(add.To, old.To)}
	}
	if add.From <= s.low {
		s.low = add.To
	} else {
		s.insert(add)
	}
	return s.Len() - before
}

// Remove takes a span out of the set.
func (s *Set) Remove(cut Span) {
	if cut.Len() == 0 {
		return
	}
	for {
		old, ok := s.lastFrom(cut.To - 1)
		if !ok || old.To <= cut.From {
			break
		}
		s.delete(old)
		s.insert(Span{old.From, cut.From})
		s.insert(Span{cut.To, old.To})
	}
	if cut.From < s.low {
		s.insert(Span{cut.To, s.low})
		s.low = cut.From
	}
}

// Hole returns the first run of offsets, at or after from, that are not in the set.
// The last hole ends at the largest offset.
func (s *Set) Hole(from uint64) Span {
	hole := Span{max(from, s.low), math.MaxUint64}
	if s.above == 0 {
		return hole
	}
	if around, ok := s.lastFrom(hole.From); ok {
		hole.From = max(hole.From, around.To)
	}
	s.tree.AscendGreaterOrEqual(Span{From: hole.From}, func(next Span) bool {
		hole.To = next.From
		return false
	})
	return hole
}

// Holes yields the runs within a span that are not in the set.
func (s *Set) Holes(within Span) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for hole := s.Hole(within.From); hole.From < within.To; hole = s.Hole(hole.To) {
			if hole.To = min(hole.To, within.To); !yield(hole) {
				return
			}
		}
	}
}

// All yields the set's spans in order.
func (s *Set) All() iter.Seq[Span] {
	return func(yield func(Span) bool) {
		if (s.low == 0 || yield(Span{0, s.low})) && s.above > 0 {
			s.tree.Ascend(yield)
		}
	}
}

// lastFrom returns the last span in the tree that starts at or before an offset.
func (s *Set) lastFrom(offset uint64) (last Span, ok bool) {
	if s.above > 0 {
		s.tree.DescendLessOrEqual(Span{From: offset}, func(span Span) bool {
			last, ok = span, true
			return false
		})
	}
	return last, ok
}

func (s *Set) insert(span Span) {
	if span.Len() == 0 {
		return
	}
	if s.tree == nil {
		s.tree = btree.NewG(16, func(a, b Span) bool { return a.From < b.From })
	}
	s.tree.ReplaceOrInsert(span)
	s.above += span.Len()
}

func (s *Set) delete(span Span) {
	s.tree.Delete(span)
	s.above -= span.Len()
}
