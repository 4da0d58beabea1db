package peers

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/walchan/walchan/internal/bench"
)

// badgerDB commits concurrently without conflict detection, and deletes by WriteBatch.
type badgerDB struct {
	*badger.DB
	place
	last func() *atomic.Uint64 // found only once a producer needs it
}

func openBadger(dir string, spec bench.Spec) (bench.Store, error) {
	o := badger.DefaultOptions(dir).WithLogger(nil).WithMetricsEnabled(false).
		WithSyncWrites(spec.Durable()).WithDetectConflicts(false)
	if spec.Workload == bench.Drain { // where it stands as a peer that has checksums
		o = o.WithChecksumVerificationMode(options.OnBlockRead).WithVerifyValueChecksum(true)
	}
	db, err := badger.Open(o)
	if err != nil {
		return nil, err
	}
	b := &badgerDB{DB: db, place: newPlace(spec)}
	b.last = sync.OnceValue(b.findLast)
	return b, nil
}

func (b *badgerDB) findLast() *atomic.Uint64 {
	txn := b.NewTransaction(false)
	defer txn.Discard()
	iter := txn.NewIterator(badger.IteratorOptions{Reverse: true})
	defer iter.Close()
	last := new(atomic.Uint64)
	if iter.Rewind(); iter.Valid() {
		last.Store(number(iter.Item().Key()))
	}
	return last
}

func (b *badgerDB) Producer() bench.Commit {
	var keys []byte // a transaction holds on to them until it ends
	return func(bodies [][]byte) error {
		n := b.last().Add(uint64(len(bodies))) - uint64(len(bodies))
		keys = keys[:0]
		return b.Update(func(txn *badger.Txn) error {
			for _, body := range bodies {
				n++
				keys = appendKey(keys, n)
				if err := txn.Set(keys[len(keys)-keyBytes:], body); err != nil {
					return err
				}
			}
			return nil
		})
	}
}

func (b *badgerDB) Take(_ context.Context, limit int, tally *bench.Tally) error {
	end := b.taken + uint64(limit)
	err := b.View(func(txn *badger.Txn) error {
		// Prefetching starts a goroutine for each value, and most lie beside their keys.
		iter := txn.NewIterator(badger.IteratorOptions{})
		defer iter.Close()
		for iter.Seek(appendKey(nil, b.taken+1)); iter.Valid() && b.taken < end && b.follows(iter.Item().Key()); iter.Next() {
			if err := iter.Item().Value(func(body []byte) error { tally.Add(body); return nil }); err != nil {
				return err
			}
			b.taken++
		}
		return nil
	})
	if err != nil {
		return err
	}
	return b.release(b.remove)
}

func (b *badgerDB) remove(first, last uint64) error {
	batch := b.NewWriteBatch()
	defer batch.Cancel()
	for n := first; n <= last; n++ {
		if err := batch.Delete(appendKey(nil, n)); err != nil {
			return err
		}
	}
	return batch.Flush()
}
