package channel

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"

	"github.com/walchan/walchan/internal/viewstore"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// Change is one change to a view, and the version that it leads to.
type Change struct {
	Version uint64
	Data    []byte
}

// Changes yields the changes after a version, up to the last that is committed. They
// are read from disk, and synced first, so a saved version holds after any crash.
//
// A version that has been trimmed, or not yet reached, is a [*RangeError], and changes
// lost to damage are a [*GapError]. Any error ends the iteration. Until then, what it
// has yet to yield is not trimmed.
func (a *Attachment) Changes(ctx context.Context, after uint64) iter.Seq2[Change, error] {
	return a.feed(ctx, after, false)
}

// Follow is Changes, but then waits for more.
func (a *Attachment) Follow(ctx context.Context, after uint64) iter.Seq2[Change, error] {
	return a.feed(ctx, after, true)
}

// Hold keeps the changes from now on until release is called. It bridges the time
// between reading a view's state and following its changes from there.
func (a *Attachment) Hold() (release func()) {
	a.ch.mu.Lock()
	defer a.ch.mu.Unlock()
	return a.store.NewReader(a.committed).Close
}

func (a *Attachment) feed(ctx context.Context, after uint64, follow bool) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		changes := a.store.NewReader(after)
		defer changes.Close()
		err := a.checkKept(after)
		for more := true; more && err == nil; more = follow {
			var upTo uint64
			if upTo, err = a.awaitChanges(ctx, changes.Version(), follow); err != nil {
				break
			}
			var stopped bool
			if stopped, err = a.yieldUpTo(ctx, changes, upTo, yield); stopped {
				return
			}
		}
		if errors.Is(err, wal.ErrTrimmed) { // a read-only channel holds nothing back
			err = cmp.Or(a.checkKept(changes.Version()), err)
		}
		if ended := a.Err(); err != nil && ended != nil {
			err = ended
		}
		if err != nil {
			yield(Change{}, err)
		}
	}
}

func (a *Attachment) checkKept(version uint64) error {
	oldest, err := a.store.Oldest()
	a.ch.mu.Lock()
	defer a.ch.mu.Unlock()
	if err == nil && (version < min(oldest, a.committed) || version > a.committed) {
		err = &RangeError{Asked: version, Oldest: oldest, Next: a.committed}
	}
	return err
}

// awaitChanges returns a version that is synced, and with wait, one past after.
func (a *Attachment) awaitChanges(ctx context.Context, after uint64, wait bool) (uint64, error) {
	c := a.ch
	for {
		c.mu.Lock()
		version, end, err := a.committed, c.committed.End, c.readable()
		if a.changed == nil {
			a.changed = make(chan struct{})
		}
		changed, stopped := a.changed, c.writable()
		c.mu.Unlock()
		switch {
		case err != nil || a.Err() != nil:
			return 0, errors.Join(err, a.Err())
		case version > after && c.log != nil:
			return version, c.log.Sync(ctx, end)
		case version > after || !wait:
			return version, nil
		case stopped != nil:
			return 0, stopped // no change will come
		}
		select {
		case <-changed:
		case <-a.Done():
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func (a *Attachment) yieldUpTo(ctx context.Context, changes *viewstore.Reader, upTo uint64, yield func(Change, error) bool) (stopped bool, err error) {
	var arena replay.Arena
	for ctx.Err() == nil {
		data, err := changes.Next(&arena, upTo)
		if errors.Is(err, io.EOF) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		if !yield(Change{Version: changes.Version(), Data: data}, nil) {
			return true, nil
		}
	}
	return false, ctx.Err()
}

// wakeFeeds needs mu.
func (a *Attachment) wakeFeeds() {
	if a.changed != nil {
		close(a.changed)
		a.changed = nil
	}
}
