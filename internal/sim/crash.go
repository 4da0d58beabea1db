package sim

import (
	"bytes"
	"math/rand/v2"
	"slices"
)

// Fate says what a power cut does to all that is unsynced.
type Fate uint8

// The fates.
const (
	LoseAll Fate = iota
	KeepAll
	Mixed // each file and directory fares differently
)

// odds are the chances that a change is kept, and that a sector is garbage.
type odds struct{ keep, garbage float64 }

var mixtures = [...]odds{{keep: 0}, {keep: 1}, {keep: 0.5}, {keep: 0.5}, {keep: 0.85}, {0.5, 0.2}, {0.9, 0.2}}

func (f Fate) odds(r *rand.Rand) odds {
	switch f {
	case LoseAll:
		return odds{keep: 0}
	case KeepAll:
		return odds{keep: 1}
	}
	return mixtures[r.IntN(len(mixtures))]
}

func (o odds) keeps(r *rand.Rand) bool { return r.Float64() < o.keep }

// tear returns what an interrupted write of one page leaves.
func (o odds) tear(old, written *page, r *rand.Rand) *page {
	switch {
	case old == written || o == odds{keep: 0}:
		return old
	case o == odds{keep: 1}:
		return written
	}
	torn := *old
	for at := 0; at < pageSize; at += sectorSize {
		sector, target := torn[at:at+sectorSize], written[at:at+sectorSize]
		switch {
		case bytes.Equal(sector, target):
		case r.Float64() < o.garbage:
			garble(sector, target, r)
		case o.keeps(r):
			copy(sector, target)
		}
	}
	return &torn
}

// garble writes target over a sector, with garbage in the bytes that change from
// some point on.
func garble(sector, target []byte, r *rand.Rand) {
	for i := copy(sector, target[:r.IntN(2)*r.IntN(sectorSize)]); i < sectorSize; i++ {
		if sector[i] != target[i] {
			sector[i] = byte(r.Uint32())
		}
	}
}

// PowerCut returns the disk that a power cut now would leave. The receiver is
// untouched and can go on being used, so one run yields many crashes.
func (d *Disk) PowerCut(seed uint64, fate Fate) *Disk {
	return d.derive(seed, func(r *rand.Rand) *node { return d.root.afterPowerCut(fate, r) })
}

// Kill returns the disk that kill -9 now would leave: nothing is open or locked, and
// what was unsynced still is. The receiver is untouched.
func (d *Disk) Kill(seed uint64) *Disk {
	return d.derive(seed, func(*rand.Rand) *node { return d.root.afterKill(map[*node]*node{}) })
}

func (d *Disk) derive(seed uint64, root func(*rand.Rand) *node) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	after := &Disk{rand: newRand(seed), capacity: d.capacity}
	after.root = root(after.rand)
	after.root.walk(func(n *node) { after.usage.Bytes += n.cached.size })
	return after
}

func (n *node) afterPowerCut(fate Fate, r *rand.Rand) *node {
	after := &node{isDir: n.isDir}
	if n.isDir {
		kept, o := slices.Clone(n.durableNames), fate.odds(r)
		for _, change := range n.changes {
			if o.keeps(r) {
				kept = kept.apply(change)
			}
		}
		for i := range kept {
			kept[i].node = kept[i].node.afterPowerCut(fate, r)
		}
		after.names, after.durableNames = kept, slices.Clone(kept)
		return after
	}
	n.findStores()
	kept, o := n.durable.clone(), fate.odds(r)
	for _, size := range n.resizes {
		if o.keeps(r) {
			kept.resize(size)
		}
	}
	o = fate.odds(r)
	for i := range min(len(kept.pages), len(n.dirty)) {
		if n.dirty[i] {
			kept.pages[i] = o.tear(kept.pages[i], n.cached.pages[i], r)
		}
	}
	kept.clearTail()
	after.content = content{cached: kept, durable: kept.clone(), dirty: make([]bool, len(kept.pages))}
	return after
}

func (n *node) afterKill(copies map[*node]*node) *node {
	if after := copies[n]; after != nil {
		return after
	}
	n.findStores()
	after := &node{isDir: n.isDir, content: content{
		cached: n.cached.clone(), durable: n.durable.clone(), dirty: slices.Clone(n.dirty), resizes: slices.Clone(n.resizes),
	}}
	copies[n] = after
	copyAll := func(entries []entry) []entry {
		entries = slices.Clone(entries)
		for i := range entries {
			entries[i].node = entries[i].node.afterKill(copies)
		}
		return entries
	}
	after.names, after.durableNames, after.changes = copyAll(n.names), copyAll(n.durableNames), copyAll(n.changes)
	return after
}

// Unsynced reports whether a power cut now could have more than one outcome.
func (d *Disk) Unsynced() (unsynced bool) {
	d.each(func(n *node) {
		n.findStores()
		unsynced = unsynced || len(n.changes) > 0 || n.unsynced()
	})
	return unsynced
}

// DirtyBytes returns the size of the pages that a sync of every file would write.
func (d *Disk) DirtyBytes() (total int) {
	d.each(func(n *node) {
		n.findStores()
		for _, dirty := range n.dirty {
			if dirty {
				total += pageSize
			}
		}
	})
	return total
}

// WriteBack writes some dirty pages unasked, as a kernel does. A later power cut can
// then leave a version between the last that was synced and the newest.
func (d *Disk) WriteBack() {
	d.each(func(n *node) {
		n.findStores()
		for i := range n.dirty {
			if len(n.resizes) == 0 && d.rand.IntN(2) == 0 {
				n.sync(i, i+1)
			}
		}
	})
}

// DropCaches forgets the clean pages of the files that are not mapped.
func (d *Disk) DropCaches() { d.each(func(n *node) { n.evict() }) }

func (d *Disk) each(visit func(*node)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.root.walk(visit)
}
