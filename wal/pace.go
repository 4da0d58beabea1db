package wal

import (
	"runtime"
	"time"
)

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

// pace spreads out the two passes over a file that make it a segment: writing, and then
// mapping. Neither need cover it all.
type pace struct {
	pause pause
	burst int64
	size  int64 // of the file
	pass  int64 // 0 or 1
}

// run does work on a range of the file, a burst at a time.
func (p pace) run(from, to int64, work func(from, to int64) error) error {
	for from < to {
		end := min(from-from%p.burst+p.burst, to)
		if err := work(from, end); err != nil {
			return err
		}
		if from = end; from < to {
			p.pause(float64(p.pass*p.size+from) / float64(2*p.size))
		}
	}
	return nil
}
