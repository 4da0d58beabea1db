package changelog

import (
	"cmp"
	"io"
	"slices"
	"sync"

	"github.com/walchan/walchan/channel"
)

// state is a table as a [channel.View]. It is one tree, edited in place, and the means
// to take back what is not committed. So a change costs one descent of the tree, a
// commit costs none, and nodes are copied only after a reader has asked for a [Copy].
//
// Invariants:
//  1. head holds the committed changes, then the appended ones, then those of tx.
//  2. undo takes back all but the committed ones. Its first appended entries are of
//     transactions in the log, and lead to the versions that follow version.
//  3. Update functions run one at a time, and a transaction is applied before the next
//     one starts. So what is left of tx when another arrives has failed.
type state struct {
	mu       sync.Mutex // taken under the channel's lock, so never held across a call to it
	head     *tree
	size     int64 // of head, by [edit.size]
	undo     []edit
	appended int
	tx       *channel.Tx
	version  uint64
	shared   *Copy // of version, once a reader has asked
	watches  map[string]*watch

	live      bool  // restoring has ended
	malformed error // met while restoring
}

// maxScan is the longest undo that a read searches, rather than make a Copy.
const maxScan = 256

func (*state) Kind() string { return Kind }

// Restore, and Apply until the first Commit, run before anyone else has the table.
func (s *state) Restore(snapshot io.Reader) error {
	s.head, s.size, s.live, s.malformed = newTree(), 0, false, nil
	if snapshot == nil {
		return nil
	}
	return readSnapshot(snapshot, func(e entry) { s.apply(edit{entry: e}) })
}

func (s *state) Apply(_ uint64, change []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live {
		s.appended++ // only stage makes changes, and it has made this one to head
		return
	}
	data, keyLen, deleted, err := splitChange(change)
	if s.malformed = cmp.Or(s.malformed, err); err == nil {
		s.apply(edit{newEntry(data, keyLen), deleted})
	}
}

func (s *state) Commit(version uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live {
		n := int(version - s.version)
		s.wake(s.undo[:n])
		s.appended -= n
		s.forget(0, n)
	}
	s.version, s.shared, s.live = version, nil, true
}

func (s *state) Freeze() func(io.Writer) error {
	frozen := s.committed()
	return func(w io.Writer) error { return writeSnapshot(w, frozen.entries()) }
}

func (s *state) Size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size
}

// stage makes a change that tx has accepted.
func (s *state) stage(tx *channel.Tx, e edit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.enter(tx)
	s.undo = append(s.undo, s.apply(e))
}

func (s *state) getTx(tx *channel.Tx, key entry) (entry, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.enter(tx)
	return s.head.Get(key)
}

func (s *state) cloneTx(tx *channel.Tx) *tree {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.enter(tx)
	return s.head.Clone()
}

// get returns a committed entry.
func (s *state) get(key entry) (entry, bool) {
	s.mu.Lock()
	if len(s.undo) > maxScan {
		s.mu.Unlock()
		return s.committed().entries().Get(key)
	}
	defer s.mu.Unlock()
	for _, before := range s.undo {
		if before.key() == key.data {
			return before.entry, !before.deleted
		}
	}
	return s.head.Get(key)
}

// committed leaves the rolling back to the copy's first reader, outside every lock.
func (s *state) committed() *Copy {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shared == nil {
		entries, undo := s.head.Clone(), slices.Clone(s.undo)
		s.shared = &Copy{version: s.version, entries: sync.OnceValue(func() *tree {
			for _, e := range slices.Backward(undo) {
				e.apply(entries)
			}
			return entries
		})}
	}
	return s.shared
}

// The rest need mu.

func (s *state) apply(e edit) (undo edit) {
	undo = e.apply(s.head)
	s.size += e.size() - undo.size()
	return undo
}

// enter takes back what a failed transaction has left, before tx can see it.
func (s *state) enter(tx *channel.Tx) {
	if s.tx != tx {
		for _, e := range slices.Backward(s.undo[s.appended:]) {
			s.apply(e)
		}
		s.forget(s.appended, len(s.undo))
		s.tx = tx
	}
}

// forget removes part of undo, and lets go of the room that a huge transaction needed.
func (s *state) forget(from, to int) {
	const maxIdle = 4096
	if s.undo = slices.Delete(s.undo, from, to); len(s.undo) == 0 && cap(s.undo) > maxIdle {
		s.undo = nil
	}
}
