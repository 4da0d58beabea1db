package wal

import (
	"runtime"
	"time"
)

// burst returns how much preparing a commit can find ahead of it, at the device or on a
// core. Coarse grains serve large commits, which are slow beside it anyway.
func burst(grain int) int64 { return int64(max(min(64*grain, 1<<20), 4*grain)) }

// lockFiles takes filesMu, and meanwhile hurries whoever has it.
func (l *Log) lockFiles() {
	l.wanted.Add(1)
	l.filesMu.Lock()
	l.wanted.Add(-1)
}

// pause runs between the bursts of preparing a segment, with the share of that done.
type pause func(done float64)

// hurry is the pause of a segment that someone waits for.
func hurry(float64) { runtime.Gosched() }

// dawdle aims to be done when the writer is halfway. Only a goroutine that sleeps lets
// its core take over the writers that are queued behind a sync on another.
func (l *Log) dawdle(done float64) {
	l.mu.Lock()
	early := !l.closed && float64(l.end-l.active.Start) < done*float64(l.active.Size)/2
	l.mu.Unlock()
	if early && l.wanted.Load() == 0 {
		time.Sleep(200 * time.Microsecond)
	} else {
		hurry(done)
	}
}

// within is the pause of a step that takes the work from one share to another.
func (p pause) within(from, to float64) pause {
	return func(done float64) { p(from + done*(to-from)) }
}

// inBursts does work on a range of the segment's file, and pauses between the parts.
func (h header) inBursts(from, to int64, pause pause, work func(from, to int64) error) error {
	for step := burst(h.grain); from < to; {
		end := min(from-from%step+step, to)
		if err := work(from, end); err != nil {
			return err
		}
		if from = end; from < to {
			pause(float64(from) / float64(h.Size))
		}
	}
	return nil
}
