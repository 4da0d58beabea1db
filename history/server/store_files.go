package server

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// fileStore keeps the key "a/B" in the file "d-a/f-+b". The marks let "a" and "a/b"
// both exist, and keep names apart, and legal, on every file system.
//
// It does not sync: a fetcher checks each value, and imports again what is wrong.
type fileStore struct {
	mu   sync.RWMutex // Windows cannot replace a file that is being read
	root *os.Root     // not even a symbolic link leads out of it
}

const (
	dirMark  = "d-"
	fileMark = "f-"
	partName = "part"
)

func openFiles(dir string) (Store, error) {
	dir = filepath.Join(dir, "history.files")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	return &fileStore{root: root}, err
}

func escapeName(name string) string {
	var b strings.Builder
	for _, r := range name {
		switch {
		case r == '.':
			b.WriteByte('=')
		case unicode.IsUpper(r):
			b.WriteString("+" + string(unicode.ToLower(r)))
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

func unescapeName(escaped string) string {
	parts := strings.Split(strings.ReplaceAll(escaped, "=", "."), "+")
	for i, part := range parts[1:] {
		first := min(len(part), 1)
		parts[i+1] = strings.ToUpper(part[:first]) + part[first:]
	}
	return strings.Join(parts, "")
}

// locate returns the directory of a key or a prefix, and its last name.
func locate(key string) (dir, last string) {
	names := strings.Split(key, "/")
	dir = "."
	for _, name := range names[:len(names)-1] {
		dir = path.Join(dir, dirMark+escapeName(name))
	}
	return dir, names[len(names)-1]
}

func fileOf(key string) string {
	dir, last := locate(key)
	return path.Join(dir, fileMark+escapeName(last))
}

func (s *fileStore) Get(key string) ([]byte, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	value, err := s.root.ReadFile(fileOf(key))
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s: %w", key, ErrNotFound)
	}
	return value, err
}

func (s *fileStore) Put(entries ...Entry) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	made := ""
	for _, e := range entries {
		file := fileOf(e.Key)
		err := s.root.WriteFile(partName, e.Value, 0o600)
		if dir := path.Dir(file); err == nil && dir != made {
			made, err = dir, s.root.MkdirAll(dir, 0o700)
		}
		if err == nil {
			err = s.root.Rename(partName, file)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *fileStore) Delete(key string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.remove(key)
}

// remove also removes the directories that it leaves empty.
func (s *fileStore) remove(key string) error {
	file := fileOf(key)
	if err := s.root.Remove(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for dir := path.Dir(file); dir != "." && s.root.Remove(dir) == nil; {
		dir = path.Dir(dir)
	}
	return nil
}

func (s *fileStore) List(prefix string) ([]string, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	keys, err := s.collect(nil, prefix)
	slices.Sort(keys)
	return keys, err
}

func (s *fileStore) collect(keys []string, prefix string) ([]string, error) {
	if possible := checkKey(prefix) == nil || checkKey(prefix+"x") == nil; !possible {
		return keys, nil
	}
	dir, last := locate(prefix)
	entries, err := fs.ReadDir(s.root.FS(), dir)
	if errors.Is(err, fs.ErrNotExist) {
		return keys, nil
	}
	for i := 0; i < len(entries) && err == nil; i++ {
		mark, escaped, _ := strings.Cut(entries[i].Name(), "-")
		name := unescapeName(escaped)
		switch key := prefix[:len(prefix)-len(last)] + name; {
		case !strings.HasPrefix(name, last) || checkKey(key) != nil:
		case mark+"-" == fileMark:
			keys = append(keys, key)
		case mark+"-" == dirMark:
			keys, err = s.collect(keys, key+"/")
		}
	}
	return keys, err
}

func (s *fileStore) DeletePrefix(prefix string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	keys, err := s.collect(nil, prefix)
	for i := 0; i < len(keys) && err == nil; i++ {
		err = s.remove(keys[i])
	}
	return err
}

func (s *fileStore) Close() error { return s.root.Close() }
