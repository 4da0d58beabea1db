package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

// overwriteInPlace has nothing to ask for: APFS has no such flag.
func (osFile) overwriteInPlace() {}

// Allocate asks only for what is missing, since F_PREALLOCATE counts from the end
// of the file and cannot fill a hole. Nor does it change the size.
func (f osFile) Allocate(size int64) error {
	before, err := f.Size()
	if err != nil || before >= size {
		return err
	}
	request := unix.Fstore_t{Flags: unix.F_ALLOCATEALL, Posmode: unix.F_PEOFPOSMODE, Length: size - before}
	err = uninterrupted(func() error { return unix.FcntlFstore(f.Fd(), unix.F_PREALLOCATE, &request) })
	switch {
	case errors.Is(err, unix.ENOTSUP), errors.Is(err, unix.EINVAL): // APFS has been known to say EINVAL
		return f.allocateByWriting(size)
	case err != nil:
		return pathError("preallocate", f.Name(), err)
	}
	return f.Truncate(size)
}

// Sync is F_FULLFSYNC, which package os uses here because fsync leaves the bytes in
// the drive's cache. It settles for fsync only on a volume that has nothing more.
func (f osFile) Sync() error { return classify(f.File.Sync()) }

// finishMsync empties the drive's cache, which msync does not.
func (f osFile) finishMsync() error { return f.Sync() }

// blockSize is the unit of the counts in stat.
func blockSize(stat *unix.Statfs_t) int64 { return int64(stat.Bsize) }

// Populate can only start reading the pages in; the faults remain.
func (m *mapping) Populate(from, to int) { _ = unix.Madvise(m.pages(from, to), unix.MADV_WILLNEED) }

// release does nothing: what it saves is a cost of Linux's writeback.
func (*mapping) release(_, _ int) {}

// presence returns how many names the file has, and its size.
func (f osFile) presence() (links uint32, size int64, err error) {
	var stat unix.Stat_t
	err = unix.Fstat(f.fd(), &stat)
	return uint32(stat.Nlink), stat.Size, err
}
