package otel

import (
	"context"
	"errors"
	"fmt"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
)

// store maps keys to values on a channel. It is for one goroutine at a time.
//
// Invariants:
//  1. An event is unacknowledged for as long as the index needs it. Acknowledging
//     it is how a value's disk is freed.
//  2. Every event is committed before write returns, so it can be read and
//     acknowledged at once.
//  3. The store alone puts events, so it knows their offsets beforehand.
type store struct {
	ch     *channel.Channel
	index  *changelog.Table
	values *channel.Consumer

	next    uint64 // the offset of the next event
	live    int64  // the cost of all keys
	indexed int64  // the size of a snapshot of the index
	freed   int64  // the cost of all that was overwritten or deleted since Open
	scratch []byte
}

// errGone is a value whose event was released although the index still lists it.
// That is what a crash leaves of a delete that a full volume had no room to log.
var errGone = errors.New("the value has been deleted")

// find looks through a transaction, since the table itself shows only what is synced.
func (s *store) find(key string) (at slot, found bool, err error) {
	_, err = s.ch.UpdateAsync(context.Background(), func(tx *channel.Tx) (err error) {
		at, found, err = s.findTx(tx, key)
		return err
	})
	return at, found, err
}

func (s *store) findTx(tx *channel.Tx, key string) (at slot, found bool, err error) {
	encoded, found := s.index.GetTx(tx, []byte(key))
	if found {
		at, err = decodeSlot(encoded)
	}
	return at, found, err
}

// read returns a value, [errGone], a [*channel.GapError], or an error that may pass.
func (s *store) read(key string, at slot) ([]byte, error) {
	if !at.logged() {
		return at.inline, nil
	}
	e, err := s.ch.Event(at.offset)
	if _, reclaimed := errors.AsType[*channel.RangeError](err); reclaimed {
		return nil, errGone
	}
	if err == nil && string(e.Key) != key { // damage has made the offset come round again
		return nil, &channel.GapError{From: at.offset, To: at.offset + 1}
	}
	return e.Body, err
}

// each visits every key in order, until visit fails.
func (s *store) each(visit func(key string, at slot) error) error {
	if err := s.ch.Sync(context.Background()); err != nil {
		return err
	}
	for key, encoded := range s.index.Range(nil, nil) {
		at, err := decodeSlot(encoded)
		if err != nil {
			return fmt.Errorf("key %.40q: %w", key, err)
		}
		if err := visit(string(key), at); err != nil {
			return err
		}
	}
	return nil
}

// tally is what a transaction adds to the store's counters.
type tally struct {
	events       uint64
	added, freed int64
	indexed      int64
}

// write applies all the writes or none, and waits for the disk unless all are lazy.
// No key may come twice.
func (s *store) write(writes []write) (err error) {
	var t tally
	apply := func(tx *channel.Tx) error {
		t = tally{}
		for _, w := range writes {
			if err := s.writeTx(tx, w, &t); err != nil {
				return err
			}
		}
		return nil
	}
	if allLazy(writes) {
		_, err = s.ch.UpdateAsync(context.Background(), apply)
	} else {
		err = s.ch.Update(context.Background(), apply)
	}
	if err == nil {
		s.next, s.indexed = s.next+t.events, s.indexed+t.indexed
		s.live, s.freed = s.live+t.added-t.freed, s.freed+t.freed
	}
	return err
}

func (s *store) writeTx(tx *channel.Tx, w write, t *tally) error {
	old, found, err := s.findTx(tx, w.key)
	if err != nil || !found && w.deleted {
		return err
	}
	if found {
		t.freed, t.indexed = t.freed+old.cost(w.key), t.indexed-old.indexed(w.key)
	}
	if found && old.logged() && old.offset < s.next {
		if err := tx.AckRange(s.values, old.offset, old.offset+1); err != nil {
			return err
		}
	}
	key := []byte(w.key)
	if w.deleted {
		return s.index.Delete(tx, key)
	}
	at := inlineSlot(w.value)
	if !fitsInline(w.key, w.value) {
		at.inline, at.offset = nil, s.next+t.events
		t.events++
		if err := tx.Put(channel.Event{Key: key, Body: w.value}); err != nil {
			return err
		}
	}
	t.added, t.indexed = t.added+at.cost(w.key), t.indexed+at.indexed(w.key)
	return s.setTx(tx, key, at)
}

func (s *store) setTx(tx *channel.Tx, key []byte, at slot) error {
	s.scratch = at.appendTo(s.scratch[:0])
	return s.index.Set(tx, key, s.scratch)
}

// release frees a key's event and leaves the index alone. It needs no room.
func (s *store) release(key string) error {
	at, found, err := s.find(key)
	if err != nil || !found || !at.logged() || at.offset >= s.next {
		return err
	}
	return s.values.AckRange(at.offset, at.offset+1)
}
