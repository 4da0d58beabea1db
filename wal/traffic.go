package wal

import (
	"time"

	"github.com/walchan/walchan/internal/disk"
)

const (
	firstSize = 256 << 10   // of a new or idle log's segments
	idleSize  = 1 << 20     // Shrink leaves alone what is no larger
	growth    = 2           // from one segment to the next
	quickFill = time.Second // a segment that fills sooner was too small

	// A sync writes whole grains, but much of the kernel's work is per grain too. So
	// a grain above one page is used where a sync covers several.
	grainsPerSync = 3
	bulkGrain     = 64 << 10
	bulkSync      = grainsPerSync * bulkGrain
	maxGrain      = 2 << 20 // a huge page, which is mapped and write-protected as one

	smallBurst = 256 << 10
	largeBurst = 1 << 20

	cachedBacklog = 64 << 20 // of bulk traffic; see dropBehind
)

// traffic decides the size and the grain of the next segment. Log.mu guards it.
type traffic struct {
	limit   int64 // the largest size
	rolled  time.Time
	busy    bool  // the last segment filled quickly
	perSync int64 // a moving average
	flood   bool  // syncs are large enough for maxGrain
	wasted  int64 // written for nothing because the active segment's grain is too coarse
}

func (t *traffic) noteRoll(now time.Time) {
	t.busy = now.Sub(t.rolled).Abs() < quickFill
	t.rolled, t.wasted = now, 0
}

// noteSync reports whether the active segment should be abandoned.
func (t *traffic) noteSync(written int64, active header) bool {
	if active.grain > disk.PageSize {
		t.wasted += max(int64(active.grain)-written, 0)
	}
	if t.perSync += (written - t.perSync) / 4; t.tooCoarse(active) {
		t.perSync = written // the average is of traffic that has ended
	}
	// Changing a reused file's grain is costly, so a flood lasts until syncs have halved.
	t.flood = t.perSync >= grainsPerSync*maxGrain || t.flood && t.perSync >= grainsPerSync*maxGrain/2
	return t.tooCoarse(active)
}

// tooCoarse is true once staying in a segment has cost as much as a new one would.
func (t *traffic) tooCoarse(active header) bool { return t.wasted > active.Size }

// size returns how large to make the successor of a segment. Growing with the
// backlog keeps a slow, long outage from making many small files.
func (t *traffic) size(active, backlog int64) int64 {
	if t.busy || backlog > 8*active {
		active *= growth
	}
	return min(max(active, firstSize), t.limit)
}

// grain returns the grain for a file. Short of bulk traffic, a reused file has pages,
// so that a flow writes hardly more than its payload. A new file joins a backlog,
// which is quicker to read and to delete in larger grains.
func (t *traffic) grain(reused bool) int {
	if t.flood {
		return maxGrain
	}
	grain := disk.PageSize
	for (!reused || t.bulk()) && grain < bulkGrain && t.perSync >= int64(2*grain*grainsPerSync) {
		grain *= 2
	}
	return grain
}

// bulk reports whether syncs are so large that new blocks are not worth zeroing ahead.
// The first write to a block that is only allocated costs a metadata sync, which would
// double a smaller commit.
func (t *traffic) bulk() bool { return t.perSync >= bulkSync }

// burst returns how much preparing a commit can find ahead of it, at the device or on a
// core. Larger bursts need fewer syncs, and matter less beside larger commits.
func (t *traffic) burst(grain int) int64 {
	if t.perSync < 2*disk.PageSize {
		return max(smallBurst, 4*int64(grain))
	}
	return max(largeBurst, 4*int64(grain))
}
