package bench

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// The phases of a load, in order.
const (
	warming int32 = iota
	measuring
	stopped
)

const (
	// sampleBytes is the payload between two timed commits where none waits for the
	// disk: such a commit can cost less than reading the clock.
	sampleBytes = 128 << 10
	// samplesPerSync is about how many are timed of the commits that can share a sync.
	// They all wait as long, and timing each would add a tenth to that.
	samplesPerSync = 8
	// maxLagBytes keeps a flow flowing: producers pause this far ahead of the consumer.
	maxLagBytes = 64 << 20
	// A consumer that finds less than a full take, or than fullTakeBytes, pauses as
	// if it were sending, so that no store is charged a wake-up for each event.
	fullTakeBytes = 1 << 20
	pause         = time.Millisecond
)

// load is producers, and perhaps a consumer, running for a spec's duration.
type load struct {
	spec   Spec
	corpus *Corpus
	device string
	source Store // what the consumer takes from; nil without one

	phase   atomic.Int32 // read at every commit, so kept off the cache lines written below
	_       [128]byte
	put     atomic.Int64 // events; producers add to it only at timed commits
	taken   atomic.Int64
	commits atomic.Int64 // of all phases, once the producers have returned

	epoch time.Time
	due   chan time.Duration // intended times of commits since epoch; nil without a fixed rate
}

// share is what one producer did while the load was measuring.
type share struct {
	commits, bytes int64
	watch          stopwatch
}

func (l *load) run(producer func() Commit) (Result, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	l.epoch = time.Now()
	if l.spec.Rate > 0 {
		l.due = make(chan time.Duration, l.spec.Producers)
		group.Go(func() error { return l.pace(ctx) })
	}
	if l.source != nil {
		group.Go(func() error { return l.consume(ctx) })
	}
	shares := make([]share, l.spec.Producers)
	returned := make(chan struct{}, len(shares))
	for i := range shares {
		commit, watch := producer(), newStopwatch()
		group.Go(func() (err error) {
			shares[i], err = l.produce(i, commit, watch)
			returned <- struct{}{}
			return err
		})
	}

	sleep(ctx, l.spec.Warmup)
	m := startMeter(l.device)
	l.phase.Store(measuring)
	takenBefore := l.taken.Load()
	sleep(ctx, l.spec.Duration)
	l.phase.Store(stopped)
	for range shares {
		<-returned
	}
	taken := l.taken.Load() - takenBefore
	r := m.stop()
	cancel()
	if err := group.Wait(); err != nil {
		return Result{}, err
	}

	all := newStopwatch()
	for _, s := range shares {
		r.Ops += s.commits
		r.Bytes += s.bytes
		all.histogram.Merge(s.watch.histogram)
	}
	r.Events, r.Latency = r.Ops*int64(l.spec.Batch), all.latency()
	if l.source != nil && taken < r.Events { // an event has flowed only once it is taken
		r.Bytes = int64(float64(r.Bytes) * float64(taken) / float64(r.Events))
		r.Events = taken
	}
	return r, nil
}

// stride is how many commits there are to each timed one. It is odd, so as not to
// fall in step with a store's powers of two.
func (l *load) stride() int {
	switch {
	case l.spec.Rate > 0:
		return 1
	case l.spec.Durable():
		return l.spec.Producers/samplesPerSync | 1
	}
	return sampleBytes/(l.spec.Batch*l.corpus.meanSize()) | 1
}

// produce commits until the load stops. An untimed commit costs it one atomic load
// and some arithmetic.
func (l *load) produce(id int, commit Commit, watch stopwatch) (share, error) {
	s, cursor := share{watch: watch}, l.corpus.Cursor(id)
	batch, stride := l.spec.Batch, l.stride()
	maxLag := int64(max(maxLagBytes/l.corpus.meanSize(), batch))
	var commits int64
	defer func() { l.commits.Add(commits) }()
	// Producers take turns at being timed, so that a stall of them all is always seen.
	for untilTimed := id % stride; ; untilTimed-- {
		var start time.Duration
		timed := untilTimed == 0
		if timed {
			untilTimed = stride
			start = l.awaitTurn(int64(stride*batch), maxLag)
		}
		phase := l.phase.Load()
		if phase == stopped {
			return s, nil
		}
		bodies, bytes := cursor.Next(batch)
		if err := commit(bodies); err != nil {
			return s, err
		}
		commits++
		if phase == measuring {
			s.commits++
			s.bytes += bytes
			if timed {
				watch.record(time.Since(l.epoch) - start)
			}
		}
	}
}

// awaitTurn waits for the consumer and the schedule, and returns the time that the
// next commit is measured from.
func (l *load) awaitTurn(events, maxLag int64) time.Duration {
	if l.source != nil {
		for l.put.Load()-l.taken.Load() > maxLag && l.phase.Load() != stopped {
			time.Sleep(pause)
		}
		l.put.Add(events)
	}
	if l.due != nil {
		if intended, ok := <-l.due; ok {
			return intended
		}
	}
	return time.Since(l.epoch)
}

func (l *load) consume(ctx context.Context) error {
	var tally Tally
	for ctx.Err() == nil {
		before := tally
		if err := l.source.Take(ctx, l.spec.Take, &tally); err != nil && ctx.Err() == nil {
			return err
		}
		l.taken.Store(tally.Events)
		if tally.Events-before.Events < int64(l.spec.Take) && tally.Bytes-before.Bytes < fullTakeBytes {
			time.Sleep(pause)
		}
	}
	return nil
}

// pace hands out intended times on a schedule that no stall can shift, so a stall
// is charged to every commit that it holds up. Commits closer together than minTick
// fall due in bunches.
func (l *load) pace(ctx context.Context) error {
	const minTick, maxTick = 100 * time.Microsecond, 10 * time.Millisecond
	defer close(l.due)
	gap := float64(time.Second) * float64(l.spec.Batch) / float64(l.spec.Rate)
	period := min(max(time.Duration(gap), minTick), maxTick)
	origin := time.Since(l.epoch)
	ticks, err := newTicker(period)
	if err != nil {
		return err
	}
	defer ticks.stop()
	for n := 0.0; ; n++ {
		intended := origin + (time.Duration(n*gap) + period - 1).Truncate(period)
		for time.Since(l.epoch) < intended {
			if err := ticks.wait(); err != nil || l.phase.Load() == stopped {
				return err
			}
		}
		select {
		case l.due <- intended:
		case <-ctx.Done():
			return nil
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
