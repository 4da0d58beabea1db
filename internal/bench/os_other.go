//go:build !linux

package bench

import (
	"errors"
	"fmt"
	"os"
	"time"
)

const directFlags = 0

// syncVolume has nothing to call. Deleting a run's files has dropped their dirty pages.
func syncVolume(string) error { return nil }

func prime(int, time.Duration) (stop func() error, err error) {
	return func() error { return nil }, nil
}

func evict(*os.File) error {
	return fmt.Errorf("a cold page cache needs Linux: %w", errors.ErrUnsupported)
}

func peakResident() int64 { return Unknown }

func activityOf(int) (activity, error) {
	return activity{}, fmt.Errorf("watching an idle process needs Linux: %w", errors.ErrUnsupported)
}

type ticker struct{ ticks *time.Ticker }

func newTicker(period time.Duration) (*ticker, error) { return &ticker{time.NewTicker(period)}, nil }

func (t *ticker) wait() error {
	<-t.ticks.C
	return nil
}

func (t *ticker) stop() { t.ticks.Stop() }
