package channel

import (
	"context"
	"fmt"

	"github.com/walchan/walchan/internal/spans"
	"github.com/walchan/walchan/replay"
)

// Batch is events that a consumer has taken. It holds each until that is
// acknowledged or nacked, or the channel is closed.
type Batch struct {
	// Events are in the order of their offsets. The batch does not read them again,
	// and setting this to nil lets go of their memory.
	Events []Event

	reader *reader
	events []Event // Events, with its spare capacity
	arena  replay.Arena
	size   int64

	// The channel's mu guards the rest. The batch holds the offsets below end that
	// are not in settled.
	epoch   uint64
	settled spans.Set
	end     uint64
	claims  []claim // scratch
}

// Ack acknowledges all that the batch still holds. It does not wait for the disk:
// the acknowledgement survives kill -9 at once, and is synced within a second.
func (b *Batch) Ack() error { return b.ack(nil, true) }

// AckEvents acknowledges some of the batch's events, or none if any is not held.
func (b *Batch) AckEvents(events ...Event) error { return b.ack(events, false) }

// Nack gives back all that the batch still holds, to be delivered again before
// anything newer.
func (b *Batch) Nack() error { return b.nack(nil, true) }

// NackEvents gives back some of the batch's events, or none if any is not held.
func (b *Batch) NackEvents(events ...Event) error { return b.nack(events, false) }

// Holds reports whether an event is still the batch's to settle: it is not nacked,
// acknowledged by anyone, dropped or fenced by a seek. The error says why nothing
// can be settled any more, such as [ErrClosed].
func (b *Batch) Holds(e Event) (bool, error) {
	if b == nil || b.reader == nil {
		return false, errNotTaken
	}
	r := b.reader
	r.ch.mu.Lock()
	defer r.ch.mu.Unlock()
	if err := r.usable(); err != nil {
		return false, err
	}
	return b.epoch == r.epoch && e.Offset < b.end &&
		b.settled.Hole(e.Offset).From == e.Offset && r.stored.Acked.Hole(e.Offset).From == e.Offset, nil
}

var errNotTaken = fmt.Errorf("%w: the batch did not come from Take", ErrInvalid)

func (b *Batch) ack(events []Event, all bool) error {
	if b == nil || b.reader == nil {
		return errNotTaken
	}
	return b.reader.ch.record(context.Background(), func(ops replay.Ops) (replay.Ops, error) {
		err := b.settleOwn(events, all)
		if err != nil {
			return nil, err
		}
		unsettle(b.claims) // until the frame is in the log
		return appendAcks(ops, b.claims), nil
	}, func() {
		for _, c := range b.claims {
			b.settled.Add(c.span)
		}
	})
}

func (b *Batch) nack(events []Event, all bool) error {
	if b == nil || b.reader == nil {
		return errNotTaken
	}
	r := b.reader
	r.ch.mu.Lock()
	defer r.ch.mu.Unlock()
	if err := b.settleOwn(events, all); err != nil {
		return err
	}
	for _, c := range b.claims {
		r.release(c.span, true)
	}
	r.nudge()
	return nil
}

// The rest need the channel's mu.

// claim is a run of a batch's events that is about to be settled.
type claim struct {
	batch *Batch
	span  spans.Span
}

func (b *Batch) settleOwn(events []Event, all bool) (err error) {
	if b.claims, err = b.claim(b.claims[:0], events, all); err != nil {
		return err
	}
	return settle(b.claims)
}

// claim appends claims for some events, or for all that are held.
func (b *Batch) claim(claims []claim, events []Event, all bool) ([]claim, error) {
	if err := b.current(); err != nil {
		return claims, err
	}
	known := len(claims)
	if all {
		for held := range b.settled.Holes(spans.Span{To: b.end}) {
			claims = append(claims, claim{b, held})
		}
		if len(claims) == known {
			return claims, fmt.Errorf("batch: %w", ErrSettled)
		}
	}
	for i := range events {
		offset := events[i].Offset
		if offset >= b.end {
			return claims, fmt.Errorf("%w: offset %d is not in the batch", ErrInvalid, offset)
		}
		if last := len(claims) - 1; last >= known && claims[last].span.To == offset {
			claims[last].span.To++
		} else {
			claims = append(claims, claim{b, spans.Span{From: offset, To: offset + 1}})
		}
	}
	return claims, nil
}

func (b *Batch) current() error {
	if err := b.reader.usable(); err != nil {
		return err
	}
	if b.epoch != b.reader.epoch {
		return ErrFenced
	}
	return nil
}

// settle marks all the claims as no longer held, or none if any is not.
func settle(claims []claim) error {
	for i, c := range claims {
		err := c.batch.current()
		if held := c.batch.settled.Hole(c.span.From); err == nil && (held.From != c.span.From || held.To < c.span.To) {
			err = fmt.Errorf("an event among offsets %d to %d is not held by the batch: %w", c.span.From, c.span.To-1, ErrSettled)
		}
		if err != nil {
			unsettle(claims[:i])
			return err
		}
		c.batch.settled.Add(c.span)
	}
	return nil
}

func unsettle(claims []claim) {
	for i := len(claims) - 1; i >= 0; i-- {
		claims[i].batch.settled.Remove(claims[i].span)
	}
}

func appendAcks(ops replay.Ops, claims []claim) replay.Ops {
	for _, c := range claims {
		ops = ops.Append(ackOp(c.batch.reader, c.span))
	}
	return ops
}

// giveBack releases whatever the batch holds, and empties it for the present epoch.
func (b *Batch) giveBack(delivered bool) {
	r := b.reader
	if b.epoch == r.epoch {
		for held := range b.settled.Holes(spans.Span{To: b.end}) {
			r.release(held, delivered)
			r.nudge()
		}
	}
	b.Events, b.events, b.size = nil, b.events[:0], 0
	b.epoch, b.settled, b.end = r.epoch, spans.Set{}, 0
}
