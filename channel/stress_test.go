package channel_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
)

var (
	stressSeed   = flag.Uint64("stress.seed", 1, "seeds each goroutine's choices, though not how they interleave")
	stressRounds = flag.Int("stress.rounds", 4, "how often the stress test closes each channel")
)

// TestStress runs every kind of call at once, and closes the channel in their midst.
func TestStress(t *testing.T) {
	for name, opts := range map[string]channel.Options{
		"durable":    {SegmentSize: 32 << 10, CheckpointBytes: 64 << 10},
		"interval":   {SegmentSize: 32 << 10, SyncInterval: time.Millisecond, Codec: channel.S2, RetainBytes: 128 << 10},
		"max bytes":  {MaxBytes: 512 << 10, AsyncDelay: 2 * time.Millisecond},
		"max events": {SegmentSize: 16 << 10, MaxEvents: 40},
		"drop":       {SegmentSize: 16 << 10, MaxBytes: 512 << 10, MaxEvents: 60, WhenFull: channel.DropOldest, MaxAge: 50 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			t.Logf("-stress.seed=%d", *stressSeed)
			opts.Consumers = []string{"shared", "counted", "seeker"}
			s := &stress{t: t, dir: t.TempDir(), opts: opts, ids: map[uint64]string{}, busy: map[uint64]bool{}}
			rng := rand.New(rand.NewPCG(*stressSeed, 0))
			for i := 0; i < *stressRounds && !t.Failed(); i++ {
				s.round(rng)
			}
			s.finish()
		})
	}
}

type stress struct {
	t    *testing.T
	dir  string
	opts channel.Options

	// These change only between rounds.
	ch                      *channel.Channel
	counts                  *changelog.Table
	shared, counted, seeker *channel.Consumer

	mu   sync.Mutex
	ids  map[uint64]string // the key of each event that a put has stored or a read has shown
	busy map[uint64]bool   // the offsets that shared holds or has acknowledged
}

var stressTotal = []byte("total")

func (s *stress) lossless() bool { return s.opts.WhenFull != channel.DropOldest }

// reopen also checks that the count and the acknowledgements were committed together.
func (s *stress) reopen() {
	t := s.t
	s.ch = open(t, s.dir, s.opts)
	equal(t, "the frames replayed after Close", s.ch.Recovery().Replayed, 0)
	s.shared, s.counted, s.seeker = consumer(t, s.ch, "shared"), consumer(t, s.ch, "counted"), consumer(t, s.ch, "seeker")
	var err error
	s.counts, err = changelog.OpenTable(s.ch, "counts")
	must(t, err)
	if total, _ := s.counts.Get(stressTotal); s.lossless() {
		equal(t, "the events counted", decimal(total), s.ch.Stats().Next-s.counted.Available())
	}
}

func decimal(b []byte) uint64 {
	n, _ := strconv.ParseUint(string(b), 10, 64)
	return n
}

func (s *stress) round(rng *rand.Rand) {
	s.reopen()
	var running sync.WaitGroup
	for _, step := range []func(*rand.Rand) error{
		s.put, s.put, s.put, s.share, s.share, s.count, s.count, s.skim,
		s.seek, s.read, s.follow, s.administer, s.churnView, s.savepoint,
	} {
		own := rand.New(rand.NewPCG(rng.Uint64(), 0))
		running.Go(func() {
			var err error
			for err == nil {
				err = step(own)
			}
			if !errors.Is(err, channel.ErrClosed) {
				s.t.Errorf("a call failed: %v", err)
			}
		})
	}
	time.Sleep(time.Duration(rng.IntN(300)) * time.Millisecond)
	if err := s.ch.Close(); err != nil {
		s.t.Errorf("Close: %v", err)
	}
	running.Wait()
	if stats := s.ch.Stats(); stats.Failed || stats.Lost > 0 || stats.Bytes != diskUse(s.dir) {
		s.t.Errorf("the files hold %d bytes, and the last Stats are %+v", diskUse(s.dir), stats)
	}
}

