package wal

import (
	"errors"
	"fmt"

	"github.com/walchan/walchan/internal/disk"
)

// The errors of this package, for [errors.Is].
var (
	ErrClosed   = errors.New("already closed")
	ErrTooLarge = errors.New("too large")
	ErrInvalid  = errors.New("invalid argument")
	ErrVersion  = errors.New("format version is newer than this program")
	ErrForeign  = errors.New("directory holds files of more than one log")
	ErrTrimmed  = errors.New("position was trimmed from the log")
	ErrNotReady = errors.New("no room is prepared for the frame")
	ErrFailed   = errors.New("writes are refused until the log is reopened")
	ErrLocked   = disk.ErrLocked
	ErrNoSpace  = disk.ErrNoSpace
	ErrFault    = disk.ErrFault
)

// DamageError reports synced bytes that no longer hold good frames.
type DamageError struct {
	From   Position `json:"from"` // half open
	To     Position `json:"to"`
	File   string   `json:"file"` // the segment that holds From; empty if it is missing
	Byte   int64    `json:"byte"` // where From lies in File
	Reason string   `json:"reason"`
}

func (e *DamageError) Error() string {
	if e.File == "" {
		return fmt.Sprintf("damage at position %d: %s", e.From, e.Reason)
	}
	return fmt.Sprintf("damage in %s at byte %d: %s", e.File, e.Byte, e.Reason)
}
