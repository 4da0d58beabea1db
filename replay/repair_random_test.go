package replay_test

import (
	"errors"
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/sim"
	"github.com/walchan/walchan/replay"
)

var harmRounds = flag.Int("harms", 300, "rounds of random damage to repair")

func (s *site) harmAtRandom(random *rand.Rand) {
	files := s.files("")
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool { return files[name] == "" })
	name := names[random.IntN(len(names))]
	at := random.IntN(len(files[name]))
	switch random.IntN(8) {
	case 0:
		s.remove(name)
	case 1:
		s.edit(name, func(b []byte) []byte { return b[:at] })
	case 2:
		s.edit(name, func([]byte) []byte { return []byte(files[names[random.IntN(len(names))]]) })
	case 3, 4:
		s.edit(name, func(b []byte) []byte { clear(b[at:min(at+random.IntN(4096), len(b))]); return b })
	default:
		s.flip(name, int64(at))
	}
}

// readable returns the offsets that can be read, and fails on a wrong event.
func (s *site) readable() (offsets []uint64) {
	ch := ok(channel.Open(siteDir, channel.Options{Host: s.boot().Host(), Keys: siteKeys, ReadOnly: true}))
	for e, err := range ch.Events(s.Context(), channel.AtOldest()) {
		if errors.As(err, new(*channel.GapError)) {
			continue
		}
		if s.check(err); string(e.Body) != siteBody(e.Offset) {
			s.Fatalf("offset %d has %q", e.Offset, e.Body)
		}
		offsets = append(offsets, e.Offset)
	}
	s.check(ch.Close())
	return offsets
}

func TestRepairOfRandomDamage(t *testing.T) {
	killed, closed := newSites(t)
	for seed := range uint64(*harmRounds) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := []*site{killed, closed}[seed%2].clone()
		for range 1 + random.IntN(6) {
			s.harmAtRandom(random)
		}
		before := s.readable()
		plan, err := s.tryRepair()
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		found, after := plan.Found, s.readable()
		want := found.Next - found.Oldest
		for _, gap := range found.Lost {
			want -= gap.To - gap.From
		}
		if slices.ContainsFunc(before, func(o uint64) bool { return o >= found.Oldest && !slices.Contains(after, o) }) || uint64(len(after)) != want {
			t.Fatalf("seed %d: could read %v, and after a repair %v; it found %+v", seed, before, after, found)
		}

		ch := s.open(s.boot())
		counts, err := changelog.OpenTable(ch, "counts")
		if err != nil {
			t.Fatalf("seed %d: %v; it found %+v", seed, err, found)
		}
		for _, v := range found.Views {
			if keys := uint64(counts.Copy().Len()); keys < v.Version-v.Lost {
				t.Fatalf("seed %d: %d keys; it found %+v", seed, keys, found)
			}
		}
		s.check(errors.Join(putAndCount(ch, counts, ch.Stats().Next), ch.Close()))
		if r := s.verify(); !r.Sound {
			t.Fatalf("seed %d: after a repair and a run: %v; it found %+v", seed, r.Damage, found)
		}
	}
}

// A save that a power cut has torn may pass for damage. Nothing else may.
func TestVerifyAfterAPowerCut(t *testing.T) {
	s, cuts, torn := &site{T: t, disk: sim.NewDisk(1)}, uint64(0), 0
	m := s.boot()
	w := newBusyWriter(s.open(m))
	s.disk.SetHook(func(c sim.Call) error {
		if cuts++; !c.Op.Syncs() {
			return nil
		}
		r := s.on(t, s.disk.PowerCut(cuts, sim.Mixed)).verify()
		other := func(p replay.Problem) bool { return p.Kind != replay.BadRegion && p.Kind != replay.BadSnapshot }
		if slices.ContainsFunc(r.Damage, other) || len(r.Damage) > 1 || len(r.Lost) > 0 {
			t.Errorf("cut %d, before %v: %+v", cuts, c, r)
		} else if r.TornTail != nil {
			torn++
		}
		return nil
	})
	for w.steps < 300 && !t.Failed() {
		s.check(w.step())
		for m.Step() {
		}
	}
	if torn == 0 {
		t.Error("no cut tore the tail")
	}
}

// On a full volume acknowledgements reach the regions without being in the log.
func TestVerifyOnAFullVolume(t *testing.T) {
	s := &site{T: t, disk: sim.NewDisk(1)}
	ch := s.open(s.boot())
	ok(ch.Put(t.Context(), make([]channel.Event, 400)...))
	s.disk.SetCapacity(1)
	out, frames, unlogged := ok(ch.Consumer("out", channel.ConsumerOptions{})), 0, 0
	for offset := range uint64(400) {
		s.check(out.AckRange(offset, offset+1))
		r := s.verify()
		if !r.Sound {
			t.Fatalf("after acknowledging %d: %v", offset, r.Damage)
		} else if r.Frames == frames {
			unlogged++
		}
		frames = r.Frames
	}
	if unlogged == 0 {
		t.Error("the log had room for every acknowledgement")
	}
}
