package checkpoint

import (
	"errors"
	"fmt"

	"github.com/walchan/walchan/internal/disk"
)

// Why a region cannot be used; see [Region].
var (
	ErrMissing = errors.New("checkpoint: region is missing")
	ErrEmpty   = errors.New("checkpoint: region was never saved to")
	ErrInvalid = errors.New("checkpoint: region is invalid")
)

// Why a call is refused.
var (
	ErrVersion  = errors.New("checkpoint: unknown format version")
	ErrName     = errors.New("checkpoint: name is not a plain file name")
	ErrReadOnly = errors.New("checkpoint: pair is read-only")
	ErrNoSpace  = disk.ErrNoSpace
)

var (
	errChecksum   = invalid("the body does not match its checksum")
	errShortened  = invalid("the file was shortened")
	errResized    = invalid("the file changed size")
	errUnfinished = invalid("a write to it did not finish")
)

func invalid(reason string) error { return fmt.Errorf("%w: %s", ErrInvalid, reason) }
