package disk_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/walchan/walchan/internal/disk"
)

// These tests hold the real file system, on whichever system they are built for,
// to what the interfaces promise.
var fsys = disk.OS()

const fileSize = 256 << 10

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func open(t *testing.T, path string, mode disk.Mode) disk.File {
	t.Helper()
	f, err := fsys.Open(path, mode)
	check(t, err)
	t.Cleanup(func() { check(t, f.Close()) })
	return f
}

// create makes an allocated file that starts with its own name.
func create(t *testing.T, dir, name string) (disk.File, string) {
	t.Helper()
	path := filepath.Join(dir, name)
	f := open(t, path, disk.Create)
	check(t, f.Allocate(fileSize))
	check(t, errorOf(f.WriteAt([]byte(name), 0)))
	return f, path
}

func mapAll(t *testing.T, f disk.File) disk.Mapping {
	t.Helper()
	m, err := f.Map(fileSize)
	check(t, err)
	t.Cleanup(func() { check(t, m.Close()) })
	return m
}

func wantBytes(t *testing.T, f disk.File, at int64, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := f.ReadAt(got, at); err != nil || string(got) != want {
		t.Errorf("at %d: got %.40q, error %v, want %.40q", at, got, err, want)
	}
}

func wantSize(t *testing.T, f disk.File, path string, want int64) {
	t.Helper()
	byFile, fileErr := f.Size()
	byPath, pathErr := fsys.Size(path)
	if byFile != want || byPath != want {
		t.Errorf("sizes are %d (%v) and %d (%v), want %d", byFile, fileErr, byPath, pathErr, want)
	}
}

func TestMissingAndExistingNamesAreTyped(t *testing.T) {
	dir := t.TempDir()
	_, path := create(t, dir, "file")
	wantError(t, "Create", errorOf(fsys.Open(path, disk.Create)), fs.ErrExist)
	wantError(t, "Mkdir", fsys.Mkdir(dir), fs.ErrExist)

	gone := filepath.Join(dir, "gone")
	below := filepath.Join(gone, "below")
	wantError(t, "Create", errorOf(fsys.Open(below, disk.Create)), fs.ErrNotExist)
	wantError(t, "Lock", errorOf(fsys.Lock(below)), fs.ErrNotExist)
	wantError(t, "Mkdir", fsys.Mkdir(below), fs.ErrNotExist)
	for _, missing := range []string{gone, below} {
		wantError(t, "ReadOnly", errorOf(fsys.Open(missing, disk.ReadOnly)), fs.ErrNotExist)
		wantError(t, "ReadWrite", errorOf(fsys.Open(missing, disk.ReadWrite)), fs.ErrNotExist)
		wantError(t, "Size", errorOf(fsys.Size(missing)), fs.ErrNotExist)
		wantError(t, "List", errorOf(fsys.List(missing)), fs.ErrNotExist)
		wantError(t, "Space", errorOf(fsys.Space(missing)), fs.ErrNotExist)
		wantError(t, "Remove", fsys.Remove(missing), fs.ErrNotExist)
		wantError(t, "Rename", fsys.Rename(missing, path), fs.ErrNotExist)
		wantError(t, "SyncDir", fsys.SyncDir(missing), fs.ErrNotExist)
	}
}

func TestDirectoriesAreMadeListedAndPrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "two", "dëep down")
	check(t, disk.MkdirAll(fsys, dir))
	check(t, disk.MkdirAll(fsys, dir))
	_, path := create(t, dir, "c")
	create(t, dir, "a")
	check(t, fsys.Mkdir(filepath.Join(dir, "b")))
	check(t, fsys.SyncDir(dir))
	if got, err := fsys.List(dir); err != nil || !slices.Equal(got, []disk.Entry{{Name: "a"}, {Name: "b", IsDir: true}, {Name: "c"}}) {
		t.Errorf("listed %v, error %v", got, err)
	}
	check(t, fsys.Remove(filepath.Join(dir, "b")))
	if space, err := fsys.Space(dir); err != nil || space.Free <= 0 || space.Free > space.Total {
		t.Errorf("space is %+v, error %v", space, err)
	}
	if runtime.GOOS == "windows" {
		return // access is inherited from the parent
	}
	for _, name := range []string{dir, path} {
		info, err := os.Stat(name)
		check(t, err)
		if info.Mode()&0o077 != 0 {
			t.Errorf("%s has the mode %v", name, info.Mode())
		}
	}
}

