package replay

import (
	"errors"
	"fmt"
)

// The errors of this package, for [errors.Is].
var (
	ErrMalformed = errors.New("malformed encoding")
	// ErrUnrecoverable means that the directory held a channel, but has neither a
	// segment nor a valid checkpoint left.
	ErrUnrecoverable = errors.New("no segment and no valid checkpoint is left")
	ErrRestoring     = errors.New("a restore into the directory was cut short: restore again")
)

// GapError names events that damage has cost.
type GapError struct {
	From uint64 `json:"from"` // half open
	To   uint64 `json:"to"`
}

func (e *GapError) Error() string {
	return fmt.Sprintf("damage has cost the events at offsets %d to %d", e.From, e.To-1)
}
