package disk

import (
	"errors"
	"io"
	"io/fs"
	"unsafe"

	"golang.org/x/sys/windows"
)

// viewAlignment is the system's allocation granularity, on which a view must start.
const viewAlignment = 64 << 10

// view is a mapped range of a file.
type view struct {
	file    windowsFile
	address uintptr
	data    []byte
}

func (f windowsFile) view(protect, access uint32, from int64, length int) (*view, error) {
	end := from + int64(length)
	section, err := windows.CreateFileMapping(f.handle(), nil, protect, uint32(end>>32), uint32(end), nil)
	if err != nil {
		return nil, pathError("CreateFileMapping", f.Name(), err)
	}
	defer func() { _ = windows.CloseHandle(section) }() // the view keeps the section alive
	address, err := windows.MapViewOfFile(section, access, uint32(from>>32), uint32(from), uintptr(length))
	if err != nil {
		return nil, pathError("MapViewOfFile", f.Name(), err)
	}
	start := (*byte)(unsafe.Add(nil, address)) // not Go's memory, so it cannot move
	return &view{file: f, address: address, data: unsafe.Slice(start, length)}, nil
}

func (f windowsFile) Map(size int) (Mapping, error) {
	v, err := f.view(windows.PAGE_READWRITE, windows.FILE_MAP_WRITE, 0, size)
	if err != nil {
		return nil, err
	}
	return v, nil
}

// ReadAt copies from a short-lived view. Windows does not promise that ReadFile sees
// the stores to a mapping, but it does promise that every view of a local file
// does, in any process.
func (f windowsFile) ReadAt(b []byte, off int64) (int, error) {
	if off < 0 {
		return 0, pathError("read", f.Name(), fs.ErrInvalid)
	}
	for {
		size, err := f.Size()
		if err != nil {
			return 0, err
		}
		n := int(max(0, min(int64(len(b)), size-off)))
		if err := f.copyOut(b[:n], off); err != nil {
			if now, sizeErr := f.Size(); sizeErr == nil && now < size {
				continue // it was shortened under us
			}
			return 0, err
		}
		if n < len(b) {
			return n, io.EOF
		}
		return n, nil
	}
}

func (f windowsFile) copyOut(b []byte, off int64) error {
	if len(b) == 0 {
		return nil
	}
	skip := int(off % viewAlignment)
	v, err := f.view(windows.PAGE_READONLY, windows.FILE_MAP_READ, off-int64(skip), skip+len(b))
	if err != nil {
		return err
	}
	err = Guard(func() { copy(b, v.data[skip:]) })
	return errors.Join(pathError("read", f.Name(), err), v.Close())
}

func (v *view) Bytes() []byte { return v.data }

// Populate does nothing: Windows has no call that takes write faults ahead.
func (*view) Populate(_, _ int) {}

// Sync needs both calls: FlushViewOfFile only starts the writes.
func (v *view) Sync(from, to int) error {
	if from < to { // a length of zero would mean all the rest
		if err := windows.FlushViewOfFile(v.address+uintptr(from), uintptr(to-from)); err != nil {
			return pathError("FlushViewOfFile", v.file.Name(), err)
		}
	}
	if err := v.file.Sync(); err != nil {
		return err
	}
	// A mapped file cannot be cut, but one that was deleted would flush without error.
	var info windows.ByHandleFileInformation
	err := windows.GetFileInformationByHandle(v.file.handle(), &info)
	if err == nil && info.NumberOfLinks == 0 {
		err = ErrFault
	}
	return pathError("sync", v.file.Name(), err)
}

func (v *view) Close() error {
	// Forgotten, so that a second Close cannot unmap whatever has the address next.
	address := v.address
	v.address = 0
	return pathError("UnmapViewOfFile", v.file.Name(), windows.UnmapViewOfFile(address))
}
