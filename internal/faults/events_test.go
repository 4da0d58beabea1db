package faults

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
)

const (
	page         = 4 << 10
	smallSegment = 16 << 10
	// patience only turns a hang into a report.
	patience = time.Minute
	reader   = "reader"
)

var withReader = channel.Options{Consumers: []string{reader}}

// body returns the content of an event: its number, then bytes that follow from it.
func body(number uint64, size int) []byte {
	b := make([]byte, 0, size+8)
	for x := number; len(b) < size; x = x*6364136223846793005 + 1442695040888963407 {
		b = binary.LittleEndian.AppendUint64(b, x)
	}
	return b[:size]
}

func intact(e channel.Event) bool {
	return len(e.Body) >= 8 && bytes.Equal(e.Body, body(e.Offset, len(e.Body)))
}

func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("waited %v until %s", patience, what)
		}
	}
}

func wantError(t testing.TB, what string, got error, wanted ...error) {
	t.Helper()
	for _, want := range wanted {
		if !errors.Is(got, want) {
			t.Fatalf("%s returned %v, want %v", what, got, want)
		}
	}
}

// subject is a channel with one producer, whose events are numbered by offset.
type subject struct {
	*channel.Channel
	t    testing.TB
	ctx  context.Context
	next uint64 // after the last event that Open found or a Put acknowledged
}

func open(t testing.TB, dir string, opts channel.Options) *subject {
	t.Helper()
	ch, err := channel.Open(dir, opts)
	must(t, err)
	t.Cleanup(func() { _ = ch.Close() }) // a test that cares has closed it already
	return &subject{Channel: ch, t: t, ctx: patient(t), next: ch.Stats().Next}
}

func (s *subject) close() {
	s.t.Helper()
	must(s.t, s.Close())
}

// tryPut commits one transaction, with an event of each size.
func (s *subject) tryPut(sizes ...int) error {
	s.t.Helper()
	events := make([]channel.Event, len(sizes))
	for i, size := range sizes {
		events[i].Body = body(s.next+uint64(i), size)
	}
	first, err := s.Put(s.ctx, events...)
	if err != nil {
		return err
	}
	if first != s.next {
		s.t.Fatalf("Put returned offset %d, want %d", first, s.next)
	}
	s.next += uint64(len(sizes))
	return nil
}

// put commits n transactions of one event each.
func (s *subject) put(n, size int) {
	s.t.Helper()
	for range n {
		must(s.t, s.tryPut(size))
	}
}

// putUntilRefused returns the first error.
func (s *subject) putUntilRefused(size int) error {
	s.t.Helper()
	for range 100_000 {
		if err := s.tryPut(size); err != nil {
			return err
		}
	}
	s.t.Fatal("no put was refused")
	return nil
}

func (s *subject) consumer(name string) *channel.Consumer {
	s.t.Helper()
	c, err := s.Consumer(name, channel.ConsumerOptions{MustExist: true})
	must(s.t, err)
	return c
}

// take returns exactly n intact events, for the consumer named reader.
func (s *subject) take(n int) *channel.Batch {
	s.t.Helper()
	batch, err := s.consumer(reader).Take(s.ctx, n)
	must(s.t, err)
	if len(batch.Events) != n {
		s.t.Fatalf("took %d events, want %d", len(batch.Events), n)
	}
	var seen outcome
	seen.add(s.t, batch.Events...)
	return batch
}

// drain takes and acknowledges all that a consumer has left.
func (s *subject) drain(name string) (seen outcome) {
	s.t.Helper()
	for c := s.consumer(name); c.Available() > 0; {
		batch, err := c.Take(s.ctx, 64)
		if !seen.addGap(s.t, err) {
			seen.add(s.t, batch.Events...)
			must(s.t, batch.Ack())
		}
	}
	return seen
}

// scan reads all that is kept, without a consumer.
func (s *subject) scan() (seen outcome) {
	s.t.Helper()
	for e, err := range s.Events(s.ctx, channel.AtOldest()) {
		if !seen.addGap(s.t, err) {
			seen.add(s.t, e)
		}
	}
	return seen
}

// kill returns what kill -9 would leave of a channel that stands still.
func (s *subject) kill() image {
	s.t.Helper()
	left := readImage(s.t, s.Dir())
	_ = s.Close() // whatever it does now comes after the crash
	return left
}

// run is offsets, half open, that were delivered or else named as a gap.
type run struct {
	from, to uint64
	gap      bool
}

func got(from, to uint64) run  { return run{from: from, to: to} }
func lost(from, to uint64) run { return run{from: from, to: to, gap: true} }

func (r run) String() string {
	return fmt.Sprintf("%s %d..%d", map[bool]string{false: "got", true: "lost"}[r.gap], r.from, r.to)
}

// outcome is what a reader saw, in order.
type outcome []run

func (o *outcome) extend(r run) {
	if last := len(*o) - 1; last >= 0 && (*o)[last].to == r.from && (*o)[last].gap == r.gap {
		(*o)[last].to = r.to
	} else if r.from != r.to {
		*o = append(*o, r)
	}
}

func (o *outcome) add(t testing.TB, events ...channel.Event) {
	for _, e := range events {
		if !intact(e) {
			t.Helper()
			t.Fatalf("offset %d has the wrong bytes: %d of them, from %.16x", e.Offset, len(e.Body), e.Body)
		}
		o.extend(got(e.Offset, e.Offset+1))
	}
}

// addGap reports whether err is a gap, and fails on any other error.
func (o *outcome) addGap(t testing.TB, err error) bool {
	if err == nil {
		return false
	}
	t.Helper()
	gap, ok := errors.AsType[*channel.GapError](err)
	if !ok || gap.From >= gap.To {
		t.Fatalf("after %v: %v", *o, err)
	}
	o.extend(lost(gap.From, gap.To))
	return true
}

func (o outcome) want(t testing.TB, runs ...run) {
	t.Helper()
	var want outcome
	for _, r := range runs {
		want.extend(r)
	}
	if !slices.Equal(o, want) {
		t.Fatalf("saw %v, want %v", o, want)
	}
}
