package bench

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

const (
	// A backlog is stored in commits of fillBatch events, or of about fillBytes if
	// that is fewer.
	fillBatch = 1000
	fillBytes = 256 << 10

	tableKeys = 100_000
	keyBytes  = 8

	// takeTimeout bounds a take that should not have had to wait at all.
	takeTimeout = time.Minute
)

// ErrWrong marks a store that gave back something other than it was given.
var ErrWrong = errors.New("wrong result")

// session is a job being done, in the child. Only fill closes its store: after the
// others the process is killed, so nobody waits for work that is not measured.
type session struct {
	job
	driver Driver
	corpus *Corpus
}

func (s *session) do() (Result, error) {
	switch {
	case s.Fill:
		return s.withStore(s.fill)
	case s.Spec.Workload == Drain:
		return s.withStore(s.drain)
	case s.Spec.Workload == Recover:
		return s.reopen()
	case s.Spec.Workload == Table:
		return s.table()
	case s.Spec.Workload == Memory:
		return s.memory()
	case s.Spec.Workload == Idle:
		return s.withStore(s.idle)
	}
	return s.withStore(s.put)
}

func (s *session) withStore(work func(Store) (Result, error)) (Result, error) {
	store, err := s.driver.Open(s.Dir, s.Spec)
	if err != nil {
		return Result{}, err
	}
	return work(store)
}

// put is also flow, and the floor.
func (s *session) put(store Store) (Result, error) {
	l := load{spec: s.Spec, corpus: s.corpus, device: s.Device}
	if s.Spec.Workload == Flow {
		l.source = store
	}
	return l.run(store.Producer)
}

// append commits the corpus from the cursor on, until that makes the given payload.
func (s *session) append(commit Commit, cursor *Cursor, payload int64) (Result, error) {
	batch := min(max(fillBytes/s.corpus.meanSize(), 1), fillBatch)
	var r Result
	for r.Bytes < payload {
		bodies, bytes := cursor.Next(batch)
		if err := commit(bodies); err != nil {
			return r, err
		}
		r.Events += int64(batch)
		r.Bytes += bytes
	}
	return r, nil
}

// fill stores the backlog. Before a recovery it goes on writing, to be killed at it,
// unless it is fragile.
func (s *session) fill(store Store) (Result, error) {
	commit, cursor := store.Producer(), s.corpus.Cursor(0)
	r, err := s.append(commit, &cursor, s.Spec.Backlog)
	if err != nil {
		return r, err
	}
	if s.Spec.Workload != Recover {
		return r, store.Close()
	}
	if !s.driver.Fragile {
		go s.append(commit, &cursor, s.Spec.Backlog) //nolint:errcheck // it ends by being killed
	}
	return r, nil
}

// take takes until it has the given number of events or the time is up, and checks
// them against the corpus.
func (s *session) take(store Store, events int64, limit time.Duration) (Result, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit+takeTimeout)
	defer cancel()
	var tally Tally
	var takes int64
	watch := newStopwatch()
	stride := int64(sampleBytes/8/(s.Spec.Take*s.corpus.meanSize()) | 1)
	m := startMeter(s.Device)
	for now := time.Duration(0); tally.Events < events && now < limit; takes++ {
		timed, before := takes%stride == 0, tally.Events
		if timed {
			now = time.Since(m.started)
		}
		if err := store.Take(ctx, int(min(int64(s.Spec.Take), events-before)), &tally); err != nil {
			return Result{}, fmt.Errorf("after %d of %d events: %w", before, events, err)
		}
		if timed {
			watch.record(time.Since(m.started) - now)
		}
		if tally.Events == before {
			return Result{}, fmt.Errorf("%w: only %d of %d events came back", ErrWrong, before, events)
		}
	}
	r := m.stop()
	r.Events, r.Bytes, r.Ops, r.Latency = tally.Events, tally.Bytes, takes, watch.latency()
	return r, s.check(tally)
}

