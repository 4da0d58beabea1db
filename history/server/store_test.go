package server_test

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/walchan/walchan/history/server"
)

var kinds = []server.StoreKind{server.Bolt, server.Files}

func eachKind(t *testing.T, test func(*testing.T, server.StoreKind)) {
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) { test(t, kind) })
	}
}

func check(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func countFiles(dir string) (n int) {
	_ = filepath.WalkDir(dir, func(string, fs.DirEntry, error) error { n++; return nil })
	return n
}

func TestStoreMatchesAMap(t *testing.T) {
	names := []string{"a", "ab", "A", "a.", "a-b", "con", "part", strings.Repeat("Z", 64)}
	eachKind(t, func(t *testing.T, kind server.StoreKind) {
		seed := rand.Uint64()
		t.Log("seed", seed)
		random, dir, model := rand.New(rand.NewPCG(seed, 0)), t.TempDir(), map[string][]byte{}
		s := must(server.OpenStore(dir, kind))
		empty := countFiles(dir)
		for step := range 600 {
			key := names[random.IntN(len(names))]
			for depth := random.IntN(3); depth > 0; depth-- {
				key += "/" + names[random.IntN(len(names))]
			}
			prefix := key[:1+random.IntN(len(key))]
			switch op := random.IntN(40); {
			case op == 0:
				check(t, s.Close())
				s = must(server.OpenStore(dir, kind))
			case op == 1:
				check(t, s.DeletePrefix(prefix))
				maps.DeleteFunc(model, func(k string, _ []byte) bool { return strings.HasPrefix(k, prefix) })
			case op < 8:
				check(t, s.Delete(key))
				delete(model, key)
			case op < 24:
				model[key] = bytes.Repeat([]byte{byte(step)}, random.IntN(4))
				check(t, s.Put(server.Entry{Key: key, Value: []byte("overwritten")}, server.Entry{Key: key, Value: model[key]}))
			}
			want, held := model[key]
			if got, err := s.Get(key); !bytes.Equal(got, want) || held != (err == nil) || !held && !errors.Is(err, server.ErrNotFound) {
				t.Fatalf("Get(%q) = %q, %v, want %q", key, got, err, want)
			}
			keys := slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(k string) bool { return !strings.HasPrefix(k, prefix) })
			if got := must(s.List(prefix)); !slices.Equal(got, keys) {
				t.Fatalf("List(%q) = %q, want %q", prefix, got, keys)
			}
		}
		check(t, s.DeletePrefix(""))
		if left := must(s.List("")); len(left) > 0 || countFiles(dir) != empty {
			t.Errorf("emptied, it has %q in %d files", left, countFiles(dir))
		}
		check(t, s.Close())
	})
}

func TestNoKeyReachesOutsideAStore(t *testing.T) {
	eachKind(t, func(t *testing.T, kind server.StoreKind) {
		outer := t.TempDir()
		check(t, os.WriteFile(filepath.Join(outer, "outside"), []byte("safe"), 0o600))
		s := must(server.OpenStore(filepath.Join(outer, "store"), kind))
		before := countFiles(outer)
		for _, key := range []string{"../../outside", "a/../../../outside", "/outside", `..\..\outside`, "a//b", "..", "a\x00", strings.Repeat("a/", 300) + "a"} {
			_, err := s.Get(key)
			for _, err := range []error{err, s.Put(server.Entry{Key: "good"}, server.Entry{Key: key}), s.Delete(key)} {
				if !errors.Is(err, server.ErrInvalid) {
					t.Errorf("%.20q: got %v", key, err)
				}
			}
			if check(t, s.DeletePrefix(key)); len(must(s.List(key))) > 0 {
				t.Errorf("%.20q lists something", key)
			}
		}
		if check(t, s.Close()); countFiles(outer) != before {
			t.Error("a file was made or removed")
		}
	})
}

func TestAStoreOpensOnce(t *testing.T) {
	eachKind(t, func(t *testing.T, kind server.StoreKind) {
		dir := t.TempDir()
		s := must(server.OpenStore(dir, kind))
		if _, err := server.OpenStore(dir, kind); !errors.Is(err, server.ErrLocked) {
			t.Errorf("got %v", err)
		}
		check(t, s.Close())
	})
	if _, err := server.OpenStore(t.TempDir(), "rocksdb"); !errors.Is(err, server.ErrInvalid) {
		t.Errorf("an unknown kind: %v", err)
	}
}

func TestACorruptBoltFileIsNoPanic(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "history.db")
	check(t, os.WriteFile(file, bytes.Repeat([]byte("junk"), 1<<14), 0o600))
	s := must(server.OpenStore(dir, server.Bolt)) // it starts afresh
	check(t, s.Put(server.Entry{Key: "a", Value: make([]byte, 1<<14)}))

	f := must(os.OpenFile(file, os.O_WRONLY, 0))
	must(f.WriteAt(bytes.Repeat([]byte{0xFF}, int(must(f.Stat()).Size())-2*os.Getpagesize()), 2*int64(os.Getpagesize())))
	if _, err := s.Get("a"); err == nil || !strings.Contains(err.Error(), "delete it") {
		t.Errorf("got %v", err)
	}
	check(t, f.Close(), s.Close())
}
