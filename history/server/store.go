package server

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/walchan/walchan/history"
	"github.com/walchan/walchan/internal/disk"
)

// The errors of this package, for [errors.Is].
var (
	ErrNotFound = errors.New("not found")
	ErrLocked   = errors.New("store is open elsewhere")
	ErrInvalid  = history.ErrInvalid
)

// Entry is a key and its value.
type Entry struct {
	Key   string
	Value []byte
}

// Store maps keys to values. It is safe for concurrent use.
//
// A key is up to 512 bytes of names joined by slashes, each a [history.ValidPath].
// Any other is [ErrInvalid]. A prefix is plain text, so "a" covers "ab" and "a/" does not.
type Store interface {
	// Get returns a value that is the caller's to keep, or [ErrNotFound].
	Get(key string) ([]byte, error)
	// Put sets the entries, each whole and in order. After an error some may be set.
	Put(entries ...Entry) error
	// Delete removes a key, if it is there.
	Delete(key string) error
	// List returns the keys with a prefix, in order.
	List(prefix string) ([]string, error)
	// DeletePrefix removes the keys with a prefix.
	DeletePrefix(prefix string) error
	Close() error
}

// StoreKind chooses a [Store].
type StoreKind string

// The kinds of store.
const (
	// Bolt is one bbolt file, however many runs it holds. It is the default.
	Bolt StoreKind = "bbolt"
	// Files is a file for each document.
	Files StoreKind = "files"
)

// OpenStore locks a directory and opens the store in it, or creates both. It touches
// only names there that start with "history.".
func OpenStore(dir string, kind StoreKind) (Store, error) {
	open := map[StoreKind]func(string) (Store, error){"": openBolt, Bolt: openBolt, Files: openFiles}[kind]
	if open == nil || dir == "" {
		return nil, fmt.Errorf("%w: a store needs a directory, and a kind of %q or %q", ErrInvalid, Bolt, Files)
	}
	if err := disk.MkdirAll(disk.OS(), dir); err != nil {
		return nil, err
	}
	lock, err := disk.OS().Lock(filepath.Join(dir, "history.lock"))
	if errors.Is(err, disk.ErrLocked) {
		return nil, fmt.Errorf("%s: %w", dir, ErrLocked)
	} else if err != nil {
		return nil, err
	}
	s, err := open(dir)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the store in %s: %w", dir, err), lock.Close())
	}
	return checkedStore{Store: s, lock: lock}, nil
}

// checkedStore holds both kinds to the same keys.
type checkedStore struct {
	Store
	lock io.Closer
}

func checkKey(key string) error {
	const maxKey = 512
	for name := range strings.SplitSeq(key, "/") {
		if len(key) > maxKey || !history.ValidPath(name) {
			return fmt.Errorf("%w: key %.80q", ErrInvalid, key)
		}
	}
	return nil
}

func (s checkedStore) Get(key string) ([]byte, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	return s.Store.Get(key)
}

func (s checkedStore) Put(entries ...Entry) error {
	for _, e := range entries {
		if err := checkKey(e.Key); err != nil {
			return err
		}
	}
	return s.Store.Put(entries...)
}

func (s checkedStore) Delete(key string) error {
	if err := checkKey(key); err != nil {
		return err
	}
	return s.Store.Delete(key)
}

func (s checkedStore) Close() error { return errors.Join(s.Store.Close(), s.lock.Close()) }
