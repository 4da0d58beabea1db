package faults

import (
	"maps"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/powercut"
	"github.com/walchan/walchan/internal/spans"
)

// ledger is what a channel has told its traffic, kept outside the channel.
type ledger struct {
	t      *testing.T
	dir    string
	rand   *rand.Rand
	round  int
	events int // that Put has acknowledged

	serials map[uint64]serial     // by offset
	took    map[string]*spans.Set // all that a consumer may have acknowledged
	// What must survive kill -9, and what must survive a power cut.
	committed, synced promise
}

type promise struct {
	next  uint64
	acked map[string]*spans.Set
}

func perConsumer() map[string]*spans.Set { return map[string]*spans.Set{plain: {}, atomically: {}} }

func newLedger(t *testing.T, dir string) *ledger {
	open(t, dir, channel.Options{Consumers: trafficConsumers}).close()
	return &ledger{
		t: t, dir: dir, rand: newRand(t), serials: map[uint64]serial{}, took: perConsumer(),
		committed: promise{acked: perConsumer()}, synced: promise{acked: perConsumer()},
	}
}

// runAndKill runs traffic for a random while, which may end within Open.
func (l *ledger) runAndKill(interval time.Duration) {
	l.round++
	child := powercut.Start(l.t, "traffic", l.dir, interval.String(), strconv.Itoa(l.round))
	if l.rand.IntN(10) == 0 {
		time.Sleep(time.Duration(l.rand.Int64N(int64(10 * time.Millisecond))))
	} else {
		child.Await(1 + l.rand.IntN(2000))
	}
	for _, line := range child.Kill() {
		fields := strings.Fields(line)
		for i := 2; i < len(fields); i += 2 {
			offset, err := strconv.ParseUint(fields[i], 10, 64)
			must(l.t, err)
			s, err := strconv.ParseUint(fields[i+1], 10, 64)
			must(l.t, err)
			l.note(fields[0], fields[1], offset, serial(s), interval == 0)
		}
	}
}

func (l *ledger) note(what, name string, offset uint64, s serial, durable bool) {
	if what == "synced" {
		l.synced.next = max(l.synced.next, offset)
		return
	}
	l.match(offset, s)
	l.committed.next = max(l.committed.next, offset+1)
	if durable {
		l.synced.next = max(l.synced.next, offset+1)
	}
	switch one := (spans.Span{From: offset, To: offset + 1}); what {
	case "put":
		l.events++
	case "took":
		l.took[name].Add(one)
	case "acked":
		if l.committed.acked[name].Add(one) == 0 {
			l.t.Fatalf("round %d: %s got offset %d again after it had acknowledged it", l.round, name, offset)
		}
		if durable && name == atomically {
			l.synced.acked[name].Add(one)
		}
	}
}

func (l *ledger) match(offset uint64, s serial) {
	if known, ok := l.serials[offset]; ok && known != s {
		l.t.Fatalf("round %d: offset %d held event %x, and now %x", l.round, offset, known, s)
	}
	l.serials[offset] = s
}

// check holds the channel to a promise. Mostly it only looks, so that the next child
// has the recovery to do.
func (l *ledger) check(p promise) {
	t := l.t
	s := open(t, l.dir, channel.Options{ReadOnly: l.rand.IntN(4) > 0})
	stats, r := s.Stats(), s.Recovery()
	if len(r.Damage) > 0 || r.Region == "" || stats.Lost > 0 || stats.Dropped > 0 || len(stats.Consumers) != len(trafficConsumers) {
		t.Fatalf("round %d: a crash did harm: %+v, %+v", l.round, r, stats)
	}
	if stats.Next < p.next {
		t.Fatalf("round %d: events %d to %d are lost: %+v", l.round, stats.Next, p.next, r)
	}
	for _, c := range stats.Consumers {
		took, acked := l.took[c.Name], p.acked[c.Name]
		took.Remove(spans.Span{From: stats.Next, To: math.MaxUint64})
		if c.Offset > took.Low() || stats.Next-c.Lag > took.Len() || c.Offset < stats.Oldest {
			t.Fatalf("round %d: %+v has skipped events: it took %d, and all below %d", l.round, c, took.Len(), took.Low())
		}
		if c.Offset < acked.Low() || stats.Next-c.Lag < acked.Len() {
			t.Fatalf("round %d: %+v has lost acknowledgements: it made %d, and all below %d", l.round, c, acked.Len(), acked.Low())
		}
	}
	l.checkEvents(s, stats)
	s.close()
	// The offsets of what was not kept will come round again.
	maps.DeleteFunc(l.serials, func(offset uint64, _ serial) bool { return offset >= stats.Next })
}

// checkEvents requires the kept events to be dense, right, and in whole transactions.
func (l *ledger) checkEvents(s *subject, stats channel.Stats) {
	next, previous := stats.Oldest, newSerial(0, 0, 1)
	for e, err := range s.Events(s.ctx, channel.AtOldest()) {
		must(l.t, err)
		current, err := serialOf(e)
		must(l.t, err)
		if e.Offset != next || current != previous+1 && (!previous.isLast() || !current.isFirst()) {
			l.t.Fatalf("round %d: event %x at offset %d follows %x at %d", l.round, current, e.Offset, previous, next-1)
		}
		l.match(e.Offset, current)
		next, previous = next+1, current
	}
	if next != stats.Next || !previous.isLast() {
		l.t.Fatalf("round %d: the events end with %x before offset %d, and stats say %d", l.round, previous, next, stats.Next)
	}
}

// afterCut forgets what was promised only against kill -9.
func (l *ledger) afterCut() {
	l.committed.next = l.synced.next
	for name, acked := range l.synced.acked {
		*l.committed.acked[name] = acked.Clone()
	}
}
