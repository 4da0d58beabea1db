package replay_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/sim"
	"github.com/walchan/walchan/replay"
)

func TestVerifyPassesASoundChannelAndChangesNothing(t *testing.T) {
	killed, closed := newSites(t)
	for _, s := range []*site{killed, closed} {
		s.disk.SetHook(func(c sim.Call) error {
			if c.Op.Writes() || c.Op == sim.Lock {
				t.Errorf("Verify called %v", c)
			}
			return nil
		})
		r := s.verify()
		if !r.Sound || r.Live || r.TornTail != nil || len(r.Lost)+len(r.Notes) > 0 || r.Oldest == 0 || r.Next != siteEvents || r.Events != r.Next-r.Oldest {
			t.Errorf("got %+v", r)
		}
		if want := []replay.ViewReport{{Name: "counts", Version: siteEvents}}; !slices.Equal(r.Views, want) {
			t.Errorf("got %+v, want %+v", r.Views, want)
		}
	}
}

func TestVerifyNamesFileByteAndOffsets(t *testing.T) {
	eachHarm(t, func(s *site, v verdict) {
		r := s.verify()
		i := slices.IndexFunc(r.Damage, func(p replay.Problem) bool { return p.Kind == v.kind && p.File == v.file && p.Byte == v.at })
		if r.Sound || r.Live || i < 0 {
			s.Fatalf("got %+v, want %+v", r, v)
		}
		if v.lost.To == 0 && len(r.Lost) == 0 {
			return
		}
		if lost := r.Damage[i].Lost; lost == nil || *lost != v.lost || !slices.Equal(r.Lost, []replay.GapError{v.lost}) {
			s.Fatalf("got %v and %v, want %v", r.Damage[i], r.Lost, v.lost)
		}
	})
}

func TestVerifyTellsATornTailFromDamage(t *testing.T) {
	killed, closed := newSites(t)
	f := killed.frameOf("", siteEvents-1)
	killed.flip(f.file, f.at+60)
	if r, want := killed.verify(), (replay.TornTail{File: f.file, Byte: f.at, Frames: 1}); !r.Sound || r.TornTail == nil || *r.TornTail != want {
		t.Errorf("the last frame of a killed channel: %+v", r)
	}
	closed.flip(f.file, f.at+60)
	if r := closed.verify(); r.Sound || r.TornTail != nil {
		t.Errorf("the same frame after Close: %+v", r)
	}
}

// Any flip that is not found must be in bytes that nothing reads.
func TestVerifyFindsAFlipAnywhere(t *testing.T) {
	_, closed := newSites(t)
	stride, found := 61, 0
	if testing.Short() {
		stride = 499
	}
	files := closed.files("")
	for _, name := range slices.Sorted(maps.Keys(files)) {
		for at := len(files[name]) - 1; at >= 0; at -= stride {
			s := closed.clone()
			s.flip(name, int64(at))
			r := s.verify()
			if !r.Sound {
				found++
				s.repair()
				continue
			}
			if y := s.drain(); len(r.Notes) > 0 || y.Events != siteEvents-siteAcked || y.Keys != siteEvents {
				t.Fatalf("a flip in %s at %d passed with notes %q, and then the channel gave %+v", name, at, r.Notes, y)
			}
		}
	}
	if found == 0 {
		t.Fatal("no flip was found")
	}
}

// busyWriter rolls, trims, checkpoints and snapshots, a little at each step.
type busyWriter struct {
	ch     *channel.Channel
	counts *changelog.Table
	out    *channel.Consumer
	steps  uint64
}

func newBusyWriter(ch *channel.Channel) *busyWriter {
	return &busyWriter{ch: ch, counts: ok(changelog.OpenTable(ch, "counts")), out: ok(ch.Consumer("out", channel.ConsumerOptions{}))}
}

func (w *busyWriter) step() error {
	ctx := context.Background()
	w.steps++
	err := putAndCount(w.ch, w.counts, w.steps%50)
	if err == nil && w.steps%30 == 0 {
		err = ok(w.out.Take(ctx, 30)).Ack()
	}
	if err == nil && w.steps%7 == 0 {
		err = w.ch.Checkpoint(ctx)
	}
	if err == nil && w.steps%23 == 0 {
		err = w.counts.Snapshot(ctx)
	}
	return err
}

// The writer is stopped before each of its calls, for a whole verification. That is
// also every state that kill -9 can leave.
func TestVerifyPassesEveryStateOfAWriter(t *testing.T) {
	s, inside, looks := &site{T: t, disk: sim.NewDisk(1)}, false, 0
	s.disk.SetHook(func(c sim.Call) error {
		if inside || !c.Op.Writes() {
			return nil
		}
		inside = true
		defer func() { inside = false }()
		r, err := replay.Verify(t.Context(), siteDir, replay.CheckOptions{Host: s.boot().Host()})
		if looks++; !errors.Is(err, replay.ErrNoChannel) && (err != nil || !r.Sound) {
			t.Errorf("before %v: %+v, %v", c, r, err)
		}
		return nil
	})
	m := s.boot()
	w := newBusyWriter(s.open(m))
	for w.steps < 150 && !t.Failed() {
		s.check(w.step())
		for m.Step() {
		}
	}
	if w.ch.Stats().Oldest == 0 || looks < 500 {
		t.Fatalf("%d looks, and the writer reached %+v", looks, w.ch.Stats())
	}
}

