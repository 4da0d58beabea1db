package powercut_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/walchan/walchan/internal/powercut"
)

func TestMain(m *testing.M) {
	powercut.Main(m, powercut.Roles{
		"count": func([]string) error {
			for i := 0; ; i++ {
				fmt.Println(i)
			}
		},
		"stammer": func([]string) error {
			fmt.Print("whole\nhal")
			time.Sleep(time.Hour)
			return nil
		},
		"fail": func(args []string) error { return errors.New(args[0]) },
	})
}

func TestKillReturnsEveryLineInOrder(t *testing.T) {
	child := powercut.Start(t, "count")
	seen := child.Await(1000)
	lines := child.Kill()
	if len(seen) < 1000 || len(lines) < len(seen) {
		t.Fatalf("%d lines awaited, and %d at the kill", len(seen), len(lines))
	}
	for i, line := range lines {
		if line != strconv.Itoa(i) {
			t.Fatalf("line %d is %q", i, line)
		}
	}
}

func TestKillDropsHalfALine(t *testing.T) {
	child := powercut.Start(t, "stammer")
	child.Await(1)
	if lines := child.Kill(); !slices.Equal(lines, []string{"whole"}) {
		t.Fatalf("lines are %q", lines)
	}
}

func TestWaitReportsAFailure(t *testing.T) {
	if _, err := powercut.Start(t, "fail", "out of ink").Wait(); err == nil || !strings.Contains(err.Error(), "out of ink") {
		t.Fatalf("Wait returned %v", err)
	}
}

// If a cut lost nothing, every test that relies on it would pass in vain.
func TestCutKeepsOnlyWhatWasSynced(t *testing.T) {
	powercut.EachVolume(t, func(t *testing.T, v *powercut.Volume) {
		path := filepath.Join(v.Dir, "file")
		synced, unsynced := bytes.Repeat([]byte("s"), 8192), bytes.Repeat([]byte("u"), 8192)
		f, err := os.Create(path)
		if err != nil {
			t.Fatal(err)
		}
		_, first := f.Write(synced)
		sync := f.Sync()
		_, second := f.WriteAt(unsynced, 0)
		if err := errors.Join(first, sync, second, f.Close()); err != nil {
			t.Fatal(err)
		}
		v.Cut()
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, synced) {
			t.Fatalf("after the cut the file holds %.8q: %v", got, err)
		}
	})
}

func TestFillLeavesNoBlock(t *testing.T) {
	powercut.EachVolume(t, func(t *testing.T, v *powercut.Volume) {
		write := func() error { return os.WriteFile(filepath.Join(v.Dir, "file"), make([]byte, 4096), 0o600) }
		free := v.Fill()
		if err := write(); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("a write to the full volume returned %v", err)
		}
		free()
		if err := write(); err != nil {
			t.Fatal(err)
		}
	})
}
