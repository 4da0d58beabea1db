package worker

import (
	"context"
	"fmt"
	"slices"

	"github.com/cenkalti/backoff/v5"

	"github.com/walchan/walchan/channel"
)

// What an event and a header cost in memory beyond their bytes. An event's share
// covers its task, and the gaps that it leaves in the consumer's sets of offsets.
const (
	taskOverhead   = 320
	headerOverhead = 40
)

// task is an event from when it is taken until it is settled. It is also its
// handler's context, which is how [Update] finds it.
type task struct {
	context.Context
	event channel.Event // never changes
	from  *source

	// These belong to whoever has the task from the queue.
	failures int
	backOff  backoff.BackOff

	// These belong to the queue.
	lane uint64 // a hash of the key
	next *task  // in the lane
}

// source is a batch with unfinished tasks.
type source struct {
	channel *channel.Channel
	batch   *channel.Batch
	left    int // guarded by the queue
}

// newTask copies the event's bytes, so that one which waits long does not keep its
// whole batch in memory.
func newTask(ctx context.Context, e channel.Event, from *source) *task {
	buf := make([]byte, 0, e.Size())
	own := func(b []byte) []byte {
		if len(b) == 0 {
			return nil
		}
		buf = append(buf, b...)
		return slices.Clip(buf[len(buf)-len(b):])
	}
	e.Key, e.Body, e.Headers = own(e.Key), own(e.Body), slices.Clone(e.Headers)
	for i := range e.Headers {
		e.Headers[i].Value = own(e.Headers[i].Value)
	}
	return &task{Context: ctx, event: e, from: from}
}

// current returns the event as the next attempt sees it.
func (t *task) current() channel.Event {
	e := t.event
	e.Attempt += t.failures
	return e
}

func (t *task) cost() int64 {
	return t.event.Size() + taskOverhead + int64(len(t.event.Headers))*headerOverhead
}

type taskKey struct{}

func (t *task) Value(key any) any {
	if key == (taskKey{}) {
		return t
	}
	return t.Context.Value(key)
}

// Update is [channel.Channel.Update] for a handler: it commits what fn does together
// with the acknowledgement of the event, all or nothing. So an event changes the
// channel's tables, and puts its results, exactly once.
//
// ctx must be the handler's, or derived from it. Once Update has committed, the
// event is done, whatever the handler returns, and a second Update fails with
// [channel.ErrSettled].
func Update(ctx context.Context, fn func(*channel.Tx) error) error {
	t, ok := ctx.Value(taskKey{}).(*task)
	if !ok {
		return fmt.Errorf("%w: the context is not a handler's", channel.ErrInvalid)
	}
	return t.from.channel.Update(ctx, func(tx *channel.Tx) error {
		if err := tx.AckEvents(t.from.batch, t.event); err != nil {
			return err
		}
		return fn(tx)
	})
}
