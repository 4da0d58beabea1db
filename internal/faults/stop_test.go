package faults

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/walchan/walchan/channel"
)

func TestKind19CloseWakesEveryone(t *testing.T) {
	for name, opts := range map[string]channel.Options{"MaxEvents": {MaxEvents: 5}, "MaxBytes": {MaxBytes: 128 << 10}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { closeWakesEveryone(t, opts) })
		})
	}
}

func closeWakesEveryone(t *testing.T, opts channel.Options) {
	opts.Consumers, opts.WhenFull = []string{reader, "slow"}, channel.Fail
	s := open(t, t.TempDir(), still(opts))
	wantError(t, "Put", s.putUntilRefused(1000), channel.ErrFull)
	s.close()
	s = open(t, s.Dir(), still(channel.Options{}))
	s.drain(reader)

	ctx, c, event := context.Background(), s.consumer(reader), channel.Event{Body: body(s.next, 1000)}
	waits := map[string]func() error{
		"Put":      func() error { _, err := s.Put(ctx, event); return err },
		"PutAsync": func() error { _, err := s.PutAsync(ctx, event); return err },
		"Update":   func() error { return s.Update(ctx, func(tx *channel.Tx) error { return tx.Put(event) }) },
		"Take":     func() error { _, err := c.Take(ctx, 1); return err },
		"Borrow":   func() error { return c.Borrow(ctx, 1, (*channel.Batch).Ack) },
	}
	results := map[string]chan error{}
	for name, wait := range waits {
		result := make(chan error, 1)
		results[name] = result
		go func() { result <- wait() }()
	}
	synctest.Wait()
	for name, result := range results {
		if len(result) > 0 {
			t.Fatalf("%s did not wait: %v", name, <-result)
		}
	}
	s.close()
	synctest.Wait()
	for name, result := range results {
		if len(result) == 0 {
			t.Fatalf("%s still waits after Close", name)
		}
		wantError(t, name, <-result, channel.ErrClosed)
	}
	open(t, s.Dir(), still(channel.Options{})).drain("slow").want(t, got(0, s.next))
}

func TestKind19OnlyTheUnacknowledgedBatchReturns(t *testing.T) {
	t.Parallel()
	for _, wait := range []time.Duration{0, time.Minute} { // before a checkpoint, and after
		r := newRig()
		s := open(t, t.TempDir(), r.with(withReader))
		s.put(100, 700)
		s.take(50)
		must(t, s.take(50).Ack())
		r.elapse(wait)
		open(t, s.kill().write(t), still(withReader)).drain(reader).want(t, got(0, 50))
	}
}

func TestKind19EmptyChannelKeepsItsNextOffset(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir(), still(channel.Options{Consumers: []string{reader}, SegmentSize: 16 << 20}))
	s.put(20, 100<<10)
	s.drain(reader)
	s.close()
	dir := s.Dir()
	for restart := range 5 {
		r := newRig()
		s = open(t, dir, r.with(withReader))
		r.elapse(time.Minute)
		if stats := s.Stats(); stats.Next != 20 || stats.Oldest != 20 || stats.Depth != 0 {
			t.Fatalf("after restart %d stats are %+v", restart, stats)
		}
		im := s.kill()
		if restart == 2 {
			im = im.edit(regionA, deleted).edit(regionB, deleted)
		}
		im.replace(t, dir)
	}
	s = open(t, dir, still(channel.Options{}))
	s.put(1, 100)
	s.drain(reader).want(t, got(20, 21))
}
