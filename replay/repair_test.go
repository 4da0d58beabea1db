package replay_test

import (
	"errors"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/checkpoint"
	"github.com/walchan/walchan/internal/sim"
	"github.com/walchan/walchan/internal/spans"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// verdict is what a harm must be found as, and must cost.
type verdict struct {
	kind     replay.ProblemKind
	file     string
	at       int64
	lost     replay.GapError
	lostKeys int
}

type harm struct {
	name   string
	killed bool // it befalls the channel that was not closed
	do     func(*site) verdict
}

func flipEvent(offset uint64, lostKeys int) func(*site) verdict {
	return func(s *site) verdict {
		f := s.frameOf("", offset)
		s.flip(f.file, f.at+60)
		return verdict{replay.BadFrames, f.file, f.at, replay.GapError{From: offset, To: offset + 1}, lostKeys}
	}
}

func removeSegment(offset uint64) func(*site) verdict {
	return func(s *site) verdict {
		file, lost := s.segmentOf(offset)
		s.remove(file)
		return verdict{kind: replay.BadFrames, file: file[:17] + "*.seg", lost: lost}
	}
}

func flipFile(kind replay.ProblemKind, file string, at int64) func(*site) verdict {
	return func(s *site) verdict {
		s.flip(file, at)
		return verdict{kind: kind, file: file}
	}
}

// forgeRegion saves a state with a right checksum and wrong content.
func forgeRegion(change func(*replay.Checkpoint)) func(*site) verdict {
	return func(s *site) verdict {
		pair := ok(checkpoint.Open(siteDir, checkpoint.Options{Host: s.boot().Host()}))
		saved := ok(replay.ReadCheckpoint(pair, pair.Regions()[0]))
		change(&saved)
		return verdict{kind: replay.BadRegion, file: ok(pair.SaveBytes(saved.Encode())).Name}
	}
}

var harms = []harm{
	{"a flipped event", false, flipEvent(70, 0)},
	{"a flipped event in the tail", true, flipEvent(100, 1)},
	{"a flipped event before the tail", true, flipEvent(45, 0)},
	{"a missing segment", false, removeSegment(70)},
	{"a missing first segment", false, removeSegment(siteAcked)},
	{"missing last segments", false, func(s *site) verdict {
		file, lost := s.segmentOf(siteEvents - 1)
		for name := range s.files("") {
			if wal.OwnsFile(name) && name >= file {
				s.remove(name)
			}
		}
		return verdict{kind: replay.BadFrames, file: file[:17] + "*.seg", lost: lost}
	}},
	{"a zeroed segment", false, func(s *site) verdict {
		file, lost := s.segmentOf(70)
		s.edit(file, func(b []byte) []byte { return make([]byte, len(b)) })
		return verdict{kind: replay.BadFrames, file: file, at: 64, lost: lost}
	}},
	{"a shortened segment", false, func(s *site) verdict {
		file, lost := s.segmentOf(70)
		f := s.frameOf("", lost.From+2)
		s.edit(file, func(b []byte) []byte { return b[:f.at+20] })
		return verdict{kind: replay.BadFrames, file: file, at: f.at, lost: replay.GapError{From: f.First, To: lost.To}}
	}},
	{"damage across two segments", false, func(s *site) verdict {
		file, in := s.segmentOf(70)
		from, to := s.frameOf("", in.To-2), s.frameOf("", in.To+2)
		s.edit(file, func(b []byte) []byte { clear(b[from.at:]); return b })
		s.edit(to.file, func(b []byte) []byte { clear(b[:to.at]); return b })
		return verdict{kind: replay.BadFrames, file: file, at: from.at, lost: replay.GapError{From: from.First, To: to.First}}
	}},
	{"a header's second copy", true, func(s *site) verdict {
		file, _ := s.segmentOf(70)
		s.flip(file, -30)
		return verdict{kind: replay.BadHeader, file: file, at: 4096 - 64}
	}},
	{"a flipped region", false, flipFile(replay.BadRegion, "checkpoint.a", 12)},
	{"the other region flipped", false, flipFile(replay.BadRegion, "checkpoint.b", 12)},
	{"both regions missing", true, func(s *site) verdict {
		s.remove("checkpoint.a")
		s.remove("checkpoint.b")
		return verdict{kind: replay.BadRegion, file: "checkpoint.a"}
	}},
	{"a region with false acknowledgements", false, forgeRegion(func(c *replay.Checkpoint) { c.State.Consumers[0].Acked = spans.Below(99) })},
	{"a region with a false offset", false, forgeRegion(func(c *replay.Checkpoint) { c.State.Next++ })},
	{"a region with a false index", false, forgeRegion(func(c *replay.Checkpoint) { c.State.Index[1].First++ })},
	{"a region inside a frame", false, forgeRegion(func(c *replay.Checkpoint) { c.Position -= 8 })},
	{"another channel's region", false, forgeRegion(func(c *replay.Checkpoint) { c.Log++ })},
	{"a flipped snapshot", true, flipFile(replay.BadSnapshot, siteViewDir+"/snapshot.a", 40)},
	{"the other snapshot flipped", false, flipFile(replay.BadSnapshot, siteViewDir+"/snapshot.b", 40)},
	{"a stranger for a snapshot", false, func(s *site) verdict {
		s.edit(siteViewDir+"/snapshot.b", func([]byte) []byte { return s.read("checkpoint.a") })
		return verdict{kind: replay.BadSnapshot, file: siteViewDir + "/snapshot.b"}
	}},
	{"a missing snapshot", false, func(s *site) verdict {
		s.remove(siteViewDir + "/snapshot.a")
		return verdict{kind: replay.BadSnapshot, file: siteViewDir + "/snapshot.a"}
	}},
	{"both snapshots flipped", false, func(s *site) verdict {
		s.flip(siteViewDir+"/snapshot.a", 40)
		s.flip(siteViewDir+"/snapshot.b", 40)
		return verdict{kind: replay.BadView, file: siteViewDir, lostKeys: int(s.frames(siteViewDir)[0].First)}
	}},
	{"a flipped change", false, func(s *site) verdict {
		f := s.frameOf(siteViewDir, 110)
		s.check(s.attachAndClose())
		s.flip(f.file, f.at+50)
		return verdict{kind: replay.BadFrames, file: f.file, at: f.at, lostKeys: 1}
	}},
	{"a flipped change in the last sync", false, func(s *site) verdict {
		f := s.frameOf(siteViewDir, siteEvents-1)
		s.flip(f.file, f.at+50)
		return verdict{kind: replay.BadFrames, file: f.file, at: f.at} // the main log still has it
	}},
	{"a view's directory removed", false, func(s *site) verdict {
		for name := range s.files(siteViewDir) {
			s.remove(name)
		}
		s.remove(siteViewDir)
		return verdict{kind: replay.BadView, file: siteViewDir, lostKeys: int(s.frames("")[0].First)}
	}},
}

func eachHarm(t *testing.T, test func(*site, verdict)) {
	killed, closed := newSites(t)
	for _, h := range harms {
		t.Run(h.name, func(t *testing.T) {
			s := closed.clone()
			if h.killed {
				s = killed.clone()
			}
			s.T = t
			test(s, h.do(s))
		})
	}
}

// requireRepaired checks that the channel is sound, and has lost what it must and
// no more.
func (s *site) requireRepaired(v verdict) {
	s.Helper()
	if r := s.verify(); !r.Sound {
		s.Fatalf("after a repair: %v", r.Damage)
	}
	want := yield{Events: siteEvents - siteAcked, Keys: siteEvents - v.lostKeys, Lost: v.lost.To - v.lost.From}
	if heard := (replay.GapError{From: max(v.lost.From, siteAcked), To: v.lost.To}); heard.From < heard.To {
		want.Gaps, want.Events = []replay.GapError{heard}, want.Events-int(heard.To-heard.From)
	}
	if got := s.drain(); !reflect.DeepEqual(got, want) {
		s.Fatalf("drained %+v, want %+v", got, want)
	}
	if r := s.verify(); !r.Sound {
		s.Fatalf("after a repair and a drain: %v", r.Damage)
	}
}

func TestRepairSavesAllThatIsReadable(t *testing.T) {
	eachHarm(t, func(s *site, v verdict) {
		before := s.files("")
		plan := s.repair()
		after := s.files("")
		for name, content := range before {
			if kept := after[path.Join(path.Base(plan.Copies), name)]; after[name] != content && kept != content && !strings.HasSuffix(name, ".spare") {
				s.Errorf("%s was changed, and no copy was kept", name)
			}
		}
		if again := s.repair(); len(again.Steps) > 0 || !maps.Equal(after, s.files("")) {
			s.Errorf("a second repair did something: %v", again.Steps)
		}

		// The segments alone must tell the same story as the new regions.
		alone := s.on(s.T, s.disk.PowerCut(0, sim.LoseAll))
		alone.remove("checkpoint.a")
		alone.remove("checkpoint.b")
		s.requireRepaired(v)
		s.check(alone.open(alone.boot()).Close())
		alone.requireRepaired(v)
	})
}

func TestRepairCanBeKilledAtAnyStep(t *testing.T) {
	eachHarm(t, func(s *site, v verdict) {
		var crashes []*sim.Disk
		steps := uint64(0)
		s.disk.SetHook(func(c sim.Call) error {
			if !c.Op.Writes() {
				return nil
			}
			switch steps++; {
			case testing.Short() && steps%9 != 0:
			case s.disk.Unsynced() && steps%3 != 0:
				crashes = append(crashes, s.disk.PowerCut(steps, sim.Mixed))
			default:
				crashes = append(crashes, s.disk.Kill(steps))
			}
			return nil
		})
		s.repair()
		if steps < 20 {
			s.Fatalf("a repair made only %d writes", steps)
		}
		for _, crashed := range crashes {
			again := s.on(s.T, crashed)
			again.repair()
			again.requireRepaired(v)
		}
	})
}

func TestRepairSurvivesAFailingCall(t *testing.T) {
	killed, _ := newSites(t)
	v := flipEvent(100, 1)(killed)
	for n, failed := 0, true; failed; n++ {
		s, writes := killed.clone(), 0
		failed = false
		s.disk.SetHook(func(c sim.Call) error {
			if !c.Op.Writes() {
				return nil
			} else if writes++; writes != n+1 {
				return nil
			}
			failed = true
			return sim.ErrIO
		})
		if _, err := s.tryRepair(); err != nil && !errors.Is(err, sim.ErrIO) {
			t.Fatalf("write %d failed, and the error is %v", n, err)
		}
		if open := s.disk.Usage().Open; open > 0 {
			t.Fatalf("write %d failed, and %d files stay open", n, open)
		}
		s.disk.SetHook(nil)
		s.repair()
		s.requireRepaired(v)
	}
}

func TestRepairAfterTheChannelHasMetTheDamage(t *testing.T) {
	killed, _ := newSites(t)
	v := flipEvent(100, 1)(killed)
	if y := killed.clone().drain(); !y.Refused {
		t.Fatalf("the view attached without a repair: %+v", y)
	}
	killed.check(killed.open(killed.boot()).Close())
	killed.repair()
	killed.requireRepaired(v)
}

func TestRepairKeepsTheChangesThatOnlyTheChangelogHas(t *testing.T) {
	s := &site{T: t, disk: sim.NewDisk(1)}
	m := s.boot()
	ch := s.open(m)
	counts, out := ok(changelog.OpenTable(ch, "counts")), ok(ch.Consumer("out", channel.ConsumerOptions{}))
	for offset := range uint64(10) {
		s.check(putAndCount(ch, counts, offset))
	}
	for range 10 {
		ok(ch.Put(t.Context(), channel.Event{Body: make([]byte, 1000)}))
	}
	s.check(ok(out.Take(t.Context(), 20)).Ack())
	s.check(ch.Close())
	f := s.frameOf(siteViewDir, 3)
	s.flip(f.file, f.at+50)

	if r := s.repair().Found; r.Oldest < 10 || r.Views[0].Lost != 1 || !r.Views[0].NeedsAccepting {
		t.Fatalf("found %+v", r)
	}
	if y := s.drain(); y.Keys != 9 {
		t.Fatalf("got %+v, want 9 keys", y)
	}
}

func TestRepairFindsAViewThatTheLogHasForgotten(t *testing.T) {
	s, _ := newSites(t)
	file, lost := s.segmentOf(90) // it has the only states that are left in the log
	changes := s.frames(siteViewDir)
	want := siteEvents - int(lost.To-changes[len(changes)-1].End()) // the changelog had yet to get these
	for _, name := range []string{"checkpoint.a", "checkpoint.b", file} {
		s.remove(name)
	}
	if views := ok(channel.Open(siteDir, channel.Options{Host: s.boot().Host(), ReadOnly: true})).Stats().Views; len(views) > 0 {
		t.Fatalf("the log still knows %v", views)
	}
	s.repair()
	if keys := ok(changelog.OpenTable(s.open(s.boot()), "counts")).Copy().Len(); keys != want {
		t.Fatalf("the view has %d keys, want %d", keys, want)
	}
}

func TestPlanRepairLocksAndWritesNothing(t *testing.T) {
	_, s := newSites(t)
	flipEvent(70, 0)(s)
	opts := replay.RepairOptions{CheckOptions: replay.CheckOptions{Host: s.boot().Host()}, KeepIn: "/elsewhere"}
	ch := s.open(s.boot())
	if _, err := replay.PlanRepair(t.Context(), siteDir, opts); !errors.Is(err, wal.ErrLocked) {
		t.Fatalf("beside an open channel: %v", err)
	}
	s.check(ch.Close())

	before := s.files("")
	plan := ok(replay.PlanRepair(t.Context(), siteDir, opts))
	if _, err := s.tryRepair(); !errors.Is(err, wal.ErrLocked) {
		t.Fatalf("beside a plan: %v", err)
	}
	s.check(plan.Close())
	if !maps.Equal(before, s.files("")) {
		t.Error("planning changed a file")
	}
	if !slices.ContainsFunc(plan.Steps, func(s replay.Step) bool { return s.Action == replay.ActionBridge }) || !strings.Contains(plan.Copies, "elsewhere") {
		t.Errorf("the plan is %+v", plan)
	}
	if _, err := plan.Execute(t.Context()); !errors.Is(err, wal.ErrClosed) {
		t.Errorf("Execute after Close: %v", err)
	}
}

func TestRepairRefusesWhereNothingIsLeft(t *testing.T) {
	_, s := newSites(t)
	for name := range s.files("") {
		if wal.OwnsFile(name) {
			s.remove(name)
		}
	}
	regionsAlone := s.clone()
	regionsAlone.repair()
	regionsAlone.requireRepaired(verdict{lost: replay.GapError{From: regionsAlone.verify().Oldest, To: siteEvents}})

	s.flip("checkpoint.a", 3)
	s.flip("checkpoint.b", 3)
	if _, err := s.tryRepair(); !errors.Is(err, replay.ErrUnrecoverable) || s.verify().Sound {
		t.Fatalf("got %v", err)
	}
}
