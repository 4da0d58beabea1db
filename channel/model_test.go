package channel_test

import (
	"context"
	"errors"
	"flag"
	"io"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/walchan/walchan/channel"
)

// model is a channel as a plain slice.
type model struct {
	dir  string
	opts channel.Options
	ch   *channel.Channel

	events      []channel.Event
	ids         map[uint64]string
	dropped     uint64
	toldDropped <-chan uint64
	sealed      bool
	consumers   map[string]*modelConsumer
	batches     []*modelBatch
}

type modelConsumer struct {
	*channel.Consumer
	acked, held map[uint64]bool
	attempts    map[uint64]int
	pending     bool
}

type modelBatch struct {
	*channel.Batch
	of   *modelConsumer
	held []channel.Event
	dead error // why it can no longer be settled
}

func TestModel(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		must(t, flag.Set("rapid.seed", "1"))
	}
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(root, "")
		must(t, err)
		m := &model{dir: dir, ids: map[uint64]string{}, consumers: map[string]*modelConsumer{}}
		m.opts = channel.Options{
			MaxEvents: rapid.SampledFrom([]int64{0, 0, 12}).Draw(t, "MaxEvents"),
			MaxBytes:  rapid.SampledFrom([]int64{0, 128 << 10}).Draw(t, "MaxBytes"),
			WhenFull:  rapid.SampledFrom([]channel.FullPolicy{channel.Fail, channel.DropOldest}).Draw(t, "WhenFull"),
			RetainAge: rapid.SampledFrom([]time.Duration{0, 0, time.Hour}).Draw(t, "RetainAge"),
			Consumers: []string{"a"},
		}
		if rapid.Bool().Draw(t, "encrypted") {
			m.opts.Keys = []channel.Key{{ID: 1, Secret: [32]byte{1}}}
		}
		m.consumers["a"] = newModelConsumer(0)
		m.open(t)
		defer func() { must(t, errors.Join(m.ch.Close(), os.RemoveAll(dir))) }()
		t.Repeat(map[string]func(*rapid.T){
			"": m.check, "put": m.put, "put more": m.put, "take": m.take, "take more": m.take,
			"ack": m.ack, "nack": m.nack, "update": m.update, "ack range": m.ackRange,
			"create": m.create, "delete": m.delete, "seek": m.seek, "read": m.read, "seal": m.seal,
			"reopen": m.reopen, "checkpoint": func(t *rapid.T) { must(t, m.ch.Checkpoint(ctx)) },
		})
	})
}

func newModelConsumer(start uint64) *modelConsumer {
	c := &modelConsumer{acked: map[uint64]bool{}, held: map[uint64]bool{}, attempts: map[uint64]int{}}
	for offset := range start {
		c.acked[offset] = true
	}
	return c
}

func (m *model) next() uint64 { return uint64(len(m.events)) }

func (m *model) open(t *rapid.T) {
	m.opts.SegmentSize = rapid.SampledFrom([]int64{4 << 10, 16 << 10, 0}).Draw(t, "SegmentSize")
	m.opts.SyncInterval = rapid.SampledFrom([]time.Duration{0, time.Hour}).Draw(t, "SyncInterval")
	m.opts.Codec = rapid.SampledFrom([]channel.Codec{channel.NoCodec, channel.NoCodec, channel.S2, channel.Zstd}).Draw(t, "Codec")
	var err error
	m.ch, err = channel.Open(m.dir, m.opts)
	must(t, err)
	m.listen(t)
	for name, c := range m.consumers {
		c.Consumer, err = m.ch.Consumer(name, channel.ConsumerOptions{MustExist: true})
		must(t, err)
		clear(c.held)
		clear(c.attempts)
	}
}

// listen keeps what a listener has heard by the end of this Open.
func (m *model) listen(t *rapid.T) {
	told, dropped := make(chan uint64, 1), m.ch.Stats().Dropped
	m.toldDropped = told
	_, err := m.ch.Listen(func(n channel.Notice) {
		switch n := n.(type) {
		case channel.Dropped:
			dropped += n.Count
		case channel.Closed:
			told <- dropped
		}
	})
	must(t, err)
}

