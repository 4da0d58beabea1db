package peers

import (
	"context"
	"path/filepath"

	bolt "go.etcd.io/bbolt"

	"github.com/walchan/walchan/internal/bench"
)

var bucket = []byte("events")

// boltDB fills its pages, since keys only rise, and is mapped large enough from the
// start that a reader never holds up the writer. Several producers commit by Batch,
// sized so that it starts as soon as all have joined.
type boltDB struct {
	*bolt.DB
	place
	commit func(func(*bolt.Tx) error) error
}

func openBolt(dir string, spec bench.Spec) (bench.Store, error) {
	db, err := bolt.Open(filepath.Join(dir, "bolt.db"), 0o600, &bolt.Options{
		NoSync:          !spec.Durable(),
		NoGrowSync:      !spec.Durable(),
		NoFreelistSync:  spec.Workload != bench.Recover, // it would make opening scan the file
		FreelistType:    bolt.FreelistMapType,
		InitialMmapSize: 1 << 30,
		NoStatistics:    true,
	})
	if err != nil {
		return nil, err
	}
	b := &boltDB{DB: db, place: newPlace(spec), commit: db.Update}
	if spec.Producers > 1 {
		db.MaxBatchSize, b.commit = spec.Producers, db.Batch
	}
	return b, nil
}

func (b *boltDB) Producer() bench.Commit {
	key := make([]byte, 0, keyBytes)
	return func(bodies [][]byte) error {
		return b.commit(func(tx *bolt.Tx) error {
			events, err := tx.CreateBucketIfNotExists(bucket)
			if err != nil {
				return err
			}
			events.FillPercent = 1
			n := events.Sequence()
			for _, body := range bodies {
				n++
				if err := events.Put(appendKey(key, n), body); err != nil {
					return err
				}
			}
			return events.SetSequence(n)
		})
	}
}

func (b *boltDB) Take(_ context.Context, limit int, tally *bench.Tally) error {
	end := b.taken + uint64(limit)
	err := b.View(func(tx *bolt.Tx) error {
		events := tx.Bucket(bucket)
		if events == nil {
			return nil
		}
		cursor := events.Cursor()
		for key, body := cursor.Seek(appendKey(nil, b.taken+1)); key != nil && b.taken < end; key, body = cursor.Next() {
			tally.Add(body)
			b.taken++
		}
		return nil
	})
	if err != nil {
		return err
	}
	return b.release(b.remove)
}

func (b *boltDB) remove(first, last uint64) error {
	key := make([]byte, 0, keyBytes)
	return b.Update(func(tx *bolt.Tx) error {
		events := tx.Bucket(bucket)
		for n := first; n <= last; n++ {
			if err := events.Delete(appendKey(key, n)); err != nil {
				return err
			}
		}
		return nil
	})
}
