package jetstream

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/nats-io/nats.go"

	"github.com/walchan/walchan/channel"
)

// maxSubject keeps a publish well within the server's default max_control_line.
const maxSubject = 1024

// Options configure a relay. Only Subject must be set.
type Options struct {
	// Subject is where every event is published. A stream must capture it.
	Subject string
	// DeadLetters is another channel, for events that the server can never accept.
	// Without one, such an event stays, and ends the relay with a [*worker.EventError].
	DeadLetters *channel.Channel
	// AckTimeout is how long the stream may stay silent about what the server has
	// received, before that is sent again: 5 s by default.
	AckTimeout time.Duration
	// MaxRetryDelay caps the backoff, before it is jittered by half either way: 5 s
	// by default. Keep it far below the stream's duplicate_window.
	MaxRetryDelay time.Duration
	// Logger hears of failures, dead letters and gaps. It is [slog.Default] by default.
	Logger *slog.Logger
}

// Validate returns the [channel.ErrInvalid] that [Run] would, before anything is opened.
func (o Options) Validate() error {
	badToken := func(token string) bool {
		return token == "" || token == "*" || token == ">" || strings.ContainsFunc(token, func(r rune) bool {
			return unicode.IsSpace(r) || unicode.IsControl(r)
		})
	}
	switch {
	case len(o.Subject) > maxSubject || slices.ContainsFunc(strings.Split(o.Subject, "."), badToken):
		return fmt.Errorf("%w: subject %.100q: use up to %d bytes of tokens joined by dots, without spaces or wildcards",
			channel.ErrInvalid, o.Subject, maxSubject)
	case o.AckTimeout < 0 || o.MaxRetryDelay < 0:
		return fmt.Errorf("%w: AckTimeout or MaxRetryDelay is negative", channel.ErrInvalid)
	}
	return nil
}

func (o Options) withDefaults() Options {
	o.AckTimeout = cmp.Or(o.AckTimeout, 5*time.Second)
	o.MaxRetryDelay = cmp.Or(o.MaxRetryDelay, 5*time.Second)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	return o
}

// Connect is [nats.Connect] with the defaults that a relay needs: it never stops
// trying, from the start and whatever the server refuses, and it buffers nothing
// meanwhile, since the channel does. Options for TLS and credentials, and any that
// override these, are passed on.
func Connect(urls string, options ...nats.Option) (*nats.Conn, error) {
	return nats.Connect(urls, append([]nats.Option{
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectBufSize(-1),
		nats.PingInterval(10 * time.Second), // to leave a dead server within the duplicate window
	}, options...)...)
}
