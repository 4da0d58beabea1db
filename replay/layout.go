package replay

import (
	"math"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/walchan/walchan/wal"
)

// Names within a channel's directory, and within a view's. A pair of regions adds
// ".a" and ".b".
const (
	RegionsName   = "checkpoint"
	ViewsDir      = "views"
	SnapshotsName = "snapshot"
	// RestoringName marks a directory that a restore has not finished filling.
	RestoringName = "restoring"
)

const viewSuffix = ".view"

// Dir returns the view's directory, relative to the channel's. The ID in it keeps a
// dropped view's files from its namesake, whatever case the file system ignores.
func (v *View) Dir() string {
	return filepath.Join(ViewsDir, strconv.FormatUint(v.ID, 10)+"-"+v.Name+viewSuffix)
}

// ChangelogID returns the identity of a view's changelog. It differs from the main
// log's and from every other view's, so that a misplaced segment is foreign.
func ChangelogID(channel wal.ID, view uint64) wal.ID {
	return wal.ID((uint64(channel)+view%(math.MaxUint32-1))%math.MaxUint32 + 1)
}

// ViewID returns the ID in the name of a view's directory.
func ViewID(name string) (id uint64, ok bool) {
	digits, _, _ := strings.Cut(name, "-")
	id, err := strconv.ParseUint(digits, 10, 64)
	return id, err == nil && strings.HasSuffix(name, viewSuffix)
}

// safeName keeps a crafted state from naming a path outside the channel.
func safeName(name string) bool { return !strings.ContainsAny(name, "/\\:\x00") }
