package sim

import (
	"bytes"
	"math/rand/v2"
	"slices"

	"github.com/walchan/walchan/internal/disk"
)

const (
	pageSize   = disk.PageSize
	sectorSize = 512
)

// page is never changed once an image holds it, so a copy of a disk shares them all.
type page [pageSize]byte

var zeroPage page

// image is one version of a file's bytes. What lies past size is zero.
type image struct {
	size  int64
	pages []*page
}

func pagesIn(size int64) int { return int((size + pageSize - 1) / pageSize) }

func (m image) clone() image { return image{m.size, slices.Clone(m.pages)} }

func (m *image) resize(size int64) {
	n := pagesIn(size)
	for len(m.pages) < n {
		m.pages = append(m.pages, &zeroPage)
	}
	shrinks := size < m.size
	if m.size, m.pages = size, m.pages[:n]; shrinks {
		m.clearTail()
	}
}

func (m *image) clearTail() {
	if end := m.size % pageSize; end > 0 {
		last := *m.pages[len(m.pages)-1]
		clear(last[end:])
		m.pages[len(m.pages)-1] = &last
	}
}

// read fills b, which must lie within the image.
func (m *image) read(b []byte, at int64) {
	for len(b) > 0 {
		n := copy(b, m.pages[at/pageSize][at%pageSize:])
		b, at = b[n:], at+int64(n)
	}
}

// content is a file: what reads see, and what the device holds.
type content struct {
	cached  image
	durable image
	dirty   []bool  // by page of cached. A clean page differs from durable after a failed sync.
	resizes []int64 // since the last sync
	mapped  []byte  // if not nil, newer than cached until findStores
}

func (c *content) resize(size int64) {
	if size == c.cached.size {
		return
	}
	c.cached.resize(size)
	n := len(c.cached.pages)
	c.dirty = append(c.dirty[:min(n, len(c.dirty))], make([]bool, max(n-len(c.dirty), 0))...)
	c.resizes = append(c.resizes, size)
}

func (c *content) read(b []byte, at int64) {
	n := 0
	if at < int64(len(c.mapped)) {
		n = copy(b, c.mapped[at:])
	}
	c.cached.read(b[n:], at+int64(n))
}

func (c *content) write(b []byte, at int64) {
	if at < int64(len(c.mapped)) {
		copy(c.mapped[at:], b)
	}
	for len(b) > 0 {
		i, n := int(at/pageSize), min(len(b), int(pageSize-at%pageSize))
		c.change(i, int(at%pageSize), b[:n])
		c.dirty[i] = true
		b, at = b[n:], at+int64(n)
	}
}

// change puts b in a cached page, and reports whether that made a difference.
func (c *content) change(i, at int, b []byte) bool {
	if bytes.Equal(c.cached.pages[i][at:at+len(b)], b) {
		return false
	}
	changed := *c.cached.pages[i]
	copy(changed[at:], b)
	c.cached.pages[i] = &changed
	return true
}

// findStores dirties the pages that were changed through the mapping.
func (c *content) findStores() {
	for at := 0; at < len(c.mapped); at += pageSize {
		if c.change(at/pageSize, 0, c.mapped[at:min(at+pageSize, len(c.mapped))]) {
			c.dirty[at/pageSize] = true
		}
	}
}

// sync makes the size and the dirty pages in a range durable.
func (c *content) sync(from, to int) {
	for _, size := range c.resizes {
		c.durable.resize(size)
	}
	c.resizes = nil
	for i := from; i < to; i++ {
		if c.dirty[i] {
			c.durable.pages[i], c.dirty[i] = c.cached.pages[i], false
		}
	}
}

// failSync writes some of the dirty sectors in a range, and forgets the rest.
func (c *content) failSync(from, to int, r *rand.Rand) {
	o := odds{keep: float64(r.IntN(3)) / 2}
	for i := from; i < to; i++ {
		if c.dirty[i] && len(c.resizes) == 0 {
			c.durable.pages[i] = o.tear(c.durable.pages[i], c.cached.pages[i], r)
		}
		c.dirty[i] = false
	}
}

// evict forgets the clean pages, which shows what a failed sync has lost.
func (c *content) evict() {
	if c.mapped != nil {
		return
	}
	device := c.durable.clone()
	for _, size := range c.resizes {
		device.resize(size)
	}
	for i, dirty := range c.dirty {
		if !dirty {
			c.cached.pages[i] = device.pages[i]
		}
	}
}

func (c *content) unsynced() bool { return len(c.resizes) > 0 || slices.Contains(c.dirty, true) }
