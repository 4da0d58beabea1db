package prometheus

import (
	"math"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/walchan/walchan/channel"
)

// metric is one figure from statistics S. A name that ends in _total is a counter's.
type metric[S any] struct {
	name, help string
	value      func(*S) float64
}

func (m metric[S]) kind() prometheus.ValueType {
	if strings.HasSuffix(m.name, "_total") {
		return prometheus.CounterValue
	}
	return prometheus.GaugeValue
}

// absent is the value of a metric that has no sample now. So a ratio to a limit that
// is off is empty, and not infinite.
const absent = -math.MaxFloat64

type (
	stats         = channel.Stats
	consumerStats = channel.ConsumerStats
	viewStats     = channel.ViewStats
)

var channelMetrics = []metric[stats]{
	{"events_total", "Events ever committed, which is also the next offset.",
		func(s *stats) float64 { return float64(s.Next) }},
	{"oldest_offset", "The first offset that is still kept.",
		func(s *stats) float64 { return float64(s.Oldest) }},
	{"depth_events", "The longest lag of any consumer or, with none, the events kept.",
		func(s *stats) float64 { return float64(s.Depth) }},
	{"max_events", "The MaxEvents limit. Absent if it is off.",
		func(s *stats) float64 { return limit(s.Limits.MaxEvents) }},
	{"size_bytes", "The size of all the channel's files.",
		func(s *stats) float64 { return float64(s.Bytes) }},
	{"max_bytes", "The MaxBytes limit. Absent if it is off.",
		func(s *stats) float64 { return limit(s.Limits.MaxBytes) }},
	{"segments", "Files in the log.",
		func(s *stats) float64 { return float64(s.Segments) }},
	{"dropped_events_total", "Events discarded unacknowledged, as an option asked.",
		func(s *stats) float64 { return float64(s.Dropped) }},
	{"lost_events_total", "Events found lost to damage.",
		func(s *stats) float64 { return float64(s.Lost) }},
	{"gaps", "Runs of lost events on record, 256 at most.",
		func(s *stats) float64 { return float64(len(s.Gaps)) }},
	{"syncs_total", "Syncs of the log since Open.",
		func(s *stats) float64 { return float64(s.Syncs) }},
	{"sync_seconds_total", "Time spent in those syncs.",
		func(s *stats) float64 { return s.SyncTime.Seconds() }},
	{"last_sync_timestamp_seconds", "When the log was last synced. Absent before the first sync.",
		func(s *stats) float64 { return timestamp(s.LastSync) }},
	{"checkpoints_total", "Checkpoints completed since Open.",
		func(s *stats) float64 { return float64(s.Checkpoints) }},
	{"checkpoint_failures_total", "Checkpoints that failed since Open.",
		func(s *stats) float64 { return float64(s.CheckpointFailures) }},
	{"checkpoint_seconds_total", "Time spent on checkpoints since Open.",
		func(s *stats) float64 { return s.CheckpointTime.Seconds() }},
	{"last_checkpoint_timestamp_seconds", "When the newest checkpoint was saved. Absent if there is none.",
		func(s *stats) float64 { return timestamp(s.LastCheckpoint) }},
	{"sealed", "1 if puts are refused for good.",
		func(s *stats) float64 { return flag(s.Sealed) }},
	{"failed", "1 if a write or a sync has failed, and the channel must be reopened.",
		func(s *stats) float64 { return flag(s.Failed) }},
}

var consumerMetrics = []metric[consumerStats]{
	{"consumer_offset", "The first offset that the consumer has not acknowledged.",
		func(c *consumerStats) float64 { return float64(c.Offset) }},
	{"consumer_lag_events", "Events that the consumer has not acknowledged.",
		func(c *consumerStats) float64 { return float64(c.Lag) }},
	{"consumer_held_events", "Of those, the events that it has taken.",
		func(c *consumerStats) float64 { return float64(c.Held) }},
	{"consumer_lag_seconds", "The age of its oldest unacknowledged event, or 0.",
		func(c *consumerStats) float64 { return c.OldestAge.Seconds() }},
	{"consumer_seek_pending", "1 from a seek until the consumer acknowledges an event.",
		func(c *consumerStats) float64 { return flag(c.Pending) }},
	{"consumer_finished", "1 once the channel is sealed and the consumer has acknowledged everything.",
		func(c *consumerStats) float64 { return flag(c.Finished) }},
}

var viewMetrics = []metric[viewStats]{
	{"view_changes_total", "Changes ever committed to the view.",
		func(v *viewStats) float64 { return float64(v.Version) }},
	{"view_attached", "1 if the view is open in this process.",
		func(v *viewStats) float64 { return flag(v.Attached) }},
	{"view_damaged", "1 if the view may have lost changes, until a repair accepts that.",
		func(v *viewStats) float64 { return flag(v.Damaged) }},
}

func limit(n int64) float64 {
	if n <= 0 {
		return absent
	}
	return float64(n)
}

func timestamp(t time.Time) float64 {
	if t.IsZero() {
		return absent
	}
	return float64(t.UnixMilli()) / 1000
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
