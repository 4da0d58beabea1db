package worker

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	// firstGuess is how long an attempt is taken to have lasted, until it lasts longer.
	firstGuess = 64 * time.Millisecond
	// idleFactor is how many times longer than a suspect's fatal attempts the process
	// must live without it, for their timing to be no coincidence.
	idleFactor = 4
)

// dock admits one trial at a time. All runs share the process, so the suspects of
// one would otherwise be blamed, crash for crash, for the poison of another.
var dock = make(chan struct{}, 1)

// trySuspects handles, one by one, the events that may have been in flight when the
// last run died. No worker has started yet.
func (r *run) trySuspects() error {
	last := r.journal.note
	for r.taken < last.Horizon && r.consumer.Available() > 0 && !r.queue.full() {
		if err := r.take(); err != nil {
			return err
		}
	}
	suspects := r.queue.heads(last.Horizon)
	if len(suspects) > 0 {
		r.log.Warn("the last run did not stop cleanly: handling its events one at a time", "events", len(suspects))
	}
	// The journal has room for one trial, so the one under way is finished first.
	accused := func(t *task) bool { return last.Trial.Crashes > 0 && t.event.Offset == last.Trial.Offset }
	if i := slices.IndexFunc(suspects, accused); i > 0 {
		suspects = slices.Concat(suspects[i:i+1], suspects[:i], suspects[i+1:])
	}
	var wasted time.Duration
	var running uint64
	for _, t := range suspects {
		if wasted >= r.opts.MaxAlone { // an outage, and each might take a timeout to fail
			r.queue.giveBack(t)
			continue
		}
		record := trial{Offset: t.event.Offset}
		if accused(t) {
			record = last.Trial
		}
		result, err := r.try(t, record)
		if err != nil {
			return err
		}
		if wasted += result.wasted; result.running {
			running = max(running, t.event.Offset+1)
		}
	}
	r.journal.clear(running)
	return nil
}

// outcome is how a trial ended that the process has survived.
type outcome struct {
	wasted  time.Duration // on an attempt that must be repeated
	running bool          // the handler has not returned
}

// try gives a suspect one attempt alone, or gives up on it. If there is nowhere to
// set it aside the run stops, and the next, whose handler may be mended, starts afresh.
func (r *run) try(t *task, record trial) (result outcome, err error) {
	// Attempts that outlasted their trials may have every slot. None can be filled
	// again before watch does it.
	if err := r.acquire(r.slots); err != nil {
		return result, err
	}
	<-r.slots
	if err := r.acquire(dock); err != nil {
		return result, err
	}
	defer func() { <-dock }()

	guilty := int64(record.Crashes) >= int64(r.opts.MaxCrashes)
	if guilty || record.Crashes > 1 {
		if err := r.idle(record); err != nil {
			return result, err
		}
	}
	if !guilty {
		if result, err = r.watch(t, record); err != nil {
			return result, err
		}
	} else if !r.holds(t) || r.giveUp(t, fmt.Errorf("%w, %d times in a row", ErrCrashed, record.Crashes)) {
		r.queue.finish(t)
	}
	return result, cmp.Or(r.journal.record(trial{}), r.ctx.Err())
}

func (r *run) acquire(semaphore chan<- struct{}) error {
	select {
	case semaphore <- struct{}{}:
		return nil
	case <-r.ctx.Done():
		return r.ctx.Err()
	}
}

func (r *run) recordSynced(record trial) error {
	if err := r.journal.record(record); err != nil {
		return err
	}
	return r.consumer.Channel().Sync(r.ctx)
}

// idle is the control experiment: it handles nothing for a while. If the process
// dies all the same, something other than the suspect is killing it.
func (r *run) idle(record trial) error {
	record.Stage = idling
	if err := r.recordSynced(record); err != nil {
		return err
	}
	select {
	case <-time.After(idleFactor * record.Lasted):
		record.Stage = adjourned
		return r.journal.record(record)
	case <-r.ctx.Done():
		return r.ctx.Err()
	}
}

// watch starts an attempt, and keeps a bound on its duration on disk until it ends
// or has had its time alone.
func (r *run) watch(t *task, record trial) (outcome, error) {
	record.Stage, record.Lasted = handling, record.Lasted+firstGuess
	if err := r.recordSynced(record); err != nil { // the event may take the machine down
		return outcome{}, err
	}
	r.slots <- struct{}{}
	start, ended, done := time.Now(), make(chan struct{}), false
	r.goroutines.Go(func() {
		defer func() { <-r.slots; close(ended) }()
		if done = r.attempt(t); done {
			r.queue.finish(t)
		}
	})
	limit := time.After(r.opts.MaxAlone)
	for step := firstGuess; ; {
		select {
		case <-ended:
			if done {
				return outcome{}, nil
			}
			return outcome{wasted: time.Since(start)}, nil
		case <-limit:
			return outcome{running: true}, nil
		case <-r.ctx.Done(): // a kill during a slow shutdown is not the event's doing
			return outcome{running: true}, nil
		case <-time.After(step):
			step = time.Since(start)
			record.Lasted += step
			if err := r.journal.record(record); err != nil {
				return outcome{}, err
			}
		}
	}
}