func (m *model) reopen(t *rapid.T) {
	must(t, m.ch.Close())
	equal(t, "the drops that a listener heard of", <-m.toldDropped, m.dropped)
	m.kill(nil, channel.ErrClosed)
	m.opts.Consumers = nil
	m.open(t)
	equal(t, "frames replayed after Close", m.ch.Recovery().Replayed, 0)
}

// kill ends the batches of one consumer, or of all.
func (m *model) kill(of *modelConsumer, why error) {
	for _, b := range m.batches {
		if (of == nil || b.of == of) && !errors.Is(b.dead, channel.ErrClosed) {
			b.dead = why
		}
	}
}

func (m *model) drawEvents(t *rapid.T) []channel.Event {
	events := make([]channel.Event, rapid.IntRange(1, 5).Draw(t, "count"))
	for i := range events {
		offset := m.next() + uint64(i)
		events[i].Body = body(offset, rapid.SampledFrom([]int{0, 1, 100, 3000, 9000}).Draw(t, "size"))
		if rapid.Bool().Draw(t, "keyed") {
			events[i].Key, events[i].Headers = body(offset, 7), []channel.Header{{Name: "h", Value: body(offset, 3)}}
		}
	}
	return events
}

func (m *model) depth() (depth uint64) {
	if len(m.consumers) == 0 {
		return m.next() - m.ch.Stats().Oldest
	}
	for _, c := range m.consumers {
		depth = max(depth, m.next()-uint64(len(c.acked)))
	}
	return depth
}

// stored checks the outcome of a transaction that puts events, and follows it.
func (m *model) stored(t *rapid.T, events []channel.Event, err error, overMaxEvents bool) bool {
	switch {
	case m.sealed:
		wantErr(t, err, channel.ErrSealed)
	case overMaxEvents && m.opts.WhenFull == channel.Fail:
		wantErr(t, err, channel.ErrFull)
	case err != nil && m.opts.MaxBytes > 0 && m.opts.WhenFull == channel.Fail && m.depth() > 0:
		wantErr(t, err, channel.ErrFull)
	default:
		must(t, err)
		m.events = append(m.events, events...)
	}
	return err == nil
}

// followDrops accepts what a transaction has dropped, if it was allowed to and counted it.
func (m *model) followDrops(t *rapid.T) {
	stats := m.ch.Stats()
	for _, c := range m.consumers {
		before := len(c.acked)
		maps.Copy(c.acked, newModelConsumer(stats.Oldest).acked)
		if lost := uint64(len(c.acked) - before); lost > stats.Dropped-m.dropped {
			t.Fatalf("%d events are gone, and %d were counted as dropped", lost, stats.Dropped-m.dropped)
		}
	}
	m.dropped = stats.Dropped
}

func (m *model) put(t *rapid.T) {
	events := m.drawEvents(t)
	over := m.opts.MaxEvents > 0 && m.depth()+uint64(len(events)) > uint64(m.opts.MaxEvents)
	want := m.next()
	var first uint64
	var err error
	if rapid.Bool().Draw(t, "async") {
		var commit channel.Commit
		if commit, err = m.ch.PutAsync(ctx, events...); err == nil {
			first, err = commit.First, commit.Wait(ctx)
		}
	} else {
		first, err = m.ch.Put(ctx, events...)
	}
	if m.stored(t, events, err, over) {
		equal(t, "the first offset", first, want)
	}
}

func (m *model) drawConsumer(t *rapid.T) *modelConsumer {
	if len(m.consumers) == 0 {
		t.Skip()
	}
	return m.consumers[rapid.SampledFrom(slices.Sorted(maps.Keys(m.consumers))).Draw(t, "consumer")]
}

