package checkpoint

import (
	"cmp"
	"time"
)

const (
	minBurst = 256 << 10
	maxPause = 50 * time.Millisecond
)

// pacer shares the device between a save and others: it syncs in small bursts, and
// after each leaves the device alone for as long as that took. A nil one does neither.
type pacer struct {
	now  func() time.Time
	size int64 // zero until the first burst is synced
}

func (p *Pair) newPacer() *pacer {
	if !p.yield {
		return nil
	}
	return &pacer{now: p.host.Now}
}

// burst returns how many bytes to write between syncs. It is one for each nanosecond of
// the fastest sync so far, so that a device on which any sync is slow gets few of them.
func (p *pacer) burst() int64 {
	if p == nil {
		return syncEvery
	}
	return max(p.size, minBurst)
}

func (p *pacer) run(sync func() error) error {
	if p == nil {
		return sync()
	}
	began := p.now()
	err := sync()
	took := p.now().Sub(began)
	p.size = min(max(took.Nanoseconds(), minBurst), cmp.Or(p.size, syncEvery))
	time.Sleep(min(took, maxPause)) // none in a simulation, whose clock stands still
	return err
}
