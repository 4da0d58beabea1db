package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/walchan/walchan/channel"
)

const takeLimit = 256

// Handler does an event's work. Returning nil acknowledges the event, and an error
// or a panic is a failure. It may keep the event's bytes but must not change them,
// and should return soon after ctx ends.
type Handler func(ctx context.Context, e channel.Event) error

// Run hands a consumer's events to handle: those of one key one at a time and in
// order, and otherwise the oldest first.
//
// It returns nil once the channel is sealed and all is acknowledged and synced,
// ctx's error if that ends first, an [*EventError] for an event that it can neither
// handle nor set aside, or the channel's error. By then every handler has returned,
// and what is unfinished is unacknowledged and will be delivered first.
func Run(ctx context.Context, consumer *channel.Consumer, handle Handler, opts Options) error {
	if consumer == nil || handle == nil {
		return fmt.Errorf("%w: the consumer or the handler is nil", channel.ErrInvalid)
	}
	if err := opts.validate(consumer.Channel()); err != nil {
		return err
	}
	id := consumerID{consumer.Channel(), consumer.Name()}
	if _, busy := running.LoadOrStore(id, true); busy {
		return fmt.Errorf("%w: consumer %q already has a Run", channel.ErrInvalid, id.name)
	}
	defer running.Delete(id)

	r := &run{consumer: consumer, handle: handle, opts: opts.withDefaults(), journal: openJournal(consumer)}
	r.log = r.opts.Logger.With("consumer", consumer.Name())
	r.queue = newQueue(&r.opts)
	r.slots = make(chan struct{}, r.opts.Workers)
	r.ctx, r.cancel = context.WithCancel(ctx)
	return r.run()
}

// running has the consumers that have a Run. A second would break the order of keys.
var running sync.Map

type consumerID struct {
	channel *channel.Channel
	name    string
}

// run is the state of one call of Run.
type run struct {
	consumer *channel.Consumer
	handle   Handler
	opts     Options
	log      *slog.Logger
	queue    *queue
	journal  *journal
	taken    uint64 // the offset after the last that was taken

	goroutines sync.WaitGroup
	slots      chan struct{} // a goroutine fills one while it may call handle

	ctx     context.Context
	cancel  context.CancelFunc
	stopped sync.Once
	result  error
}

func (r *run) run() error {
	r.goroutines.Go(r.closeQueueAtEnd)
	if err := r.trySuspects(); err != nil {
		r.stop(err)
	} else {
		for range r.opts.Workers {
			r.goroutines.Go(r.work)
		}
		r.stop(r.feed())
	}
	r.goroutines.Wait()
	r.queue.abandon()
	if err := r.journal.close(); r.result == nil {
		return err
	}
	return r.result
}

// stop ends the run. The first reason is its result, and whatever fails after the
// caller has cancelled fails because of that.
func (r *run) stop(reason error) {
	r.stopped.Do(func() {
		if r.result = reason; reason != nil && r.ctx.Err() != nil {
			r.result = r.ctx.Err()
		}
		r.cancel()
	})
}

func (r *run) closeQueueAtEnd() {
	select {
	case <-r.ctx.Done():
	case <-r.consumer.Channel().Done():
		r.stop(channel.ErrClosed)
	}
	r.queue.close()
}

// feed takes events as the queue wants them. It returns nil if there will be no more.
func (r *run) feed() error {
	for r.queue.awaitDemand() {
		if err := r.take(); errors.Is(err, io.EOF) {
			return r.finish()
		} else if err != nil {
			return err
		}
	}
	return r.ctx.Err()
}

// finish lets the last handlers return, since an Update ends the channel before it
// has committed. One that hangs on an event skipped meanwhile gets only so long.
func (r *run) finish() error {
	defer time.AfterFunc(r.opts.MaxAlone, r.queue.close).Stop()
	r.queue.awaitIdle()
	return r.consumer.Channel().Sync(r.ctx)
}

// take moves one batch to the queue, or logs one gap.
func (r *run) take() error {
	batch, err := r.consumer.Take(r.ctx, takeLimit)
	if gap, ok := errors.AsType[*channel.GapError](err); ok {
		r.log.Error("events lost to damage", "from", gap.From, "to", gap.To)
		return nil
	} else if err != nil {
		return err
	}
	if batch.Events[0].Offset < r.taken {
		r.journal.rewind()
	}
	from := &source{channel: r.consumer.Channel(), batch: batch}
	tasks := make([]*task, len(batch.Events))
	for i, e := range batch.Events {
		tasks[i], r.taken = newTask(r.ctx, e, from), e.Offset+1
	}
	batch.Events = nil
	r.queue.add(from, tasks)
	return nil
}

// work is one worker.
func (r *run) work() {
	r.slots <- struct{}{}
	defer func() {
		<-r.slots
		if r.ctx.Err() == nil { // a handler has called runtime.Goexit
			r.goroutines.Go(r.work)
		}
	}()
	for t := r.queue.next(nil); t != nil; t = r.queue.next(t) {
		if err := r.journal.cover(t.event.Offset); err != nil {
			r.stop(err)
		}
		if !r.attempt(t) {
			t = nil
		}
	}
}