func (m *model) checkEvent(t *rapid.T, got channel.Event, offset uint64) {
	want := m.events[offset]
	equal(t, "the offset", got.Offset, offset)
	equal(t, "the body", string(got.Body), string(want.Body))
	equal(t, "the key", string(got.Key), string(want.Key))
	equal(t, "the headers match", slices.EqualFunc(got.Headers, want.Headers, func(a, b channel.Header) bool {
		return a.Name == b.Name && string(a.Value) == string(b.Value)
	}), true)
	if id, seen := m.ids[offset]; seen {
		equal(t, "the ID", got.ID(), id)
	}
	m.ids[offset] = got.ID()
}

func (m *model) take(t *rapid.T) {
	c, limit := m.drawConsumer(t), rapid.IntRange(1, 8).Draw(t, "limit")
	var free []uint64
	for offset := range m.next() {
		if !c.acked[offset] && !c.held[offset] {
			free = append(free, offset)
		}
	}
	equal(t, "Available", c.Available(), uint64(len(free)))
	if len(free) == 0 {
		if m.sealed && len(c.acked) == len(m.events) {
			_, err := c.Take(ctx, limit)
			wantErr(t, err, io.EOF)
		}
		return
	}
	check := func(b *channel.Batch) {
		equal(t, "the batch's length", len(b.Events), min(limit, len(free)))
		for i, e := range b.Events {
			m.checkEvent(t, e, free[i])
			c.attempts[e.Offset]++
			equal(t, "the attempt", e.Attempt, c.attempts[e.Offset])
		}
	}
	if rapid.Bool().Draw(t, "borrow") {
		must(t, c.Borrow(ctx, limit, func(b *channel.Batch) error {
			c.acked[free[0]] = true
			check(b)
			return b.AckEvents(b.Events[0])
		}))
		c.pending = false
		return
	}
	b, err := c.Take(ctx, limit)
	must(t, err)
	check(b)
	for _, e := range b.Events {
		c.held[e.Offset] = true
	}
	m.batches = append(m.batches, &modelBatch{Batch: b, of: c, held: slices.Clone(b.Events)})
}

// settle draws a batch and a part of it, or nil for all, and checks what do makes of them.
func (m *model) settle(t *rapid.T, ack bool, do func(b *modelBatch, part []channel.Event) (refused bool, err error)) {
	if len(m.batches) == 0 {
		t.Skip()
	}
	b := m.batches[len(m.batches)-1-rapid.IntRange(0, len(m.batches)-1).Draw(t, "batch")]
	var part []channel.Event
	want, chosen := b.dead, b.held
	if rapid.Bool().Draw(t, "partly") {
		part = rapid.Permutation(b.Events).Draw(t, "order")[:rapid.IntRange(1, len(b.Events)).Draw(t, "n")]
		chosen = part
	}
	in := func(list []channel.Event) func(channel.Event) bool {
		return func(e channel.Event) bool {
			return slices.ContainsFunc(list, func(other channel.Event) bool { return other.Offset == e.Offset })
		}
	}
	if want == nil && (len(chosen) == 0 || len(slices.DeleteFunc(slices.Clone(chosen), in(b.held))) > 0) {
		want = channel.ErrSettled
	}
	refused, err := do(b, part)
	if refused {
		return
	}
	if wantErr(t, err, want); want != nil {
		return
	}
	for _, e := range chosen {
		delete(b.of.held, e.Offset)
		if ack && !b.of.acked[e.Offset] {
			b.of.acked[e.Offset], b.of.pending = true, false
		}
	}
	b.held = slices.DeleteFunc(slices.Clone(b.held), in(chosen))
}

func (m *model) ack(t *rapid.T) {
	m.settle(t, true, func(b *modelBatch, part []channel.Event) (bool, error) {
		if part == nil {
			return false, b.Ack()
		}
		return false, b.AckEvents(part...)
	})
}

func (m *model) nack(t *rapid.T) {
	m.settle(t, false, func(b *modelBatch, part []channel.Event) (bool, error) {
		if part == nil {
			return false, b.Nack()
		}
		return false, b.NackEvents(part...)
	})
}

