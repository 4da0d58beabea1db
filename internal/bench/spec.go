package bench

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Workload is a kind of work.
type Workload string

// The workloads. docs/walbench.md describes each.
const (
	Put     Workload = "put"
	Drain   Workload = "drain"
	Flow    Workload = "flow"
	Recover Workload = "recover"
	Table   Workload = "table"
	Floor   Workload = "floor"
	Memory  Workload = "memory"
	Idle    Workload = "idle"
)

var workloads = []Workload{Put, Drain, Flow, Recover, Table, Floor, Memory, Idle}

// Limits on a Spec.
const (
	maxProducers   = 4096
	maxBatch       = 100_000
	maxCommitBytes = 32 << 20
)

// ErrSpec marks a Spec that cannot be run.
var ErrSpec = errors.New("invalid benchmark")

// Spec is everything that decides what a run measures.
type Spec struct {
	Workload  Workload `json:"workload"`
	Store     string   `json:"store"`
	Producers int      `json:"producers"`
	Batch     int      `json:"batch"`          // events in a commit
	Take      int      `json:"take"`           // the most events in a take
	Size      int      `json:"size,omitempty"` // bytes in an event; 0 means one line
	// SyncInterval is 0 where every commit waits for its sync. Otherwise none
	// does, and a store that has no interval never syncs.
	SyncInterval time.Duration `json:"sync_interval_ns"`
	Codec        string        `json:"codec,omitempty"`
	Rate         int           `json:"rate,omitempty"`    // events a second; 0 means as fast as possible
	Backlog      int64         `json:"backlog,omitempty"` // payload stored before the run
	Cold         bool          `json:"cold,omitempty"`    // the backlog is evicted from the page cache
	Warmup       time.Duration `json:"warmup_ns"`
	Duration     time.Duration `json:"duration_ns"`
	Corpus       string        `json:"corpus,omitempty"` // a file of lines; "" means generated ones
	Seed         uint64        `json:"seed"`
}

// Durable reports whether each commit waits for its sync.
func (s Spec) Durable() bool { return s.SyncInterval == 0 }

// commits reports whether the workload times producers, so that their shape matters.
func (s Spec) commits() bool {
	return slices.Contains([]Workload{Put, Flow, Table, Floor}, s.Workload)
}

// startsFull reports whether a backlog is stored before the run.
func (s Spec) startsFull() bool {
	return s.Workload == Drain || s.Workload == Recover || s.Workload == Put && s.Cold
}

func (s Spec) usesBacklog() bool { return s.startsFull() || s.Workload == Memory }

// asRun gives the floor one writer, as if every producer shared each sync.
func (s Spec) asRun() Spec {
	if s.Workload == Floor {
		s.Producers, s.Batch = 1, s.Producers*s.Batch
	}
	return s
}

// growth is the payload that a run may have added to the page cache, with its warm-up.
// A flow counts, since not every store reuses or deletes what has been consumed.
func (s Spec) growth(r Result) int64 {
	if s.Workload != Put && s.Workload != Flow {
		return 0
	}
	return int64(float64(r.Bytes) * float64(s.Warmup+s.Duration) / float64(s.Duration))
}

// Name identifies the work, without the store, in the form of a Go sub-benchmark.
func (s Spec) Name() string {
	parts := []string{string(s.Workload)}
	add := func(applies bool, key string, value any) {
		if applies {
			parts = append(parts, strings.ReplaceAll(fmt.Sprintf("%s=%v", key, value), " ", ""))
		}
	}
	add(s.commits(), "shape", fmt.Sprintf("%dx%d", s.Producers, s.Batch))
	add(s.Size > 0, "size", humanize.IBytes(uint64(s.Size)))
	add(s.usesBacklog(), "backlog", humanize.IBytes(uint64(s.Backlog)))
	add(!s.Durable(), "sync", s.SyncInterval)
	add(s.Codec != "", "codec", s.Codec)
	add(s.Rate > 0, "rate", s.Rate)
	add(s.Cold, "cache", "cold")
	return strings.Join(parts, "/")
}

// Validate returns an [ErrSpec] that names the first thing wrong.
func (s Spec) Validate() error {
	var problem string
	switch {
	case !slices.Contains(workloads, s.Workload):
		problem = fmt.Sprintf("workload %q is not one of %v", s.Workload, workloads)
	case s.Producers < 1 || s.Producers > maxProducers:
		problem = fmt.Sprintf("producers must be from 1 to %d", maxProducers)
	case s.Batch < 1 || s.Batch > maxBatch || s.Take < 1 || s.Take > maxBatch:
		problem = fmt.Sprintf("batch and take must be from 1 to %d", maxBatch)
	case s.asRun().Batch > maxBatch:
		problem = fmt.Sprintf("for the floor, producers times batch must be at most %d", maxBatch)
	case s.Size < 0 || s.Size > maxCommitBytes/s.asRun().Batch:
		problem = "the size of a commit must be at most " + humanize.IBytes(maxCommitBytes)
	case s.Duration <= 0:
		problem = "duration must be positive"
	case s.Warmup < 0 || s.SyncInterval < 0 || s.Rate < 0:
		problem = "warm-up, sync interval and rate must not be negative"
	case s.usesBacklog() && s.Backlog <= 0:
		problem = "backlog must be positive"
	case s.Rate > 0 && !s.commits():
		problem = fmt.Sprintf("%s has no fixed-rate mode", s.Workload)
	case s.Cold && !s.startsFull():
		problem = fmt.Sprintf("%s has no backlog to make cold", s.Workload)
	case s.Workload == Table && (s.Batch != 1 || s.Size != 0):
		problem = "table commits one counter at a time, and takes no batch or size"
	default:
		_, err := s.codec()
		return err
	}
	return fmt.Errorf("%w: %s", ErrSpec, problem)
}

// On returns the spec once for each driver that supports it.
func (s Spec) On(drivers []Driver) []Spec {
	var specs []Spec
	for _, d := range drivers {
		if d.Supports(s) {
			s.Store = d.Name
			specs = append(specs, s)
		}
	}
	return specs
}
