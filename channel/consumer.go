package channel

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/walchan/walchan/internal/spans"
	"github.com/walchan/walchan/replay"
)

// MaxNoteSize bounds [Consumer.SetNote].
const MaxNoteSize = 4 << 10

const defaultMaxBatchBytes = 4 << 20

// ConsumerOptions configure [Channel.Consumer]. The zero value is ready to use.
type ConsumerOptions struct {
	// Start is where a new consumer begins: by default, at the oldest event kept.
	// One that exists ignores it.
	Start Startpoint
	// MustExist makes it [ErrNotFound] if there is no such consumer.
	MustExist bool
	// MaxBatchBytes bounds the keys, headers and bodies of a batch: 4 MiB by default.
	// A batch always holds one event.
	MaxBatchBytes int64
	// Linger is how long Take waits, once it has one event, to fill the batch.
	Linger time.Duration
}

// Consumer is a named, durable reader. Consumers are independent of each other.
// Goroutines that share one compete: each event is held by one batch at a time.
type Consumer struct {
	*reader
	opts ConsumerOptions
}

// reader is what all handles of one consumer share.
type reader struct {
	ch     *Channel
	stored *replay.Consumer
	wake   chan struct{}

	// Whoever has the turn fills a batch, uses the cursor, and owns eventSize.
	turn      *turn
	eventSize int // recently

	// ch.mu guards the rest.
	taken     spans.Set      // acknowledged, or held by a batch
	nacks     map[uint64]int // by offset, until it is acknowledged
	mostNacks int            // that the map has held
	cursor    *replay.Cursor
	epoch     uint64 // rises with each seek
	deleted   bool
	asleep    bool
	spare     *Batch // for Borrow
	oldest    agedOffset
}

// Consumer returns the consumer with a name, and creates it if need be.
func (c *Channel) Consumer(name string, opts ConsumerOptions) (*Consumer, error) {
	if err := checkName("consumer", name); err != nil {
		return nil, err
	}
	if opts.MaxBatchBytes < 0 || opts.Linger < 0 {
		return nil, fmt.Errorf("%w: MaxBatchBytes or Linger is negative", ErrInvalid)
	}
	opts.MaxBatchBytes = cmp.Or(opts.MaxBatchBytes, defaultMaxBatchBytes)
	for {
		r, err := c.findReader(name)
		switch {
		case err != nil:
			return nil, err
		case r != nil:
			return &Consumer{reader: r, opts: opts}, nil
		case opts.MustExist || c.opts.ReadOnly:
			return nil, noConsumer(name)
		}
		if err := c.createConsumer(name, opts.Start); err != nil {
			return nil, err
		}
	}
}

func noConsumer(name string) error { return fmt.Errorf("consumer %q: %w", name, ErrNotFound) }

// findReader returns nil if there is no such consumer.
func (c *Channel) findReader(name string) (*reader, error) {
	c.adminMu.Lock() // one that is being created is not yet durable
	defer c.adminMu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	stored := c.state.ConsumerNamed(name)
	if err := c.readable(); err != nil || stored == nil {
		return nil, err
	}
	return c.readerOf(stored), nil
}

// readerOf needs mu.
func (c *Channel) readerOf(stored *replay.Consumer) *reader {
	r := c.readers[stored.ID]
	if r == nil {
		r = &reader{ch: c, stored: stored, wake: make(chan struct{}, 1), turn: newTurn(), taken: stored.Acked.Clone()}
		c.readers[stored.ID] = r
	}
	return r
}

func (c *Channel) createConsumer(name string, start Startpoint) error {
	resolved, err := c.narrow(start)
	if err != nil {
		return err
	}
	return c.administer(context.Background(), func(ops replay.Ops) (replay.Ops, error) {
		if c.state.ConsumerNamed(name) != nil {
			return ops, nil
		}
		if len(c.state.Consumers) >= maxNamed {
			return nil, fmt.Errorf("%w: the channel has %d consumers", ErrTooLarge, maxNamed)
		}
		op := replay.Op{Kind: replay.OpCreate, ID: c.state.NextID, Data: []byte(name)}
		if start != (Startpoint{}) {
			op.B = 1
		}
		op.A, err = c.resolve(resolved, c.state.Next)
		return ops.Append(op), err
	})
}

// Consumers returns the names of all consumers, sorted.
func (c *Channel) Consumers() ([]string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.readable(); err != nil {
		return nil, err
	}
	names := make([]string, len(c.state.Consumers))
	for i, consumer := range c.state.Consumers {
		names[i] = consumer.Name
	}
	slices.Sort(names)
	return names, nil
}

