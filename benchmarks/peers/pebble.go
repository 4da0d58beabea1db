package peers

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/walchan/walchan/internal/bench"
)

// pebbleDB commits batches concurrently, so that they share syncs, and deletes by range.
type pebbleDB struct {
	*pebble.DB
	place
	write *pebble.WriteOptions
	last  func() (*atomic.Uint64, error) // found only once a producer needs it
}

// errorsOnly keeps Pebble's routine messages out of the output.
type errorsOnly struct{ pebble.Logger }

func (errorsOnly) Infof(string, ...any) {}

// pebbleDriver returns Pebble under one configuration. There are two, because
// neither is the faster at all work.
func pebbleDriver(name string, configure func(*pebble.Options)) bench.Driver {
	return bench.Driver{
		Name: name, Durable: true, NoWait: true, Checksums: true,
		Open: func(dir string, spec bench.Spec) (bench.Store, error) { return openPebble(dir, spec, configure) },
		OpenCounters: func(dir string, spec bench.Spec) (bench.Counters, error) {
			db, err := openPebble(dir, spec, configure)
			return &pebbleCounters{db: db}, err
		},
	}
}

// tunePebble sets the sizes and thresholds that Pebble's own benchmark tool does.
func tunePebble(options *pebble.Options) {
	options.CacheSize = 1 << 30
	options.MemTableSize = 64 << 20
	options.MemTableStopWritesThreshold = 4
	options.L0CompactionThreshold = 2
	options.L0StopWritesThreshold = 1000
	options.CompactionConcurrencyRange = func() (int, int) { return 1, 3 }
	for i := range options.Levels {
		options.Levels[i].BlockSize, options.Levels[i].IndexBlockSize = 32<<10, 256<<10
	}
}

func openPebble(dir string, spec bench.Spec, configure func(*pebble.Options)) (*pebbleDB, error) {
	options := &pebble.Options{FormatMajorVersion: pebble.FormatNewest, Logger: errorsOnly{pebble.DefaultLogger}}
	configure(options)
	db, err := pebble.Open(dir, options)
	if err != nil {
		return nil, err
	}
	p := &pebbleDB{DB: db, place: newPlace(spec), write: &pebble.WriteOptions{Sync: spec.Durable()}}
	p.last = sync.OnceValues(p.findLast)
	return p, nil
}

func (p *pebbleDB) findLast() (*atomic.Uint64, error) {
	iter, err := p.NewIter(nil)
	if err != nil {
		return nil, err
	}
	last := new(atomic.Uint64)
	if iter.Last() {
		last.Store(number(iter.Key()))
	}
	return last, iter.Close()
}

func (p *pebbleDB) Producer() bench.Commit {
	batch, key := p.NewBatch(), make([]byte, 0, keyBytes)
	return func(bodies [][]byte) error {
		last, err := p.last()
		if err != nil {
			return err
		}
		batch.Reset()
		n := last.Add(uint64(len(bodies))) - uint64(len(bodies))
		for _, body := range bodies {
			n++
			if err := batch.Set(appendKey(key, n), body, nil); err != nil {
				return err
			}
		}
		return batch.Commit(p.write)
	}
}

func (p *pebbleDB) Take(_ context.Context, limit int, tally *bench.Tally) error {
	end := p.taken + uint64(limit)
	iter, err := p.NewIter(&pebble.IterOptions{LowerBound: appendKey(nil, p.taken+1)})
	if err != nil {
		return err
	}
	for ok := iter.First(); ok && p.taken < end && p.follows(iter.Key()); ok = iter.Next() {
		tally.Add(iter.Value())
		p.taken++
	}
	if err := iter.Close(); err != nil {
		return err
	}
	return p.release(func(first, last uint64) error {
		return p.DeleteRange(appendKey(nil, first), appendKey(nil, last+1), pebble.NoSync)
	})
}

// pebbleCounters locks by key, because Pebble has no transactions. Writers of
// different keys still share syncs.
type pebbleCounters struct {
	db    *pebbleDB
	locks [1 << 17]sync.Mutex
}

func (c *pebbleCounters) Increment(key []byte) error {
	lock := &c.locks[number(key)%uint64(len(c.locks))]
	lock.Lock()
	defer lock.Unlock()
	n, err := c.Get(key)
	if err != nil {
		return err
	}
	return c.db.Set(key, appendKey(make([]byte, 0, keyBytes), n+1), c.db.write)
}

func (c *pebbleCounters) Get(key []byte) (uint64, error) {
	value, held, err := c.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	n := number(value)
	return n, held.Close()
}

func (c *pebbleCounters) Close() error { return c.db.Close() }
