package jetstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/nats-io/nats.go"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/worker"
)

// Run publishes a consumer's events, and waits for more. It retries whatever an
// operator could fix, for as long as that takes.
//
// It returns nil once the channel is sealed and the stream has everything, ctx's
// error if that ends first, [nats.ErrConnectionClosed] if conn gives up (one from
// [Connect] never does), a [*worker.EventError] for an event that it can neither
// publish nor set aside, or the channel's error. What the stream is not known to
// have stays unacknowledged.
func Run(ctx context.Context, consumer *channel.Consumer, conn *nats.Conn, opts Options) error {
	return start(ctx, consumer, conn, opts, false)
}

// Drain is [Run], but also returns nil as soon as no event is left.
func Drain(ctx context.Context, consumer *channel.Consumer, conn *nats.Conn, opts Options) error {
	return start(ctx, consumer, conn, opts, true)
}

// relay keeps one invariant: what the stream has of the window is a prefix of it.
// Every publish and every batch starts at the window's first event, and a batch
// stops at its first failure, so this holds however late a message arrives.
type relay struct {
	opts    Options
	log     *slog.Logger
	window  *window
	link    *link
	probe   *link // for questions in the middle of a batch
	backOff backoff.BackOff

	noBatchesUntil time.Time
	// refusedSize is that of the smallest event found too large. Any as large goes
	// alone, so that it does not cost a batch.
	refusedSize int64
}

func start(ctx context.Context, consumer *channel.Consumer, conn *nats.Conn, opts Options, drain bool) error {
	if consumer == nil || conn == nil {
		return fmt.Errorf("%w: the consumer or the connection is nil", channel.ErrInvalid)
	}
	if opts.DeadLetters == consumer.Channel() {
		return fmt.Errorf("%w: DeadLetters is the consumer's own channel", channel.ErrInvalid)
	}
	if err := opts.Validate(); err != nil {
		return err
	}
	opts = opts.withDefaults()
	log := opts.Logger.With("consumer", consumer.Name(), "subject", opts.Subject)
	r := &relay{
		opts: opts, log: log, window: newWindow(consumer, log), refusedSize: math.MaxInt64,
		link: newLink(conn, opts), probe: newLink(conn, opts),
		backOff: &backoff.ExponentialBackOff{
			InitialInterval: min(50*time.Millisecond, opts.MaxRetryDelay), MaxInterval: opts.MaxRetryDelay,
			Multiplier: 2, RandomizationFactor: 0.5,
		},
	}
	defer r.link.reset()
	defer r.probe.reset()
	defer r.window.abandon()
	for ctx.Err() == nil {
		if drain && len(r.window.entries) == 0 && consumer.Available() == 0 {
			return nil
		}
		// Only the bare io.EOF of Take is the end. A closed connection may wrap another.
		if err := r.step(ctx); err == io.EOF { //nolint:errorlint // see above
			return nil
		} else if err != nil && ctx.Err() == nil {
			return err
		}
	}
	return ctx.Err()
}

func (r *relay) step(ctx context.Context) error {
	if len(r.window.entries) == 0 {
		return r.window.grow(ctx)
	}
	if err := r.lookAhead(ctx, 0); err != nil {
		return err
	}
	switch held, err := r.window.entries[0].held(); {
	case err != nil:
		return err
	case !held:
		return r.window.settle(1)
	case r.batchable(0) && r.batchable(1) && time.Now().After(r.noBatchesUntil):
		return r.sendBatch(ctx)
	}
	return r.sendAlone(ctx)
}

// lookAhead takes more events, if any are waiting and the entry at i is the last.
func (r *relay) lookAhead(ctx context.Context, i int) error {
	if i+1 < len(r.window.entries) || !r.window.canGrow() {
		return nil
	}
	brief, cancel := context.WithTimeout(ctx, r.opts.AckTimeout) // they may be dropped meanwhile
	defer cancel()
	if err := r.window.grow(brief); brief.Err() == nil {
		return err
	}
	return nil
}

// batchable reports whether the window has an entry at i that may join a batch.
func (r *relay) batchable(i int) bool {
	if i >= len(r.window.entries) {
		return false
	}
	e := &r.window.entries[i]
	held, _ := e.held() // step meets the error
	return held && !e.alone && e.event().Size() < r.refusedSize
}

// sendAlone publishes the first event and waits for the verdict.
func (r *relay) sendAlone(ctx context.Context) error {
	first := &r.window.entries[0]
	first.sent, first.alone = true, true
	e := first.event()
	switch err := r.link.publish(ctx, e); {
	case err == nil:
		if e.Size() >= r.refusedSize { // the limit has been raised
			r.refusedSize = math.MaxInt64
		}
	case tooLarge(err):
		r.refusedSize = min(r.refusedSize, e.Size())
		if err := worker.SetAside(ctx, r.opts.DeadLetters, *e, err); err != nil {
			return err
		}
		r.log.Error("event set aside as a dead letter", "offset", e.Offset, "size", e.Size(), "error", err)
	default:
		return r.pause(ctx, err)
	}
	r.backOff.Reset()
	return r.window.settle(1)
}

// pause waits out a failure that time or an operator may cure.
func (r *relay) pause(ctx context.Context, cause error) error {
	conn := r.link.conn
	if conn.IsClosed() {
		return errors.Join(nats.ErrConnectionClosed, conn.LastError())
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	r.link.reset()
	delay := r.backOff.NextBackOff()
	details := []any{"retry_in", delay, "error", cause}
	if last := conn.LastError(); last != nil { // the only sign of a denied permission or login
		details = append(details, "last_connection_error", last)
	}
	r.log.Warn("cannot publish", details...)
	select {
	case <-time.After(delay):
		return nil
	case <-r.window.consumer.Channel().Done():
		return channel.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}