// The writer runs between the verification's calls, at every pace.
func TestVerifyIsRightWhileAWriterOvertakesIt(t *testing.T) {
	s := &site{T: t, disk: sim.NewDisk(1)}
	m := s.boot()
	w, live := newBusyWriter(s.open(m)), 0
	for every := 1; every <= 60; every++ {
		for _, burst := range []int{1, 9, 70} {
			calls, budget, inside := 0, 140, false
			s.disk.SetHook(func(sim.Call) error {
				if inside {
					return nil
				}
				inside = true
				defer func() { inside = false }()
				for i := 0; i < burst && calls%every == every-1 && budget > 0; i, budget = i+1, budget-1 {
					s.check(w.step())
					for m.Step() {
					}
				}
				calls++
				return nil
			})
			r := s.verify()
			if !r.Sound || r.TornTail != nil || len(r.Lost) > 0 || r.Views[0].Lost > 0 {
				t.Fatalf("%d steps every %d calls: %+v", burst, every, r)
			} else if r.Live {
				live++
			}
		}
	}
	if live == 0 {
		t.Fatal("no verification noticed the writer")
	}
}

func TestVerifyBesideARealWriter(t *testing.T) {
	dir := t.TempDir()
	ch := ok(channel.Open(dir, channel.Options{SegmentSize: 4 << 10, SyncInterval: time.Millisecond}))
	w, done := newBusyWriter(ch), make(chan error)
	go func() {
		var err error
		for w.steps < 600 && err == nil {
			err = w.step()
		}
		done <- errors.Join(err, ch.Close())
	}()
	for {
		if r, err := replay.Verify(t.Context(), dir, replay.CheckOptions{}); err != nil || !r.Sound {
			t.Errorf("got %+v, %v", r, err)
		}
		select {
		case err := <-done:
			if err != nil {
				t.Fatal(err)
			}
			return
		default:
		}
	}
}

func TestVerifyFindsDamageBesideAWriter(t *testing.T) {
	_, s := newSites(t)
	v := flipEvent(70, 0)(s)
	ch, calls, inside := s.open(s.boot()), 0, false
	s.disk.SetHook(func(sim.Call) error {
		if calls++; !inside && calls%10 == 0 {
			inside = true
			ok(ch.Put(t.Context(), channel.Event{}))
			s.check(ch.Checkpoint(t.Context()))
			inside = false
		}
		return nil
	})
	if r := s.verify(); !r.Live || len(r.Damage) != 1 || r.Damage[0].File != v.file || *r.Damage[0].Lost != v.lost {
		t.Fatalf("got %+v", r)
	}
}

func TestVerifySaysWhyItCouldNotRun(t *testing.T) {
	for _, dir := range []string{t.TempDir(), filepath.Join(t.TempDir(), "absent")} {
		_, planErr := replay.PlanRepair(t.Context(), dir, replay.RepairOptions{})
		_, err := replay.Verify(t.Context(), dir, replay.CheckOptions{})
		if left, _ := os.ReadDir(dir); !errors.Is(err, replay.ErrNoChannel) || !errors.Is(planErr, replay.ErrNoChannel) || len(left) > 0 {
			t.Errorf("%s: got %v and %v, and left %v", dir, err, planErr, left)
		}
	}

	half, s := newSites(t)
	half.check(ok(half.disk.Lock(siteDir + "/" + replay.RestoringName)).Close())
	if _, err := half.tryRepair(); !errors.Is(err, replay.ErrRestoring) {
		t.Errorf("after half a restore: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	opts := replay.CheckOptions{Host: s.boot().Host(), Progress: func(replay.Progress) { cancel() }}
	if _, err := replay.Verify(ctx, siteDir, opts); !errors.Is(err, context.Canceled) {
		t.Errorf("when cancelled: %v", err)
	}
	for n, failed := 1, true; failed; n++ {
		reads := 0
		s.disk.SetHook(func(c sim.Call) error {
			if c.Op == sim.Read {
				if reads++; reads == n {
					return sim.ErrIO
				}
			}
			return nil
		})
		_, err := replay.Verify(t.Context(), siteDir, replay.CheckOptions{Host: opts.Host})
		if failed = reads >= n; failed != errors.Is(err, sim.ErrIO) || s.disk.Usage().Open > 0 {
			t.Fatalf("read %d failed: %v, %+v", n, err, s.disk.Usage())
		}
	}
}

func BenchmarkVerify(b *testing.B) {
	for _, batch := range []int{1, 100} {
		b.Run(fmt.Sprintf("%d events a frame", batch), func(b *testing.B) {
			dir := b.TempDir()
			ch := ok(channel.Open(dir, channel.Options{SyncInterval: time.Second}))
			events := slices.Repeat([]channel.Event{{Body: []byte(strings.Repeat("x", 139))}}, batch)
			for range (256 << 20) / (139 * batch) {
				ok(ch.Put(b.Context(), events...))
			}
			if err := ch.Close(); err != nil {
				b.Fatal(err)
			}
			for b.Loop() {
				b.SetBytes(ok(replay.Verify(b.Context(), dir, replay.CheckOptions{})).Bytes)
			}
		})
	}
}
