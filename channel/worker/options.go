package worker

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/walchan/walchan/channel"
)

// MaxWorkers bounds [Options.Workers].
const MaxWorkers = 1 << 16

// Options configure [Run]. The zero value handles one event at a time, and gives up
// on none that might still succeed.
type Options struct {
	// Workers is how many events are handled at once: 1 by default. It may differ
	// from run to run.
	Workers int

	// DeadLetters is another channel, for events that are given up on. Without one,
	// Run returns an [*EventError] and the event stays.
	DeadLetters *channel.Channel
	// MaxAttempts gives up on an event after so many failures in one Run. Zero sets
	// no limit, so that an outage sets nothing aside.
	MaxAttempts int
	// The wait after a failure doubles from RetryDelay (100 ms) up to MaxRetryDelay
	// (30 s), and is then jittered by half either way.
	RetryDelay    time.Duration
	MaxRetryDelay time.Duration

	// MaxCrashes gives up on an event once the process has died so many times in a
	// row while handling it alone: 3 by default.
	MaxCrashes int
	// MaxAlone is how long the others wait for an event that runs alone: a minute by
	// default. A crash that comes later is not counted against it. It also bounds
	// the wait for handlers that still run once all is acknowledged.
	MaxAlone time.Duration

	// MaxBytes bounds the memory of events that are taken and unfinished, to within
	// one batch: 32 MiB by default. Other keys go on until a stuck one has filled it.
	MaxBytes int64
	// MaxFailing is how many failing events make an outage, during which no more are
	// taken: 1,024 by default.
	MaxFailing int

	// Logger hears of failures, dead letters, gaps and crashes, but never of an
	// event's content. It is [slog.Default] by default.
	Logger *slog.Logger
}

func (o Options) validate(source *channel.Channel) error {
	switch {
	case min(o.Workers, o.MaxAttempts, o.MaxCrashes, o.MaxFailing) < 0 || o.MaxBytes < 0:
		return fmt.Errorf("%w: Workers, MaxAttempts, MaxCrashes, MaxFailing or MaxBytes is negative", channel.ErrInvalid)
	case min(o.RetryDelay, o.MaxRetryDelay, o.MaxAlone) < 0:
		return fmt.Errorf("%w: RetryDelay, MaxRetryDelay or MaxAlone is negative", channel.ErrInvalid)
	case o.Workers > MaxWorkers:
		return fmt.Errorf("%w: %d workers, and the limit is %d", channel.ErrInvalid, o.Workers, MaxWorkers)
	case o.DeadLetters == source:
		return fmt.Errorf("%w: DeadLetters is the consumer's own channel", channel.ErrInvalid)
	}
	return nil
}

func (o Options) withDefaults() Options {
	o.Workers = cmp.Or(o.Workers, 1)
	o.MaxRetryDelay = cmp.Or(o.MaxRetryDelay, max(o.RetryDelay, 30*time.Second))
	o.RetryDelay = min(cmp.Or(o.RetryDelay, 100*time.Millisecond), o.MaxRetryDelay)
	o.MaxCrashes = cmp.Or(o.MaxCrashes, 3)
	o.MaxAlone = cmp.Or(o.MaxAlone, time.Minute)
	o.MaxBytes = cmp.Or(o.MaxBytes, 32<<20)
	o.MaxFailing = cmp.Or(o.MaxFailing, 1024)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	return o
}

func (o Options) newBackOff() backoff.BackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval:     o.RetryDelay,
		MaxInterval:         o.MaxRetryDelay,
		Multiplier:          2,
		RandomizationFactor: 0.5,
	}
}