// finish checks that each event put has reached the shared consumer.
func (s *stress) finish() {
	s.reopen()
	for rng := rand.New(rand.NewPCG(*stressSeed, 1)); s.lossless() && s.shared.Available() > 0; {
		must(s.t, s.share(rng))
	}
	for offset := range s.ids {
		if s.lossless() && !s.busy[offset] {
			s.t.Fatalf("offset %d was never acknowledged", offset)
		}
	}
}

func except(err error, expected ...error) error {
	if slices.ContainsFunc(expected, func(e error) bool { return errors.Is(err, e) }) && !errors.Is(err, channel.ErrClosed) {
		return nil
	}
	return err
}

func exceptRange(err error) error {
	if _, ok := errors.AsType[*channel.RangeError](err); ok {
		return nil
	}
	return err
}

func pause(rng *rand.Rand, most time.Duration) { time.Sleep(time.Duration(rng.Int64N(int64(most)))) }

// impatient returns a context that now and then ends in the middle of a call.
func impatient(rng *rand.Rand) (context.Context, context.CancelFunc) {
	if rng.IntN(4) > 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, time.Duration(rng.IntN(500))*time.Microsecond)
}

// saw checks that events are whole, and that an offset always names the same one.
func (s *stress) saw(events ...channel.Event) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, e := range events {
		if key, seen := s.ids[e.Offset]; seen && key != string(e.Key) || !bytes.Equal(e.Body, body(decimal(e.Key), len(e.Body))) {
			return fmt.Errorf("offset %d has key %q and a body of %.40q; its key was %q", e.Offset, e.Key, e.Body, key)
		}
		if i > 0 && e.Offset <= events[i-1].Offset {
			return fmt.Errorf("offset %d follows %d", e.Offset, events[i-1].Offset)
		}
		s.ids[e.Offset] = string(e.Key)
	}
	return nil
}

func (s *stress) put(rng *rand.Rand) error {
	ctx, cancel := impatient(rng)
	defer cancel()
	events := make([]channel.Event, 1+rng.IntN(8))
	for i := range events {
		key := rng.Uint64()
		events[i] = channel.Event{Key: strconv.AppendUint(nil, key, 10), Body: body(key, rng.IntN(1<<rng.IntN(14)))}
	}
	var commit channel.Commit
	var err error
	if rng.IntN(2) == 0 {
		commit.First, err = s.ch.Put(ctx, events...)
	} else if commit, err = s.ch.PutAsync(ctx, events...); err == nil && rng.IntN(2) == 0 {
		err = commit.Wait(ctx)
	}
	if err != nil {
		return except(err, context.DeadlineExceeded)
	}
	for i := range events {
		events[i].Offset = commit.First + uint64(i)
	}
	return s.saw(events...)
}

// mark fails if an event is held twice, or comes back once it is acknowledged.
func (s *stress) mark(events []channel.Event, busy bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range events {
		if s.busy[e.Offset] == busy {
			return fmt.Errorf("offset %d was delivered while held or acknowledged", e.Offset)
		}
		s.busy[e.Offset] = busy
	}
	return nil
}

// share acknowledges the end of a batch, and gives back the start.
func (s *stress) share(rng *rand.Rand) error {
	ctx, cancel := impatient(rng)
	defer cancel()
	use := func(b *channel.Batch) error {
		if err := errors.Join(s.saw(b.Events...), s.mark(b.Events, true)); err != nil {
			return err
		}
		back := rng.IntN(len(b.Events)+1) * rng.IntN(2)
		if err := b.AckEvents(b.Events[back:]...); err != nil {
			return errors.Join(err, s.mark(b.Events, false))
		}
		return errors.Join(s.mark(b.Events[:back], false), b.NackEvents(b.Events[:back]...))
	}
	if rng.IntN(2) == 0 {
		return except(s.shared.Borrow(ctx, 1+rng.IntN(50), use), context.DeadlineExceeded)
	}
	b, err := s.shared.Take(ctx, 1+rng.IntN(50))
	if err != nil {
		return except(err, context.DeadlineExceeded)
	}
	return use(b)
}

