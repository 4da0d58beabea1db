package bench

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/host"
	"github.com/shirou/gopsutil/v4/mem"
)

// Machine is where figures were measured. What the system does not tell is left empty.
type Machine struct {
	CPU        string `json:"cpu"`
	Cores      int    `json:"cores"`
	Memory     uint64 `json:"memory"`
	OS         string `json:"os"`
	Arch       string `json:"arch"`
	Kernel     string `json:"kernel"`
	Go         string `json:"go"`
	FileSystem string `json:"file_system"`
	Device     string `json:"device"`
}

func describe(dir string) Machine {
	m := Machine{Cores: runtime.GOMAXPROCS(0), OS: runtime.GOOS, Arch: runtime.GOARCH, Go: runtime.Version()}
	m.Kernel, _ = host.KernelVersion()
	if cpus, _ := cpu.Info(); len(cpus) > 0 {
		m.CPU = cpus[0].ModelName
	}
	if memory, err := mem.VirtualMemory(); err == nil {
		m.Memory = memory.Total
	}
	mounts, _ := disk.Partitions(true)
	mount := mountOf(resolve(dir), mounts)
	m.FileSystem = mount.Fstype
	if device := filepath.Base(resolve(mount.Device)); deviceWritten(device) != Unknown {
		m.Device = device
	}
	return m
}

// freeMemory is what can be had without taking from anyone, or 0 if that is unknown.
func freeMemory() uint64 {
	memory, err := mem.VirtualMemory()
	if err != nil {
		return 0
	}
	return memory.Free
}

// resolve returns the path without links, or as it is if it names no file.
func resolve(path string) string {
	absolute, _ := filepath.Abs(path)
	if resolved, err := filepath.EvalSymlinks(absolute); err == nil {
		return resolved
	}
	return path
}

// mountOf returns the deepest mount that holds dir, and of equals the one mounted last.
func mountOf(dir string, mounts []disk.PartitionStat) (deepest disk.PartitionStat) {
	const separator = string(filepath.Separator)
	for _, mount := range mounts {
		holds := strings.HasPrefix(dir+separator, strings.TrimSuffix(mount.Mountpoint, separator)+separator)
		if holds && len(mount.Mountpoint) >= len(deepest.Mountpoint) {
			deepest = mount
		}
	}
	return deepest
}

// String is the header of a report.
func (m Machine) String() string {
	header := fmt.Sprintf("%s, %d cores, %s; %s/%s %s; %s; %s", cmp.Or(m.CPU, "unknown CPU"), m.Cores,
		humanize.IBytes(m.Memory), m.OS, m.Arch, m.Kernel, m.Go, cmp.Or(m.FileSystem, "unknown file system"))
	if m.Device != "" {
		header += " on " + m.Device
	}
	if m.FileSystem == "tmpfs" || m.FileSystem == "ramfs" {
		header += ", where a sync means nothing: choose a disk with --dir"
	}
	return header
}

func deviceCounters(device string) (disk.IOCountersStat, bool) {
	all, _ := disk.IOCounters(device)
	counters, ok := all[device]
	return counters, ok
}

// deviceWritten is the bytes that the device has been sent since boot, or Unknown.
func deviceWritten(device string) int64 {
	if counters, ok := deviceCounters(device); ok {
		return int64(counters.WriteBytes)
	}
	return Unknown
}

// awaitQuiet waits for a moment in which the device does nothing. It gives up on a
// device that someone else keeps busy.
func awaitQuiet(ctx context.Context, device string, patience time.Duration) {
	const moment = 20 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for before, known := deviceCounters(device); known && ctx.Err() == nil; {
		sleep(ctx, moment)
		now, _ := deviceCounters(device)
		if now == before && now.IopsInProgress == 0 {
			return
		}
		before = now
	}
}
