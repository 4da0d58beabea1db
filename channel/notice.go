package channel

import (
	"time"

	"github.com/walchan/walchan/wal"
)

// Notice is something that a listener hears; see [Channel.Listen]. Later releases
// may add kinds.
type Notice interface{ notice() }

// OffsetsSynced says that a consumer's acknowledgements survive a power cut.
type OffsetsSynced struct {
	Consumer string
	Offset   uint64 // the first that it has not acknowledged
}

// Checkpointed says that a checkpoint has completed or, with Err, failed.
type Checkpointed struct {
	Timestamp time.Time
	Position  wal.Position
	Size      int64
	Duration  time.Duration
	Err       error
}

// Snapshotted says that a view's snapshot has completed or, with Err, failed.
type Snapshotted struct {
	View     string
	Version  uint64
	Size     int64
	Duration time.Duration
	Err      error
}

// GapFound says that a consumer has met offsets, half open, that damage has cost.
type GapFound struct{ From, To uint64 }

// Dropped says that Count unacknowledged events among some offsets were dropped.
type Dropped struct{ From, To, Count uint64 }

// Failed says that background work has met an error.
type Failed struct{ Err error }

// Missed stands for notices that a slow listener did not get.
type Missed struct{ Count uint64 }

// Closed is the last notice, and is never missed.
type Closed struct{ Stats Stats }

func (OffsetsSynced) notice() {}
func (Checkpointed) notice()  {}
func (Snapshotted) notice()   {}
func (GapFound) notice()      {}
func (Dropped) notice()       {}
func (Failed) notice()        {}
func (Missed) notice()        {}
func (Closed) notice()        {}
