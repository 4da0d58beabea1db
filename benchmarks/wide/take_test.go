package wide

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/bench"
)

// retainAll lets a benchmark rewind, and take the same backlog again.
const retainAll = 1 << 50

func rewind(b *testing.B, c *channel.Consumer) {
	b.StopTimer()
	check(b, c.Seek(b.Context(), channel.AtOffset(0)))
	b.StartTimer()
}

// BenchmarkEnvelopeDrain also reports the ratio of payload to the channel's files.
// Those include the unused end of the log, which matters less as -backlog grows.
func BenchmarkEnvelopeDrain(b *testing.B) {
	eachEnvelope(b, func(b *testing.B, options channel.Options) {
		options.RetainBytes, options.SegmentSize = retainAll, 1<<20
		ch := open(b, b.TempDir(), options)
		events, c := fill(b, ch, int64(backlog/4)), consumer(b, ch, "c")
		stored := ch.Stats().Bytes
		b.SetBytes(int64(backlog / 4))
		for b.Loop() {
			check(b, drain(b, c, events))
			rewind(b, c)
		}
		reportRate(b, int64(b.N)*events)
		b.ReportMetric(float64(backlog/4)/float64(stored), "ratio")
	})
}

// BenchmarkOpenAndDrain starts from a closed channel, in or out of the page cache.
func BenchmarkOpenAndDrain(b *testing.B) {
	for _, cache := range []string{"warm", "cold"} {
		b.Run("cache="+cache, func(b *testing.B) {
			dir := b.TempDir()
			ch := open(b, dir, channel.Options{RetainBytes: retainAll})
			events, c := fill(b, ch, int64(backlog)), consumer(b, ch, "c")
			b.SetBytes(int64(backlog))
			for b.Loop() {
				b.StopTimer()
				check(b, errors.Join(c.Seek(b.Context(), channel.AtOffset(0)), ch.Close()))
				if cache == "cold" {
					err := bench.Evict(dir)
					if errors.Is(err, errors.ErrUnsupported) {
						b.Skip(err)
					}
					check(b, err)
				}
				b.StartTimer()
				ch = open(b, dir, channel.Options{})
				c = consumer(b, ch, "c")
				check(b, drain(b, c, events))
			}
			reportRate(b, int64(b.N)*events)
		})
	}
}

// BenchmarkConsumers has one durable producer, whose every event goes to each consumer.
func BenchmarkConsumers(b *testing.B) {
	for _, consumers := range []int{1, 10, 100} {
		b.Run(fmt.Sprint("consumers=", consumers), func(b *testing.B) {
			ch, lines, events := open(b, b.TempDir(), channel.Options{}), newSource(b), int64(b.N)*batch
			var group errgroup.Group
			for i := range consumers {
				c := consumer(b, ch, fmt.Sprint("c", i))
				group.Go(func() error { return drain(b, c, events) })
			}
			b.ResetTimer()
			check(b, errors.Join(produce(b, ch, lines, b.N, batch), group.Wait()))
			reportRate(b, events)
			b.ReportMetric(float64(events)*float64(consumers)/b.Elapsed().Seconds(), "deliveries/s")
		})
	}
}

// BenchmarkAckOrder holds a window of events, and acknowledges them one by one.
func BenchmarkAckOrder(b *testing.B) {
	for _, window := range []int{1000, 100_000} {
		orders := map[string]func(i int) int{
			"forward":   func(i int) int { return i },
			"backward":  func(i int) int { return window - 1 - i },
			"alternate": func(i int) int { return 2*i%window + 2*i/window }, // the most ranges
		}
		shuffled := rand.New(rand.NewPCG(1, 1)).Perm(window)
		orders["random"] = func(i int) int { return shuffled[i] }
		for _, name := range []string{"forward", "backward", "alternate", "random"} {
			b.Run(fmt.Sprintf("window=%d/order=%s", window, name), func(b *testing.B) { ackInOrder(b, window, orders[name]) })
		}
	}
}

func ackInOrder(b *testing.B, window int, order func(int) int) {
	ch, lines := open(b, b.TempDir(), channel.Options{SyncInterval: time.Second}), newSource(b)
	c := consumer(b, ch, "c")
	type held struct {
		batch *channel.Batch
		index int
	}
	var events []held
	for b.Loop() {
		b.StopTimer()
		check(b, produce(b, ch, lines, window/batch, batch))
		for events = events[:0]; len(events) < window; {
			taken, err := c.Take(b.Context(), 10*batch)
			check(b, err)
			for i := range taken.Events {
				events = append(events, held{taken, i})
			}
		}
		b.StartTimer()
		for i := range window {
			e := events[order(i)]
			check(b, e.batch.AckEvents(e.batch.Events[e.index:e.index+1]...))
		}
	}
	reportRate(b, int64(b.N)*int64(window))
	if depth := ch.Stats().Depth; depth != 0 {
		b.Fatalf("%d events are still unacknowledged", depth)
	}
}

// BenchmarkSeek times a seek to a random place in the backlog, and the first event from there.
func BenchmarkSeek(b *testing.B) {
	ch := open(b, b.TempDir(), channel.Options{RetainBytes: retainAll})
	events, c := fill(b, ch, int64(backlog)), consumer(b, ch, "c")
	rng, places := rand.New(rand.NewPCG(1, 1)), make([]channel.Event, 1024)
	for i := range places {
		var err error
		places[i], err = ch.Event(uint64(rng.Int64N(events)))
		check(b, err)
	}
	seek := func(to func(channel.Event) channel.Startpoint, reached func(got, want channel.Event) bool) func(*testing.B) {
		return func(b *testing.B) {
			for b.Loop() {
				place := places[rng.IntN(len(places))]
				check(b, c.Seek(b.Context(), to(place)))
				taken, err := c.Take(b.Context(), 1)
				check(b, err)
				if !reached(taken.Events[0], place) {
					b.Fatalf("a seek for offset %d reached %d", place.Offset, taken.Events[0].Offset)
				}
			}
		}
	}
	b.Run("by=offset", seek(
		func(e channel.Event) channel.Startpoint { return channel.AtOffset(e.Offset) },
		func(got, want channel.Event) bool { return got.Offset == want.Offset }))
	b.Run("by=time", seek(
		func(e channel.Event) channel.Startpoint { return channel.AtTime(e.Time) },
		func(got, want channel.Event) bool { return got.Offset <= want.Offset && !got.Time.Before(want.Time) }))
}
