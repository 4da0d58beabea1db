package channel

import (
	"errors"
	"fmt"

	"github.com/walchan/walchan/internal/envelope"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// The errors of this package, for [errors.Is].
var (
	// ErrClosed is the result of any call after Close, or cut short by it.
	ErrClosed = wal.ErrClosed
	// ErrLocked means that another Channel, here or in another process, has the directory.
	ErrLocked = wal.ErrLocked
	// ErrVersion means that a later release wrote the directory. It is left untouched.
	ErrVersion = wal.ErrVersion
	// ErrForeign means that Open cannot tell which of two channels' files are meant.
	ErrForeign = wal.ErrForeign
	// ErrUnrecoverable means that neither a segment nor a checkpoint is left.
	ErrUnrecoverable = replay.ErrUnrecoverable
	// ErrRestoring means that a restore from a backup was cut short, or is under way.
	ErrRestoring = replay.ErrRestoring
	// ErrInvalid is a bad option, name or argument.
	ErrInvalid = wal.ErrInvalid
	// ErrTooLarge is something that can never fit: see [MaxTxSize] and [Options.MaxBytes].
	ErrTooLarge = wal.ErrTooLarge
	// ErrFailed means that a write or a sync has failed. Reopen the channel.
	ErrFailed = wal.ErrFailed
	// ErrFault comes with ErrFailed if a file was shortened or removed while mapped.
	ErrFault = wal.ErrFault

	// ErrFull means that a limit, or the volume, has no room for a transaction.
	ErrFull = errors.New("channel is full")
	// ErrOutcomeUnknown means that a transaction was appended, but its sync failed or
	// its context ended first. It may be delivered, or not.
	ErrOutcomeUnknown = errors.New("outcome unknown")
	// ErrNotFound is a channel, consumer or view that does not exist, or no longer does.
	ErrNotFound = errors.New("not found")
	// ErrReadOnly is a change to a channel opened with [Options.ReadOnly].
	ErrReadOnly = errors.New("channel is read-only")
	// ErrSealed is a put after [Channel.Seal].
	ErrSealed = errors.New("channel is sealed")
	// ErrSettled is an event that its batch has already acknowledged or nacked.
	ErrSettled = errors.New("already acknowledged or nacked")
	// ErrFenced is a batch that was taken before a seek.
	ErrFenced = errors.New("batch was taken before a seek")
	// ErrTxDone is a [Tx] used after its function has returned.
	ErrTxDone = errors.New("transaction has ended")
)

// GapError names, by From and To, half open, the offsets that damage has cost.
type GapError = replay.GapError

// KeyError means that [Options.Keys] lacks the key that data was encrypted with,
// or has another secret under its ID. Nothing is skipped or harmed. Its fields are:
//
//	ID      uint32 // of the key that encrypted the data
//	Missing bool   // no key has that ID; otherwise its secret is wrong
type KeyError = envelope.KeyError

// RangeError is an offset, or a view's version, that is no longer kept or not yet
// reached.
type RangeError struct {
	Asked  uint64
	Oldest uint64 // the first that is kept
	Next   uint64 // the first that is yet to come
}

func (e *RangeError) Error() string {
	if e.Asked < e.Oldest {
		return fmt.Sprintf("%d has been reclaimed: the oldest left is %d", e.Asked, e.Oldest)
	}
	return fmt.Sprintf("%d is past the end: the next to come is %d", e.Asked, e.Next)
}

func unknownOutcome(cause error) error { return fmt.Errorf("%w: %w", ErrOutcomeUnknown, cause) }

// lacksSpace reports whether err is a lack of space that has harmed nothing.
func lacksSpace(err error) bool { return errors.Is(err, wal.ErrNoSpace) && !errors.Is(err, ErrFailed) }

// asFull gives a lack of space the one name that users know it by.
func asFull(err error) error {
	if errors.Is(err, wal.ErrNoSpace) && !errors.Is(err, ErrFull) {
		return fmt.Errorf("%w: %w", ErrFull, err)
	}
	return err
}
