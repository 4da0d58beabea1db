package bench

import (
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// prime touches memory, to be freed for a run that lasts a given time. A virtual machine
// may have handed its free memory to the host, which makes the first touch many times
// slower: a run would then gain or lose by what had been used before it.
//
// Small pages come from fragments, so only huge ones serve a store that faults in huge
// units. The kernel hands those back within two seconds, so they are freed a part at a
// time, until stop.
func prime(size int, run time.Duration) (stop func() error, err error) {
	const parts = 16
	if size == 0 {
		return func() error { return nil }, nil
	}
	huge, err := touch(size, unix.MADV_HUGEPAGE)
	if err != nil {
		return nil, err
	}
	small, err := touch(size, unix.MADV_NOHUGEPAGE)
	if err == nil {
		err = unix.Munmap(small)
	}
	if err != nil {
		return nil, errors.Join(err, unix.Munmap(huge))
	}
	stopped, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for part := range slices.Chunk(huge, (size/parts/os.Getpagesize()+1)*os.Getpagesize()) {
			_ = unix.Madvise(part, unix.MADV_DONTNEED) // Munmap frees what this fails to
			select {
			case <-time.After(run / parts):
			case <-stopped:
				return
			}
		}
	}()
	return func() error {
		close(stopped)
		<-done
		return os.NewSyscallError("munmap", unix.Munmap(huge))
	}, nil
}

func touch(size, advice int) ([]byte, error) {
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	_ = unix.Madvise(memory, advice) // a kernel without huge pages refuses both
	for page := range slices.Chunk(memory, os.Getpagesize()) {
		page[0] = 1
	}
	return memory, nil
}
