package checkpoint

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"

	"github.com/walchan/walchan/internal/disk"
)

// bufferSize bounds the memory that a body of any length takes.
const bufferSize = 64 << 10

// Load streams a region's body to read, which need not consume all of it.
//
// The body is verified again as it passes, since a live writer may have
// overwritten it, so trust what read saw only if Load returns nil. A mismatch
// wraps [ErrInvalid] and rejects the region. It, or an I/O error, is returned in
// place of any error from read, which it may well have caused.
func (p *Pair) Load(r Region, read func(io.Reader) error) error {
	if r.Err != nil {
		return r.Err
	}
	var readErr error
	f, err := p.host.Disk.Open(p.path(r.Name), disk.ReadOnly)
	if err == nil {
		defer closeQuietly(f)
		body := newBodyReader(f, r.trailer())
		readErr = read(body)
		err = drain(body)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = invalid("the file was removed")
	}
	if errors.Is(err, ErrInvalid) {
		p.Reject(r, err)
	}
	if err != nil {
		return fmt.Errorf("load %s: %w", r.Name, err)
	}
	return readErr
}

// LoadBytes returns the body of the newest valid region. If there is none, the
// error is [ErrMissing] where nothing was ever saved, and otherwise says what is
// wrong with the regions: a torn first save looks just like a damaged one.
// [Pair.Regions] tells whether a region was passed over.
func (p *Pair) LoadBytes() ([]byte, error) {
	var faults []error
	for _, r := range p.Regions() {
		var body []byte
		err := p.Load(r, func(from io.Reader) (err error) {
			body, err = io.ReadAll(from)
			return err
		})
		switch {
		case err == nil:
			return body, nil
		case r.Err == nil && !errors.Is(err, ErrInvalid):
			return nil, err
		case !errors.Is(err, ErrMissing) && !errors.Is(err, ErrEmpty):
			faults = append(faults, fmt.Errorf("%s: %w", r.Name, err))
		}
	}
	if faults == nil {
		return nil, ErrMissing
	}
	return nil, errors.Join(faults...)
}

// inspect fills in a slot from its file. Damage goes into the slot, not the result.
func (p *Pair) inspect(s *slot) error {
	*s = slot{Region: Region{Name: s.Name, Err: ErrMissing}}
	f, err := p.host.Disk.Open(p.path(s.Name), disk.ReadOnly)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	defer closeQuietly(f)
	if s.fileSize, err = f.Size(); err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	t, err := readTrailer(f, s.fileSize)
	if err == nil {
		p.lastStamp = max(p.lastStamp, t.stamp)
		err = drain(newBodyReader(f, t))
	}
	switch {
	case err == nil:
		s.Region = validRegion(s.Name, t)
	case errors.Is(err, ErrInvalid), errors.Is(err, ErrEmpty):
		s.Err = err
	default:
		return fmt.Errorf("read %s: %w", p.path(s.Name), err)
	}
	return nil
}

func readTrailer(f disk.File, fileSize int64) (trailer, error) {
	var b [trailerSize]byte
	if fileSize < trailerSize {
		return trailer{}, errShortened
	}
	if err := readAt(f, b[:], fileSize-trailerSize); err != nil {
		return trailer{}, err
	}
	if allZero(b[:]) && fileSize >= minFileSize {
		// A body without its trailer is damage or a torn save, not a new file.
		var first [disk.PageSize]byte
		if err := readAt(f, first[:], 0); err != nil {
			return trailer{}, err
		}
		if allZero(first[:]) {
			return trailer{}, ErrEmpty
		}
	}
	t, err := decodeTrailer(b)
	if err == nil && (t.length < 0 || t.length > room(fileSize)) {
		return trailer{}, invalid("the body is longer than the file")
	}
	return t, err
}

func allZero(b []byte) bool { return !slices.ContainsFunc(b, func(c byte) bool { return c != 0 }) }

// readAt fills b. A file that ends too soon is damage; any other failure is not.
func readAt(f disk.File, b []byte, at int64) error {
	n, err := f.ReadAt(b, at)
	switch {
	case n == len(b):
		return nil
	case errors.Is(err, io.EOF):
		return errShortened
	}
	return err
}

// bodyReader reads a body, and ends in io.EOF only if its checksum matched.
type bodyReader struct {
	file disk.File
	want trailer
	seen trailer
	err  error // once set, final
}

func newBodyReader(f disk.File, t trailer) *bufio.Reader {
	return bufio.NewReaderSize(&bodyReader{file: f, want: t}, int(min(t.length, bufferSize)))
}

func (r *bodyReader) Read(b []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	b = b[:min(int64(len(b)), r.want.length-r.seen.length)]
	if r.err = readAt(r.file, b, r.seen.length); r.err != nil {
		return 0, r.err
	}
	r.seen.add(b)
	if r.seen.length == r.want.length {
		if r.seen.sum != r.want.sum {
			r.err = errChecksum
			return 0, r.err
		}
		r.err = io.EOF
	}
	return len(b), nil
}

// drain reads the rest of a body for the sake of its checksum.
func drain(body *bufio.Reader) error {
	for {
		if _, err := body.Discard(bufferSize); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// add extends the body that t describes.
func (t *trailer) add(b []byte) {
	t.length += int64(len(b))
	t.sum = crc32.Update(t.sum, castagnoli, b)
}

// closeQuietly closes a file that was only read, or whose sync has already given
// the verdict on what was written.
func closeQuietly(f io.Closer) { _ = f.Close() }
