package bench

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestFloorsWriteEveryByte(t *testing.T) {
	corpus := mustLoad(t, Spec{})
	for _, floor := range Floors() {
		t.Run(floor.Name, func(t *testing.T) {
			dir := t.TempDir()
			store, err := floor.Open(dir, Spec{Size: 1 << 20})
			if errors.Is(err, syscall.EINVAL) {
				t.Skip("this file system has no direct I/O")
			} else if err != nil {
				t.Fatal(err)
			}
			var want []byte
			commit, cursor := store.Producer(), corpus.Cursor(0)
			for _, n := range []int{1, 1, 100, 1, 30, 7} {
				bodies, _ := cursor.Next(n)
				want = append(want, bytes.Join(bodies, nil)...)
				err = errors.Join(err, commit(bodies))
			}
			if err := errors.Join(err, store.Close()); err != nil {
				t.Fatal(err)
			}
			if got, err := os.ReadFile(filepath.Join(dir, "ring")); !bytes.HasPrefix(got, want) {
				t.Errorf("the file does not hold what was committed: %v", err)
			}
		})
	}
}
