package replay_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/internal/sim"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

const (
	siteDir     = "/queue"
	siteViewDir = "views/1-counts.view"
	siteEvents  = 120
	siteAcked   = 40
)

var siteKeys = []channel.Key{{ID: 1, Secret: [32]byte{1, 2, 3}}}

// site is an encrypted channel on a simulated disk, and the means to harm it.
type site struct {
	*testing.T
	disk  *sim.Disk
	boots uint64
}

func ok[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) boot() *sim.Machine {
	s.boots++
	return sim.NewMachine(s.disk, s.boots)
}

// on returns the site with another disk, which a crash or a copy has made.
func (s *site) on(t *testing.T, d *sim.Disk) *site {
	return &site{T: t, disk: d, boots: s.boots + 1000}
}

func (s *site) clone() *site { return s.on(s.T, s.disk.PowerCut(0, sim.KeepAll)) }

func (s *site) open(m *sim.Machine) *channel.Channel {
	s.Helper()
	ch, err := channel.Open(siteDir, channel.Options{Host: m.Host(), SegmentSize: 4 << 10, Keys: siteKeys, Consumers: []string{"out"}})
	s.check(err)
	return ch
}

func siteBody(offset uint64) string { return strings.Repeat(fmt.Sprintf("event %03d ", offset), 8) }
func siteKey(offset uint64) []byte  { return fmt.Appendf(nil, "key %03d", offset) }

// putAndCount puts an event and sets a key for it, in one transaction.
func putAndCount(ch *channel.Channel, counts *changelog.Table, offset uint64) error {
	return ch.Update(context.Background(), func(tx *channel.Tx) error {
		return errors.Join(tx.Put(channel.Event{Body: []byte(siteBody(offset))}), counts.Set(tx, siteKey(offset), []byte("seen")))
	})
}

// newSites returns one channel twice: killed with a tail to replay, and closed. Its
// log and its view's changelog have both been trimmed.
func newSites(t *testing.T) (killed, closed *site) {
	s, ctx := &site{T: t, disk: sim.NewDisk(1)}, t.Context()
	m := s.boot()
	ch := s.open(m)
	counts, out := ok(changelog.OpenTable(ch, "counts")), ok(ch.Consumer("out", channel.ConsumerOptions{}))
	for offset := range uint64(siteEvents) {
		s.check(putAndCount(ch, counts, offset))
		switch offset {
		case 50, 80:
			s.check(counts.Snapshot(ctx))
		case 90:
			s.check(ok(out.Take(ctx, siteAcked)).Ack())
			for m.Step() {
			}
			s.check(ch.Checkpoint(ctx))
		}
	}
	killed = s.clone()
	s.check(ch.Close())
	return killed, s
}

// attachAndClose has the regions record that all of the changelog is synced.
func (s *site) attachAndClose() error {
	ch := s.open(s.boot())
	_, err := changelog.OpenTable(ch, "counts")
	return errors.Join(err, ch.Checkpoint(s.Context()), ch.Close())
}

func (s *site) read(name string) (content []byte) {
	s.check(disk.WithContent(s.disk, path.Join(siteDir, name), func(f *io.SectionReader) (err error) {
		content, err = io.ReadAll(f)
		return err
	}))
	return content
}

func (s *site) remove(name string) {
	s.check(s.disk.Remove(path.Join(siteDir, name)))
	s.check(s.disk.SyncDir(path.Dir(path.Join(siteDir, name))))
}

func (s *site) edit(name string, change func([]byte) []byte) {
	content := change(s.read(name))
	f := ok(s.disk.Open(path.Join(siteDir, name), disk.ReadWrite))
	ok(f.WriteAt(content, 0))
	s.check(errors.Join(f.Truncate(int64(len(content))), f.Sync(), f.Close()))
}

func (s *site) flip(name string, at int64) {
	s.edit(name, func(b []byte) []byte {
		b[(at+int64(len(b)))%int64(len(b))] ^= 0x10
		return b
	})
}

