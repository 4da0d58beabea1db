package disk

import (
	"errors"
	"io"
	"io/fs"
)

// Emit receives one file of a copy. The content is valid until it returns.
type Emit func(name string, size int64, content io.Reader) error

// WithContent calls use with a file's bytes. It does nothing if there is no file.
func WithContent(fsys FS, path string, use func(*io.SectionReader) error) error {
	f, err := fsys.Open(path, ReadOnly)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	size, err := f.Size()
	if err == nil {
		err = use(io.NewSectionReader(f, 0, size))
	}
	return errors.Join(err, f.Close())
}
