package channel

import (
	"time"

	"github.com/walchan/walchan/internal/host"
)

const (
	clockTick = time.Millisecond
	// clockUses bounds how long a reading lasts when the timer cannot get a core.
	clockUses = 256
	// clockBusy is how many readings within one tick make it worth starting a timer.
	clockBusy = 64
)

// coarseClock reuses a reading of the wall clock, which costs as much as an append.
// It does so only while appends come fast, so it never wakes an idle process.
type coarseClock struct {
	reading int64
	uses    int   // left for this reading
	since   int64 // the start of the tick that recent counts
	recent  int
	ticking bool
	expiry  host.Job
}

// now returns the time in Unix nanoseconds. It needs mu.
func (c *Channel) now() int64 {
	k := &c.clock
	if k.uses > 0 {
		k.uses--
		return k.reading
	}
	k.reading = c.host.Now().UnixNano()
	if k.recent++; time.Duration(k.reading-k.since).Abs() > clockTick {
		k.since, k.recent = k.reading, 0
	}
	if k.recent > clockBusy {
		k.uses = clockUses
		if !k.ticking {
			k.ticking = true
			k.expiry.Within(clockTick)
		}
	}
	return k.reading
}

func (c *Channel) expireClock() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clock.uses, c.clock.ticking = 0, false
}
