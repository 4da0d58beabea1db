package disk

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// noCopyOnWrite is FS_NOCOW_FL of linux/fs.h.
const noCopyOnWrite = 0x00800000

// overwriteInPlace marks an empty file so that btrfs needs no free space to
// overwrite it. File systems without the flag refuse it, and do not need it.
func (f osFile) overwriteInPlace() {
	if flags, err := unix.IoctlGetUint32(f.fd(), unix.FS_IOC_GETFLAGS); err == nil {
		_ = unix.IoctlSetPointerInt(f.fd(), unix.FS_IOC_SETFLAGS, int(flags|noCopyOnWrite))
	}
}

func (f osFile) Allocate(size int64) error {
	err := uninterrupted(func() error { return unix.Fallocate(f.fd(), 0, 0, size) })
	if errors.Is(err, unix.EOPNOTSUPP) {
		return f.allocateByWriting(size)
	}
	return pathError("fallocate", f.Name(), err)
}

func (f osFile) Sync() error {
	return pathError("fdatasync", f.Name(), uninterrupted(func() error { return unix.Fdatasync(f.fd()) }))
}

// finishMsync has nothing to do: msync is fdatasync of a range here.
func (osFile) finishMsync() error { return nil }

// blockSize is the unit of the counts in stat.
func blockSize(stat *unix.Statfs_t) int64 { return int64(stat.Frsize) } //nolint:unconvert // int32 on 386

// Populate takes the page faults in one system call, where they hold up neither
// the writer nor the garbage collector. Kernels before 5.14 refuse the hint.
func (m *mapping) Populate(from, to int) {
	_ = unix.Madvise(m.pages(from, to), unix.MADV_POPULATE_WRITE)
	// A thread that wakes on this core would otherwise wait out a whole time slice.
	_ = unix.Nanosleep(&unix.Timespec{Nsec: 1}, nil)
}

// emptyPath makes statx look at the descriptor itself.
var emptyPath [1]byte

// presence returns how many names the file has, and its size. It must not ask for the
// times, as fstat does: the kernel would then stamp the next store precisely, and each
// commit would write the inode too. unix.Statx is passed over because it allocates.
func (f osFile) presence() (links uint32, size int64, err error) {
	var stat unix.Statx_t
	_, _, errno := unix.Syscall6(unix.SYS_STATX, f.Fd(), uintptr(unsafe.Pointer(&emptyPath)),
		unix.AT_EMPTY_PATH, unix.STATX_NLINK|unix.STATX_SIZE, uintptr(unsafe.Pointer(&stat)), 0)
	switch errno {
	case 0:
		return stat.Nlink, int64(stat.Size), nil
	case unix.ENOSYS, unix.EPERM: // before Linux 4.11, or behind an old seccomp filter
		size, err = f.Size()
		return 1, size, err
	}
	return 0, 0, errno
}
