package channel

import (
	"context"
	"errors"
	"fmt"

	"github.com/walchan/walchan/internal/spans"
	"github.com/walchan/walchan/replay"
)

// Update commits all that fn does through its [Tx], or, if fn fails or panics, none.
//
// Update functions run one at a time and see every earlier transaction, so
// read-modify-write is safe; fn must not call Update itself. They wait for their
// commit outside that turn, and so share syncs. Update returns only once all that fn could
// have read is committed.
//
// When the channel is full, an Update that acknowledges fails at once with [ErrFull]
// and leaves its batches held, since waiting might never end. Any other follows
// [Options.WhenFull], and after a wait runs fn again.
func (c *Channel) Update(ctx context.Context, fn func(*Tx) error) error {
	commit, err := c.update(ctx, fn, false)
	if err == nil {
		return commit.Wait(ctx)
	}
	return err
}

// UpdateAsync is Update without the wait for the disk; see [Channel.PutAsync].
func (c *Channel) UpdateAsync(ctx context.Context, fn func(*Tx) error) (Commit, error) {
	return c.update(ctx, fn, true)
}

func (c *Channel) update(ctx context.Context, fn func(*Tx) error, async bool) (Commit, error) {
	for {
		commit, mayWait, err := c.takeTurn(ctx, fn, async)
		if err == nil {
			return commit, nil
		}
		if !mayWait {
			return Commit{}, c.afterUpdates(ctx, err)
		}
		if err := c.awaitRoom(ctx, err); err != nil {
			return Commit{}, c.afterUpdates(ctx, err)
		}
	}
}

// afterUpdates holds an error back until the Updates that it may rest on are committed.
func (c *Channel) afterUpdates(ctx context.Context, outcome error) error {
	c.mu.Lock()
	seen := c.lastUpdate
	c.mu.Unlock()
	if seen == 0 || c.opts.SyncInterval > 0 {
		return outcome
	}
	if err := c.log.Sync(ctx, seen); err != nil && !errors.Is(outcome, err) {
		return errors.Join(outcome, err)
	}
	return outcome
}

func (c *Channel) takeTurn(ctx context.Context, fn func(*Tx) error, async bool) (commit Commit, mayWait bool, err error) {
	if err := c.turn.take(ctx, c.done); err != nil {
		return commit, false, err
	}
	defer c.turn.give()
	if err := c.checkWritable(ctx); err != nil {
		return commit, false, err
	}
	d := newDraft()
	defer d.recycle()
	d.update = true
	if err := (&Tx{ch: c, draft: d}).run(fn); err != nil {
		return commit, false, err
	}
	d.wrap(c)
	if err = c.sealChanges(ctx, d); err == nil {
		commit, err = c.submit(ctx, d, async)
	}
	return commit, !d.acks, err
}

// Tx collects what [Channel.Update] commits. It is for that function's goroutine,
// until it returns. An error from any of its methods also fails the Update, so
// checking them is optional.
type Tx struct {
	ch    *Channel
	draft *draft // nil once the function has returned
	err   error
}

func (tx *Tx) run(fn func(*Tx) error) error {
	defer func() { tx.draft = nil }()
	if err := fn(tx); err != nil {
		return err
	}
	return tx.err
}

// Err returns why the transaction cannot commit: [ErrTxDone], or its first error.
func (tx *Tx) Err() error {
	if tx.draft == nil {
		return ErrTxDone
	}
	return tx.err
}

// Abort makes the Update fail with err, unless that is nil, and returns Err. It
// lets a view's methods fail the transaction as the Tx's own do.
func (tx *Tx) Abort(err error) error {
	if tx.Err() == nil {
		tx.err = err
	}
	return tx.Err()
}

// Put adds events. It copies them at once.
func (tx *Tx) Put(events ...Event) error {
	if err := tx.Err(); err != nil {
		return err
	}
	return tx.Abort(tx.draft.add(events))
}

// Ack acknowledges all that a batch still holds.
func (tx *Tx) Ack(b *Batch) error { return tx.ack(b, nil, true) }

// AckEvents acknowledges some of a batch's events.
func (tx *Tx) AckEvents(b *Batch, events ...Event) error { return tx.ack(b, events, false) }

var errOtherChannel = fmt.Errorf("%w: it is not of this channel", ErrInvalid)

func (tx *Tx) ack(b *Batch, events []Event, all bool) error {
	if err := tx.Err(); err != nil {
		return err
	}
	if b == nil || b.reader == nil || b.reader.ch != tx.ch {
		return tx.Abort(errOtherChannel)
	}
	tx.ch.mu.Lock()
	defer tx.ch.mu.Unlock()
	d := tx.draft
	known := len(d.claims)
	claims, err := b.claim(d.claims, events, all)
	if err != nil {
		return tx.Abort(err)
	}
	d.claims, d.tx.Ops = claims, appendAcks(d.tx.Ops, claims[known:])
	d.acks = d.acks || len(claims) > known
	return nil
}

// AckRange is [Consumer.AckRange] as part of the transaction.
func (tx *Tx) AckRange(consumer *Consumer, from, to uint64) error {
	if err := tx.Err(); err != nil {
		return err
	}
	if consumer == nil || consumer.ch != tx.ch {
		return tx.Abort(errOtherChannel)
	}
	tx.ch.mu.Lock()
	defer tx.ch.mu.Unlock()
	ops, err := consumer.ackRange(tx.draft.tx.Ops, spans.Span{From: from, To: to})
	if err == nil {
		tx.draft.tx.Ops, tx.draft.acks = ops, true
	}
	return tx.Abort(err)
}

func ackOp(r *reader, s spans.Span) replay.Op {
	return replay.Op{Kind: replay.OpAck, ID: r.stored.ID, A: s.From, B: s.To}
}
