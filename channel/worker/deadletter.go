package worker

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/walchan/walchan/channel"
)

// The headers that a dead letter has after the event's own.
const (
	// HeaderError is the first 4 KiB of the error's text.
	HeaderError = "walchan-error"
	// HeaderID is the ID that the event had. A repeated dead letter has the same.
	HeaderID = "walchan-id"
)

const maxErrorText = 4 << 10

// SetAside stores an event with its error in a channel of dead letters, and returns
// once that survives a power cut. The caller acknowledges the event afterwards, so
// a crash in between repeats the dead letter and never loses it.
//
// [Run] does this by itself. It is exported for programs that handle whole batches.
// Its error is an [*EventError] that wraps cause, also if deadLetters is nil.
func SetAside(ctx context.Context, deadLetters *channel.Channel, e channel.Event, cause error) error {
	if deadLetters == nil {
		return &EventError{Offset: e.Offset, Err: cause}
	}
	text := fmt.Sprint(cause)
	text = strings.ToValidUTF8(text[:min(len(text), maxErrorText)], "")
	e.Headers = append(slices.Clip(e.Headers),
		channel.Header{Name: HeaderError, Value: []byte(text)},
		channel.Header{Name: HeaderID, Value: []byte(e.ID())})
	_, err := deadLetters.Put(ctx, e)
	if err == nil {
		err = deadLetters.Sync(ctx) // with a SyncInterval, Put has not waited for the disk
	}
	if err != nil {
		return &EventError{Offset: e.Offset, Err: fmt.Errorf("%w; setting it aside: %w", cause, err)}
	}
	return nil
}
