// Package targets measures walchan against its speed targets, and judges each.
package targets

import (
	"fmt"
	"slices"
	"time"

	"github.com/walchan/walchan/internal/bench"
)

// Row is one piece of work, and what walchan must reach on it.
type Row struct {
	ID  string
	Big bool // it stores 10 GiB, and runs only on request

	spec  bench.Spec
	goals []goal
	// halfLoad offers half the best peer's top rate, to the peers that can sustain it.
	halfLoad bool
	// counted rows measure counts, which vary little, and so run once.
	counted bool
}

// goal is one line of the table. The figure of a store is held against the best of
// some rivals, against its own on other work, or else against a limit.
type goal struct {
	store  string
	metric bench.Metric
	words  string

	rivals   func(bench.Driver) bool
	baseline *bench.Spec
	factor   float64 // the least advantage over the rivals or the baseline
	limit    float64
}

func anyPeer(d bench.Driver) bool     { return !d.Floor }
func checksummed(d bench.Driver) bool { return d.Checksums }
func floor(d bench.Driver) bool       { return d.Floor }

func named(names ...string) func(bench.Driver) bool {
	return func(d bench.Driver) bool { return slices.Contains(names, d.Name) }
}

func beat(metric bench.Metric, factor float64, rivals func(bench.Driver) bool, words string) goal {
	return goal{store: bench.Borrowing, metric: metric, rivals: rivals, factor: factor, words: words}
}

func atMost(metric bench.Metric, limit float64) goal {
	return goal{store: bench.Borrowing, metric: metric, limit: limit, words: "at most " + metric.Format(limit)}
}

func shaped(s bench.Spec, workload bench.Workload, producers, batch int) bench.Spec {
	s.Workload, s.Producers, s.Batch = workload, producers, batch
	return s
}

func backlogged(s bench.Spec, workload bench.Workload, backlog int64) bench.Spec {
	s.Workload, s.Backlog = workload, backlog
	return s
}

// Rows returns every target. base gives the durations, the corpus and the backlog of a drain.
func Rows(base bench.Spec) []Row {
	return slices.Concat(putRows(base), readRows(base), latencyRows(base), costRows(base))
}

var (
	twice = beat(bench.EventRate, 2, anyPeer, "2x")
	ahead = beat(bench.EventRate, 1, anyPeer, "ahead")
)

func putRows(base bench.Spec) []Row {
	var rows []Row
	both := func(id string, s bench.Spec, producers, batch int, goals ...goal) {
		rows = append(rows,
			Row{ID: id + "-growing", spec: shaped(s, bench.Put, producers, batch), goals: goals},
			Row{ID: id + "-flowing", spec: shaped(s, bench.Flow, producers, batch), goals: goals})
	}
	nearFloor := func(share float64) goal {
		return beat(bench.EventRate, share, floor, fmt.Sprintf("%.0f%% of the floor", 100*share))
	}
	large, huge, interval := base, base, base
	large.Size, huge.Size, interval.SyncInterval = 64<<10, 1<<20, time.Second

	both("durable-64x1", base, 64, 1, twice)
	both("durable-1x100", base, 1, 100, twice)
	both("durable-8x100", base, 8, 100, twice)
	both("durable-1x1", base, 1, 1, ahead, nearFloor(0.9))
	both("durable-64KiB", large, 1, 1, ahead, nearFloor(0.8))
	both("durable-1MiB", huge, 1, 1, ahead, nearFloor(0.8))
	both("interval-1x1", interval, 1, 1, ahead)
	both("interval-1x100", interval, 1, 100, twice)
	return rows
}

func readRows(base bench.Spec) []Row {
	copying := beat(bench.EventRate, 1, checksummed, "Take ahead of peers with checksums")
	copying.store = bench.Copying
	pebbles := []string{"pebble", "pebble-tuned"}
	crashed := backlogged(base, bench.Recover, 1<<30)
	// Two timings of a few milliseconds never agree exactly, so "the same" needs a margin.
	same := goal{store: bench.Borrowing, metric: bench.Elapsed, baseline: &crashed, factor: 0.8, words: "as at 1 GiB, within 25%"}
	return []Row{
		{ID: "drain", spec: backlogged(base, bench.Drain, base.Backlog), goals: []goal{
			beat(bench.EventRate, 2, anyPeer, "borrowed form 2x"), copying,
		}},
		{ID: "table", spec: shaped(base, bench.Table, 64, 1), goals: []goal{
			beat(bench.EventRate, 2, named(pebbles...), "2x Pebble"),
		}},
		{ID: "reopen-1GiB", spec: crashed, goals: []goal{
			beat(bench.Elapsed, 20, named(append(pebbles, "badger", "raft-wal")...), "20x Pebble, Badger and raft-wal"),
			beat(bench.Elapsed, 1, named("tidwall"), "ahead of tidwall/wal"),
		}},
		{ID: "reopen-10GiB", Big: true, spec: backlogged(base, bench.Recover, 10<<30), goals: []goal{same}},
	}
}

func latencyRows(base bench.Spec) []Row {
	half := []goal{beat(bench.P999, 2, anyPeer, "half the best peer's")}
	return []Row{
		{ID: "p999-64x1", spec: shaped(base, bench.Put, 64, 1), goals: half, halfLoad: true},
		{ID: "p999-8x100", spec: shaped(base, bench.Put, 8, 100), goals: half, halfLoad: true},
	}
}

func costRows(base bench.Spec) []Row {
	twoPages := []goal{atMost(bench.Overhead, 2*4096)}
	small := []goal{atMost(bench.Heap, 16<<20), atMost(bench.Resident, 128<<20)}
	// The count is the whole process's, so it includes each segment roll and
	// checkpoint. A call that allocates scores at least 1.
	nothing := []goal{atMost(bench.Allocs, 0.01)}
	steady := shaped(base, bench.Put, 1, 1) // once its segments have stopped doubling
	steady.Warmup *= 20
	smallTakes := backlogged(base, bench.Drain, base.Backlog)
	smallTakes.Take = 10
	idle := base // its warm-up outlasts the last checkpoint, and the reclaiming after that
	idle.Workload, idle.Warmup, idle.Duration = bench.Idle, 60*base.Warmup, 2*base.Duration
	return []Row{
		{ID: "device-1x1", spec: shaped(base, bench.Flow, 1, 1), goals: twoPages},
		{ID: "device-1x100", spec: shaped(base, bench.Flow, 1, 100), goals: twoPages},
		{ID: "memory-1GiB", spec: backlogged(base, bench.Memory, 1<<30), goals: small, counted: true},
		{ID: "memory-10GiB", Big: true, spec: backlogged(base, bench.Memory, 10<<30), goals: small, counted: true},
		{ID: "allocs-put", spec: steady, goals: nothing, counted: true},
		{ID: "allocs-borrow", spec: smallTakes, goals: nothing, counted: true},
		{ID: "idle", spec: idle, goals: []goal{atMost(bench.Written, 0), atMost(bench.Wakeups, 0)}, counted: true},
	}
}
