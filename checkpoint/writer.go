package checkpoint

import (
	"bufio"
	"errors"
	"io"

	"github.com/walchan/walchan/internal/disk"
)

// bodyWriter streams a body into a file, which it grows as need be.
type bodyWriter struct {
	pair    *Pair
	file    *file
	written trailer
}

// fill writes a whole region.
func (w *bodyWriter) fill(write func(io.Writer) error) error {
	buffered := bufio.NewWriterSize(w, bufferSize)
	if err := write(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	size := idealSize(w.file.size, w.written.length)
	if err := w.reserve(w.written.length, size); err != nil {
		return err
	}
	return w.file.seal(w.written.encode(), size)
}

func (w *bodyWriter) Write(b []byte) (n int, err error) {
	for n < len(b) {
		piece := b[n:min(len(b), n+int(w.file.pace.burst()))]
		if end := w.written.length + int64(len(piece)); end > room(w.file.size) {
			if err := w.reserve(end, idealSize(w.file.size, end)); err != nil {
				return n, err
			}
		}
		if err := w.file.writeBody(piece, w.written.length); err != nil {
			return n, err
		}
		w.written.add(piece)
		n += len(piece)
	}
	return n, nil
}

// reserve grows the file to the size wished for, or else just to fit the length.
func (w *bodyWriter) reserve(length, wish int64) error {
	if before := w.file.size; wish > before && w.pair.hasSpace(wish-before) {
		err := w.file.grow(wish)
		if w.file.size != before || !errors.Is(err, disk.ErrNoSpace) {
			return err
		}
	}
	if size := sizeFor(length); size > w.file.size {
		return w.file.grow(size)
	}
	return nil
}