func (s *stress) count(rng *rand.Rand) error {
	b, err := s.counted.Take(ctx, 1+rng.IntN(50))
	if err != nil {
		return err
	}
	err = s.ch.Update(ctx, func(tx *channel.Tx) error {
		total, _ := s.counts.GetTx(tx, stressTotal)
		total = strconv.AppendUint(nil, decimal(total)+uint64(len(b.Events)), 10)
		return errors.Join(s.saw(b.Events...), s.counts.Set(tx, stressTotal, total), tx.Ack(b))
	})
	if errors.Is(err, channel.ErrFull) {
		return b.Nack()
	}
	return err
}

func (s *stress) skim(rng *rand.Rand) error {
	b, err := s.seeker.Take(ctx, 1+rng.IntN(100))
	if err != nil {
		return err
	}
	return errors.Join(s.saw(b.Events...), except(b.Ack(), channel.ErrFenced))
}

func (s *stress) startpoint(rng *rand.Rand) channel.Startpoint {
	stats := s.ch.Stats()
	return []channel.Startpoint{
		channel.AtOldest(), channel.AtUpcoming(), channel.AtOffset(stats.Oldest + rng.Uint64N(stats.Next-stats.Oldest+1)),
		channel.AtTime(time.Now().Add(-time.Duration(rng.IntN(20)) * time.Millisecond)),
	}[rng.IntN(4)]
}

func (s *stress) seek(rng *rand.Rand) error {
	pause(rng, 40*time.Millisecond)
	return exceptRange(s.seeker.Seek(ctx, s.startpoint(rng)))
}

func (s *stress) read(rng *rand.Rand) error {
	pause(rng, 20*time.Millisecond)
	for e, err := range s.ch.Events(ctx, s.startpoint(rng)) {
		if err != nil {
			return exceptRange(err)
		} else if err := s.saw(e); err != nil {
			return err
		}
	}
	return nil
}

// follow checks that a feed goes on from a copy without a hole or a repeat.
func (s *stress) follow(rng *rand.Rand) error {
	version := s.counts.Copy().Version()
	for change, err := range s.counts.Follow(ctx, version) {
		if err != nil {
			return exceptRange(err)
		}
		if version++; change.Version != version {
			return fmt.Errorf("the feed gave version %d, want %d", change.Version, version)
		}
		if rng.IntN(50) == 0 {
			break
		}
	}
	return nil
}

func (s *stress) administer(rng *rand.Rand) (err error) {
	pause(rng, 20*time.Millisecond)
	ctx, cancel := impatient(rng)
	defer cancel()
	switch rng.IntN(4) {
	case 0:
		err = s.ch.Checkpoint(ctx)
	case 1:
		err = s.ch.Sync(ctx)
	case 2:
		err = s.counts.Snapshot(ctx)
	default:
		if _, err = s.ch.Consumer("brief", channel.ConsumerOptions{Start: channel.AtUpcoming()}); err == nil {
			err = s.ch.DeleteConsumer(context.WithoutCancel(ctx), "brief")
		}
	}
	return except(err, context.DeadlineExceeded, channel.ErrFull)
}

// churnView drops a table while it is being changed and saved.
func (s *stress) churnView(rng *rand.Rand) error {
	pause(rng, 40*time.Millisecond)
	table, err := changelog.OpenTable(s.ch, "brief")
	if err != nil {
		return except(err, channel.ErrFull)
	}
	written := make(chan error)
	go func() {
		var err error
		for i := uint64(1); err == nil; i++ {
			err = s.ch.Update(ctx, func(tx *channel.Tx) error { return table.Set(tx, []byte{byte(i % 8)}, body(i, 500)) })
			if err == nil && i%8 == 0 {
				err = except(table.Snapshot(ctx), channel.ErrFull)
			}
		}
		written <- except(err, channel.ErrNotFound)
	}()
	pause(rng, 20*time.Millisecond)
	return errors.Join(s.ch.DropView(ctx, "brief"), <-written)
}

// savepoint checks that each file comes whole, whatever is reclaimed meanwhile.
func (s *stress) savepoint(rng *rand.Rand) error {
	pause(rng, 100*time.Millisecond)
	return s.ch.Savepoint(ctx, func(_ string, size int64, content io.Reader) error {
		_, err := io.CopyN(io.Discard, content, size)
		return err
	})
}
