package history

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/walchan/walchan/channel"
)

// Suffix ends the name of an archive's file, which starts with the run's ID.
const Suffix = ".json.gz"

// Limits on an archive. A recorder stays within them by itself.
const (
	// MaxArchiveSize bounds both the file and the JSON in it.
	MaxArchiveSize = 32 << 20
	// MaxDocuments bounds its paths.
	MaxDocuments = 1024

	maxNameLength = 64
	maxPathLength = 200
	maxRunSize    = 16 << 10
)

// The errors of this package, for [errors.Is].
var (
	ErrMalformed = errors.New("not a valid archive")
	ErrVersion   = channel.ErrVersion
	ErrTooLarge  = channel.ErrTooLarge
	ErrInvalid   = channel.ErrInvalid
	ErrClosed    = channel.ErrClosed
)

// Archive maps paths to JSON documents. It has a [Run] at [RunPath].
type Archive map[string]json.RawMessage

// archiveFile is the JSON that gzip, and so a checksum, wraps.
type archiveFile[D any] struct {
	Format    int `json:"format"`
	Documents D   `json:"documents"`
}

const formatVersion = 1

// Run decodes the archive's summary.
func (a Archive) Run() (run Run, err error) {
	if len(a[RunPath]) > maxRunSize {
		return run, fmt.Errorf("%w: the document %q has over %d bytes", ErrTooLarge, RunPath, maxRunSize)
	}
	if err := json.Unmarshal(a[RunPath], &run); err != nil {
		return run, fmt.Errorf("%w: the document %q: %w", ErrMalformed, RunPath, err)
	}
	if !ValidPath(run.ID) || strings.Contains(run.ID, "/") || run.Started.IsZero() || run.Ended.IsZero() {
		return run, fmt.Errorf("%w: the document %q lacks a valid ID, start or end", ErrMalformed, RunPath)
	}
	return run, nil
}

// Write encodes the archive.
func (a Archive) Write(w io.Writer) error {
	zipped := gzip.NewWriter(w)
	return errors.Join(json.NewEncoder(zipped).Encode(archiveFile[Archive]{formatVersion, a}), zipped.Close())
}

// ReadArchive decodes and checks an archive. It reads no further than the limits.
func ReadArchive(r io.Reader) (Archive, error) {
	zipped, err := readBounded(r)
	if err != nil {
		return nil, err
	}
	var plain []byte
	unzip, err := gzip.NewReader(bytes.NewReader(zipped))
	if err == nil {
		plain, err = readBounded(unzip)
	}
	var file archiveFile[json.RawMessage]
	if err == nil {
		err = json.Unmarshal(plain, &file)
	}
	switch {
	case errors.Is(err, ErrTooLarge):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	case file.Format > formatVersion:
		return nil, fmt.Errorf("%w: found %d, and this program reads %d", ErrVersion, file.Format, formatVersion)
	case file.Format != formatVersion:
		return nil, fmt.Errorf("%w: it names no format", ErrMalformed)
	}
	a, err := splitDocuments(file.Documents)
	if err == nil {
		_, err = a.Run()
	}
	if err != nil {
		return nil, err
	}
	return a, nil
}

func readBounded(r io.Reader) ([]byte, error) {
	b, err := io.ReadAll(io.LimitReader(r, MaxArchiveSize+1))
	if len(b) > MaxArchiveSize {
		return nil, fmt.Errorf("%w: an archive may have %d bytes, packed or not", ErrTooLarge, MaxArchiveSize)
	}
	return b, err
}

// splitDocuments goes a key at a time, so that it stops at the limit.
func splitDocuments(object json.RawMessage) (Archive, error) {
	a, d := Archive{}, json.NewDecoder(bytes.NewReader(object))
	if open, _ := d.Token(); open != json.Delim('{') {
		return nil, fmt.Errorf("%w: it has no documents", ErrMalformed)
	}
	for d.More() {
		key, _ := d.Token() // the object is known to be valid JSON
		path, _ := key.(string)
		var document json.RawMessage
		switch err := d.Decode(&document); {
		case err != nil || !ValidPath(path) || a[path] != nil:
			return nil, fmt.Errorf("%w: the path %.80q is invalid, or comes twice", ErrMalformed, path)
		case len(a) == MaxDocuments:
			return nil, fmt.Errorf("%w: an archive may have %d documents", ErrTooLarge, MaxDocuments)
		}
		a[path] = document
	}
	return a, nil
}

// ValidPath reports whether a path may name a document: up to 200 bytes of names
// joined by slashes. A name is 1 to 64 ASCII letters, digits, '_', '-' and '.', and
// does not start with a dot.
func ValidPath(path string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || len(name) > maxNameLength || name[0] == '.' || strings.Trim(name, allowed) != "" {
			return false
		}
	}
	return len(path) <= maxPathLength
}
