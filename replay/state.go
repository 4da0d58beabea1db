package replay

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/walchan/walchan/internal/spans"
	"github.com/walchan/walchan/wal"
)

// maxGaps bounds the gaps that a state lists. Lost counts the forgotten ones too.
const maxGaps = 256

// State is the fold of a channel's transactions. It holds nothing per event.
//
// Invariants:
//  1. Oldest <= Next, and each consumer has acknowledged all below Oldest and
//     nothing from Next on.
//  2. Index has an entry for each segment with frames, from the one that holds Oldest.
//  3. Consumers and Views are ordered by ID. IDs are below NextID, and never reused.
type State struct {
	Next      uint64 // the offset that the next event gets
	Oldest    uint64 // the first offset still kept
	NextID    uint64
	Sealed    bool
	Dropped   uint64 // events trimmed before every consumer had acknowledged them
	Lost      uint64 // events that damage has cost
	Gaps      spans.Set
	Limits    Limits
	Consumers []*Consumer
	Views     []*View
	Index     []IndexEntry
}

// Limits are the settings that a channel stores. Zero is the default, and a
// negative value is off.
type Limits struct {
	MaxBytes    int64         `json:"max_bytes"`
	MaxEvents   int64         `json:"max_events"`
	MinFree     int64         `json:"min_free"`
	RetainBytes int64         `json:"retain_bytes"`
	RetainAge   time.Duration `json:"retain_age_ns"`
}

// Consumer is a reader's durable part.
type Consumer struct {
	ID    uint64
	Name  string
	Acked spans.Set
	// Pending is true from a seek to Start until the consumer acknowledges an event.
	Pending bool
	Start   uint64
	Note    []byte
}

// Health says whether a view may be attached.
type Health uint8

// The states of health.
const (
	Sound    Health = iota
	Suspect         // damage may have cost changes
	Accepted        // a repair has accepted the loss, and the next attach steps over it
)

// View is what the main log knows of a view.
type View struct {
	ID      uint64
	Name    string
	Kind    string
	Version uint64 // how many changes it has had
	Health  Health
	// Synced is a point up to which the view's changelog was synced. No operation
	// sets it: the channel does, before a checkpoint.
	Synced Bound
}

// IndexEntry summarises one segment.
type IndexEntry struct {
	Segment wal.Position
	First   uint64 // the offset that its first frame starts at
	Newest  int64  // the latest time of its events, in Unix nanoseconds; noTime if it has none
}

// Bound is the end of a prefix of a log, as a position and as an offset.
type Bound struct {
	End  wal.Position
	Next uint64
}

// Consumer returns the consumer with an ID, or nil.
func (s *State) Consumer(id uint64) *Consumer {
	i, ok := slices.BinarySearchFunc(s.Consumers, id, func(c *Consumer, id uint64) int { return cmp.Compare(c.ID, id) })
	if !ok {
		return nil
	}
	return s.Consumers[i]
}

// ConsumerNamed returns the consumer with a name, or nil.
func (s *State) ConsumerNamed(name string) *Consumer {
	return first(s.Consumers, func(c *Consumer) bool { return c.Name == name })
}

// View returns the view with an ID, or nil.
func (s *State) View(id uint64) *View {
	return first(s.Views, func(v *View) bool { return v.ID == id })
}

// ViewNamed returns the view with a name, or nil.
func (s *State) ViewNamed(name string) *View {
	return first(s.Views, func(v *View) bool { return v.Name == name })
}

func first[T any](list []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i]
	}
	return nil
}

// Consumed returns the offset below which every consumer has acknowledged all.
// With no consumer, nothing is consumed.
func (s *State) Consumed() uint64 {
	if len(s.Consumers) == 0 {
		return s.Oldest
	}
	low := s.Next
	for _, c := range s.Consumers {
		low = min(low, c.Acked.Low())
	}
	return low
}

// Depth returns the longest lag of any consumer, or with none, the events kept.
func (s *State) Depth() uint64 {
	if len(s.Consumers) == 0 {
		return s.Next - s.Oldest
	}
	var depth uint64
	for _, c := range s.Consumers {
		depth = max(depth, s.Next-c.Acked.Len())
	}
	return depth
}

// Tally is the figures that a trim changes.
type Tally struct {
	Oldest, Dropped uint64
	Segments        int
}

// Tally returns the figures to compare a trim's outcome with.
func (s *State) Tally() Tally { return Tally{s.Oldest, s.Dropped, len(s.Index)} }

// Entry returns the place in Index of the segment that holds an offset.
func (s *State) Entry(offset uint64) int {
	return max(sort.Search(len(s.Index), func(i int) bool { return s.Index[i].First > offset })-1, 0)
}

// Locate returns the stretch of log, up to end, in which an offset's frame starts.
func (s *State) Locate(offset uint64, end wal.Position) Stretch {
	in, i := Stretch{To: end}, s.Entry(offset)
	if i < len(s.Index) {
		in.From = s.Index[i].Segment
	}
	if i+1 < len(s.Index) {
		in.To = min(end, s.Index[i+1].Segment)
	}
	return in
}
