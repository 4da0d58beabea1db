package bench

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/unix"
)

// directFlags open a file whose writes pass the page cache by, and are synced; or
// are 0 where there are none.
const directFlags = unix.O_DIRECT | unix.O_DSYNC

func syncVolume(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(os.NewSyscallError("syncfs", unix.Syncfs(int(f.Fd()))), f.Close())
}

// evict syncs first, because the kernel drops only clean pages.
func evict(f *os.File) error {
	if err := f.Sync(); err != nil {
		return err
	}
	return os.NewSyscallError("fadvise", unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
}

// peakResident reads VmHWM, which unlike getrusage forgets the parent's peak at exec.
func peakResident() int64 {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		return Unknown
	}
	return kibibytes << 10
}

func activityOf(pid int) (activity, error) {
	p := process.Process{Pid: int32(pid)}
	counters, err := p.IOCounters()
	if err != nil {
		return activity{}, err
	}
	threads, err := p.Threads()
	if err != nil {
		return activity{}, err
	}
	a := activity{written: int64(counters.WriteBytes + counters.DiskWriteBytes)}
	for id := range threads { // the kernel counts switches by thread
		switches, err := (&process.Process{Pid: id}).NumCtxSwitches()
		if err != nil {
			return activity{}, err
		}
		a.switches += switches.Voluntary + switches.Involuntary
	}
	return a, nil
}

// ticker is a timerfd. An idle Go runtime waits for its own timers in whole
// milliseconds, which would be most of the latency being measured.
type ticker struct {
	file    *os.File
	expired [8]byte
}

func newTicker(period time.Duration) (*ticker, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	t := &ticker{file: os.NewFile(uintptr(fd), "timerfd")}
	every := unix.NsecToTimespec(int64(period))
	if err := unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Interval: every, Value: every}, nil); err != nil {
		t.stop()
		return nil, os.NewSyscallError("timerfd_settime", err)
	}
	return t, nil
}

func (t *ticker) wait() error {
	_, err := t.file.Read(t.expired[:])
	return err
}

func (t *ticker) stop() { _ = t.file.Close() }
