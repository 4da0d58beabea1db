package wide

import (
	"flag"
	"testing"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/bench"
)

// batch is the events in a commit, and in a take.
const batch = 100

var (
	corpusFile = flag.String("corpus", "", "take events from the lines of this file")
	backlog    = bench.Bytes(512 << 20)
)

func init() { flag.Var(&backlog, "backlog", "payload stored for the benchmarks that need a backlog") }

func check(b *testing.B, err error) {
	if err != nil {
		b.Helper()
		b.Fatal(err)
	}
}

// source hands out log lines as events.
type source struct {
	cursor bench.Cursor
	events []channel.Event
	bytes  int64 // handed out so far
}

func newSource(b *testing.B) source {
	corpus, err := bench.LoadCorpus(bench.Spec{Corpus: *corpusFile, Seed: 1})
	check(b, err)
	return source{cursor: corpus.Cursor(0)}
}

// next returns events that are valid until the next call.
func (s *source) next(n int) []channel.Event {
	bodies, bytes := s.cursor.Next(n)
	s.events, s.bytes = bench.Events(s.events, bodies), s.bytes+bytes
	return s.events
}

// open closes the channel when the benchmark ends, so that nothing of it outlives that.
func open(b *testing.B, dir string, options channel.Options) *channel.Channel {
	ch, err := channel.Open(dir, options)
	check(b, err)
	b.Cleanup(func() { _ = ch.Close() }) // some benchmarks have closed it
	return ch
}

func consumer(b *testing.B, ch *channel.Channel, name string) *channel.Consumer {
	c, err := ch.Consumer(name, channel.ConsumerOptions{})
	check(b, err)
	return c
}

// fill stores about that much payload, durably, and returns the number of events.
func fill(b *testing.B, ch *channel.Channel, payload int64) (events int64) {
	for lines := newSource(b); lines.bytes < payload; events += batch {
		_, err := ch.PutAsync(b.Context(), lines.next(batch)...)
		check(b, err)
	}
	check(b, ch.Sync(b.Context()))
	return events
}

// drain borrows and acknowledges that many events.
func drain(b *testing.B, c *channel.Consumer, events int64) error {
	var tally bench.Tally
	for tally.Events < events {
		if err := c.Borrow(b.Context(), 10*batch, tally.Consume); err != nil {
			return err
		}
	}
	return nil
}

func reportRate(b *testing.B, events int64) {
	b.ReportMetric(float64(events)/b.Elapsed().Seconds(), "events/s")
}
