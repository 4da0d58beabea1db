package viewstore

import (
	"errors"
	"fmt"
	"io"

	"github.com/walchan/walchan/checkpoint"
	"github.com/walchan/walchan/internal/envelope"
	"github.com/walchan/walchan/replay"
)

// ErrDamaged means that no candidate leads to the view's version.
var ErrDamaged = errors.New("view may have lost changes to damage")

// ChangelogAlone is the last candidate's name.
const ChangelogAlone = "changelog"

// Target is the part of a view that Restore fills.
type Target interface {
	Restore(snapshot io.Reader) error
	Apply(version uint64, change []byte)
}

// Report says how a view was restored.
type Report struct {
	// New is true if the view did not exist. One that did may be empty all the same.
	New bool `json:"new"`
	// Source is the snapshot file used, or "changelog" if none was.
	Source     string              `json:"source"`
	PassedOver []replay.PassedOver `json:"passed_over,omitempty"`
	// Replayed counts the changes applied on top of it, to reach Version.
	Replayed uint64 `json:"replayed"`
	Version  uint64 `json:"version"`
	// Lost counts the changes stepped over, after their loss was accepted.
	Lost uint64 `json:"lost"`
}

// unusable marks the errors for which Restore tries its next candidate. An I/O error
// or a missing key is not one: an older candidate would hide it.
type unusable struct{ error }

// Restore brings a view to a version from the newest snapshot, else the older, else
// the changelog alone. With salvage it steps over changes that are lost.
func (s *Store) Restore(view Target, version uint64, salvage bool) (Report, error) {
	s.saveMu.Lock()
	defer s.saveMu.Unlock()
	if err := s.openSnapshots(); err != nil {
		return Report{}, err
	}
	regions := s.snapshots.Regions()
	var passed []replay.PassedOver
	for _, region := range append(regions[:], checkpoint.Region{Name: ChangelogAlone}) {
		if errors.Is(region.Err, checkpoint.ErrEmpty) || errors.Is(regions[0].Err, checkpoint.ErrMissing) && errors.Is(regions[1].Err, checkpoint.ErrMissing) && region.Err != nil {
			continue // never written
		}
		report, err := s.restoreFrom(region, view, version, salvage)
		if why, ok := errors.AsType[unusable](err); ok {
			if region.Name != ChangelogAlone {
				s.snapshots.Reject(region, why.error)
			}
			passed = append(passed, replay.PassedOver{Name: region.Name, Reason: why.Error()})
			continue
		}
		// A snapshot that is invalid may have been the newer, so say so of it too.
		if err == nil && region.Name == regions[0].Name && errors.Is(regions[1].Err, checkpoint.ErrInvalid) {
			passed = append(passed, replay.PassedOver{Name: regions[1].Name, Reason: regions[1].Err.Error()})
		}
		report.PassedOver = passed
		return report, err
	}
	return Report{}, fmt.Errorf("%w: %v", ErrDamaged, passed)
}

func (s *Store) restoreFrom(region checkpoint.Region, view Target, version uint64, salvage bool) (Report, error) {
	from, err := s.load(region, view)
	if err != nil {
		return Report{}, err
	}
	if from > version && !salvage && !s.opts.ReadOnly { // a live writer's may well be newer
		return Report{}, unusable{fmt.Errorf("it is of version %d, and the log knows only %d", from, version)}
	}
	report := Report{Source: region.Name, Version: max(from, version)}
	changes := s.NewReader(from)
	defer changes.Close()
	var arena replay.Arena
	var size int64
	for {
		arena.Reuse()
		change, err := changes.Next(&arena, version)
		switch gap, isGap := errors.AsType[*replay.GapError](err); {
		case err == nil:
			view.Apply(changes.Version(), change)
			report.Replayed, size = report.Replayed+1, size+int64(len(change))
		case isGap && salvage:
			report.Lost += gap.To - gap.From
		case isGap:
			return Report{}, unusable{fmt.Errorf("the changelog lacks the changes from version %d on", gap.From)}
		case errors.Is(err, io.EOF):
			s.mu.Lock()
			defer s.mu.Unlock()
			s.newest, s.saveSize, s.sinceSave = from, region.Size, size
			return report, nil
		default:
			return Report{}, err
		}
	}
}

// load resets a view to a candidate, and returns that one's version.
func (s *Store) load(region checkpoint.Region, view Target) (version uint64, err error) {
	if region.Name == ChangelogAlone {
		return 0, view.Restore(nil)
	} else if region.Err != nil {
		return 0, unusable{region.Err}
	}
	err = s.snapshots.Load(region, func(body io.Reader) (err error) {
		if version, err = ReadVersion(body); err != nil {
			return unusable{err}
		}
		stream := &watchedReader{Reader: s.opts.Envelope.NewReader(body)}
		if err = view.Restore(stream); err == nil {
			_, err = io.Copy(io.Discard, stream)
		}
		if _, needsKey := errors.AsType[*envelope.KeyError](stream.err); needsKey {
			return stream.err
		} else if err != nil {
			return unusable{err}
		}
		return nil
	})
	if errors.Is(err, checkpoint.ErrInvalid) {
		err = unusable{err}
	}
	return version, err
}

// watchedReader keeps its last error, which a view may not pass on as it is.
type watchedReader struct {
	io.Reader
	err error
}

func (r *watchedReader) Read(b []byte) (n int, err error) {
	if n, err = r.Reader.Read(b); err != nil {
		r.err = err
	}
	return n, err
}
