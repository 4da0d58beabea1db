package peers

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	wal "github.com/hashicorp/raft-wal"
	"github.com/hashicorp/raft-wal/metadb"

	"github.com/walchan/walchan/internal/bench"
)

// raftWAL has its defaults. It always syncs, and checks no checksum on a read.
type raftWAL struct {
	*wal.WAL
	place
	meta *metadb.BoltMetaDB
	mu   sync.Mutex // the log wants its indexes in order
	last atomic.Uint64
}

func openRaftWAL(dir string, spec bench.Spec) (bench.Store, error) {
	meta := new(metadb.BoltMetaDB)
	log, err := wal.Open(dir, wal.WithMetaStore(meta), wal.WithLogger(hclog.NewNullLogger()))
	if err != nil {
		return nil, err
	}
	r := &raftWAL{WAL: log, meta: meta, place: newPlace(spec)}
	last, err := log.LastIndex()
	r.last.Store(last)
	return r, err
}

func (r *raftWAL) Producer() bench.Commit {
	var entries []*raft.Log
	return func(bodies [][]byte) error {
		for len(entries) < len(bodies) {
			entries = append(entries, new(raft.Log))
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		index := r.last.Load()
		for i, body := range bodies {
			index++
			entries[i].Index, entries[i].Data = index, body
		}
		if err := r.StoreLogs(entries[:len(bodies)]); err != nil {
			return err
		}
		r.last.Store(index)
		return nil
	}
}

func (r *raftWAL) Take(_ context.Context, limit int, tally *bench.Tally) error {
	var entry raft.Log
	for end := min(r.taken+uint64(limit), r.last.Load()); r.taken < end; r.taken++ {
		if err := r.GetLog(r.taken+1, &entry); err != nil {
			return err
		}
		tally.Add(entry.Data)
	}
	// The last entry stays, because emptying the log would replace its segment.
	return r.release(func(first, last uint64) error { return r.DeleteRange(first-1, last-1) })
}

// Close also closes the metadata, which the log leaves open and locked.
func (r *raftWAL) Close() error { return errors.Join(r.WAL.Close(), r.meta.Close()) }