func TestAllocateAddsZerosAndNeverShrinks(t *testing.T) {
	f, path := create(t, t.TempDir(), "file")
	check(t, f.Allocate(disk.PageSize))
	wantSize(t, f, path, fileSize)
	check(t, errorOf(f.WriteAt([]byte("cut off"), 5000)))
	check(t, f.Truncate(100))
	wantSize(t, f, path, 100)
	check(t, f.Allocate(2*fileSize+1))
	check(t, f.Sync())
	wantSize(t, f, path, 2*fileSize+1)
	wantBytes(t, f, 0, "file"+string(make([]byte, 2*fileSize+1-len("file"))))
}

func TestReadAtStopsAtTheEnd(t *testing.T) {
	dir := t.TempDir()
	f, _ := create(t, dir, "file")
	b := make([]byte, 10)
	for at, want := range map[int64]int{fileSize - 3: 3, fileSize: 0, 1 << 40: 0} {
		if n, err := f.ReadAt(b, at); n != want || !errors.Is(err, io.EOF) {
			t.Errorf("at %d: read %d, error %v", at, n, err)
		}
	}
	wantError(t, "empty file", errorOf(open(t, filepath.Join(dir, "empty"), disk.Create).ReadAt(b, 0)), io.EOF)
	if _, err := f.ReadAt(b, -1); err == nil || errors.Is(err, io.EOF) {
		t.Errorf("before the start: %v", err)
	}
}

func TestReadOnlyFileCannotBeChanged(t *testing.T) {
	_, path := create(t, t.TempDir(), "file")
	f := open(t, path, disk.ReadOnly)
	if errorOf(f.WriteAt([]byte("x"), 0)) == nil || errorOf(f.Map(fileSize)) == nil {
		t.Error("it was written to or mapped")
	}
	wantBytes(t, f, 0, "file")
}

func TestReadsSeeStoresAtOnce(t *testing.T) {
	f, path := create(t, t.TempDir(), "file")
	reader, m := open(t, path, disk.ReadOnly), mapAll(t, f)
	if got := m.Bytes(); len(got) != fileSize || !bytes.HasPrefix(got, []byte("file")) {
		t.Fatalf("mapped %d bytes: %.8q", len(got), got)
	}
	for round := range 3 {
		for _, at := range []int{0, disk.PageSize - 2, 64<<10 - 2, 64 << 10, 128<<10 + 77, fileSize - 5} {
			text := fmt.Sprint("text", round)
			m.Populate(at, at+len(text))
			check(t, disk.Guard(func() { copy(m.Bytes()[at:], text) }))
			wantBytes(t, f, int64(at), text)
			wantBytes(t, reader, int64(at), text)
			if round == 1 {
				check(t, m.Sync(at, at+len(text)))
			}
		}
	}
}

func TestOpenFileCanBeRenamedReplacedAndRemoved(t *testing.T) {
	dir := t.TempDir()
	first, path := create(t, dir, "first")
	second, secondPath := create(t, dir, "second")
	m, err := first.Map(fileSize)
	check(t, err)
	check(t, m.Close())

	moved := filepath.Join(dir, "moved")
	check(t, fsys.Rename(path, moved))
	check(t, fsys.Rename(moved, secondPath))
	wantBytes(t, open(t, secondPath, disk.ReadOnly), 0, "first")
	check(t, fsys.Remove(secondPath))
	if left, err := fsys.List(dir); len(left) != 0 || err != nil {
		t.Errorf("left %v, error %v", left, err)
	}
	create(t, dir, "second") // the name is free at once
	wantBytes(t, first, 0, "first")
	wantBytes(t, second, 0, "second")
}

