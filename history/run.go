package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/walchan/walchan/channel"
)

// The documents that a recorder writes, and the type of each.
const (
	RunPath         = "run"         // [Run]
	RecoveryPath    = "recovery"    // [channel.Recovery]
	SamplesPath     = "samples"     // [][Sample]
	CheckpointsPath = "checkpoints" // [][Save], the latest
	SnapshotsPath   = "snapshots"   // [][Save], the latest
	IncidentsPath   = "incidents"   // [][Incident], the first and the latest
	StatsPath       = "stats"       // [channel.Stats], the last
	UserPrefix      = "user/"       // before each name given to [Recorder.Put]
)

// Outcome is how a run ended.
type Outcome string

// The outcomes.
const (
	Closed  Outcome = "closed"  // the channel was closed
	Failed  Outcome = "failed"  // it was refusing writes when the run ended
	Stopped Outcome = "stopped" // the recorder was closed before the channel
	Crashed Outcome = "crashed" // the process died
)

// Run sums up a run. Its counts are of that run alone.
type Run struct {
	ID      string  `json:"id"`
	Agent   string  `json:"agent"`
	Channel string  `json:"channel"` // its ID
	Dir     string  `json:"dir"`
	Outcome Outcome `json:"outcome"`

	Started time.Time `json:"started"`
	// Ended is, for a run that crashed, when it was last known to be alive.
	Ended time.Time `json:"ended"`

	Put         uint64 `json:"put"`
	PeakDepth   uint64 `json:"peak_depth"` // of the samples
	Checkpoints uint64 `json:"checkpoints"`
	Lost        uint64 `json:"lost"` // found by its recovery, or later
	Dropped     uint64 `json:"dropped"`
	Errors      uint64 `json:"errors"`
	// Incidents counts those too that the document has no room for.
	Incidents uint64 `json:"incidents"`
}

// Sample is a channel's figures at one time. Throughput is the change in Next and
// Done from one sample to the next.
type Sample struct {
	Time time.Time `json:"time"`
	Next uint64    `json:"next"`
	// Done counts the events that the slowest consumer has acknowledged.
	Done uint64 `json:"done"`
	// The rest are the highest seen since the sample before.
	Depth uint64 `json:"depth"`
	Bytes int64  `json:"bytes"`
	// Lag has the 16 consumers that lag most.
	Lag map[string]uint64 `json:"lag"`
}

const maxLags = 16

// NewSample takes a sample from a channel's figures.
func NewSample(at time.Time, stats channel.Stats) Sample {
	s := Sample{Time: at, Next: stats.Next, Done: stats.Next - stats.Depth, Depth: stats.Depth, Bytes: stats.Bytes, Lag: map[string]uint64{}}
	for _, c := range stats.Consumers {
		s.Lag[c.Name] = c.Lag
	}
	s.keepWorstLags()
	return s
}

// absorb makes s stand for an earlier sample too.
func (s *Sample) absorb(earlier Sample) {
	s.Depth, s.Bytes = max(s.Depth, earlier.Depth), max(s.Bytes, earlier.Bytes)
	for name, lag := range earlier.Lag {
		s.Lag[name] = max(s.Lag[name], lag)
	}
	s.keepWorstLags()
}

func (s *Sample) keepWorstLags() {
	if len(s.Lag) <= maxLags {
		return
	}
	names := make([]string, 0, len(s.Lag))
	for name := range s.Lag {
		names = append(names, name)
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(cmp.Compare(s.Lag[b], s.Lag[a]), cmp.Compare(a, b)) })
	worst := make(map[string]uint64, maxLags) // a map does not give back its room
	for _, name := range names[:maxLags] {
		worst[name] = s.Lag[name]
	}
	s.Lag = worst
}

// Save is one checkpoint or, with View, one snapshot.
type Save struct {
	Time     time.Time     `json:"time"`
	View     string        `json:"view,omitempty"`
	Size     int64         `json:"size"`
	Duration time.Duration `json:"duration_ns"`
	Error    string        `json:"error,omitempty"`
}

// IncidentKind says what went wrong.
type IncidentKind string

// The kinds of incident.
const (
	Gap    IncidentKind = "gap"    // a consumer met the offsets From up to To, which damage has cost
	Drop   IncidentKind = "drop"   // Count unacknowledged events among those offsets were dropped
	Error  IncidentKind = "error"  // background work failed, Count times in a row with one Message
	Missed IncidentKind = "missed" // the recorder was too slow for Count notices
)

// Incident is something that went wrong.
type Incident struct {
	Time    time.Time    `json:"time"`
	Kind    IncidentKind `json:"kind"`
	From    uint64       `json:"from"`
	To      uint64       `json:"to"`
	Count   uint64       `json:"count"`
	Message string       `json:"message,omitempty"`
}
