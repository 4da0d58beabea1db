package disk

import (
	"io/fs"
	"os"
)

const (
	fileMode fs.FileMode = 0o600
	dirMode  fs.FileMode = 0o700
)

var openFlags = [...]int{ReadOnly: os.O_RDONLY, ReadWrite: os.O_RDWR, Create: os.O_RDWR | os.O_CREATE | os.O_EXCL}

// OS returns the machine's own file system.
func OS() FS { return osFS{} }

// osFS and osFile hold here what package os does alike on every system. Their
// other methods are in the files named for each system, as is classify, which
// adds [ErrNoSpace] to the system's own errors for it.
type (
	osFS   struct{}
	osFile struct{ *os.File }
)

func (osFS) Mkdir(dir string) error { return classify(os.Mkdir(dir, dirMode)) }

func (osFS) List(dir string) ([]Entry, error) {
	found, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(found))
	for i, e := range found {
		entries[i] = Entry{Name: e.Name(), IsDir: e.IsDir()}
	}
	return entries, nil
}

func (osFS) Size(path string) (int64, error) { return sizeOf(os.Stat(path)) }

func (f osFile) Size() (int64, error) { return sizeOf(f.Stat()) }

func (f osFile) WriteAt(b []byte, off int64) (int, error) {
	n, err := f.File.WriteAt(b, off)
	return n, classify(err)
}

func (f osFile) Truncate(size int64) error { return classify(f.File.Truncate(size)) }

func sizeOf(info fs.FileInfo, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// pathError names the call and the file in a raw system error.
func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return classify(&fs.PathError{Op: op, Path: path, Err: err})
}

// allocateByWriting is Allocate for a file system that cannot reserve blocks.
func (f osFile) allocateByWriting(size int64) error {
	at, err := f.Size()
	var zeros [PageSize]byte
	for ; err == nil && at < size; at += PageSize {
		_, err = f.WriteAt(zeros[:min(PageSize, size-at)], at)
	}
	return err
}