// DeleteConsumer forgets a consumer, and so releases the events that only it needed.
// Its handles and batches then fail with [ErrNotFound].
func (c *Channel) DeleteConsumer(ctx context.Context, name string) error {
	return c.administer(ctx, func(ops replay.Ops) (replay.Ops, error) {
		stored := c.state.ConsumerNamed(name)
		if stored == nil {
			return nil, noConsumer(name)
		}
		return ops.Append(replay.Op{Kind: replay.OpDelete, ID: stored.ID}), nil
	})
}

// Name returns the consumer's name.
func (c *Consumer) Name() string { return c.stored.Name }

// Channel returns the channel that the consumer reads.
func (c *Consumer) Channel() *Channel { return c.ch }

// Available returns how many committed events are neither acknowledged nor held.
func (c *Consumer) Available() uint64 {
	c.ch.mu.Lock()
	defer c.ch.mu.Unlock()
	return c.ch.committed.Next - min(c.taken.Len(), c.ch.committed.Next)
}

// AckRange acknowledges the offsets from from up to to, held or not, as durably as
// [Batch.Ack]. Those already acknowledged are no error, and a seek does not fence it.
func (c *Consumer) AckRange(from, to uint64) error {
	return c.ch.record(context.Background(), func(ops replay.Ops) (replay.Ops, error) {
		return c.ackRange(ops, spans.Span{From: from, To: to})
	}, nil)
}

// SetNote stores a few bytes with the consumer, as durably as [Batch.Ack]. They are
// for whatever drives it, such as package worker, and are never encrypted. A seek
// clears them.
func (c *Consumer) SetNote(note []byte) error {
	if len(note) > MaxNoteSize {
		return fmt.Errorf("%w: a note of %d bytes, and the limit is %d", ErrTooLarge, len(note), MaxNoteSize)
	}
	return c.ch.record(context.Background(), func(ops replay.Ops) (replay.Ops, error) {
		return ops.Append(replay.Op{Kind: replay.OpNote, ID: c.stored.ID, Data: note}), c.usable()
	}, nil)
}

// Note returns what SetNote last stored.
func (c *Consumer) Note() []byte {
	c.ch.mu.Lock()
	defer c.ch.mu.Unlock()
	return bytes.Clone(c.stored.Note)
}

// The rest need ch.mu.

func (r *reader) usable() error {
	if r.deleted && !r.ch.closed {
		return noConsumer(r.stored.Name)
	}
	return r.ch.writable()
}

func (r *reader) ackRange(ops replay.Ops, s spans.Span) (replay.Ops, error) {
	switch err := r.usable(); {
	case err != nil:
		return nil, err
	case s.From > s.To:
		return nil, fmt.Errorf("%w: a range from %d to %d", ErrInvalid, s.From, s.To)
	case s.To > r.ch.committed.Next:
		return nil, r.ch.outOfRange(s.To - 1)
	}
	return ops.Append(ackOp(r, s)), nil
}

// retire notes that offsets will not be delivered again.
func (r *reader) retire(s spans.Span) {
	r.taken.Add(s)
	// A map never shrinks, and a loop over one takes as long as when it was full.
	if r.mostNacks = max(r.mostNacks, len(r.nacks)); r.mostNacks > 8*len(r.nacks)+64 {
		r.nacks, r.mostNacks = maps.Collect(maps.All(r.nacks)), 0
	}
	if uint64(len(r.nacks)) > s.Len() {
		for offset := s.From; offset < s.To; offset++ {
			delete(r.nacks, offset)
		}
		return
	}
	for offset := range r.nacks {
		if offset >= s.From && offset < s.To {
			delete(r.nacks, offset)
		}
	}
}

// release makes offsets available again, but for those acknowledged meanwhile.
func (r *reader) release(s spans.Span, delivered bool) {
	for hole := range r.stored.Acked.Holes(s) {
		r.taken.Remove(hole)
		if delivered && r.nacks == nil {
			r.nacks = map[uint64]int{}
		}
		for offset := hole.From; delivered && offset < hole.To; offset++ {
			r.nacks[offset]++
		}
	}
}

// fence disowns the batches that are out, after a seek or a deletion.
func (r *reader) fence(deleted bool) {
	r.epoch++
	r.taken, r.nacks, r.deleted = r.stored.Acked.Clone(), nil, deleted
	if deleted {
		delete(r.ch.readers, r.stored.ID)
	}
}

// rest lets go of the buffers of a consumer that has nothing to read.
func (r *reader) rest() {
	if r.taken.Low() >= r.ch.committed.Next {
		r.cursor, r.spare = nil, nil
	}
}

func (r *reader) finished() bool { return r.ch.sealed && r.stored.Acked.Low() >= r.ch.state.Next }

// wakeReaders has every Take that waits look again.
func (c *Channel) wakeReaders() {
	for _, r := range c.sleepers {
		r.asleep = false
		r.nudge()
	}
	c.sleepers = slices.Delete(c.sleepers, 0, len(c.sleepers))
}

func (r *reader) nudge() { signal(r.wake) }
