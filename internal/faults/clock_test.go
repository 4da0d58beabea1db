package faults

import (
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
)

const day, decade = 24 * time.Hour, 3653 * 24 * time.Hour

// clockMoves are the readings of a clock over time, given the right one.
var clockMoves = map[string]func(now time.Time) []time.Time{
	"back a day":               func(now time.Time) []time.Time { return []time.Time{now, now.Add(-day), now.Add(-2 * day)} },
	"boot in 1970":             func(now time.Time) []time.Time { return []time.Time{now, time.Unix(0, 0), time.Unix(5, 0), now} },
	"ten years ahead and back": func(now time.Time) []time.Time { return []time.Time{now, now.Add(decade), now, now} },
}

func TestKind14OrderAndRegionHold(t *testing.T) {
	t.Parallel()
	for name, move := range clockMoves {
		t.Run(name, func(t *testing.T) {
			r, dir := newRig(), t.TempDir()
			readings := move(r.now())
			for _, reading := range readings {
				r.setClock(reading)
				s := open(t, dir, r.with(withReader))
				if replayed := s.Recovery().Replayed; replayed != 0 {
					t.Fatalf("at %v recovery took the older region, and replayed %d frames", reading, replayed)
				}
				s.put(10, 100)
				must(t, s.Checkpoint(s.ctx))
				s.kill().replace(t, dir)
			}
			s := open(t, dir, r.with(withReader))
			for i, e := range s.take(10 * len(readings)).Events {
				if e.Offset != uint64(i) || !e.Time.Equal(readings[i/10]) || s.Recovery().Replayed != 0 {
					t.Fatalf("event %d has offset %d and time %v, want %v; recovery is %+v", i, e.Offset, e.Time, readings[i/10], s.Recovery())
				}
			}
		})
	}
}

func TestKind14AgeLimitCountsWhatItDrops(t *testing.T) {
	t.Parallel()
	for name, move := range clockMoves {
		t.Run(name, func(t *testing.T) {
			r := newRig()
			s := open(t, t.TempDir(), r.with(channel.Options{Consumers: []string{reader}, MaxAge: time.Hour}))
			for _, reading := range move(r.now()) {
				r.setClock(reading)
				s.put(30, 700)
				r.elapse(time.Minute)
			}
			stats := s.Stats()
			if stats.Dropped != stats.Oldest || stats.Oldest > s.next-30 || stats.Consumers[0].OldestAge < 0 {
				t.Fatalf("the newest 30 events are a minute old, and stats are %+v", stats)
			}
			s.scan().want(t, got(stats.Dropped, s.next))

			// No time from the future keeps events beyond the limit.
			r.elapse(2 * time.Hour)
			s.put(1, 700)
			if stats := s.Stats(); stats.Dropped != s.next-1 {
				t.Fatalf("two hours on, %d of %d events are dropped", stats.Dropped, s.next-1)
			}
			s.drain(reader).want(t, got(s.next-1, s.next))
		})
	}
}

func TestKind14NoLimitDropsNothing(t *testing.T) {
	t.Parallel()
	r := newRig()
	s := open(t, t.TempDir(), r.with(channel.Options{Consumers: []string{reader}, RetainAge: time.Hour}))
	s.put(100, 700)
	r.setClock(r.now().Add(decade))
	r.elapse(2 * time.Hour)
	s.drain(reader).want(t, got(0, 100))
}
