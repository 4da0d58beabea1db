package channel_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
)

// fillUp puts until the channel is full, and returns how many events went in.
func fillUp(t *testing.T, ch *channel.Channel, size int) (n int) {
	t.Helper()
	for next := ch.Stats().Next; ; n++ {
		if _, err := ch.Put(ctx, channel.Event{Body: body(next+uint64(n), size)}); err != nil {
			wantErr(t, err, channel.ErrFull)
			return n
		}
	}
}

func TestMaxBytesIsMostlyUsableAndNeverExceeded(t *testing.T) {
	const limit = 1 << 20
	dir := t.TempDir()
	ch := open(t, dir, channel.Options{MaxBytes: limit, WhenFull: channel.Fail})
	c := consumer(t, ch, "c")
	for range 3 {
		n := fillUp(t, ch, 2000)
		if used := diskUse(dir); used > limit || n*2000 < limit*6/10 {
			t.Fatalf("%d bytes of events in %d bytes of files", n*2000, used)
		}
		equal(t, "the events drained", drain(t, c), n)
	}
}

func TestLargestTransactionUnderACapAlwaysFindsRoomOnceDrained(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{MaxBytes: 1 << 20, WhenFull: channel.Fail})
	c := consumer(t, ch, "c")
	stored := 0
	for size := 1 << 20; size > 600<<10; size -= 20 << 10 {
		if _, err := ch.Put(ctx, channel.Event{Body: body(ch.Stats().Next, size)}); stored > 0 || !errors.Is(err, channel.ErrTooLarge) {
			must(t, err)
			stored++
		}
		drain(t, c)
	}
	equal(t, "most of the cap can be one transaction", stored >= 10, true)
}

func TestWaitingPutGoesOnOnceAConsumerMakesRoom(t *testing.T) {
	for _, opts := range []channel.Options{{MaxEvents: 3}, {MaxBytes: 128 << 10}, {MaxBytes: 128 << 10, RetainBytes: 1 << 30}} {
		ch := open(t, t.TempDir(), opts)
		c := consumer(t, ch, "c")
		done := make(chan error, 1)
		go func() {
			var err error
			for offset := uint64(0); offset < 200 && err == nil; offset++ {
				err = ch.Update(ctx, func(tx *channel.Tx) error { return tx.Put(channel.Event{Body: body(offset, 5000)}) })
			}
			done <- err
		}()
		for offset := range uint64(200) {
			must(t, take(t, c, offset, offset+1).Ack())
		}
		must(t, <-done)
	}
}

func TestDropOldestCountsWhatItDrops(t *testing.T) {
	for _, opts := range []channel.Options{{MaxEvents: 10}, {MaxBytes: 128 << 10}} {
		opts.WhenFull = channel.DropOldest
		ch := open(t, t.TempDir(), opts)
		c := consumer(t, ch, "c")
		for range 100 {
			put(t, ch, 2, 2000)
		}
		stats := ch.Stats()
		equal(t, "some were dropped, and some kept", stats.Dropped > 0 && stats.Depth >= 10, true)
		equal(t, "Dropped", stats.Dropped, stats.Oldest)
		take(t, c, stats.Oldest, 200)
	}
}

func TestUpdateThatAcknowledgesNeverWaits(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{MaxEvents: 2})
	c := consumer(t, ch, "c")
	put(t, ch, 2, 10)
	b := take(t, c, 0, 1)
	replace := func(n int) error {
		return ch.Update(ctx, func(tx *channel.Tx) error { return errors.Join(tx.Ack(b), tx.Put(make([]channel.Event, n)...)) })
	}
	wantErr(t, replace(3), channel.ErrTooLarge)
	wantErr(t, replace(2), channel.ErrFull)
	must(t, replace(1))
}

func TestAcknowledgementsOutlastTheirReserve(t *testing.T) {
	dir := t.TempDir()
	ch := open(t, dir, channel.Options{MaxBytes: 128 << 10, WhenFull: channel.Fail, Consumers: []string{"stuck"}})
	c := consumer(t, ch, "c")
	n, before := uint64(fillUp(t, ch, 8)), ch.Stats().Checkpoints
	for offset := range min(n, 300) {
		must(t, take(t, c, offset, offset+1).Ack())
	}
	equal(t, "they were saved in place", ch.Stats().Checkpoints > before+100, true)
	equal(t, "Offset", open(t, crashCopy(t, dir), channel.Options{}).Stats().Consumers[0].Offset, min(n, 300))
}

func TestFloorOfFreeSpaceRefusesPutsButNotTheRest(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{MinFree: math.MaxInt64 / 2, WhenFull: channel.Fail})
	n := fillUp(t, ch, 10_000)
	equal(t, "the events drained", drain(t, consumer(t, ch, "c")), n)
	must(t, ch.SetLimits(ctx, channel.Limits{MinFree: channel.Off}))
	put(t, ch, 100, 10_000)
}

func TestCapBelowTheBacklogDropsNothingAndIsReached(t *testing.T) {
	dir := t.TempDir()
	ch := open(t, dir, channel.Options{WhenFull: channel.Fail})
	c := consumer(t, ch, "c")
	for range 30 {
		put(t, ch, 10, 10_000)
	}
	must(t, ch.SetLimits(ctx, channel.Limits{MaxBytes: 256 << 10}))
	equal(t, "the events admitted", fillUp(t, ch, 10), 0)
	equal(t, "the events drained", drain(t, c), 300)
	put(t, ch, 1, 10)
	equal(t, "the cap holds", diskUse(dir) <= 256<<10, true)
}

func TestDropOldestDropsNothingForAPutThatCannotFit(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{WhenFull: channel.DropOldest, SegmentSize: 16 << 10})
	for range 10 {
		put(t, ch, 10, 1000)
	}
	must(t, ch.SetLimits(ctx, channel.Limits{MinFree: math.MaxInt64}))
	brief, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	_, err := ch.Put(brief, channel.Event{Body: make([]byte, 1<<20)})
	wantErr(t, err, context.DeadlineExceeded)
	equal(t, "the events dropped", ch.Stats().Dropped, 0)
}

func TestEmptyViewsLeaveRoomForEvents(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{MaxBytes: 8 << 20, WhenFull: channel.Fail})
	for i := range 14 {
		_, err := changelog.OpenTable(ch, fmt.Sprint("t", i))
		must(t, err)
	}
	if n := fillUp(t, ch, 50_000); n*50_000 < 3<<20 {
		t.Fatalf("only %d bytes of events fit", n*50_000)
	}
}
