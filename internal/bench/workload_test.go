package bench

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// replayed gives back a fixed list of events.
type replayed struct {
	Store
	bodies [][]byte
}

func (r *replayed) Take(_ context.Context, limit int, tally *Tally) error {
	for ; limit > 0 && len(r.bodies) > 0; limit-- {
		tally.Add(r.bodies[0])
		r.bodies = r.bodies[1:]
	}
	return nil
}

func TestDrainFailsAStoreThatIsWrong(t *testing.T) {
	s := session{job: job{Spec: Defaults().Base, Stored: 100}, corpus: mustLoad(t, Spec{})}
	s.Spec.Take, s.Spec.Duration = 7, time.Hour
	for name, c := range map[string]struct {
		bodies [][]byte
		want   error
	}{
		"right":          {s.corpus.bodies[:100], nil},
		"loses the last": {s.corpus.bodies[:99], ErrWrong},
		"skips":          {s.corpus.bodies[1:101], ErrWrong},
	} {
		if _, err := s.drain(&replayed{bodies: c.bodies}); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// leaky keeps all its counts under the first key that is asked for, less some.
type leaky struct {
	Counters
	sum atomic.Int64
}

func (l *leaky) Increment([]byte) error {
	time.Sleep(time.Millisecond)
	l.sum.Add(1)
	return nil
}

func (l *leaky) Get([]byte) (uint64, error) { return uint64(l.sum.Swap(0)), nil }

func TestTableFailsAStoreThatLosesAnIncrement(t *testing.T) {
	for lost, want := range []error{nil, ErrWrong} {
		synctest.Test(t, func(t *testing.T) {
			counters := new(leaky)
			counters.sum.Store(int64(-lost))
			s := session{job: job{Spec: Defaults().Base}, corpus: mustLoad(t, Spec{})}
			s.driver.OpenCounters = func(string, Spec) (Counters, error) { return counters, nil }
			if _, err := s.table(); !errors.Is(err, want) {
				t.Errorf("with %d lost: got %v", lost, err)
			}
		})
	}
}
