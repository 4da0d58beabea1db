package worker_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/worker"
)

// fate is what the model has in store for an event.
type fate struct {
	key      string
	failures int // before it ends
	panics   bool
	yields   int
	dead     bool // it ends in a permanent error
}

var fates = rapid.Custom(func(t *rapid.T) fate {
	return fate{
		key:      rapid.SampledFrom([]string{"a", "a", "a", "b", "c", "d", "e", ""}).Draw(t, "key"),
		failures: rapid.SampledFrom([]int{0, 0, 0, 0, 1, 3}).Draw(t, "failures"),
		panics:   rapid.Bool().Draw(t, "panics"),
		yields:   rapid.IntRange(0, 3).Draw(t, "yields"),
		dead:     rapid.IntRange(0, 15).Draw(t, "dead") == 15,
	}
})

// model checks each call of the handler against the order that is promised.
type model struct {
	t *rapid.T
	f *fixture

	mu      sync.Mutex
	fates   []fate
	ended   []bool // by success
	busy    map[uint64]bool
	workers int
	calls   int // left before the run is cancelled
	cancel  func()
}

func (m *model) begin(e channel.Event) fate {
	m.mu.Lock()
	defer m.mu.Unlock()
	mine := m.fates[e.Offset]
	if m.ended[e.Offset] || m.busy[e.Offset] || len(m.busy) == m.workers {
		m.t.Errorf("offset %d starts: ended %v, beside %v with %d workers", e.Offset, m.ended[e.Offset], m.busy, m.workers)
	}
	for offset, other := range m.fates {
		switch {
		case other.key != mine.key || mine.key == "":
		case m.busy[uint64(offset)]:
			m.t.Errorf("offset %d starts beside %d of its key", e.Offset, offset)
		case uint64(offset) < e.Offset && !m.ended[offset] && (!other.dead || !m.setAside(offset)):
			m.t.Errorf("offset %d overtakes %d of its key", e.Offset, offset)
		}
	}
	m.busy[e.Offset] = true
	m.fates[e.Offset].failures--
	if m.calls--; m.calls == 0 {
		m.cancel()
	}
	return mine
}

func (m *model) setAside(offset int) bool {
	for e, err := range m.f.dead.Events(context.Background(), channel.AtOldest()) {
		if err == nil && string(e.Body) == strconv.Itoa(offset) {
			return true
		}
	}
	return false
}

func (m *model) handle(_ context.Context, e channel.Event) error {
	mine := m.begin(e)
	for range mine.yields {
		runtime.Gosched()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.busy, e.Offset)
	switch {
	case mine.failures > 0 && mine.panics:
		panic(errBusy)
	case mine.failures > 0:
		return errBusy
	case mine.dead:
		return worker.Permanent(errBusy)
	}
	m.ended[e.Offset] = true
	return nil
}

// runFor runs until so many calls have begun or all is done. It returns the note as
// a crash at the last of those calls would have left it.
func (m *model) runFor(calls int) (note []byte, finished bool) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	m.workers, m.calls = rapid.IntRange(1, 9).Draw(m.t, "workers"), calls
	m.cancel = func() { note = m.f.consumer.Note(); cancel() }
	err := worker.Run(ctx, m.f.consumer, m.handle, worker.Options{
		Workers: m.workers, DeadLetters: m.f.dead, RetryDelay: 1, MaxRetryDelay: 50_000, Logger: silent,
		MaxBytes:   rapid.SampledFrom([]int64{0, 1, 2000}).Draw(m.t, "MaxBytes"),
		MaxFailing: rapid.IntRange(0, 2).Draw(m.t, "MaxFailing"),
		MaxCrashes: 100,
	})
	if err != nil && !errors.Is(err, context.Canceled) {
		m.t.Fatal(err)
	}
	return note, err == nil
}

// Rapid prints the seed of a failure, and -rapid.seed repeats it.
func TestKeyOrderHoldsAsWorkersChange(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		f := setUp(t)
		defer func() { check(t, errors.Join(f.ch.Close(), f.dead.Close())) }()
		m := &model{t: rt, f: f, fates: rapid.SliceOfN(fates, 20, 80).Draw(rt, "events"), busy: map[uint64]bool{}}
		m.ended = make([]bool, len(m.fates))
		keys := make([]string, len(m.fates))
		for i := range keys {
			keys[i] = m.fates[i].key
		}
		f.putAndSeal(keys...)

		for finished, stops := false, 0; !finished; stops++ {
			var err error
			var note []byte
			batchBytes := rapid.SampledFrom([]int64{0, 1, 20}).Draw(rt, "MaxBatchBytes")
			f.consumer, err = f.ch.Consumer("c", channel.ConsumerOptions{MaxBatchBytes: batchBytes})
			check(t, err)
			note, finished = m.runFor(rapid.IntRange(1, 40).Draw(rt, "calls") + stops)
			switch rapid.SampledFrom([]string{"again", "as if killed", "reopen"}).Draw(rt, "next") {
			case "as if killed":
				if stops < 2 { // later ones would spend their time idling
					check(t, f.consumer.SetNote(note))
				}
			case "reopen":
				f.reopen()
			}
		}
		for offset, fate := range m.fates {
			if m.ended[offset] == fate.dead || m.setAside(offset) != fate.dead {
				rt.Errorf("offset %d, %+v: ended %v, set aside %v", offset, fate, m.ended[offset], m.setAside(offset))
			}
		}
	})
}
