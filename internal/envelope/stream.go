package envelope

import (
	"errors"
	"fmt"
	"io"
	"slices"
)

// A stream is a run of chunks, each an envelope behind a header that gives its
// place. Encryption covers that place, so chunks cannot be dropped or exchanged.
const (
	chunkSize = 256 << 10 // of the body, at most

	lengthSize      = 4
	placeSize       = 8 + 8 + 1
	maxEnvelopeSize = chunkSize + 1 + keyHeaderSize + tagSize
)

// place says where a chunk belongs.
type place struct {
	stream uint64 // random
	index  uint64
	last   bool
}

func (p place) append(b []byte) []byte {
	b = le.AppendUint64(le.AppendUint64(b, p.stream), p.index)
	if p.last {
		return append(b, 1)
	}
	return append(b, 0)
}

var errClosed = errors.New("envelope stream is closed")

// NewWriter wraps a body of any length in bounded memory. Close ends the stream,
// which is unreadable without that, and leaves w open.
func (e *Envelope) NewWriter(w io.Writer) io.WriteCloser {
	var id [8]byte
	if e.keys.writes() {
		e.random(id[:])
	}
	return &writer{envelope: e, to: w, next: place{stream: le.Uint64(id[:])}}
}

type writer struct {
	envelope *Envelope
	to       io.Writer
	next     place
	pending  []byte
	chunk    []byte
	err      error // once set, final
}

func (w *writer) Write(b []byte) (n int, _ error) {
	for w.err == nil && n < len(b) {
		if len(w.pending) == chunkSize {
			w.flush()
			continue
		}
		piece := b[n:][:min(len(b)-n, chunkSize-len(w.pending))]
		w.pending = append(w.pending, piece...)
		n += len(piece)
	}
	return n, w.err
}

func (w *writer) Close() error {
	if w.err == nil {
		w.next.last = true
		if w.flush(); w.err == nil {
			w.err = errClosed
		}
	}
	if errors.Is(w.err, errClosed) {
		return nil
	}
	return w.err
}

func (w *writer) flush() {
	chunk := w.next.append(le.AppendUint32(w.chunk[:0], 0))
	chunk, wrapped := w.envelope.wrap(chunk, lengthSize, w.pending)
	if !wrapped {
		chunk = append(append(chunk, byte(None)), w.pending...)
	}
	le.PutUint32(chunk, uint32(len(chunk)-lengthSize-placeSize))
	_, w.err = w.to.Write(chunk)
	w.chunk, w.pending = chunk, w.pending[:0]
	w.next.index++
}

// NewReader reads what a writer wrote, whatever its codec, and nothing of r beyond
// that. Its errors are r's own, or those of [Envelope.Unwrap]; a stream that is
// cut short is malformed, and never ends in io.EOF.
func (e *Envelope) NewReader(r io.Reader) io.Reader { return &reader{envelope: e, from: r} }

type reader struct {
	envelope  *Envelope
	from      io.Reader
	next      place
	encrypted bool // as the first chunk is, so are all
	chunk     []byte
	body      []byte
	unread    []byte // the end of body
	err       error  // once set, final
}

func (r *reader) Read(b []byte) (int, error) {
	for len(r.unread) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.err = r.advance()
	}
	n := copy(b, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// advance unwraps the next chunk, and returns io.EOF if that was the last.
func (r *reader) advance() error {
	if err := r.readChunk(lengthSize); err != nil {
		return err
	}
	length := le.Uint32(r.chunk)
	if length == 0 || length > maxEnvelopeSize {
		return fmt.Errorf("%w: a chunk claims %d bytes", ErrMalformed, length)
	}
	if err := r.readChunk(placeSize + int(length)); err != nil {
		return err
	}
	isEncrypted := r.chunk[placeSize]&encrypted != 0
	if r.next.index == 0 {
		r.next.stream, r.encrypted = le.Uint64(r.chunk), isEncrypted
	}
	r.next.last = r.chunk[placeSize-1] != 0
	var want [placeSize]byte
	if !slices.Equal(r.next.append(want[:0]), r.chunk[:placeSize]) || isEncrypted != r.encrypted {
		return fmt.Errorf("%w: chunk %d is out of place", ErrMalformed, r.next.index)
	}
	body, err := r.envelope.unwrap(r.body[:0], r.chunk, placeSize, chunkSize)
	if err != nil {
		return err
	}
	r.body, r.unread = body, body
	r.next.index++
	if r.next.last {
		return io.EOF
	}
	return nil
}

func (r *reader) readChunk(n int) error {
	r.chunk = slices.Grow(r.chunk[:0], n)[:n]
	_, err := io.ReadFull(r.from, r.chunk)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: the stream is cut short: %w", ErrMalformed, io.ErrUnexpectedEOF)
	}
	return err
}
