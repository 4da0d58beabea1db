package crashsim

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/walchan/walchan/channel"
)

type asyncCommit struct {
	channel.Commit
	number int
}

func (u *user) newEvents(n int) []channel.Event {
	events := make([]channel.Event, n)
	for i := range events {
		e := &events[i]
		e.Body = u.shared.payload(u.rand, pick(u.rand, u.eventSizes...))
		if len(u.eventSizes) > 1 && u.rand.IntN(8) == 0 {
			e.Key, e.Headers = u.shared.payload(u.rand, 16), []channel.Header{{Name: "trace", Value: u.shared.payload(u.rand, 16)}}
		}
	}
	return events
}

func (u *user) someEvents() []channel.Event { return u.newEvents(pick(u.rand, 1, 1, 1, 2, 3)) }

// produce runs a Put or an Update. An asynchronous one returns its commit.
func (u *user) produce(ctx context.Context, events []channel.Event, edit func(*state), call func() (*channel.Commit, error), allowed ...error) outcome {
	sealed := u.ledger.head().sealed && len(events) > 0
	if allowed = append(allowed, u.ifFull()); sealed {
		allowed = append(allowed, channel.ErrSealed)
	}
	if ctx != background {
		allowed = append(allowed, context.Canceled)
	}
	var async *channel.Commit
	result := u.transact(func(s *state) {
		s.put(events, u.Now())
		edit(s)
	}, func() (err error) {
		async, err = call()
		return err
	}, allowed...)
	switch {
	case result != stored:
		return result
	case sealed:
		u.failf("a sealed channel has taken events")
	case async != nil:
		u.async = append(u.async, asyncCommit{*async, u.ledger.last()})
		u.ledger.setDeadline(u.Uptime() + u.opts.AsyncDelay)
	default:
		u.commit(u.ledger.last())
	}
	if u.opts.SyncInterval > 0 {
		u.ledger.setDeadline(u.Uptime() + u.opts.SyncInterval)
	}
	return result
}

func (u *user) putEvents(ctx context.Context, events []channel.Event, async bool) outcome {
	want, first := u.ledger.head().next(), uint64(0)
	ctx = u.neverBlocking(ctx)
	result := u.produce(ctx, events, func(*state) {}, func() (_ *channel.Commit, err error) {
		if !async {
			first, err = u.ch.Put(ctx, events...)
			return nil, err
		}
		commit, err := u.ch.PutAsync(ctx, events...)
		first = commit.First
		return &commit, err
	})
	if result == stored && first != want {
		u.failf("a put got offset %d, and not %d", first, want)
	} else if result == refused && u.opts.WhenFull == channel.DropOldest && u.injected == nil {
		u.failf("a put was refused, where it should have dropped events")
	}
	return result
}

// neverBlocking keeps a call from waiting for room, which nobody else is there to make.
func (u *user) neverBlocking(ctx context.Context) context.Context {
	if u.opts.WhenFull == channel.Fail {
		return ctx
	}
	return newImpatient()
}

func (u *user) put()                         { u.putEvents(background, u.someEvents(), false) }
func (u *user) putAsync(ctx context.Context) { u.putEvents(ctx, u.someEvents(), true) }

// burst leaves several segments unsynced.
func (u *user) burst() {
	for range 4 + u.rand.IntN(12) {
		u.putAsync(background)
	}
}

// fill puts until the channel is full, or has dropped what it held before.
func (u *user) fill() {
	for range 40 {
		u.Tick(2 * time.Millisecond)
		if u.putEvents(background, u.newEvents(4), true) != stored {
			return
		}
	}
}

func (u *user) wait() {
	if len(u.async) == 0 {
		return
	}
	i := u.rand.IntN(len(u.async))
	c := u.async[i]
	u.async = slices.Delete(u.async, i, i+1)
	ctx := background
	if u.opts.AsyncDelay > 0 { // then only a job starts the sync
		ctx = newImpatient()
	}
	u.overlapped(func() {
		if u.succeeded(c.Wait(ctx), context.Canceled) {
			u.commit(c.number)
		}
	})
}

var errGiveUp = errors.New("the update function gives up")

func (u *user) update()                         { u.updateWith(background, false) }
func (u *user) updateAsync(ctx context.Context) { u.updateWith(ctx, true) }

// updateWith acknowledges, changes tables and puts, each or not, in one transaction.
func (u *user) updateWith(ctx context.Context, async bool) {
	events, changes := u.newEvents(u.rand.IntN(3)), u.newChanges()
	batch, acks := u.someHeld()
	ctx = u.neverBlocking(ctx)
	if len(events) == 0 && len(changes) == 0 && batch == nil {
		return
	}
	before, giveUp := u.ledger.head(), u.rand.IntN(16) == 0
	fn := func(tx *channel.Tx) error {
		err := errors.Join(tx.Put(events...), u.applyChanges(tx, before, changes))
		if batch != nil {
			err = errors.Join(err, tx.AckEvents(batch.Batch, acks...))
		}
		if giveUp {
			return errGiveUp
		}
		return err
	}
	result := u.produce(ctx, events, func(s *state) {
		if batch != nil {
			s.ack(batch.consumer, offsetsOf(acks))
		}
		for name, list := range changes {
			s.change(name, list)
		}
	}, func() (*channel.Commit, error) {
		if !async {
			return nil, u.ch.Update(ctx, fn)
		}
		commit, err := u.ch.UpdateAsync(ctx, fn)
		return &commit, err
	}, errGiveUp)
	if result != refused && batch != nil {
		u.settle(batch, acks)
	}
}
