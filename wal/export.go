package wal

import (
	"io"

	"github.com/walchan/walchan/internal/disk"
)

// Export passes emit the files of a copy of the log that ends at a position, oldest
// first. The writer may go on appending, but must not trim what is yet to be copied.
func (d *Dir) Export(upTo Position, emit func(s Segment, size int64, content io.Reader) error) error {
	for _, s := range d.Segments() {
		if s.Start > upTo {
			break
		}
		err := disk.WithContent(d.fs, d.pathOf(s), func(file *io.SectionReader) error {
			kept, trailer := int64(upTo-s.Start), s.Size-headerSize
			if kept >= min(trailer, file.Size()) {
				return emit(s, file.Size(), file)
			}
			return emit(s, file.Size(), io.MultiReader(
				io.NewSectionReader(file, 0, kept),
				io.LimitReader(zeroReader{}, min(trailer, file.Size())-kept),
				io.NewSectionReader(file, trailer, max(file.Size()-trailer, 0)),
			))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

type zeroReader struct{}

func (zeroReader) Read(b []byte) (int, error) {
	clear(b)
	return len(b), nil
}
