package replay

import (
	"fmt"
	"strings"
)

// Report is what [Verify] found. File names are relative to the channel's
// directory, with forward slashes.
type Report struct {
	// Sound is true if Damage is empty.
	Sound  bool      `json:"sound"`
	Damage []Problem `json:"damage"`
	// Lost lists the offsets from Oldest to Next that cannot be read. A repair does
	// not bring them back, so a sound channel may have some.
	Lost []GapError `json:"lost"`
	// TornTail is what a crash left unfinished, if anything. It is not damage.
	TornTail *TornTail `json:"torn_tail,omitempty"`
	// Notes are other findings that are not damage.
	Notes []string `json:"notes"`
	// Live is true if a writer changed the log during the check.
	Live bool `json:"live"`

	Oldest uint64       `json:"oldest"`
	Next   uint64       `json:"next"`
	Views  []ViewReport `json:"views"`

	// The rest count what was checked. All but Events include the views' files.
	Segments int    `json:"segments"`
	Frames   int    `json:"frames"`
	Events   uint64 `json:"events"`
	Bytes    int64  `json:"bytes"`
}

// ViewReport describes one view.
type ViewReport struct {
	Name    string `json:"name"`
	Version uint64 `json:"version"`
	// Lost counts the changes that restoring it would lack, even after a repair.
	Lost uint64 `json:"lost"`
	// NeedsAccepting is true if it has, or may have, lost changes, and no repair has
	// accepted that yet.
	NeedsAccepting bool `json:"needs_accepting"`
}

// TornTail is the frames that the next Open will cut. None was known to be synced.
type TornTail struct {
	File   string `json:"file"`
	Byte   int64  `json:"byte"`
	Frames int    `json:"frames"`
}

// ProblemKind says what is damaged.
type ProblemKind string

// The kinds of problem.
const (
	BadFrames   ProblemKind = "frames" // or the segments that held them are missing
	BadHeader   ProblemKind = "header" // of a segment, or its size
	BadRegion   ProblemKind = "region"
	BadSnapshot ProblemKind = "snapshot"
	BadView     ProblemKind = "view" // it cannot be restored as it is
)

// Problem is one piece of damage.
type Problem struct {
	Kind ProblemKind `json:"kind"`
	// File has a * for the part of a missing segment's name that is not known.
	File   string `json:"file"`
	Byte   int64  `json:"byte"`
	View   string `json:"view,omitempty"`
	Reason string `json:"reason"`
	// Lost is the kept offsets that it has cost or, with View, the versions.
	Lost *GapError `json:"lost,omitempty"`
}

func (p Problem) String() string {
	var b strings.Builder
	b.WriteString(p.File)
	if p.Kind == BadFrames || p.Kind == BadHeader {
		fmt.Fprintf(&b, " at byte %d", p.Byte)
	}
	b.WriteString(": " + p.Reason)
	switch {
	case p.Lost != nil && p.View != "":
		fmt.Fprintf(&b, "; changes %d to %d are lost", p.Lost.From+1, p.Lost.To)
	case p.Lost != nil:
		fmt.Fprintf(&b, "; offsets %d to %d are lost", p.Lost.From, p.Lost.To-1)
	}
	return b.String()
}

// place identifies a problem from one look to the next.
type place struct {
	kind ProblemKind
	file string
	at   int64
}

func (p Problem) place() place { return place{p.Kind, p.File, p.Byte} }

// Progress says how far a stage of long work has come, in bytes. The stages are
// "verify", "copy" and "repair". A stage may start again.
type Progress struct {
	Stage string `json:"stage"`
	Done  int64  `json:"done"`
	Total int64  `json:"total"`
}