func unlessWindowsRefuses(t *testing.T, err error) {
	t.Helper()
	if err != nil && runtime.GOOS == "windows" {
		t.Skip("the system does not allow it:", err)
	}
	check(t, err)
}

func TestLosingAMappedFileIsAFault(t *testing.T) {
	t.Run("shortened", func(t *testing.T) {
		f, path := create(t, t.TempDir(), "file")
		m := mapAll(t, f)
		unlessWindowsRefuses(t, os.Truncate(path, 0))
		wantError(t, "Sync", m.Sync(0, 1), disk.ErrFault)
		wantError(t, "store", disk.Guard(func() { m.Bytes()[fileSize-1] = 1 }), disk.ErrFault)
	})
	t.Run("removed", func(t *testing.T) {
		f, path := create(t, t.TempDir(), "file")
		m := mapAll(t, f)
		unlessWindowsRefuses(t, os.Remove(path))
		wantError(t, "Sync", m.Sync(0, 1), disk.ErrFault)
	})
}

func TestGuardLetsOtherPanicsThrough(t *testing.T) {
	defer func() {
		if got := recover(); got != "other" {
			t.Errorf("recovered %v", got)
		}
	}()
	t.Error("returned", disk.Guard(func() { panic("other") }))
}

func TestLockExcludesThisProcessUntilClosed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	for range 2 {
		lock, err := fsys.Lock(path)
		check(t, err)
		wantError(t, "second Lock", errorOf(fsys.Lock(path)), disk.ErrLocked)
		wantError(t, "Lock after a refused one", errorOf(fsys.Lock(path)), disk.ErrLocked)
		check(t, lock.Close())
	}
}

const childDir = "DISK_TEST_CHILD_DIR"

// holdAsChild takes the lock, stores to a mapping without a sync, and waits to be killed.
func holdAsChild(t *testing.T, dir string) {
	lock, err := fsys.Lock(filepath.Join(dir, "lock"))
	check(t, err)
	f, _ := create(t, dir, "file")
	copy(mapAll(t, f).Bytes(), "stored")
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
	check(t, lock.Close())
}

func TestKilledProcessLeavesItsStoresButNotItsLock(t *testing.T) {
	if dir := os.Getenv(childDir); dir != "" {
		holdAsChild(t, dir)
		return
	}
	dir := t.TempDir()
	self, err := os.Executable()
	check(t, err)
	child := exec.CommandContext(t.Context(), self, "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childDir+"="+dir)
	check(t, errorOf(child.StdinPipe()))
	out, err := child.StdoutPipe()
	check(t, err)
	check(t, child.Start())
	if line, err := bufio.NewReader(out).ReadString('\n'); line != "ready\n" {
		t.Fatalf("the child said %q, error %v", line, err)
	}
	lockPath, path := filepath.Join(dir, "lock"), filepath.Join(dir, "file")
	wantError(t, "Lock", errorOf(fsys.Lock(lockPath)), disk.ErrLocked)
	wantBytes(t, open(t, path, disk.ReadOnly), 0, "stored")

	check(t, child.Process.Kill())
	_ = child.Wait() // reports the kill
	lock, err := fsys.Lock(lockPath)
	for tries := 0; errors.Is(err, disk.ErrLocked) && tries < 1000; tries++ {
		time.Sleep(10 * time.Millisecond) // Windows may release it late
		lock, err = fsys.Lock(lockPath)
	}
	check(t, err)
	check(t, lock.Close())
	wantBytes(t, open(t, path, disk.ReadOnly), 0, "stored")
}
