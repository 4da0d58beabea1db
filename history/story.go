package history

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/walchan/walchan/channel"
)

// These keep an archive within [MaxArchiveSize], however long the run.
const (
	maxSamples = 512
	maxListed  = 256 // of saves, of incidents, and of a recovery's damage
	maxText    = 1 << 10
)

// story is what is known of a run so far.
type story struct {
	run         Run
	recovery    channel.Recovery
	first, last channel.Stats
	checkpoints []Save
	snapshots   []Save
	incidents   []Incident
	user        Archive
	userBytes   int

	samples []Sample
	stride  int // how many looks each sample stands for
	looks   int // that the last sample stands for so far
}

func newStory(run Run, recovery channel.Recovery, stats channel.Stats) *story {
	for _, gap := range recovery.Gaps {
		stats.Lost -= min(gap.To-gap.From, stats.Lost) // so that they count as this run's
	}
	recovery.Damage = recovery.Damage[:min(len(recovery.Damage), maxListed)]
	recovery.Gaps = recovery.Gaps[:min(len(recovery.Gaps), maxListed)]
	return &story{
		run: run, recovery: recovery, first: stats, user: Archive{}, stride: 1, looks: 1,
		checkpoints: []Save{}, snapshots: []Save{}, incidents: []Incident{},
	}
}

// look adds a sample. A full list is halved, and fills half as fast from then on, so
// it always spans the whole run evenly. The first sample stays as it is.
func (s *story) look(now time.Time, stats channel.Stats) {
	stats.LastError = clip(stats.LastError)
	s.last = stats
	r := &s.run
	r.Ended, r.Put, r.PeakDepth = now, stats.Next-s.first.Next, max(r.PeakDepth, stats.Depth)
	r.Checkpoints, r.Lost, r.Dropped = stats.Checkpoints, stats.Lost-s.first.Lost, stats.Dropped-s.first.Dropped

	sample := NewSample(now, stats)
	if n := len(s.samples); s.looks < s.stride {
		sample.absorb(s.samples[n-1])
		s.samples[n-1] = sample
		s.looks++
		return
	}
	if len(s.samples) == maxSamples+1 {
		for i := 1; i <= maxSamples/2; i++ {
			s.samples[2*i].absorb(s.samples[2*i-1])
			s.samples[i] = s.samples[2*i]
		}
		s.samples, s.stride = s.samples[:maxSamples/2+1], 2*s.stride
	}
	s.samples, s.looks = append(s.samples, sample), 1
}

// hear notes a notice, and reports whether it was an incident.
func (s *story) hear(now time.Time, notice channel.Notice) bool {
	before := s.run.Incidents
	switch n := notice.(type) {
	case channel.Checkpointed:
		s.saved(&s.checkpoints, Save{Time: now, Size: n.Size, Duration: n.Duration}, n.Err)
	case channel.Snapshotted:
		s.saved(&s.snapshots, Save{Time: now, View: n.View, Size: n.Size, Duration: n.Duration}, n.Err)
	case channel.GapFound:
		s.incident(Incident{Time: now, Kind: Gap, From: n.From, To: n.To, Count: n.To - n.From})
	case channel.Dropped:
		s.incident(Incident{Time: now, Kind: Drop, From: n.From, To: n.To, Count: n.Count})
	case channel.Missed:
		s.incident(Incident{Time: now, Kind: Missed, Count: n.Count})
	case channel.Failed:
		s.run.Errors++
		s.incident(Incident{Time: now, Kind: Error, Count: 1, Message: clip(n.Err.Error())})
	}
	return s.run.Incidents > before
}

func (s *story) saved(list *[]Save, save Save, err error) {
	if err != nil {
		save.Error = clip(err.Error())
	}
	if *list = append(*list, save); len(*list) > maxListed {
		*list = (*list)[1:]
	}
}

// incident keeps the first half of a full list, since the first trouble tends to be
// the cause of the rest. One that carries on from the last is joined to it.
func (s *story) incident(next Incident) {
	if n := len(s.incidents); n > 0 {
		if last := &s.incidents[n-1]; last.Kind == next.Kind && last.Message == next.Message && last.To == next.From {
			last.To, last.Count = next.To, last.Count+next.Count
			return
		}
	}
	s.run.Incidents++
	if s.incidents = append(s.incidents, next); len(s.incidents) > maxListed {
		s.incidents = slices.Delete(s.incidents, maxListed/2, maxListed/2+1)
	}
}

func (s *story) archive(outcome Outcome) (Archive, error) {
	run, a := s.run, maps.Clone(s.user)
	run.Outcome = outcome
	for path, document := range map[string]any{
		RunPath: run, RecoveryPath: s.recovery, SamplesPath: s.samples, StatsPath: s.last,
		CheckpointsPath: s.checkpoints, SnapshotsPath: s.snapshots, IncidentsPath: s.incidents,
	} {
		var err error
		if a[path], err = json.Marshal(document); err != nil {
			return nil, err
		}
	}
	return a, nil
}

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "…"
}
