package faults

import (
	"slices"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
)

var regionFaults = map[string]func([]byte) []byte{
	"torn":            func(b []byte) []byte { return zeroed(len(b)-512, len(b))(b) },
	"body flipped":    flipped(3),
	"trailer flipped": func(b []byte) []byte { return flipped(len(b) - 38)(b) },
	"zeroed":          func(b []byte) []byte { return zeroed(0, len(b))(b) },
	"shortened":       func(b []byte) []byte { return b[:len(b)/2] },
	"emptied":         func(b []byte) []byte { return b[:0] },
	"deleted":         deleted,
}

func otherRegion(name string) string {
	return map[string]string{regionA: regionB, regionB: regionA}[name]
}

func TestKind02BadCheckpoint(t *testing.T) {
	t.Parallel()
	const acked, total, maxEvents = 120, 200, 5000
	for moment, finish := range map[string]func(*subject, *rig){
		"crashed":         func(*subject, *rig) {},
		"closed":          func(s *subject, _ *rig) { s.close() },
		"after a reclaim": func(_ *subject, r *rig) { r.elapse(time.Millisecond) },
	} {
		r := newRig()
		s := open(t, t.TempDir(), r.with(channel.Options{Consumers: []string{reader}, MaxEvents: maxEvents}))
		s.put(total-20, 400)
		must(t, s.Checkpoint(s.ctx))
		s.put(20, 400)
		must(t, s.take(acked).Ack())
		finish(s, r)
		if reclaimed := s.Stats().Oldest > 0; reclaimed != (moment != "crashed") {
			t.Fatalf("%s: the oldest event is %d", moment, s.Stats().Oldest)
		}
		im := s.kill()
		newer := open(t, im.write(t), channel.Options{ReadOnly: true}).Recovery().Region
		older := otherRegion(newer)

		for which, c := range map[string]struct {
			harmed []string
			used   string
		}{"newer": {[]string{newer}, older}, "older": {[]string{older}, newer}, "both": {[]string{newer, older}, ""}} {
			for fault, change := range regionFaults {
				t.Run(moment+"/"+which+"/"+fault, func(t *testing.T) {
					harmed := im
					for _, name := range c.harmed {
						harmed = harmed.edit(name, change)
					}
					s := open(t, harmed.write(t), still(channel.Options{}))
					wantFallback(t, s.Recovery(), c.used, c.harmed)
					s.put(5, 400)

					// Open has made both regions good again.
					s = open(t, s.kill().write(t), still(channel.Options{}))
					if r := s.Recovery(); len(r.PassedOver) > 0 || s.Stats().Limits.MaxEvents != maxEvents {
						t.Fatalf("the next recovery is %+v, with limits %+v", r, s.Stats().Limits)
					}
					s.drain(reader).want(t, got(acked, total+5))
				})
			}
		}
	}
}

func wantFallback(t *testing.T, r channel.Recovery, used string, harmed []string) {
	t.Helper()
	if r.New || r.Region != used || len(r.PassedOver) != len(harmed) || len(r.Damage) > 0 {
		t.Fatalf("recovery is %+v, want region %q", r, used)
	}
	for _, passed := range r.PassedOver {
		if !slices.Contains(harmed, passed.Name) || passed.Reason == "" {
			t.Fatalf("passed over %+v, want %q", passed, harmed)
		}
	}
}

func TestKind02NeverStartsEmpty(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir(), still(withReader))
	s.put(10, 100)
	s.close()
	im := s.kill()
	for _, name := range im.segments() {
		im = im.edit(name, deleted)
	}

	t.Run("the regions alone", func(t *testing.T) {
		s := open(t, im.write(t), still(channel.Options{}))
		s.put(1, 100)
		s.drain(reader).want(t, lost(0, 10), got(10, 11))
	})
	t.Run("nothing usable", func(t *testing.T) {
		ruin := im.edit(regionA, flipped(3)).edit(regionB, flipped(3))
		dir := ruin.write(t)
		_, err := channel.Open(dir, channel.Options{})
		wantError(t, "Open", err, channel.ErrUnrecoverable)
		ruin.wantAllOf(t, dir)
	})
}
