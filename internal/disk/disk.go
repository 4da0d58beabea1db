// Package disk is the one door to the operating system's files, so that a
// simulated disk can run the production code.
//
// Nothing done here survives a power cut until it is synced: a file's bytes and
// size by [File.Sync] or [Mapping.Sync], its name by [FS.SyncDir].
package disk

import (
	"errors"
	"io"
)

// PageSize is the unit in which files are sized. It need not be the system's.
const PageSize = 4096

// Every implementation reports these conditions with these errors, and a missing
// or existing file with [io/fs.ErrNotExist] and [io/fs.ErrExist].
var (
	ErrNoSpace = errors.New("no space left")
	ErrLocked  = errors.New("directory is locked by another open channel or log")
	ErrFault   = errors.New("mapped file was shortened, removed or cannot be paged in")
)

// Mode says how to open a file.
type Mode uint8

// The modes of [FS.Open].
const (
	ReadOnly  Mode = iota
	ReadWrite      // the file must exist
	Create         // the file must not exist; it is private, and overwritten in place where that is a choice
)

// Advice is a hint for [File.Advise]. A store to a mapping dirties the whole
// cached unit (folio) around it, and a unit is as large as the write or the
// readahead that made it, so the cache's shape decides what a commit costs.
type Advice uint8

// The hints.
const (
	NoReadahead Advice = iota // reads through this File cache single pages
	Evict                     // forget the file's clean pages
)

// Entry is one name in a directory.
type Entry struct {
	Name  string
	IsDir bool
}

// Space describes a volume, in bytes.
type Space struct {
	Free  int64 // available to this process without privileges
	Total int64
}

// FS is a file system. It is safe for concurrent use.
type FS interface {
	// Mkdir creates one private directory.
	Mkdir(dir string) error
	// List returns a directory's entries, sorted by name.
	List(dir string) ([]Entry, error)
	Open(path string, mode Mode) (File, error)
	// Size returns a file's length without opening it.
	Size(path string) (int64, error)
	// Rename and Remove work on a file that is open, but not on one that is mapped.
	Rename(from, to string) error
	Remove(path string) error
	SyncDir(dir string) error
	// Lock creates path if need be and locks it against every other Lock, in this
	// process too, until Close or the end of the process.
	Lock(path string) (io.Closer, error)
	Space(dir string) (Space, error)
}

// File is an open file. Its reads see the stores to its mappings at once.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	// Allocate grows the file to at least size, and backs all of it with blocks so
	// that overwriting needs no free space. After an error the size is unknown.
	Allocate(size int64) error
	Truncate(size int64) error
	// Sync makes the file's bytes and size durable. After an error the pages that
	// it should have written count as clean, so a retry proves nothing.
	Sync() error
	// Advise is a hint about the page cache. It changes no byte.
	Advise(Advice)
	// Map maps the first size bytes for writing. The file must outlive the mapping.
	Map(size int) (Mapping, error)
}

// Mapping is a file in memory.
type Mapping interface {
	// Bytes may be touched only under [Guard], and only until Close.
	Bytes() []byte
	// Populate is a hint that the range is about to be stored to.
	Populate(from, to int)
	// Sync is [File.Sync] for a range, which need not be aligned.
	Sync(from, to int) error
	io.Closer
}
