//go:build linux || darwin

package peers

import (
	"context"
	"sync"

	"github.com/grandecola/bigqueue"

	"github.com/walchan/walchan/internal/bench"
)

// bigQueue has its defaults. It has no batches, checksums or syncs, and is not safe
// for concurrent use: it gets a lock only where more than one goroutine has it.
type bigQueue struct {
	*bigqueue.BigQueue
	shared bool
	mu     sync.Mutex
}

func bigqueueDrivers() []bench.Driver {
	return []bench.Driver{{Name: "bigqueue", NoWait: true, Open: func(dir string, spec bench.Spec) (bench.Store, error) {
		queue, err := bigqueue.NewBigQueue(dir)
		return &bigQueue{BigQueue: queue, shared: spec.Producers > 1 || spec.Workload == bench.Flow}, err
	}}}
}

func (b *bigQueue) Producer() bench.Commit {
	if !b.shared {
		return b.enqueue
	}
	return func(bodies [][]byte) error {
		b.mu.Lock()
		defer b.mu.Unlock()
		return b.enqueue(bodies)
	}
}

func (b *bigQueue) enqueue(bodies [][]byte) error {
	for _, body := range bodies {
		if err := b.Enqueue(body); err != nil {
			return err
		}
	}
	return nil
}

func (b *bigQueue) Take(_ context.Context, limit int, tally *bench.Tally) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for ; limit > 0 && !b.IsEmpty(); limit-- {
		body, err := b.Peek()
		if err != nil {
			return err
		}
		tally.Add(body)
		if err := b.Dequeue(); err != nil {
			return err
		}
	}
	return nil
}