// files returns the content of every file under a directory of the channel.
func (s *site) files(dir string) map[string]string {
	found := map[string]string{}
	for _, e := range ok(s.disk.List(path.Join(siteDir, dir))) {
		if name := path.Join(dir, e.Name); e.IsDir {
			maps.Copy(found, s.files(name))
		} else {
			found[name] = string(s.read(name))
		}
	}
	return found
}

type siteFrame struct {
	file string
	at   int64
	replay.Tx
}

// frames returns the frames of a sound log that hold events, or changes.
func (s *site) frames(dir string) (frames []siteFrame) {
	d := ok(wal.OpenDir(path.Join(siteDir, dir), wal.Options{Host: s.boot().Host()}))
	ok(d.Scan(d.First(), func(f wal.Frame) error {
		segments := d.Segments()
		in := segments[slices.IndexFunc(segments, func(s wal.Segment) bool { return s.Start == f.Segment })]
		if tx := ok(replay.DecodeTx(f.Payload)); tx.Count > 0 {
			frames = append(frames, siteFrame{path.Join(dir, in.Name()), int64(f.At - f.Segment), tx})
		}
		return nil
	}))
	s.check(d.Close())
	return frames
}

func (s *site) frameOf(dir string, offset uint64) siteFrame {
	frames := s.frames(dir)
	return frames[slices.IndexFunc(frames, func(f siteFrame) bool { return f.First == offset })]
}

// segmentOf returns the file that holds an offset, and all the offsets in it.
func (s *site) segmentOf(offset uint64) (string, replay.GapError) {
	file := s.frameOf("", offset).file
	in := slices.DeleteFunc(s.frames(""), func(f siteFrame) bool { return f.file != file })
	return file, replay.GapError{From: in[0].First, To: in[len(in)-1].End()}
}

func (s *site) verify() *replay.Report {
	s.Helper()
	r, err := replay.Verify(s.Context(), siteDir, replay.CheckOptions{Host: s.boot().Host()})
	s.check(err)
	return r
}

func (s *site) tryRepair() (*replay.Repair, error) {
	plan, err := replay.PlanRepair(s.Context(), siteDir, replay.RepairOptions{CheckOptions: replay.CheckOptions{Host: s.boot().Host()}})
	if err != nil {
		return nil, err
	}
	_, err = plan.Execute(s.Context())
	return plan, errors.Join(err, plan.Close())
}

func (s *site) repair() *replay.Repair {
	s.Helper()
	plan, err := s.tryRepair()
	s.check(err)
	return plan
}

// yield is all that an agent gets out of a channel.
type yield struct {
	Events  int
	Gaps    []replay.GapError
	Lost    uint64
	Keys    int
	Refused bool // the view does not attach
}

// drain takes all that the consumer has yet to acknowledge, over two runs, and
// fails on a wrong or repeated event.
func (s *site) drain() (y yield) {
	s.Helper()
	ch := s.open(s.boot())
	if counts, err := changelog.OpenTable(ch, "counts"); errors.Is(err, channel.ErrViewDamaged) {
		y.Refused = true
	} else {
		s.check(err)
		y.Keys = counts.Copy().Len()
	}
	out := ok(ch.Consumer("out", channel.ConsumerOptions{}))
	for next := uint64(siteAcked); ch.Stats().Depth > 0; {
		batch, err := out.Take(s.Context(), 1000)
		if gap, isGap := errors.AsType[*channel.GapError](err); isGap && gap.From == next {
			y.Gaps, next = append(y.Gaps, *gap), gap.To
			s.check(ch.Close())
			ch = s.open(s.boot())
			out = ok(ch.Consumer("out", channel.ConsumerOptions{}))
			continue
		}
		s.check(err)
		for _, e := range batch.Events {
			if e.Offset != next || string(e.Body) != siteBody(next) {
				s.Fatalf("got %q at offset %d, want offset %d", e.Body, e.Offset, next)
			}
			y.Events, next = y.Events+1, next+1
		}
		s.check(batch.Ack())
	}
	y.Lost = ch.Stats().Lost
	s.check(ch.Close())
	return y
}
