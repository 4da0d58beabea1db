package channel

import (
	"cmp"
	"slices"
	"time"

	"github.com/walchan/walchan/replay"
)

// Stats describe a channel at one moment. Counts of syncs and checkpoints start at
// Open. The rest is stored.
type Stats struct {
	// ID tells this channel from others. A restored copy keeps it.
	ID string `json:"id"`
	// The channel keeps the committed events from Oldest up to Next.
	Oldest uint64 `json:"oldest"`
	Next   uint64 `json:"next"`
	// Depth is the longest lag of any consumer or, with none, the events kept.
	Depth uint64 `json:"depth"`
	// Bytes is the size of all the channel's files.
	Bytes    int64  `json:"bytes"`
	Segments int    `json:"segments"`
	Limits   Limits `json:"limits"`
	Sealed   bool   `json:"sealed"`
	// Holder says what keeps the oldest segment, and HolderName which consumer.
	Holder     Holder `json:"holder"`
	HolderName string `json:"holder_name,omitempty"`

	Consumers []ConsumerStats `json:"consumers"`
	Views     []ViewStats     `json:"views"`

	Syncs              uint64        `json:"syncs"`
	SyncTime           time.Duration `json:"sync_time_ns"`
	LastSync           time.Time     `json:"last_sync,omitzero"`
	Checkpoints        uint64        `json:"checkpoints"`
	CheckpointFailures uint64        `json:"checkpoint_failures"`
	CheckpointTime     time.Duration `json:"checkpoint_time_ns"`
	LastCheckpoint     time.Time     `json:"last_checkpoint,omitzero"`

	// Dropped counts events discarded unacknowledged, as an option asked.
	Dropped uint64 `json:"dropped"`
	// Lost counts events found lost to damage, and Gaps lists the latest 256 runs.
	Lost uint64     `json:"lost"`
	Gaps []GapError `json:"gaps"`
	// LastError is the latest error of background work. Failed is true if writes
	// are refused until the channel is reopened.
	LastError string `json:"last_error,omitempty"`
	Failed    bool   `json:"failed"`
}

// ConsumerStats describe one consumer.
type ConsumerStats struct {
	Name string `json:"name"`
	// Offset is the first that it has not acknowledged.
	Offset uint64 `json:"offset"`
	// Lag counts the events that it has not acknowledged, and Held those of them
	// that are in batches.
	Lag  uint64 `json:"lag"`
	Held uint64 `json:"held"`
	// OldestAge is the age of the event at Offset, or zero if there is none.
	OldestAge time.Duration `json:"oldest_age_ns"`
	// Pending is true from a seek to Startpoint until an event is acknowledged.
	Pending    bool   `json:"pending"`
	Startpoint uint64 `json:"startpoint"`
	// Finished is true once the channel is sealed and all is acknowledged.
	Finished bool `json:"finished"`
}

// ViewStats describe one view.
type ViewStats struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	// Version counts its committed changes.
	Version  uint64 `json:"version"`
	Attached bool   `json:"attached"`
	// Damaged is true if it may have lost changes, until a repair accepts that.
	Damaged bool `json:"damaged"`
}

// Holder is a reason to keep the oldest segment.
type Holder string

// The holders.
const (
	HeldByWriter     Holder = "writer" // it is still being appended to
	HeldByConsumer   Holder = "consumer"
	HeldByNoConsumer Holder = "no consumer" // so every event is kept
	HeldByReader     Holder = "reader"      // an iterator or a savepoint
	HeldByRetention  Holder = "retention"
	HeldByNothing    Holder = "nothing" // it is about to be reclaimed
)

// agedOffset caches the time of the transaction that a consumer is behind on.
type agedOffset struct {
	from, to uint64
	time     int64
}

