package dashboard

import (
	"sort"
	"time"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/checkpoint"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// maxCells is as many as can be told apart. In a longer log a cell is several segments.
const maxCells = 64

// strip is the log as a row of cells. A place on it runs from 0 to 1, by bytes.
type strip struct {
	Cells       []cell             `json:"cells"`
	End         float64            `json:"end"` // where the next frame goes
	Checkpoints []regionMark       `json:"checkpoints"`
	Consumers   map[string]float64 `json:"consumers"`
	Gaps        [][2]float64       `json:"gaps"`
}

type cell struct {
	From     float64 `json:"from"`
	To       float64 `json:"to"`
	File     string  `json:"file"` // the first
	Segments int     `json:"segments"`
	Bytes    int64   `json:"bytes"`
	First    uint64  `json:"first"` // its offsets, half open
	Next     uint64  `json:"next"`
}

type regionMark struct {
	Name  string    `json:"name"`
	At    float64   `json:"at"`
	Time  time.Time `json:"time,omitzero"`
	Used  bool      `json:"used"` // by a recovery now
	Error string    `json:"error,omitempty"`
}

// ruler turns positions and offsets into places.
type ruler struct {
	segments []wal.Segment
	before   []int64 // the bytes before each segment, and then those of all
	state    *replay.State
	end      wal.Position
}

func drawStrip(dir string, stats channel.Stats) (strip, error) {
	plan, err := replay.Recover(dir, replay.Options{Regions: checkpoint.Options{ReadOnly: true}})
	if err != nil {
		return strip{}, err
	}
	r := ruler{segments: plan.Log.Segments(), before: []int64{0}, state: plan.State, end: plan.Tail.End}
	for i, s := range r.segments {
		r.before = append(r.before, r.before[i]+s.Size)
	}
	s := strip{Cells: r.cells(), End: r.position(r.end), Consumers: map[string]float64{}, Gaps: [][2]float64{}}
	for _, region := range plan.Regions.Regions() {
		mark := regionMark{Name: region.Name, Time: region.Timestamp, Used: region.Name == plan.Recovery.Region}
		if saved, err := replay.ReadCheckpoint(plan.Regions, region); err != nil {
			mark.Error = err.Error()
		} else {
			mark.At = r.position(saved.Position)
		}
		s.Checkpoints = append(s.Checkpoints, mark)
	}
	for _, c := range stats.Consumers {
		s.Consumers[c.Name] = r.offset(c.Offset)
	}
	for _, gap := range stats.Gaps {
		if gap.To > plan.State.Oldest {
			s.Gaps = append(s.Gaps, [2]float64{r.offset(gap.From), r.offset(gap.To)})
		}
	}
	return s, plan.Log.Close()
}

func (r ruler) cells() []cell {
	cells, each := []cell{}, (len(r.segments)+maxCells-1)/maxCells
	for i := 0; i < len(r.segments); i += each {
		j := min(i+each, len(r.segments))
		from, to := r.segments[i].Start, r.segments[j-1].End()
		cells = append(cells, cell{
			From: r.position(from), To: r.position(to), File: r.segments[i].Name(), Segments: j - i,
			Bytes: r.before[j] - r.before[i], First: r.firstFrom(from), Next: r.firstFrom(to),
		})
	}
	return cells
}

// firstFrom returns the first offset in the segments from a position on.
func (r ruler) firstFrom(at wal.Position) uint64 {
	index := r.state.Index
	if i := sort.Search(len(index), func(i int) bool { return index[i].Segment >= at }); i < len(index) {
		return index[i].First
	}
	return r.state.Next
}

func (r ruler) position(at wal.Position) float64 {
	i := sort.Search(len(r.segments), func(i int) bool { return r.segments[i].End() > at })
	if i == len(r.segments) {
		return 1
	}
	within := int64(at - min(at, r.segments[i].Start))
	return float64(r.before[i]+within) / float64(r.before[len(r.segments)])
}

// offset takes the events of one segment to be of one size.
func (r ruler) offset(offset uint64) float64 {
	if offset >= r.state.Next || len(r.state.Index) == 0 {
		return r.position(r.end)
	}
	in := r.state.Locate(offset, r.end)
	first, next := r.firstFrom(in.From), r.firstFrom(in.From+1)
	from, to := r.position(in.From), r.position(in.To)
	return from + (to-from)*float64(offset-min(offset, first))/float64(max(next-first, 1))
}
