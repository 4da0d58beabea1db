package channel

import (
	"context"
	"sync/atomic"
)

// turn is a lock that a context can give up on. A running goroutine may take it ahead
// of sleeping ones: handing it over in order would cost a switch for each use.
type turn struct {
	state atomic.Int32
	freed chan struct{}
}

const (
	turnFree = iota
	turnTaken
	turnWanted // taken, and someone may be asleep for it

	turnSpins = 500 // about as long as a short holder needs
)

func newTurn() *turn { return &turn{freed: make(chan struct{}, 1)} }

func (t *turn) try() bool {
	return t.state.Load() == turnFree && t.state.CompareAndSwap(turnFree, turnTaken)
}

func (t *turn) take(ctx context.Context, closed <-chan struct{}) error {
	for range turnSpins {
		if t.try() {
			return nil
		}
	}
	for t.state.Swap(turnWanted) != turnFree {
		select {
		case <-t.freed:
		case <-closed:
			return ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (t *turn) give() {
	if t.state.Swap(turnFree) == turnWanted {
		signal(t.freed)
	}
}

// takeBoth never waits for one turn while it has the other.
func takeBoth(ctx context.Context, closed <-chan struct{}, a, b *turn) error {
	for ; ; a, b = b, a {
		if err := a.take(ctx, closed); err != nil || b.try() {
			return err
		}
		a.give()
	}
}

// signal leaves one token in a Go channel that has room for one.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
