package wal

import (
	"runtime"
	"time"
)

// burst is how much preparing a commit can find ahead of it, at the device or on a core.
const burst = 256 << 10

// lockFiles takes filesMu, and meanwhile hurries whoever has it.
func (l *Log) lockFiles() {
	l.wanted.Add(1)
	l.filesMu.Lock()
	l.wanted.Add(-1)
}

// hurry is the pause between bursts of a segment that someone waits for.
func hurry() { runtime.Gosched() }

// dawdle is the pause while the writer has half its segment left. Only a goroutine that
// sleeps lets its core take over the writers that are queued behind a sync on another.
func (l *Log) dawdle() {
	l.mu.Lock()
	early := !l.closed && int64(l.end-l.active.Start) < l.active.Size/2
	l.mu.Unlock()
	if early && l.wanted.Load() == 0 {
		time.Sleep(200 * time.Microsecond)
	} else {
		hurry()
	}
}
