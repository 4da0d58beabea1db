package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/walchan/walchan/history"
)

// In a store, a run is its documents, at "docs/ID/EDITION/PATH", and then its
// manifest, at "runs/ID". Only the manifest leads to them, so an import is all or
// nothing in a store that has no transactions.
const (
	runsPrefix = "runs/"
	docsPrefix = "docs/"
)

// errStale means that the store no longer has what was put in it.
var errStale = errors.New("the cached copy is damaged, and the next poll imports it again")

// source identifies an archive's file, as it was at one time.
type source struct {
	Dir      string `json:"dir"`
	Size     int64  `json:"size"`
	Modified int64  `json:"modified"`
}

// listing is what the catalog keeps in memory of one run. It is never changed.
type listing struct {
	Run     history.Run `json:"run"`
	Source  source      `json:"source"`
	Edition string      `json:"edition"`
}

func (l *listing) docs() string { return docsPrefix + l.Run.ID + "/" + l.Edition + "/" }

type manifest struct {
	listing
	Sums map[string]uint32 `json:"sums"` // CRC-32 of each document
}

// catalog is the runs in a store. One goroutine at a time may add and remove.
type catalog struct {
	store Store

	mu     sync.RWMutex // held shared while a run's keys are read
	byID   map[string]*listing
	sorted []*listing // oldest first, since runs mostly arrive so
}

func byStart(a, b *listing) int {
	return cmp.Or(a.Run.Started.Compare(b.Run.Started), cmp.Compare(a.Run.ID, b.Run.ID))
}

// loadCatalog reads the manifests, and deletes what a crash has left without one.
func loadCatalog(store Store) (*catalog, error) {
	c := &catalog{store: store, byID: map[string]*listing{}}
	keys, err := store.List(runsPrefix)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		m, err := c.manifest(strings.TrimPrefix(key, runsPrefix))
		if errors.Is(err, errStale) {
			err = store.Delete(key)
		} else if l := m.listing; err == nil {
			c.byID[l.Run.ID], c.sorted = &l, append(c.sorted, &l)
		}
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(c.sorted, byStart)

	keys, err = store.List(docsPrefix)
	for i := 0; i < len(keys) && err == nil; i++ {
		id, _, _ := strings.Cut(strings.TrimPrefix(keys[i], docsPrefix), "/")
		if l := c.byID[id]; l == nil || !strings.HasPrefix(keys[i], l.docs()) {
			err = store.Delete(keys[i])
		}
	}
	return c, err
}

func (c *catalog) manifest(id string) (m manifest, err error) {
	encoded, err := c.store.Get(runsPrefix + id)
	if errors.Is(err, ErrNotFound) || err == nil && (json.Unmarshal(encoded, &m) != nil || m.Run.ID != id) {
		err = errStale
	}
	return m, err
}

func (c *catalog) add(run history.Run, from source, a history.Archive) error {
	l := &listing{Run: run, Source: from, Edition: strconv.FormatUint(rand.Uint64(), 36)}
	m, entries := manifest{listing: *l, Sums: map[string]uint32{}}, []Entry{}
	for path, document := range a {
		m.Sums[path], entries = crc32.ChecksumIEEE(document), append(entries, Entry{l.docs() + path, document})
	}
	encoded, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if err := c.store.Put(append(entries, Entry{runsPrefix + run.ID, encoded})...); err != nil {
		return errors.Join(err, c.store.DeletePrefix(l.docs()))
	}
	c.mu.Lock()
	old := c.unlist(run.ID)
	i, _ := slices.BinarySearchFunc(c.sorted, l, byStart)
	c.byID[run.ID], c.sorted = l, slices.Insert(c.sorted, i, l)
	c.mu.Unlock()
	if old == nil {
		return nil
	}
	return c.store.DeletePrefix(old.docs())
}

func (c *catalog) remove(id string) error {
	c.mu.Lock()
	c.unlist(id)
	c.mu.Unlock()
	if err := c.store.Delete(runsPrefix + id); err != nil {
		return err
	}
	return c.store.DeletePrefix(docsPrefix + id + "/")
}

// unlist needs mu.
func (c *catalog) unlist(id string) *listing {
	l := c.byID[id]
	if l != nil {
		i, _ := slices.BinarySearchFunc(c.sorted, l, byStart)
		c.sorted = slices.Delete(c.sorted, i, i+1)
		delete(c.byID, id)
	}
	return l
}

func (c *catalog) find(id string) *listing {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.byID[id]
}

// all returns the runs, oldest first.
func (c *catalog) all() []*listing {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Clone(c.sorted)
}

// read returns a run's manifest and, unless path is empty, one of its documents.
func (c *catalog) read(id, path string) (m manifest, document []byte, err error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.byID[id] == nil {
		return m, nil, fmt.Errorf("run %.80q: %w", id, ErrNotFound)
	}
	if m, err = c.manifest(id); err != nil || path == "" {
		return m, nil, err
	}
	sum, ok := m.Sums[path]
	if !ok {
		return m, nil, fmt.Errorf("document %.80q: %w", path, ErrNotFound)
	}
	document, err = c.store.Get(m.docs() + path)
	if errors.Is(err, ErrNotFound) || errors.Is(err, ErrInvalid) || err == nil && crc32.ChecksumIEEE(document) != sum {
		return m, nil, errStale
	}
	return m, document, err
}

// page returns the newest runs that match and started before another, if not nil.
func (c *catalog) page(before *listing, limit int, match func(*history.Run) bool) (runs []history.Run, total int, more bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	end := len(c.sorted)
	if before != nil {
		end, _ = slices.BinarySearchFunc(c.sorted, before, byStart)
	}
	runs = make([]history.Run, 0, min(limit, end))
	for i, l := range slices.Backward(c.sorted) {
		if !match(&l.Run) {
			continue
		}
		if total++; i < end && len(runs) < limit {
			runs = append(runs, l.Run)
		} else if i < end {
			more = true
		}
	}
	return runs, total, more
}
