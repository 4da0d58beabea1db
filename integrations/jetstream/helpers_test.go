package jetstream_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/integrations/jetstream"
	"github.com/walchan/walchan/integrations/jetstream/internal/natstest"
)

var check = natstest.Check

// source is a channel to relay, with what its relay needs and logs.
type source struct {
	testing.TB
	ch, dead *channel.Channel
	consumer *channel.Consumer
	opts     jetstream.Options
	log      logBuffer
}

func open(tb testing.TB, dir string) *channel.Channel {
	tb.Helper()
	ch, err := channel.Open(dir, channel.Options{})
	check(tb, err)
	tb.Cleanup(func() { _ = ch.Close() })
	return ch
}

func newSource(tb testing.TB) *source {
	s := &source{TB: tb, ch: open(tb, tb.TempDir()), dead: open(tb, tb.TempDir())}
	var err error
	s.consumer, err = s.ch.Consumer("relay", channel.ConsumerOptions{})
	check(tb, err)
	s.opts = jetstream.Options{
		Subject: "events.a", DeadLetters: s.dead, AckTimeout: 500 * time.Millisecond, MaxRetryDelay: 20 * time.Millisecond,
		Logger: slog.New(slog.NewTextHandler(&s.log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	return s
}

func (s *source) put(events ...channel.Event) {
	s.Helper()
	_, err := s.ch.Put(s.Context(), events...)
	check(s, err)
}

// numbered returns events whose bodies count from one number up to another.
func numbered(from, to int) (events []channel.Event) {
	for i := from; i < to; i++ {
		events = append(events, channel.Event{Key: []byte("k" + strconv.Itoa(i%7)), Body: []byte(strconv.Itoa(i))})
	}
	return events
}

func connect(tb testing.TB, urls string, options ...nats.Option) *nats.Conn {
	tb.Helper()
	quiet := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	conn, err := jetstream.Connect(urls, append(options, quiet, nats.ReconnectWait(20*time.Millisecond))...)
	check(tb, err)
	tb.Cleanup(conn.Close)
	return conn
}

type relayFunc func(context.Context, *channel.Consumer, *nats.Conn, jetstream.Options) error

func (s *source) start(relay relayFunc, conn *nats.Conn) (cancel func(), wait func() error) {
	ctx, cancel := context.WithTimeout(s.Context(), natstest.Patience)
	result := make(chan error, 1)
	go func() { result <- relay(ctx, s.consumer, conn, s.opts) }()
	wait = sync.OnceValue(func() error { return <-result })
	s.Cleanup(func() { cancel(); _ = wait() })
	return cancel, wait
}

func (s *source) drain(conn *nats.Conn) error {
	_, wait := s.start(jetstream.Drain, conn)
	return wait()
}

func (s *source) stats() channel.ConsumerStats { return s.ch.Stats().Consumers[0] }

func (s *source) wantLag(lag int) {
	s.Helper()
	if got, dead := s.stats().Lag, s.dead.Stats().Next; got != uint64(lag) || dead > 0 {
		s.Fatalf("the lag is %d, want %d, and %d events are set aside", got, lag, dead)
	}
}

// awaitLog waits until the relay has logged some words so many times.
func (s *source) awaitLog(words string, times int) {
	s.Helper()
	natstest.Eventually(s, func(context.Context) error {
		if text := s.log.String(); strings.Count(text, words) < times {
			return fmt.Errorf("the log lacks %q: %.2000s", words, text)
		}
		return nil
	})
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// wantNumbered checks that each subject has the numbers below n, once and in order.
func wantNumbered(tb testing.TB, admin *natstest.Admin, subjects, n int) {
	tb.Helper()
	next := map[string]int{}
	for _, msg := range admin.Messages() {
		if want := strconv.Itoa(next[msg.Subject()]); string(msg.Data()) != want {
			tb.Fatalf("%s has %.20q where %s belongs", msg.Subject(), msg.Data(), want)
		}
		next[msg.Subject()]++
	}
	for subject, got := range next {
		if got != n {
			tb.Errorf("%s has %d events of %d", subject, got, n)
		}
	}
	if len(next) != subjects {
		tb.Errorf("%d subjects of %d have events", len(next), subjects)
	}
}

func wantErr(tb testing.TB, got, want error) {
	tb.Helper()
	if !errors.Is(got, want) {
		tb.Fatalf("got error %v, want %v", got, want)
	}
}
