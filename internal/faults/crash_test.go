package faults

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/powercut"
)

// syncModes are the values of SyncInterval that rounds alternate between.
var syncModes = []time.Duration{0, 5 * time.Millisecond}

func TestKind04KillUnder16Writers(t *testing.T) {
	t.Parallel()
	l, rounds := newLedger(t, t.TempDir()), powercut.Kills(t, 6)
	for round := range rounds {
		l.runAndKill(syncModes[round%2])
		l.check(l.committed)
	}
	t.Logf("%d kills, %d events acknowledged, none lost", rounds, l.events)
}

// A reader without the lock meets half-stored frames and recycled files. None is damage.
func TestKind03LiveWriterIsNotDamage(t *testing.T) {
	t.Parallel()
	dir := newLedger(t, t.TempDir()).dir
	child := powercut.Start(t, "traffic", dir, "5ms", "5")
	var next uint64
	for look := 0; look < 300; look += stride(5) {
		child.Await(30 * look)
		s := open(t, dir, channel.Options{ReadOnly: true})
		if r := s.Recovery(); len(r.Damage) > 0 || len(r.Gaps) > 0 || s.next < next {
			t.Fatalf("look %d finds %d events, after %d, and recovery is %+v", look, s.next, next, r)
		}
		next = s.next
		for e, err := range s.Events(s.ctx, channel.AtOldest()) {
			if _, reclaimed := errors.AsType[*channel.RangeError](err); !reclaimed {
				must(t, err)
				_, err = serialOf(e)
				must(t, err)
			}
		}
		s.close()
	}
	child.Kill()
}

func TestKind04PowerCutsOnVolume(t *testing.T) {
	cuts := powercut.Cuts(t)
	powercut.EachVolume(t, func(t *testing.T, v *powercut.Volume) {
		l := newLedger(t, filepath.Join(v.Dir, "var", "channel"))
		for cut := range cuts {
			if cut%3 == 2 { // so that the run which is cut starts from pages that were never synced
				l.runAndKill(time.Hour)
				l.check(l.committed)
			}
			l.runAndKill(syncModes[cut%2])
			v.Cut()
			l.afterCut()
			l.check(l.synced)
		}
		t.Logf("%d cuts, %d events acknowledged, no promise broken", cuts, l.events)
	})
}

func TestKind04IntervalHoldsWhenIdle(t *testing.T) {
	t.Parallel()
	const interval = 30 * time.Millisecond
	r := newRig()
	s := open(t, t.TempDir(), r.with(channel.Options{Consumers: []string{reader}, SyncInterval: interval}))
	r.elapse(time.Minute)
	syncs := 0
	r.intercept(func(call, _ string) error {
		if call == "msync" {
			syncs++
		}
		return nil
	})
	for want := 1; want <= 3; want++ {
		s.put(1, 100)
		if r.elapse(interval); syncs != want {
			t.Fatalf("%d syncs an interval after put %d", syncs, want)
		}
	}
}

// putOnceAndIdle prints a line once the channel has synced unasked.
func putOnceAndIdle(args []string) error {
	ch, err := channel.Open(args[0], channel.Options{SyncInterval: 10 * time.Millisecond, CheckpointInterval: time.Hour})
	if err != nil {
		return err
	}
	before := ch.Stats().Syncs
	if _, err := ch.Put(context.Background(), channel.Event{Body: body(0, 100)}); err != nil {
		return err
	}
	for ch.Stats().Syncs == before {
		time.Sleep(time.Millisecond)
	}
	fmt.Println("synced")
	time.Sleep(patience)
	return nil
}

func TestKind04IdleAppendOnVolume(t *testing.T) {
	powercut.EachVolume(t, func(t *testing.T, v *powercut.Volume) {
		child := powercut.Start(t, "idle", v.Dir)
		child.Await(1)
		child.Kill()
		v.Cut()
		open(t, v.Dir, channel.Options{MustExist: true}).scan().want(t, got(0, 1))
	})
}

func TestKind08StartUpFollowsTheTail(t *testing.T) {
	t.Parallel()
	const unit, tail = 64, 20 // events of 1000 bytes
	var least int64
	for _, units := range []int{1, 10, 100} {
		s := open(t, t.TempDir(), still(channel.Options{Consumers: []string{reader}, SegmentSize: 64 << 10, SyncInterval: time.Hour}))
		s.put(units*unit, 1000)
		must(t, s.Checkpoint(s.ctx))
		s.put(tail, 1000)

		r, opened := newRig(), map[string]bool{}
		r.intercept(func(call, path string) error {
			if call == "open" || call == "openrw" {
				opened[path] = true
			}
			return nil
		})
		s = open(t, s.kill().write(t), r.with(channel.Options{}))
		s.take(1)
		read := r.bytesRead.Load()
		if units == 1 {
			least = read
		}
		// Where the tail lies in its segment decides how much of that is read.
		if replayed := s.Recovery().Replayed; replayed != tail || len(opened) > 6 || read > least+128<<10 {
			t.Fatalf("%d units: up to the first Take, %d frames replayed, %d files opened and %d bytes read (%d for one unit)",
				units, replayed, len(opened), read, least)
		}
		s.close()
		if replayed := open(t, s.Dir(), still(channel.Options{})).Recovery().Replayed; replayed != 0 {
			t.Fatalf("%d frames replayed after a clean Close", replayed)
		}
	}
}

// recoverPartWay opens a channel, and stands still before its Nth call that writes.
func recoverPartWay(args []string) error {
	left, err := strconv.Atoi(args[1])
	if err != nil {
		return err
	}
	r := newRig()
	r.intercept(func(call, _ string) error {
		if call == "open" || call == "read" || call == "list" {
			return nil
		}
		if left--; left >= 0 {
			return nil
		}
		fmt.Println("before", call)
		time.Sleep(patience)
		return syscall.ETIMEDOUT
	})
	if _, err := channel.Open(args[0], r.with(channel.Options{})); err != nil {
		return err
	}
	fmt.Println("opened")
	return nil
}

func TestKind08KillRecoveryItself(t *testing.T) {
	t.Parallel()
	// Recovery has a tail to cut, segments to discard and a region to rebuild.
	const kept = 20
	im := withUnsyncedTail(t, 50, 500)
	f := im.frameOf(t, kept)
	im = im.edit(f.file, flipped(f.to-1)).edit(regionA, deleted)

	// One copy meets each kill afresh, and the other meets them all in turn.
	fresh, worn := t.TempDir(), im.write(t)
	for calls, opened := 0, false; !opened; calls += stride(1) {
		for _, dir := range []string{worn, im.replace(t, fresh)} {
			child := powercut.Start(t, "recover", dir, strconv.Itoa(calls))
			opened = child.Await(1)[0] == "opened"
			child.Kill()
		}
		if opened && calls < 10 {
			t.Fatalf("recovery made only %d calls", calls)
		}
		recoverTwice(t, fresh, readImage(t, fresh), kept, 500)
	}
	recoverTwice(t, worn, readImage(t, worn), kept, 500)
}