func (m *model) update(t *rapid.T) {
	events, abort := m.drawEvents(t), rapid.IntRange(0, 4).Draw(t, "abort") == 4
	errAbort := errors.New("abort")
	m.settle(t, true, func(b *modelBatch, part []channel.Event) (bool, error) {
		if errors.Is(b.dead, channel.ErrClosed) {
			t.Skip()
		}
		update := m.ch.Update
		if rapid.Bool().Draw(t, "async") {
			update = m.updateAsync
		}
		err := update(ctx, func(tx *channel.Tx) error {
			_ = tx.Put(events...)
			if part == nil {
				_ = tx.Ack(b.Batch)
			} else {
				_ = tx.AckEvents(b.Batch, part...)
			}
			if abort {
				return errAbort
			}
			return nil
		})
		switch {
		case abort:
			wantErr(t, err, errAbort)
			return true, nil
		case errors.Is(err, channel.ErrFull), errors.Is(err, channel.ErrSealed):
			m.stored(t, events, err, m.opts.MaxEvents > 0)
			return true, nil
		case err == nil:
			m.stored(t, events, nil, false)
		}
		return false, err
	})
}

func (m *model) updateAsync(ctx context.Context, fn func(*channel.Tx) error) error {
	commit, err := m.ch.UpdateAsync(ctx, fn)
	if err != nil {
		return err
	}
	return commit.Wait(ctx)
}

func (m *model) ackRange(t *rapid.T) {
	c := m.drawConsumer(t)
	from := rapid.Uint64Range(0, m.next()).Draw(t, "from")
	to := rapid.Uint64Range(from, m.next()).Draw(t, "to")
	must(t, c.AckRange(from, to))
	for offset := from; offset < to; offset++ {
		c.pending = c.pending && c.acked[offset]
		c.acked[offset] = true
	}
}

func (m *model) delete(t *rapid.T) {
	c := m.drawConsumer(t)
	must(t, m.ch.DeleteConsumer(ctx, c.Name()))
	delete(m.consumers, c.Name())
	m.kill(c, channel.ErrNotFound)
}

func (m *model) seal(t *rapid.T) {
	if rapid.IntRange(0, 9).Draw(t, "seldom") != 5 {
		t.Skip()
	}
	must(t, m.ch.Seal(ctx))
	m.sealed = true
}

func (m *model) read(t *rapid.T) {
	var read []channel.Event
	for e, err := range m.ch.Events(ctx, channel.AtOldest()) {
		must(t, err)
		read = append(read, e)
	}
	for i, e := range read {
		m.checkEvent(t, e, m.next()-uint64(len(read)-i))
	}
	equal(t, "all that is unacknowledged was read", uint64(len(read)) >= m.depth(), true)
}

func (m *model) check(t *rapid.T) {
	m.followDrops(t)
	stats := m.ch.Stats()
	equal(t, "LastError", stats.LastError, "")
	equal(t, "Next", stats.Next, m.next())
	equal(t, "Depth", stats.Depth, m.depth())
	equal(t, "the number of consumers", len(stats.Consumers), len(m.consumers))
	for _, got := range stats.Consumers {
		c := m.consumers[got.Name]
		equal(t, "Lag", got.Lag, m.next()-uint64(len(c.acked)))
		if m.dropped == 0 { // else an acknowledgement may have found its events gone
			equal(t, "Pending", got.Pending, c.pending)
		}
	}
	if m.opts.WhenFull != channel.DropOldest {
		equal(t, "Dropped", stats.Dropped, 0)
	}
	if m.opts.RetainAge > 0 && m.opts.MaxBytes == 0 && m.opts.MaxEvents == 0 {
		equal(t, "Oldest, with retention and nothing to yield to", stats.Oldest, 0)
	}
	if m.opts.MaxBytes > 0 && stats.Bytes > m.opts.MaxBytes {
		t.Fatalf("%d bytes under a cap of %d", stats.Bytes, m.opts.MaxBytes)
	}
}
