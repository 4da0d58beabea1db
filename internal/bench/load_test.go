package bench

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// The tests under synctest run on its clock, so their durations are exact.

func newLoad(t *testing.T, change func(*Spec)) *load {
	spec := Defaults().Base
	spec.Warmup, spec.Duration = 100500*time.Microsecond, time.Second
	change(&spec)
	return &load{spec: spec, corpus: mustLoad(t, spec)}
}

func taking(d time.Duration) func() Commit {
	return func() Commit {
		return func([][]byte) error {
			time.Sleep(d)
			return nil
		}
	}
}

func TestLoadCountsOnlyWhatFollowsTheWarmup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLoad(t, func(s *Spec) { s.Producers, s.Batch, s.Size = 4, 10, 50 })
		r, err := l.run(taking(time.Millisecond))
		if err != nil || r.Ops != 4000 || r.Events != 40_000 || r.Bytes != 2_000_000 || r.Latency.Samples != 4000 {
			t.Fatalf("got %+v, %v", r, err)
		}
		if got := r.Latency.P50.Round(50 * time.Microsecond); got != time.Millisecond {
			t.Errorf("p50 is %v", got)
		}
	})
}

func TestLoadSamplesCommitsThatDoNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLoad(t, func(s *Spec) { s.SyncInterval, s.Size = time.Second, 1024 })
		r, err := l.run(taking(time.Millisecond))
		if err != nil || r.Ops != 1000 || r.Latency.Samples != 8 { // one in 129
			t.Fatalf("got %+v, %v", r, err)
		}
	})
}

// trickle gives one event for each take.
type trickle struct{ Store }

func (trickle) Take(_ context.Context, _ int, tally *Tally) error {
	tally.Add([]byte("x"))
	return nil
}

func TestFlowRunsAtTheConsumersPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLoad(t, func(s *Spec) { s.Size, s.Warmup = 1<<20, 500*time.Microsecond })
		l.source = trickle{}
		r, err := l.run(taking(time.Microsecond))
		if err != nil || r.Events < 1000 || r.Events > 1001 {
			t.Fatalf("got %+v, %v", r, err)
		}
		if lag := l.put.Load() - l.taken.Load(); lag > 66 {
			t.Errorf("producers ran %d MiB ahead", lag)
		}
	})
}

func TestLoadEndsAtAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failure := errors.New("disk on fire")
		l := newLoad(t, func(*Spec) {})
		if _, err := l.run(func() Commit { return func([][]byte) error { return failure } }); !errors.Is(err, failure) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestProducerAllocatesNothing(t *testing.T) {
	l := newLoad(t, func(*Spec) {})
	watch, commits := newStopwatch(), 0
	commit := Commit(func([][]byte) error {
		if commits++; commits%1000 == 0 {
			l.phase.Store(stopped)
		}
		return nil
	})
	allocs := testing.AllocsPerRun(10, func() {
		l.phase.Store(measuring)
		_, _ = l.produce(0, commit, watch)
	})
	if allocs != 0 || commits != 11_000 {
		t.Errorf("%v allocations in each thousand of %d commits", allocs, commits)
	}
}

// A slow machine can only make these latencies longer.
func TestFixedRateChargesAStallToEveryCommitItDelays(t *testing.T) {
	const stall, commits = 100 * time.Millisecond, 20
	l := newLoad(t, func(s *Spec) { s.Rate = 1000 })
	l.epoch, l.due = time.Now(), make(chan time.Duration, 1)
	l.phase.Store(measuring)
	paced := make(chan error)
	ctx, cancel := context.WithCancel(t.Context())
	go func() { paced <- l.pace(ctx) }()
	var done atomic.Int64
	s, err := l.produce(0, func([][]byte) error {
		switch done.Add(1) {
		case 1:
			time.Sleep(stall)
		case commits:
			l.phase.Store(stopped)
		}
		return nil
	}, newStopwatch())
	cancel()
	if err := errors.Join(err, <-paced); err != nil {
		t.Fatal(err)
	}
	if got := s.watch.latency(); got.Samples != commits || got.P50 < stall/2 {
		t.Errorf("got %+v", got)
	}
}

// BenchmarkHarness is what the harness adds to a commit that does not wait.
func BenchmarkHarness(b *testing.B) {
	spec := Defaults().Base
	spec.SyncInterval = time.Second
	l, commits := &load{spec: spec, corpus: mustLoad(b, spec), epoch: time.Now()}, 0
	l.phase.Store(measuring)
	b.ResetTimer()
	_, _ = l.produce(0, func([][]byte) error {
		if commits++; commits == b.N {
			l.phase.Store(stopped)
		}
		return nil
	}, newStopwatch())
}
