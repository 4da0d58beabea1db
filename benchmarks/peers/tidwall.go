package peers

import (
	"context"
	"sync"

	"github.com/tidwall/wal"

	"github.com/walchan/walchan/internal/bench"
)

// tidwall writes by WriteBatch, and reads with NoCopy.
type tidwall struct {
	*wal.Log
	place
	mu   sync.Mutex // the log wants its indexes in order
	last uint64
}

func openTidwall(dir string, spec bench.Spec) (bench.Store, error) {
	options := *wal.DefaultOptions
	options.NoSync, options.NoCopy, options.AllowEmpty = !spec.Durable(), true, true
	log, err := wal.Open(dir, &options)
	if err != nil {
		return nil, err
	}
	t := &tidwall{Log: log, place: newPlace(spec)}
	t.last, err = log.LastIndex()
	return t, err
}

func (t *tidwall) Producer() bench.Commit {
	var batch wal.Batch
	return func(bodies [][]byte) error {
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, body := range bodies {
			t.last++
			batch.Write(t.last, body)
		}
		return t.WriteBatch(&batch)
	}
}

// Take keeps the producers out, or else each Read would wait behind one of their syncs.
func (t *tidwall) Take(_ context.Context, limit int, tally *bench.Tally) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for end := min(t.taken+uint64(limit), t.last); t.taken < end; t.taken++ {
		body, err := t.Read(t.taken + 1)
		if err != nil {
			return err
		}
		tally.Add(body)
	}
	return t.release(func(_, last uint64) error { return t.TruncateFront(last + 1) })
}
