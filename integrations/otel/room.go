package otel

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/shirou/gopsutil/v4/disk"
	"go.opentelemetry.io/collector/extension/xextension/storage"

	"github.com/walchan/walchan/channel"
)

const (
	// Disk is freed by the segment, so segments stay small beside the limit.
	segmentsPerLimit = 32
	minSegment       = 32 << 10
	maxSegment       = 16 << 20
	// New items leave this many segments free on the volume, and under MaxSize, and
	// room for a snapshot of the index. The queue writes as it drains, and frees
	// nothing until a segment is done.
	volumeMargin = 4
	sizeMargin   = 2
	// measureEvery is how much is admitted on one look at the disk.
	measureEvery = 1 << 20
)

// volume is a file system's space in bytes. Some report a total of zero.
type volume struct{ free, total int64 }

// measureVolume measures where dir is, or will be once the channel has created it.
func measureVolume(dir string) (volume, error) {
	usage, err := disk.Usage(dir)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		return measureVolume(parent)
	}
	if err != nil {
		return volume{}, fmt.Errorf("measure the volume of %s: %w", dir, err)
	}
	return volume{free: int64(usage.Free), total: int64(usage.Total)}, nil
}

func segmentSize(maxSize int64, v volume) int64 {
	size := int64(maxSegment)
	for _, limit := range []int64{maxSize, v.total} {
		if limit > 0 {
			size = min(size, max(limit/segmentsPerLimit&^(minSegment-1), minSegment))
		}
	}
	return size
}

// room decides whether there is space for new items. The channel has no limits of
// its own, so whatever is not asked about here can use the margins.
type room struct {
	store   *store
	volume  func() (volume, error)
	maxSize int64
	segment int64

	left    int64 // of the last measurement
	refused bool  // the last answer
}

// take counts n bytes as used, or returns [storage.ErrStorageFull].
func (r *room) take(n int64) error {
	if n > r.left {
		space, err := r.measure(n)
		if r.refused = errors.Is(err, storage.ErrStorageFull); err != nil {
			r.left = 0
			return err
		}
		r.left = min(space, max(n, min(r.segment, measureEvery)))
	}
	r.left -= n
	return nil
}

// measure returns the space that there is, if that is n or more.
func (r *room) measure(n int64) (int64, error) {
	v, err := r.volume()
	if err != nil {
		return 0, err
	}
	space, snapshot := n+measureEvery, r.store.indexed
	if v.total > 0 {
		// A store that is nearly empty needs no margin to drain, and may try its luck:
		// requests then pass through a volume that others have almost filled, and through
		// a btrfs that has yet to count what draining has freed.
		margin := volumeMargin*r.segment + snapshot
		if space = max(v.free-margin, r.segment/4-r.store.live); space < n {
			return 0, fmt.Errorf("%w: %d bytes are needed, and the volume has %d free, of which %d are kept for draining", storage.ErrStorageFull, n, v.free, margin)
		}
	}
	if r.maxSize > 0 {
		used := r.store.ch.Stats().Bytes + sizeMargin*r.segment + snapshot
		if space = min(space, r.maxSize-used); space < n {
			return 0, fmt.Errorf("%w: %d bytes are needed, and %d of a max_size of %d are in use or kept for draining", storage.ErrStorageFull, n, used, r.maxSize)
		}
	}
	return space, nil
}

// asFull gives the channel's lack of space the name that the Collector knows.
func asFull(err error) error {
	if errors.Is(err, channel.ErrFull) {
		return fmt.Errorf("%w: %w", storage.ErrStorageFull, err)
	}
	return err
}