// Stats returns the channel's figures. It looks up one frame for each consumer that has
// moved. It works after Close too, though ages may then be zero.
func (c *Channel) Stats() Stats {
	s := Stats{ID: c.segments.ID().String(), Segments: len(c.segments.Segments())}
	var err error
	s.Bytes, err = c.meter.Used()
	if c.log != nil {
		log := c.log.Stats()
		s.Syncs, s.SyncTime, s.LastSync, err = log.Syncs, log.SyncTime, log.LastSync, cmp.Or(err, log.PrepareErr)
	}

	c.mu.Lock()
	state, saves, limit := c.state, &c.checkpoints, c.committed
	s.Next, s.Limits, s.Sealed, s.Failed = limit.Next, state.Limits, c.sealed, c.failed != nil
	s.Oldest, s.Dropped, s.Lost = min(state.Oldest, s.Next), state.Dropped, state.Lost
	s.Gaps = []GapError{}
	for gap := range state.Gaps.All() {
		s.Gaps = append(s.Gaps, GapError(gap))
	}
	s.Checkpoints, s.CheckpointFailures, s.CheckpointTime = saves.count, saves.failures, saves.elapsed
	if err := cmp.Or(c.failed, err, c.lastErr); err != nil {
		s.LastError = err.Error()
	}
	s.Holder, s.HolderName = c.holder()
	s.Views = c.viewStats()
	readers := make([]*reader, len(state.Consumers))
	s.Consumers = make([]ConsumerStats, len(readers))
	for i, stored := range state.Consumers {
		readers[i] = c.readerOf(stored)
		s.Consumers[i] = readers[i].stats()
		s.Depth = max(s.Depth, s.Consumers[i].Lag)
	}
	c.mu.Unlock()

	if len(readers) == 0 {
		s.Depth = s.Next - s.Oldest
	}
	s.LastCheckpoint = c.regions.Regions()[0].Timestamp
	for i, r := range readers {
		s.Consumers[i].OldestAge = r.age(s.Consumers[i].Offset, limit)
	}
	slices.SortFunc(s.Consumers, func(a, b ConsumerStats) int { return cmp.Compare(a.Name, b.Name) })
	return s
}

// stats needs mu.
func (r *reader) stats() ConsumerStats {
	acked, next := &r.stored.Acked, r.ch.committed.Next
	return ConsumerStats{
		Name: r.stored.Name, Offset: acked.Low(), Lag: next - min(acked.Len(), next), Held: r.taken.Len() - acked.Len(),
		Pending: r.stored.Pending, Startpoint: r.stored.Start, Finished: r.finished(),
	}
}

// age returns the age of the event at an offset, or zero if that cannot be read.
func (r *reader) age(offset uint64, limit replay.Bound) time.Duration {
	c := r.ch
	c.mu.Lock()
	known := r.oldest
	c.mu.Unlock()
	if offset < known.from || offset >= known.to {
		known = agedOffset{}
		err := c.eachTx(offset, limit, func(tx *replay.Tx) bool {
			known = agedOffset{from: offset, to: tx.End(), time: tx.Time}
			return false
		})
		if err != nil || known.to == 0 {
			return 0
		}
		c.mu.Lock()
		r.oldest = known
		c.mu.Unlock()
	}
	return max(c.host.Now().Sub(time.Unix(0, known.time)), 0)
}

// holder needs mu.
func (c *Channel) holder() (Holder, string) {
	state, boundary := c.state, c.boundary()
	if len(state.Consumers) == 0 && state.Oldest < boundary {
		return HeldByNoConsumer, ""
	}
	switch consumed := state.Consumed(); {
	case consumed < boundary:
		slowest := slices.IndexFunc(state.Consumers, func(c *replay.Consumer) bool { return c.Acked.Low() == consumed })
		return HeldByConsumer, state.Consumers[slowest].Name
	case len(state.Index) <= 1:
		return HeldByWriter, ""
	case c.unneeded() < boundary || c.segmentFloor() < state.Index[0].Segment:
		return HeldByReader, ""
	case state.Limits.RetainAge > 0 || state.Limits.RetainBytes > 0:
		return HeldByRetention, ""
	}
	return HeldByNothing, ""
}
