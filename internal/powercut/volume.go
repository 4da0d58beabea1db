package powercut

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
)

// FileSystem is a type that mkfs knows.
type FileSystem string

// The file systems.
const (
	Ext4  FileSystem = "ext4"
	XFS   FileSystem = "xfs"
	Btrfs FileSystem = "btrfs"
	Ext3  FileSystem = "ext3" // which has no fallocate
)

// recipes keep images small, since each cut copies one. A long journal interval
// stops the kernel from saving what the writer did not sync.
var recipes = map[FileSystem]struct {
	size    int64
	mkfs    []string
	options string
}{
	Ext4:  {128 << 20, []string{"-b", "4096", "-m", "0", "-E", "lazy_itable_init=0"}, "loop,commit=600"},
	Ext3:  {128 << 20, []string{"-b", "4096", "-m", "0"}, "loop,commit=600"},
	XFS:   {300 << 20, nil, "loop"}, // the least that mkfs.xfs accepts
	Btrfs: {256 << 20, nil, "loop,commit=300"},
}

// Volume is a scratch file system with 100 MiB or more free.
type Volume struct {
	// Dir is where it is mounted.
	Dir  string
	Type FileSystem

	t       testing.TB
	image   string
	mounted bool
}

// EachVolume runs a subtest on a new volume of ext4, of XFS and of btrfs.
func EachVolume(t *testing.T, test func(*testing.T, *Volume)) {
	for _, fs := range []FileSystem{Ext4, XFS, Btrfs} {
		t.Run(string(fs), func(t *testing.T) { test(t, NewVolume(t, fs)) })
	}
}

// NewVolume makes and mounts a volume, which goes when the test ends. It skips
// the test unless [Cuts] are asked for, on Linux and as root.
func NewVolume(t testing.TB, fs FileSystem) *Volume {
	t.Helper()
	Cuts(t)
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		t.Skip("loop devices need Linux and root")
	}
	scratch := t.TempDir()
	v := &Volume{Dir: filepath.Join(scratch, "volume"), Type: fs, t: t, image: filepath.Join(scratch, "image")}
	must(t, os.Mkdir(v.Dir, 0o700))
	must(t, os.WriteFile(v.image, nil, 0o600))
	must(t, os.Truncate(v.image, recipes[fs].size))
	v.run("mkfs."+string(fs), append(recipes[fs].mkfs, "-q", v.image)...)
	t.Cleanup(func() {
		if v.mounted { // lazily, since a test that failed may have left files open
			v.run("umount", "--lazy", v.Dir)
		}
	})
	v.mount()
	return v
}

// mount's loop device detaches itself when the volume is unmounted.
func (v *Volume) mount() {
	v.t.Helper()
	v.run("mount", "-t", string(v.Type), "-o", recipes[v.Type].options, v.image, v.Dir)
	v.mounted = true
}

// Cut discards all that has not reached the device, and mounts what is left. No
// file on the volume may be open.
func (v *Volume) Cut() {
	v.t.Helper()
	left := v.image + ".cut"
	// A copy that the kernel's own writing overlaps shows no single moment.
	for copied := int64(0); copied != v.modified(); {
		copied = v.modified()
		v.run("cp", "--sparse=always", v.image, left)
	}
	v.run("umount", v.Dir)
	v.mounted = false
	must(v.t, os.Rename(left, v.image))
	v.mount()
}

func (v *Volume) modified() int64 {
	info, err := os.Stat(v.image)
	must(v.t, err)
	return info.ModTime().UnixNano()
}

// Remount changes mount options, such as "ro" and "rw".
func (v *Volume) Remount(options string) {
	v.t.Helper()
	v.run("mount", "-o", "remount,"+options, v.Dir)
}

// Fill takes every free block, and returns a function that gives them back.
func (v *Volume) Fill() (free func()) {
	v.t.Helper()
	dir := filepath.Join(v.Dir, "filler")
	must(v.t, os.MkdirAll(dir, 0o700))
	// A sync releases what was reserved for delayed writes, so go on until a whole
	// pass gains nothing.
	for v.fillFile(dir) > 0 {
		v.run("sync", "--file-system", v.Dir)
	}
	return func() {
		v.t.Helper()
		must(v.t, os.RemoveAll(dir))
		v.run("sync", "--file-system", v.Dir)
	}
}

// fillFile returns the number of whole blocks that fitted. A shorter file would
// prove nothing, since btrfs keeps those with its metadata.
func (v *Volume) fillFile(dir string) (blocks int) {
	v.t.Helper()
	const block = 4 << 10
	f, err := os.CreateTemp(dir, "")
	if errors.Is(err, syscall.ENOSPC) {
		return 0
	}
	must(v.t, err)
	for zeros := make([]byte, 256*block); len(zeros) >= block; {
		n, err := f.Write(zeros)
		blocks += n / block
		if errors.Is(err, syscall.ENOSPC) {
			zeros = zeros[:len(zeros)/2]
		} else {
			must(v.t, err)
		}
	}
	must(v.t, f.Close())
	return blocks
}

func (v *Volume) run(name string, args ...string) {
	v.t.Helper()
	if out, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		v.t.Fatalf("%s %q: %v: %s", name, args, err, out)
	}
}
