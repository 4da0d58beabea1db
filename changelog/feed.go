package changelog

import (
	"context"
	"errors"
	"iter"
	"sync"

	"github.com/walchan/walchan/channel"
)

// Change is one Set or Delete. The caller may keep its slices.
type Change struct {
	// Version is the table's after this change. Save it to resume from.
	Version uint64
	Key     []byte
	Value   []byte // nil if Deleted
	Deleted bool
}

// Changes yields in order the committed changes that follow a version; 0 is the empty
// table's. They are read from disk, so a slow reader costs no memory, and what it has
// yet to read is not trimmed while its loop runs.
//
// A version that has been trimmed, or not yet reached, is a [*channel.RangeError]: start
// again with CopyAndFollow. Changes lost to damage are a [*channel.GapError]. Any error
// ends the loop.
func (t *Table) Changes(ctx context.Context, after uint64) iter.Seq2[Change, error] {
	return decoded(t.attached.Changes(ctx, after))
}

// Follow is Changes, but then waits for more, until the context or the table ends.
func (t *Table) Follow(ctx context.Context, after uint64) iter.Seq2[Change, error] {
	return decoded(t.attached.Follow(ctx, after))
}

// CopyAndFollow passes load a copy of the table, and then follows from exactly its
// version, however long load takes. An error from load is yielded, and ends the loop.
func (t *Table) CopyAndFollow(ctx context.Context, load func(*Copy) error) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		release := sync.OnceFunc(t.attached.Hold())
		defer release()
		start := t.Copy()
		// With a SyncInterval, a power cut could otherwise give its version to other changes.
		err := t.ch.Sync(ctx)
		if err == nil || errors.Is(err, channel.ErrReadOnly) {
			err = load(start)
		}
		if err != nil {
			yield(Change{}, err)
			return
		}
		for change, err := range t.Follow(ctx, start.version) {
			release() // the feed now holds its own place
			if !yield(change, err) {
				return
			}
		}
	}
}

func decoded(feed iter.Seq2[channel.Change, error]) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		for raw, err := range feed {
			var change Change
			if err == nil {
				change, err = decode(raw)
			}
			if !yield(change, err) || err != nil {
				return
			}
		}
	}
}

func decode(raw channel.Change) (Change, error) {
	data, keyLen, deleted, err := splitChange(raw.Data)
	if err != nil {
		return Change{}, err
	}
	change := Change{Version: raw.Version, Key: data[:keyLen:keyLen], Deleted: deleted}
	if !deleted {
		change.Value = data[keyLen:len(data):len(data)]
	}
	return change, nil
}
