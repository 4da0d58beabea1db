package checkpoint

import (
	"io"

	"github.com/walchan/walchan/internal/disk"
)

// Remains is what an invalid region's file still shows. With it, a caller that
// knows what a body starts with can tell a save that did not finish from damage.
type Remains struct {
	// Head is the start of the body, unchecked.
	Head []byte
	// Stale is true if the trailer is of a save before the valid region's. A save
	// leaves it so until it ends.
	Stale bool
	// Blank is true if the file has no trailer, as a failed save leaves it.
	Blank bool
	// Grown is true if the file was made longer, and its trailer has yet to move.
	Grown bool
}

// Remains looks at a region whose error wraps [ErrInvalid].
func (p *Pair) Remains(r Region) (found Remains, err error) {
	const headSize = 32
	best := p.Regions()[0]
	err = disk.WithContent(p.host.Disk, p.path(r.Name), func(file *io.SectionReader) error {
		if found.Head, err = io.ReadAll(io.NewSectionReader(file, 0, headSize)); err != nil {
			return err
		}
		found.Blank = file.Size() == 0
		for end := file.Size(); end >= minFileSize; end -= disk.PageSize {
			var b [trailerSize]byte
			if _, err := io.ReadFull(io.NewSectionReader(file, end-trailerSize, trailerSize), b[:]); err != nil {
				found.Blank = true
				return ignoreEnd(err) // a live writer has cut the file
			}
			if allZero(b[:]) {
				found.Blank = true
				continue
			}
			t, bad := decodeTrailer(b)
			found.Grown = bad == nil && found.Blank
			found.Stale = bad == nil && best.Err == nil && t.stamp < best.Timestamp.UnixNano()
			break
		}
		return nil
	})
	return found, err
}

func ignoreEnd(err error) error {
	if err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // io.ReadFull returns them bare
		return nil
	}
	return err
}
