package channel_test

import (
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/host"
)

// clock is a wall clock that only the test moves.
type clock struct{ atomic.Int64 }

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func (c *clock) set(d time.Duration) { c.Store(int64(d)) }

func (c *clock) host() *host.Host {
	h := (*host.Host)(nil).OrReal()
	h.Now = func() time.Time { return epoch.Add(time.Duration(c.Load())) }
	return h
}

func TestEveryOffsetAndTimeIsFound(t *testing.T) {
	var now clock
	ch := open(t, t.TempDir(), channel.Options{SyncInterval: time.Hour, Host: now.host()})
	random := rand.New(rand.NewPCG(1, 2))
	var firsts []uint64
	for i := range 600 {
		now.set(time.Duration(i) * time.Minute)
		firsts = append(firsts, ch.Stats().Next)
		put(t, ch, 1+random.IntN(4), []int{0, 50, 2000, 50_000}[random.IntN(3)+i%50/49])
	}
	for _, offset := range random.Perm(int(ch.Stats().Next)) {
		e, err := ch.Event(uint64(offset))
		must(t, err)
		equal(t, "the offset", e.Offset, uint64(offset))
		equal(t, "the body", string(e.Body), string(body(e.Offset, len(e.Body))))
	}
	resolve := func(at time.Time) uint64 {
		offset, err := ch.Resolve(channel.AtTime(at))
		must(t, err)
		return offset
	}
	for i := 0; i < len(firsts); i += 7 {
		equal(t, "the offset at a time", resolve(epoch.Add(time.Duration(i)*time.Minute)), firsts[i])
		equal(t, "the offset just before it", resolve(epoch.Add(time.Duration(i)*time.Minute-1)), firsts[i])
	}
	equal(t, "the offset at the zero time", resolve(time.Time{}), 0)
	equal(t, "the offset in the year 9000", resolve(epoch.AddDate(7000, 0, 0)), ch.Stats().Next)
}

func TestStartpointIsPendingUntilAnAcknowledgement(t *testing.T) {
	dir := t.TempDir()
	ch := open(t, dir, channel.Options{})
	c := consumer(t, ch, "c")
	put(t, ch, 5, 10)
	old := take(t, c, 0, 2)
	must(t, c.Seek(ctx, channel.AtOffset(3)))
	wantErr(t, old.Ack(), channel.ErrFenced)
	must(t, ch.Checkpoint(ctx))

	ch = open(t, crashCopy(t, dir), channel.Options{})
	got := ch.Stats().Consumers[0]
	equal(t, "it is pending at 3", got.Pending && got.Startpoint == 3, true)
	must(t, take(t, consumer(t, ch, "c"), 3, 4).Ack())
	equal(t, "Pending", ch.Stats().Consumers[0].Pending, false)
}

func TestOffsetOutOfRangeNamesWhatIsLeft(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{SegmentSize: 4 << 10})
	c := consumer(t, ch, "c")
	for range 5 {
		put(t, ch, 1, 3000)
	}
	drain(t, c)
	eventually(t, "reclaiming", func() bool { return ch.Stats().Holder == channel.HeldByWriter })
	_, upcoming := ch.Event(5)
	for _, err := range []error{c.Seek(ctx, channel.AtOffset(0)), c.Seek(ctx, channel.AtOffset(6)), c.AckRange(0, 6), upcoming} {
		if r, ok := errors.AsType[*channel.RangeError](err); !ok || r.Oldest < 4 || r.Next != 5 {
			t.Fatalf("got %v", err)
		}
	}
}

func TestOpenIteratorHoldsWhatItHasYetToYield(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{SegmentSize: 4 << 10})
	c := consumer(t, ch, "c")
	for range 20 {
		put(t, ch, 1, 3000)
	}
	var next uint64
	for e, err := range ch.Events(ctx, channel.AtOldest()) {
		must(t, err)
		equal(t, "the offset", e.Offset, next)
		if next++; next == 1 {
			drain(t, c)
			equal(t, "Holder", ch.Stats().Holder, channel.HeldByReader)
		}
	}
	equal(t, "the events read", next, 20)
	eventually(t, "reclaiming", func() bool { return ch.Stats().Oldest >= 19 })
}

// settle reopens a channel, since Close reclaims all that it can.
func settle(t *testing.T, ch *channel.Channel, opts channel.Options) *channel.Channel {
	t.Helper()
	must(t, ch.Close())
	return open(t, ch.Dir(), opts)
}

func TestRetentionKeepsAcknowledgedEventsByAgeAndBytes(t *testing.T) {
	for name, c := range map[string]struct {
		limits      channel.Limits
		least, most uint64
	}{
		"age":   {channel.Limits{RetainAge: 30 * time.Minute}, 69, 70},
		"bytes": {channel.Limits{RetainBytes: 80 << 10}, 76, 82},
		"both":  {channel.Limits{RetainAge: 10 * time.Minute, RetainBytes: 80 << 10}, 89, 90},
	} {
		t.Run(name, func(t *testing.T) {
			var now clock
			opts := channel.Options{SegmentSize: 4 << 10, Host: now.host()}
			ch := open(t, t.TempDir(), opts)
			must(t, ch.SetLimits(ctx, c.limits))
			for i := range 100 {
				now.set(time.Duration(i) * time.Minute)
				put(t, ch, 1, 3000)
			}
			drain(t, consumer(t, ch, "c"))
			ch = settle(t, ch, opts)
			stats := ch.Stats()
			if stats.Oldest < c.least || stats.Oldest > c.most || stats.Dropped > 0 {
				t.Fatalf("the oldest is %d, and %d were dropped", stats.Oldest, stats.Dropped)
			}
			reader := consumer(t, ch, "c")
			must(t, reader.Seek(ctx, channel.AtOldest()))
			take(t, reader, stats.Oldest, 100)
		})
	}
}

func TestMaxAgeDropsExactlyTheOldEventsWhateverOneReadingSays(t *testing.T) {
	for _, segment := range []int64{4 << 10, 0} {
		var now clock
		opts := channel.Options{SegmentSize: segment, Host: now.host(), Consumers: []string{"c"}}
		ch := open(t, t.TempDir(), opts)
		for i := range 20 {
			if now.set(time.Duration(i) * time.Minute); i == 3 {
				now.set(10 * 365 * 24 * time.Hour)
			}
			put(t, ch, 1, 1000)
		}
		opts.MaxAge = 10 * time.Minute

		now.set(-time.Hour)
		ch = settle(t, settle(t, ch, opts), opts)
		equal(t, "Dropped with the clock in the past", ch.Stats().Dropped, 0)
		now.set(20 * time.Minute)
		ch = settle(t, ch, opts)
		equal(t, "Dropped", ch.Stats().Dropped, 11)
		take(t, consumer(t, ch, "c"), 11, 20)
	}
}

func TestMaxAgeRunsUnaided(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{MaxAge: 20 * time.Millisecond})
	for want := range uint64(2) {
		put(t, ch, 1, 10)
		eventually(t, "a drop", func() bool { return ch.Stats().Dropped == want+1 })
	}
}
