package channel

import (
	"time"

	"github.com/walchan/walchan/internal/host"
)

// deadline is a job that the hot path asks for often. Channel.mu guards it, and the
// job's step starts by clearing armed.
type deadline struct {
	host.Job
	armed bool
	delay time.Duration // the shortest asked for since
}

// within is Within without a clock reading, where an earlier deadline stands.
func (d *deadline) within(delay time.Duration) {
	if !d.armed || delay < d.delay {
		d.armed, d.delay = true, delay
		d.Within(delay)
	}
}
