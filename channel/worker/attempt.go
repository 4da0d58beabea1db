package worker

import (
	"errors"
	"runtime/debug"

	"github.com/walchan/walchan/channel"
)

// attempt calls the handler once and acts on the outcome. It reports whether the
// task is done. If not, a retry is scheduled or the run is stopping.
func (r *run) attempt(t *task) (done bool) {
	if r.ctx.Err() != nil {
		return false
	}
	if !r.holds(t) {
		return true
	}
	returned := false
	defer func() {
		if returned {
			return
		}
		// After runtime.Goexit nobody gets a result, so finish the task here.
		if r.failed(t, &PanicError{Value: recover(), Stack: debug.Stack()}) {
			r.queue.finish(t)
		}
	}()
	err := r.handle(t, t.current())
	returned = true
	if err != nil {
		return r.failed(t, err)
	}
	r.acknowledge(t)
	return true
}

// holds reports whether an event still needs handling. It does not if Update or an
// operator has acknowledged it, if it was dropped, or after a seek.
func (r *run) holds(t *task) bool {
	held, err := t.from.batch.Holds(t.event)
	if err != nil {
		r.stop(err)
	}
	return held
}

func (r *run) acknowledge(t *task) {
	err := t.from.batch.AckEvents(t.event)
	if err != nil && !errors.Is(err, channel.ErrSettled) && !errors.Is(err, channel.ErrFenced) {
		r.stop(err)
	}
}

// failed retries a task or gives up on it, and reports whether it is done.
func (r *run) failed(t *task, cause error) (done bool) {
	if r.ctx.Err() != nil {
		return false // the handler was cut short, which says nothing about the event
	}
	if !r.holds(t) {
		r.log.Warn("handler failed on an event that needs no retry", "offset", t.event.Offset, "error", cause)
		return true
	}
	if t.failures++; isPermanent(cause) || t.failures == r.opts.MaxAttempts {
		return r.giveUp(t, cause)
	}
	if t.backOff == nil {
		t.backOff = r.opts.newBackOff()
	}
	delay := t.backOff.NextBackOff()
	r.log.Warn("handler failed", "offset", t.event.Offset, "failures", t.failures, "retry_in", delay, "error", cause)
	r.queue.retry(t, delay)
	return false
}

func (r *run) giveUp(t *task, cause error) (done bool) {
	if err := SetAside(r.ctx, r.opts.DeadLetters, t.event, cause); err != nil {
		r.stop(err)
		return false
	}
	r.log.Error("event set aside as a dead letter", "offset", t.event.Offset, "error", cause)
	r.acknowledge(t)
	return true
}
