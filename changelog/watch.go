package changelog

import (
	"bytes"
	"context"
)

// Watch waits until a key's committed value differs from seen, and returns it as Get
// does. A nil seen stands for no value, so passing what Get or Watch last returned
// misses no change that came in between. For every value that a key takes, use a feed.
//
// It ends early with the context's error, or with [Table.Err].
func (t *Table) Watch(ctx context.Context, key, seen []byte) (value []byte, ok bool, err error) {
	if err := checkSize("key", key, MaxKeySize); err != nil {
		return nil, false, err
	}
	for err = t.Err(); err == nil; {
		w := t.state.watch(string(key)) // before the read, so that no commit falls between
		if value, ok = t.Get(key); ok != (seen != nil) || !bytes.Equal(value, seen) {
			t.state.unwatch(w)
			return value, ok, nil
		}
		select {
		case <-w.changed:
		case <-t.attached.Done():
			err = t.Err()
		case <-ctx.Done():
			err = ctx.Err()
		}
		t.state.unwatch(w)
	}
	return nil, false, err
}

// watch is shared by all who wait for the next change to a key.
type watch struct {
	key     string
	changed chan struct{}
	waiting int
}

func (s *state) watch(key string) *watch {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.watches[key]
	if w == nil {
		w = &watch{key: key, changed: make(chan struct{})}
		s.watches[key] = w
	}
	w.waiting++
	return w
}

func (s *state) unwatch(w *watch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.waiting--; w.waiting == 0 && s.watches[w.key] == w {
		delete(s.watches, w.key)
	}
}

// wake needs mu.
func (s *state) wake(committed []edit) {
	for i := 0; i < len(committed) && len(s.watches) > 0; i++ {
		if w := s.watches[committed[i].key()]; w != nil {
			close(w.changed)
			delete(s.watches, w.key)
		}
	}
}