func (s *session) check(got Tally) error {
	if got.Events == 0 || got != s.corpus.tally(got.Events) {
		return fmt.Errorf("%w: the %d events taken are not the first that were put", ErrWrong, got.Events)
	}
	return nil
}

func (s *session) drain(store Store) (Result, error) {
	return s.take(store, s.Stored, s.Spec.Duration)
}

// reopen times from before Open until the first event is in hand.
func (s *session) reopen() (Result, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*takeTimeout)
	defer cancel()
	m := startMeter(s.Device)
	return s.withStore(func(store Store) (Result, error) {
		var tally Tally
		if err := store.Take(ctx, 1, &tally); err != nil {
			return Result{}, err
		}
		r := m.stop()
		r.Events, r.Bytes, r.Ops = tally.Events, tally.Bytes, 1
		return r, s.check(tally)
	})
}

// table increments random counters, and then checks that no increment was lost.
func (s *session) table() (Result, error) {
	counters, err := s.driver.OpenCounters(s.Dir, s.Spec)
	if err != nil {
		return Result{}, err
	}
	keys := make([]byte, 0, tableKeys*keyBytes)
	for i := range uint64(tableKeys) {
		keys = binary.BigEndian.AppendUint64(keys, i)
	}
	key := func(i int) []byte { return keys[i*keyBytes:][:keyBytes:keyBytes] }

	l := load{spec: s.Spec, corpus: s.corpus, device: s.Device}
	var writers uint64
	r, err := l.run(func() Commit {
		writers++
		rng := rand.New(rand.NewPCG(s.Spec.Seed, writers))
		return func([][]byte) error { return counters.Increment(key(rng.IntN(tableKeys))) }
	})
	if err != nil {
		return r, err
	}
	r.Bytes = r.Events * 2 * keyBytes // a key and a value
	var sum uint64
	for i := range tableKeys {
		n, err := counters.Get(key(i))
		if err != nil {
			return r, err
		}
		sum += n
	}
	if want := l.commits.Load(); sum != uint64(want) {
		return r, fmt.Errorf("%w: the counters sum to %d after %d increments", ErrWrong, sum, want)
	}
	return r, nil
}

// memory fills and drains in one process. The heap is counted above what the
// harness holds; the resident size includes the harness.
func (s *session) memory() (Result, error) {
	const sampleEvery, forever = 5 * time.Millisecond, 24 * time.Hour
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	heap := func() int64 {
		metrics.Read(sample)
		return int64(sample[0].Value.Uint64())
	}
	runtime.GC()
	base := heap()
	var finished atomic.Bool
	peak := make(chan int64)
	go func() {
		most := base
		for ; !finished.Load(); time.Sleep(sampleEvery) {
			most = max(most, heap())
		}
		peak <- max(most, heap())
	}()

	m := startMeter(s.Device)
	drained, err := s.withStore(func(store Store) (Result, error) {
		cursor := s.corpus.Cursor(0)
		filled, err := s.append(store.Producer(), &cursor, s.Spec.Backlog)
		if err != nil {
			return filled, err
		}
		return s.take(store, filled.Events, forever)
	})
	r := m.stop()
	finished.Store(true)
	r.Events, r.Bytes, r.Ops = drained.Events, drained.Bytes, drained.Ops
	r.Heap, r.Resident = <-peak-base, peakResident()
	return r, err
}

// idle passes some events through and leaves a consumer waiting. The parent does
// the measuring, since a process that times itself wakes itself.
func (s *session) idle(store Store) (Result, error) {
	cursor := s.corpus.Cursor(0)
	filled, err := s.append(store.Producer(), &cursor, fillBytes)
	if err != nil {
		return filled, err
	}
	if _, err := s.take(store, filled.Events, takeTimeout); err != nil {
		return filled, err
	}
	go store.Take(context.Background(), 1, new(Tally)) //nolint:errcheck // it ends by being killed
	return Result{}, nil
}
