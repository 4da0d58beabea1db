package sim

import (
	"slices"
	"strings"
)

// node is a file or a directory.
type node struct {
	isDir bool

	content
	handles int
	locked  bool
	removed bool

	names        names
	durableNames names
	changes      []entry // since the last sync; an empty name is a removal
}

type entry struct {
	name string
	node *node
}

// names is a directory's entries, sorted.
type names []entry

func (s names) search(name string) (int, bool) {
	return slices.BinarySearchFunc(s, name, func(e entry, name string) int { return strings.Compare(e.name, name) })
}

func (s names) find(name string) *node {
	if i, ok := s.search(name); ok {
		return s[i].node
	}
	return nil
}

// apply gives a node one name in place of whichever it has, so a rename is atomic,
// and holds even if the changes before it were lost.
func (s names) apply(change entry) names {
	s = slices.DeleteFunc(s, func(e entry) bool { return e.node == change.node || e.name == change.name })
	if change.name == "" {
		return s
	}
	i, _ := s.search(change.name)
	return slices.Insert(s, i, change)
}

// link names a child, or with an empty name removes it.
func (n *node) link(name string, child *node) {
	n.names = n.names.apply(entry{name, child})
	n.changes = append(n.changes, entry{name, child})
}

func (n *node) walk(visit func(*node)) {
	visit(n)
	for _, e := range n.names {
		e.node.walk(visit)
	}
}
