package wal

import (
	"fmt"

	"github.com/walchan/walchan/internal/host"
)

// DefaultSegmentSize is [Options.SegmentSize] when that is zero.
const DefaultSegmentSize = 16 << 20

// Options configure a log. The zero value is ready to use.
type Options struct {
	// SegmentSize is what segments grow to as the traffic rises, rounded up to a
	// multiple of 4 KiB. A larger frame gets a segment of its own.
	SegmentSize int64

	// ID picks this log's files in a directory that may hold another's. With zero,
	// the directory must hold one log at most.
	ID ID

	// OnSync hears the outcome of each sync, in order, before those who wait for
	// it do. It must not wait for the log.
	OnSync func(synced Position, err error)

	// Host is for this module's simulations. Leave it nil.
	Host *host.Host
}

func (o Options) withDefaults() (Options, error) {
	if o.SegmentSize == 0 {
		o.SegmentSize = DefaultSegmentSize
	}
	if o.SegmentSize < MinSegmentSize || o.SegmentSize > MaxSegmentSize {
		return o, fmt.Errorf("%w: SegmentSize is %d, and must be from 4 KiB to 1 GiB", ErrInvalid, o.SegmentSize)
	}
	o.SegmentSize = wholePages(o.SegmentSize)
	o.Host = o.Host.OrReal()
	return o, nil
}
