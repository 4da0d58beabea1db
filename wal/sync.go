package wal

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// Stats counts a log's work since it was opened.
type Stats struct {
	Syncs    uint64
	SyncTime time.Duration // of them all
	LastSync time.Time
	// PrepareErr is why the next segment could not be made ahead, until one is.
	PrepareErr error
}

// Stats returns the log's counters.
func (l *Log) Stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.stats
}

// Synced returns the position below which every frame survives a power cut.
func (l *Log) Synced() Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.synced
}

// Sync returns once the log is synced up to a position. One sync runs at a time,
// and all who arrive meanwhile share the next.
func (l *Log) Sync(ctx context.Context, upTo Position) error { return l.wait(ctx, upTo, true) }

// Await is Sync for a caller that can wait for someone else to start the sync.
func (l *Log) Await(ctx context.Context, upTo Position) error { return l.wait(ctx, upTo, false) }

func (l *Log) wait(ctx context.Context, upTo Position, mayLead bool) error {
	l.mu.Lock()
	if upTo > l.end {
		l.mu.Unlock()
		return fmt.Errorf("%w: position %d is past the end of the log", ErrInvalid, upTo)
	}
	for l.synced < upTo && l.failed == nil && ctx.Err() == nil {
		if mayLead && l.group.vacant() {
			l.lead()
		} else if l.group.await(ctx, upTo, mayLead, &l.mu) {
			return nil
		}
	}
	defer l.mu.Unlock()
	l.group.passOn()
	switch {
	case l.synced >= upTo:
		return nil
	case l.failed != nil:
		return l.failed
	}
	return ctx.Err()
}

// lead runs one sync, of everything appended so far. It needs mu, and releases it
// meanwhile.
func (l *Log) lead() {
	l.group.syncing = true
	var held [maxSealed]*mapped
	sealed, active := held[:copy(held[:], l.sealed)], l.active
	from, to := l.synced, l.end
	l.mu.Unlock()

	began := l.opts.Host.Now()
	written, err := flush(sealed, active, from, to)
	ended := l.opts.Host.Now()
	took := max(ended.Sub(began), 0)
	if err == nil && len(sealed) > 0 {
		err = unmap(sealed...)
		l.mu.Lock()
		l.sealed = slices.Delete(l.sealed, 0, len(sealed))
		l.mu.Unlock()
	}
	if err != nil {
		l.mu.Lock()
		err, to = l.fail(err), from
		l.mu.Unlock()
	}
	if l.opts.OnSync != nil {
		l.opts.OnSync(to, err)
	}

	l.mu.Lock()
	l.synced, l.group.syncing = to, false
	l.stats.Syncs++
	l.stats.SyncTime += took
	l.stats.LastSync = ended
	if l.traffic.noteSync(written, active.header) {
		l.preparer.Within(0)
	}
	l.group.release(to, took)
	if l.failed != nil {
		l.group.wakeAll()
	}
}

// flush syncs the frames between two positions, and returns their size.
func flush(sealed []*mapped, active *mapped, from, to Position) (written int64, err error) {
	sync := func(m *mapped, to Position) {
		if from := max(from, m.firstFrame()); err == nil && from < to {
			written += int64(to - from)
			err = m.sync(from, to)
		}
	}
	for _, m := range sealed {
		sync(m, m.used)
	}
	sync(active, to)
	return written, err
}

// awaitIdle waits out a sync in flight. On a closed log no other can start: all is
// synced, or the log has failed.
func (l *Log) awaitIdle() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.group.syncing {
		l.group.await(context.Background(), endless, true, &l.mu)
	}
}
