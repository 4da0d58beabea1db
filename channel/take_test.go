package channel_test

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
)

func TestCompetingTakersEachGetAnEventOnce(t *testing.T) {
	const producers, each = 4, 300
	ch := open(t, t.TempDir(), channel.Options{SegmentSize: 8 << 10, MaxBytes: 128 << 10, Consumers: []string{"c"}})
	var acked [producers * each]atomic.Int32
	var putting, taking sync.WaitGroup
	for range producers {
		putting.Go(func() {
			for range each {
				if _, err := ch.Put(ctx, channel.Event{Body: make([]byte, 500)}); err != nil {
					t.Error(err)
				}
			}
		})
		c := consumer(t, ch, "c")
		taking.Go(func() {
			var err error
			for round := 0; err == nil; round++ {
				err = c.Borrow(ctx, 7, func(b *channel.Batch) error {
					if round%3 == 0 {
						return nil // and so nacked
					}
					for _, e := range b.Events {
						acked[e.Offset].Add(1)
					}
					return b.Ack()
				})
			}
			if !errors.Is(err, io.EOF) {
				t.Error(err)
			}
		})
	}
	putting.Wait()
	must(t, ch.Seal(ctx))
	taking.Wait()
	for offset := range acked {
		equal(t, "an event's acknowledgements", acked[offset].Load(), 1)
	}
	equal(t, "Finished", ch.Stats().Consumers[0].Finished, true)
}

func TestBatchIsCappedInBytesButHoldsOneEvent(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{})
	c, err := ch.Consumer("c", channel.ConsumerOptions{MaxBatchBytes: 250})
	must(t, err)
	put(t, ch, 5, 100)
	put(t, ch, 2, 1000)
	for _, want := range []int{2, 2, 1, 1, 1} {
		b, err := c.Take(ctx, 100)
		must(t, err)
		equal(t, "the batch's length", len(b.Events), want)
	}
	equal(t, "Held", ch.Stats().Consumers[0].Held, 7)
}

func TestLingerFillsABatch(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{})
	patient, err := ch.Consumer("patient", channel.ConsumerOptions{Linger: time.Hour})
	must(t, err)
	hasty, err := ch.Consumer("hasty", channel.ConsumerOptions{Linger: time.Millisecond})
	must(t, err)
	var wg sync.WaitGroup
	wg.Go(func() {
		for offset := range uint64(3) {
			if _, err := ch.Put(ctx, channel.Event{Body: body(offset, 5)}); err != nil {
				t.Error(err)
			}
		}
	})
	take(t, patient, 0, 3)
	wg.Wait()
	b, err := hasty.Take(ctx, 100)
	must(t, err)
	equal(t, "the batch's length", len(b.Events), 3)
}

func TestEventsOfABatchDoNotShareCapacity(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{})
	put(t, ch, 2, 10)
	b := take(t, consumer(t, ch, "c"), 0, 2)
	_ = append(b.Events[0].Body, "overwrite"...)
	equal(t, "the neighbour", string(b.Events[1].Body), string(body(1, 10)))
}

func TestSteadyPutAndBorrowAllocateNothing(t *testing.T) {
	if raceEnabled {
		t.Skip("the race detector makes pools drop their items")
	}
	ch := open(t, t.TempDir(), channel.Options{CheckpointInterval: time.Hour})
	c := consumer(t, ch, "c")
	e := channel.Event{Key: []byte("k"), Headers: []channel.Header{{Name: "name", Value: []byte("v")}}, Body: body(0, 100)}
	allocs := testing.AllocsPerRun(200, func() {
		_, err := ch.Put(ctx, e, e)
		if err == nil {
			err = c.Borrow(ctx, 10, (*channel.Batch).Ack)
		}
		if err != nil {
			t.Fatal(err)
		}
	})
	equal(t, "allocations", allocs, 0)
}

func TestStatsNameTheHolderAndTheAge(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{SegmentSize: 4 << 10})
	before := time.Now()
	for range 5 {
		put(t, ch, 1, 3000)
	}
	equal(t, "Holder", ch.Stats().Holder, channel.HeldByNoConsumer)
	fast, _ := consumer(t, ch, "fast"), consumer(t, ch, "slow")
	drain(t, fast)
	time.Sleep(20 * time.Millisecond)
	stats := ch.Stats()
	equal(t, "Holder", stats.Holder, channel.HeldByConsumer)
	equal(t, "HolderName", stats.HolderName, "slow")
	equal(t, "the age of nothing", stats.Consumers[0].OldestAge, 0)
	if age := stats.Consumers[1].OldestAge; age < 20*time.Millisecond || age > time.Since(before)+time.Second {
		t.Fatalf("OldestAge is %v", age)
	}
	must(t, ch.DeleteConsumer(ctx, "slow"))
	eventually(t, "reclaiming", func() bool { return ch.Stats().Holder == channel.HeldByWriter })
}

func TestNoteSurvivesACrashButNotASeek(t *testing.T) {
	dir := t.TempDir()
	c := consumer(t, open(t, dir, channel.Options{}), "c")
	wantErr(t, c.SetNote(make([]byte, channel.MaxNoteSize+1)), channel.ErrTooLarge)
	must(t, c.SetNote([]byte("mine")))
	c = consumer(t, open(t, crashCopy(t, dir), channel.Options{}), "c")
	equal(t, "the note", string(c.Note()), "mine")
	must(t, c.Seek(ctx, channel.AtOldest()))
	equal(t, "the note", string(c.Note()), "")
}

func TestTakeEndsOnlyOnceTheLastUpdateIsCommitted(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{AsyncDelay: time.Hour, CheckpointInterval: time.Hour})
	c := consumer(t, ch, "c")
	put(t, ch, 1, 10)
	must(t, ch.Seal(ctx))
	b := take(t, c, 0, 1)
	commit, err := ch.UpdateAsync(ctx, func(tx *channel.Tx) error { return tx.Ack(b) })
	must(t, err)
	_, err = c.Take(ctx, 1)
	wantErr(t, err, io.EOF)
	ended, cancel := context.WithCancel(ctx)
	cancel()
	must(t, commit.Wait(ended))
}
