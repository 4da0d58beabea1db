package worker

import (
	"errors"
	"fmt"
)

// ErrCrashed is why an event that kept killing the process was given up on.
var ErrCrashed = errors.New("the process died while handling the event")

// EventError is an event that was given up on, and could not be set aside. It is
// still in its channel, unacknowledged.
type EventError struct {
	Offset uint64
	Err    error
}

func (e *EventError) Error() string { return fmt.Sprintf("event at offset %d: %v", e.Offset, e.Err) }

// Unwrap returns Err.
func (e *EventError) Unwrap() error { return e.Err }

// PanicError is the failure of a handler that panicked, or that called
// [runtime.Goexit], in which case Value is nil.
type PanicError struct {
	Value any
	Stack []byte
}

func (e *PanicError) Error() string {
	return fmt.Sprintf("handler panicked: %v\n%s", e.Value, e.Stack)
}

// Permanent marks a handler's error as one that no retry can cure. It returns nil
// for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &permanentError{err}
}

type permanentError struct{ error }

func (e *permanentError) Unwrap() error { return e.error }

func isPermanent(err error) bool { return errors.As(err, new(*permanentError)) }
