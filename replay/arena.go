package replay

// Chunks double from minChunk, so that a small batch is small, until maxChunk, so
// that an event that is kept does not keep much else alive.
const (
	minChunk = 512
	maxChunk = 128 << 10
	maxKept  = 8 << 20 // by an arena that is reused
)

// Arena holds the bytes of events that must outlive a cursor's next call. The zero
// value is ready to use.
type Arena struct {
	chunk []byte
	total int // since the last Reuse
}

// Expect sizes the first chunk, for a caller that can guess how much will come.
func (a *Arena) Expect(n int) { a.chunk = make([]byte, 0, min(max(n, 0), maxChunk)) }

// Size returns how many bytes the arena has been given.
func (a *Arena) Size() int { return a.total }

// Reuse lets new events overwrite the old. The same load then needs no allocation.
func (a *Arena) Reuse() {
	if want := min(a.total, maxKept); want > cap(a.chunk) || cap(a.chunk) > 2*maxKept {
		a.chunk = make([]byte, want+want/4)
	}
	a.chunk, a.total = a.chunk[:0], 0
}

func (a *Arena) keep(b []byte) []byte {
	if len(b) > cap(a.chunk)-len(a.chunk) {
		a.chunk = make([]byte, 0, max(len(b), min(2*cap(a.chunk), maxChunk), minChunk))
	}
	at := len(a.chunk)
	a.chunk = append(a.chunk, b...)
	a.total += len(b)
	return a.chunk[at:len(a.chunk):len(a.chunk)]
}
