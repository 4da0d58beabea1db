package channel

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/walchan/walchan/internal/envelope"
	"github.com/walchan/walchan/internal/host"
	"github.com/walchan/walchan/wal"
)

// Options configure [Open]. The zero value is safe and fast.
type Options struct {
	// The next five are the limits. They are stored in the channel, so that a tool
	// which opens it with defaults keeps them: zero keeps what is stored, and [Off]
	// turns one off.

	// MaxBytes caps all of the channel's files together, from 128 KiB up.
	MaxBytes int64
	// MaxEvents caps [Stats.Depth].
	MaxEvents int64
	// MinFree is the space that puts leave free on the volume. It is the one limit
	// that is on by default, at 1% of the volume and at most 64 MiB.
	MinFree int64
	// RetainBytes and RetainAge keep acknowledged events to seek back to: those in
	// the newest RetainBytes of the log, and those younger than RetainAge. With both,
	// an event must meet both. They yield before any put waits.
	RetainBytes int64
	RetainAge   time.Duration

	// WhenFull is what a put does at a limit. It is not stored.
	WhenFull FullPolicy
	// MaxAge drops events older than this, acknowledged or not, and counts them.
	// It is not stored.
	MaxAge time.Duration

	// SyncInterval, if above zero, has commits return once they survive kill -9,
	// without waiting for the disk. A sync starts within the interval, and a power
	// cut loses what came since. It is not stored.
	SyncInterval time.Duration

	// AsyncDelay is how long a sync may be put off after [Channel.PutAsync] or
	// [Channel.UpdateAsync], so that more share it. It starts early once AsyncCount
	// such commits, or AsyncBytes of them, are waiting; zero sets no such trigger.
	AsyncDelay time.Duration
	AsyncCount int
	AsyncBytes int64

	// Consumers exist before Open returns, so that a fast one cannot drain what a
	// later one needs.
	Consumers []string

	// Codec compresses each transaction from now on. Any codec can be read.
	Codec Codec
	// Keys encrypt with AES-256-GCM. The first writes, and all read.
	Keys []Key

	// SegmentSize is what log files grow to with the traffic: 16 MiB by default, and
	// an eighth of MaxBytes at most. It may be from 4 KiB to 1 GiB.
	SegmentSize int64
	// A checkpoint runs CheckpointInterval (5 s) after a change, or once
	// CheckpointBytes (8 MiB) are appended. They bound what a crash leaves to replay.
	CheckpointInterval time.Duration
	CheckpointBytes    int64

	// ReadOnly shows the channel as a recovery would find it now. It takes no lock
	// and writes nothing, so it works beside a live writer.
	ReadOnly bool
	// MustExist makes Open fail with [ErrNotFound] where it would create a channel.
	MustExist bool

	// Host is for this module's simulations. Leave it nil.
	Host *host.Host
}

// FullPolicy is what a put does when the channel is full.
type FullPolicy uint8

// The policies.
const (
	Wait       FullPolicy = iota // until there is room or the context ends
	Fail                         // with [ErrFull]
	DropOldest                   // events, acknowledged or not, and count them
)

// Codec is a way to compress.
type Codec = envelope.Codec

// The codecs. What does not shrink is stored plain.
const (
	NoCodec = envelope.None
	S2      = envelope.S2
	Zstd    = envelope.Zstd
)

// Key is an encryption key. It prints as its ID alone. Its fields are:
//
//	ID     uint32   // stored with the data, to find the key again
//	Secret [32]byte // random bytes, not a password
type Key = envelope.Key

const (
	defaultCheckpointInterval = 5 * time.Second
	defaultCheckpointBytes    = 8 << 20
	maxNameLength             = 128
)

func (o Options) limits() Limits {
	return Limits{MaxBytes: o.MaxBytes, MaxEvents: o.MaxEvents, MinFree: o.MinFree, RetainBytes: o.RetainBytes, RetainAge: o.RetainAge}
}

func (o Options) validate() error {
	for _, option := range []struct {
		name  string
		value int64
	}{
		{"MaxAge", int64(o.MaxAge)}, {"SyncInterval", int64(o.SyncInterval)},
		{"AsyncDelay", int64(o.AsyncDelay)}, {"AsyncCount", int64(o.AsyncCount)}, {"AsyncBytes", o.AsyncBytes},
		{"CheckpointInterval", int64(o.CheckpointInterval)}, {"CheckpointBytes", o.CheckpointBytes},
	} {
		if option.value < 0 {
			return fmt.Errorf("%w: %s is negative", ErrInvalid, option.name)
		}
	}
	if o.SegmentSize != 0 && (o.SegmentSize < wal.MinSegmentSize || o.SegmentSize > wal.MaxSegmentSize) {
		return fmt.Errorf("%w: SegmentSize is %d, and must be from 4 KiB to 1 GiB", ErrInvalid, o.SegmentSize)
	}
	if o.WhenFull > DropOldest {
		return fmt.Errorf("%w: WhenFull is %d", ErrInvalid, o.WhenFull)
	}
	if len(o.Consumers) > maxNamed {
		return fmt.Errorf("%w: %d consumers, and the limit is %d", ErrTooLarge, len(o.Consumers), maxNamed)
	}
	for _, name := range o.Consumers {
		if err := checkName("consumer", name); err != nil {
			return err
		}
	}
	return checkLimits(o.limits())
}

func (o Options) withDefaults() Options {
	o.SegmentSize = cmp.Or(o.SegmentSize, wal.DefaultSegmentSize)
	o.CheckpointInterval = cmp.Or(o.CheckpointInterval, defaultCheckpointInterval)
	o.CheckpointBytes = cmp.Or(o.CheckpointBytes, defaultCheckpointBytes)
	o.Keys, o.Host = nil, o.Host.OrReal() // only the envelope keeps the keys
	return o
}

// checkName admits what is safe in a file name, a label and a terminal.
func checkName(kind, name string) error {
	alphanumeric := func(r rune) bool { return unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) }
	bad := func(r rune) bool { return !alphanumeric(r) && r != '.' && r != '_' && r != '-' }
	if name == "" || len(name) > maxNameLength || name[0] == '.' || name[0] == '-' || strings.ContainsFunc(name, bad) {
		return fmt.Errorf("%w: %s name %.140q: use 1 to %d bytes of letters, digits, '_', '-' and '.', starting with neither of the last two",
			ErrInvalid, kind, name, maxNameLength)
	}
	return nil
}
