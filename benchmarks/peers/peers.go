// Package peers makes a queue of each store that walchan is compared with.
//
// Each is set up for speed as its own documentation advises. Where that leaves a
// choice, it goes the peer's way: a peer's consumer keeps its place only in memory,
// deletes nothing in a drain, and in a flow deletes in bulk, twice a second.
package peers

import (
	"encoding/binary"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/walchan/walchan/internal/bench"
)

const deleteEvery = 500 * time.Millisecond

// All returns every peer.
func All() []bench.Driver {
	return append([]bench.Driver{
		{Name: "tidwall", Open: openTidwall, Durable: true, NoWait: true, Fragile: true},
		{Name: "raft-wal", Open: openRaftWAL, Durable: true},
		pebbleDriver("pebble", func(*pebble.Options) {}),
		pebbleDriver("pebble-tuned", tunePebble),
		{Name: "badger", Open: openBadger, Durable: true, NoWait: true, Checksums: true},
		{Name: "bbolt", Open: openBolt, Durable: true, NoWait: true},
	}, bigqueueDrivers()...)
}

// place is a consumer's progress through events numbered from 1.
type place struct {
	taken     uint64 // the last event taken
	deleted   uint64 // the last event deleted
	deletes   bool
	deletedAt time.Time
}

func newPlace(spec bench.Spec) place {
	return place{deletes: spec.Workload == bench.Flow || spec.Workload == bench.Memory}
}

// release removes the events taken so far, first to last inclusive, if it is time to.
func (p *place) release(remove func(first, last uint64) error) error {
	if !p.deletes || p.taken == p.deleted || time.Since(p.deletedAt) < deleteEvery {
		return nil
	}
	first := p.deleted + 1
	p.deleted, p.deletedAt = p.taken, time.Now()
	return remove(first, p.taken)
}

// follows reports whether key is the next event's. Concurrent commits finish out of
// order, so a consumer must stop at a hole.
func (p *place) follows(key []byte) bool { return number(key) == p.taken+1 }

const keyBytes = 8

// appendKey makes keys that sort as their numbers do.
func appendKey(to []byte, n uint64) []byte { return binary.BigEndian.AppendUint64(to, n) }

func number(key []byte) uint64 { return binary.BigEndian.Uint64(key) }
