package crashsim

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/checkpoint"
	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/replay"
)

// sight is all that can be seen of a channel just opened.
type sight struct {
	channel.Stats
	events  []channel.Event
	unacked map[string][]channel.Event // nil if read-only
	notes   map[string][]byte
	data    map[string]map[string][]byte // of the tables that were opened
}

// look reads the whole channel. It reports false if it could not.
func (u *user) look(withTables bool) (sight, bool) {
	seen := sight{Stats: u.ch.Stats(), notes: map[string][]byte{}, data: map[string]map[string][]byte{}}
	u.consumers, u.tables = map[string]*channel.Consumer{}, map[string]*changelog.Table{}
	if r := u.ch.Recovery(); len(r.Damage) > 0 || len(r.Gaps) > 0 || seen.Lost > 0 {
		u.failf("recovery reports damage, and %d events lost: %+v", seen.Lost, r)
	}
	seen.events = make([]channel.Event, 0, seen.Next-seen.Oldest)
	for e, err := range u.ch.Events(background, channel.AtOldest()) {
		if !u.succeeded(err) {
			return seen, false
		}
		seen.events = append(seen.events, e)
	}
	if !u.opts.ReadOnly {
		seen.unacked = map[string][]channel.Event{}
	}
	for _, stats := range seen.Consumers {
		c := u.consumer(stats.Name)
		if c == nil || !u.opts.ReadOnly && !u.lookAtBacklog(c, &seen) {
			return seen, false
		}
		seen.notes[stats.Name] = c.Note()
	}
	return seen, !withTables || u.lookAtTables(&seen)
}

func (u *user) lookAtBacklog(c *channel.Consumer, seen *sight) bool {
	for c.Available() > 0 {
		b, err := c.Take(newImpatient(), math.MaxInt32)
		if !u.succeeded(err) {
			return false
		}
		seen.unacked[c.Name()] = append(seen.unacked[c.Name()], b.Events...)
		defer func() { u.succeeded(b.Nack()) }()
	}
	return true
}

// difference returns how a sight differs from a state, or "".
func (u *user) difference(seen *sight, s *state) string {
	switch {
	case seen.Next != s.next():
		return fmt.Sprintf("the next offset is not %d", s.next())
	case seen.Sealed != s.sealed || seen.Limits != s.limits:
		return "the settings differ"
	case len(seen.Consumers) != len(s.consumers):
		return "the consumers differ"
	case uint64(len(seen.events)) != seen.Next-seen.Oldest:
		return "events are missing"
	}
	for i := range seen.events {
		if offset := seen.Oldest + uint64(i); !s.events[offset].equal(&seen.events[i]) {
			return fmt.Sprintf("event %d differs", offset)
		}
	}
	for _, stats := range seen.Consumers {
		if d := u.consumerDifference(seen, s, stats); d != "" {
			return "consumer " + stats.Name + " " + d
		}
	}
	if d := u.lossDifference(seen.Oldest, seen.Dropped, s); d != "" {
		return d
	}
	return tableDifference(seen, s)
}

func (u *user) consumerDifference(seen *sight, s *state, stats channel.ConsumerStats) string {
	c, ok := s.consumers[stats.Name]
	want := c.unacked(seen.Oldest, seen.Next)
	switch {
	case !ok:
		return "should not exist"
	case stats.Offset != c.low(seen.Oldest) || stats.Lag != uint64(len(want)):
		return fmt.Sprintf("should be at %d with a lag of %d", c.low(seen.Oldest), len(want))
	case !bytes.Equal(seen.notes[stats.Name], c.note):
		return "has another note"
	case stats.Pending != c.pending && !u.drops(): // to acknowledge a dropped event changes nothing
		return "is wrong about its startpoint"
	case seen.unacked != nil && !slices.EqualFunc(want, seen.unacked[stats.Name], func(offset uint64, got channel.Event) bool {
		return s.events[offset].equal(&got)
	}):
		return "gets other events"
	}
	return ""
}

// lossDifference checks that the events below oldest were free to go.
func (u *user) lossDifference(oldest, dropped uint64, s *state) string {
	least, lastWanted := 0, false
	for _, c := range s.consumers {
		least, lastWanted = max(least, len(c.unacked(0, oldest))), lastWanted || !c.has(oldest-1)
	}
	switch {
	case !u.drops() && (oldest > s.releasable() || dropped > 0):
		return fmt.Sprintf("the events below %d are gone, and only those below %d may be", oldest, s.releasable())
	case dropped < s.dropped+uint64(least) || dropped > oldest:
		return fmt.Sprintf("%d events are counted as dropped, and at least %d were", dropped, s.dropped+uint64(least))
	case oldest == 0 || u.clockJumps || u.metNoSpace():
		return ""
	}
	age, kept := u.Now().Sub(s.events[oldest-1].Time), max(u.options.RetainAge, u.options.MaxAge)
	if age < kept && (u.options.RetainAge > 0 || lastWanted) {
		return fmt.Sprintf("event %d is gone at the age of %v", oldest-1, age)
	}
	return ""
}

// recognise returns the state that the channel has recovered to, or nil.
func (u *user) recognise(withTables bool) (*state, sight) {
	seen, ok := u.look(withTables)
	if !ok {
		return nil, seen
	}
	s, differences := u.ledger.match(func(s *state) string { return u.difference(&seen, s) })
	if s == nil {
		u.failf("recovery yields no allowed prefix: %q\n\tit has offsets %d to %d, %+v and %+v\n\tby %+v",
			differences, seen.Oldest, seen.Next, seen.Consumers, seen.Views, u.ch.Recovery())
	}
	return s, seen
}

// checkRecovered starts the ledger afresh from what was recovered: all of that may
// now be delivered, and nothing past it may return.
func (u *user) checkRecovered() bool {
	// The main line sometimes leaves tables closed, where they decide nothing.
	s, seen := u.recognise(u.depth > 0 || len(u.ledger.allowed()) > 1 || u.rand.IntN(2) == 0)
	if s == nil {
		return false
	}
	u.checkIDs(s, seen.events)
	u.ledger = newLedger(s.with(func(s *state) {
		for name, c := range s.consumers {
			s.ack(name, c.unacked(0, seen.Oldest))
		}
		for _, stats := range seen.Consumers {
			c := s.consumers[stats.Name]
			c.pending = stats.Pending
			s.consumers[stats.Name] = c
		}
		s.dropped = seen.Dropped
	}))
	for _, name := range namesOf(u.tables) {
		u.checkFeed(name)
	}
	u.checkBytes(u.ch.Stats())
	return u.violation == nil
}

// checkReadOnly requires a read-only Open to show an allowed state, and write nothing.
func (u *user) checkReadOnly() {
	opts, writes := u.opts, u.writes
	u.opts.ReadOnly = true
	var err error
	if u.ch, err = channel.Open(dir, u.opts); u.succeeded(err) {
		u.recognise(true)
		u.succeeded(u.ch.Close())
	}
	if u.opts = opts; u.writes != writes {
		u.failf("a read-only channel has written")
	}
}

// checkSound requires a full verification to find no damage after a mere crash. It
// cannot tell every torn save from damage, so one of each pair is excused.
func (u *user) checkSound() {
	report, err := replay.Verify(background, dir, replay.CheckOptions{Host: u.Host()})
	if !u.succeeded(err) {
		return
	}
	torn := map[string]bool{}
	for _, problem := range report.Damage {
		pair := path.Dir(problem.File)
		if torn[pair] || !strings.Contains(problem.Reason, checkpoint.ErrInvalid.Error()) {
			u.failf("verify reports damage: %v", problem)
		}
		torn[pair] = true
	}
}

// checkIDs requires each event to keep its ID, and no other to get it.
func (u *user) checkIDs(s *state, events []channel.Event) {
	for i := range events {
		e, id := s.events[events[i].Offset], events[i].ID()
		if e.id == "" && u.shared.ids[id] == nil {
			e.id, u.shared.ids[id] = id, e
		}
		if e.id != id {
			u.failf("event %d has ID %s, which is another's or not its first, %q", e.Offset, id, e.id)
		}
	}
}

func (u *user) checkBytes(stats channel.Stats) {
	if used := u.Disk.Usage().Bytes; stats.Bytes != used && u.injected == nil {
		u.failf("Stats count %d bytes, and the files have %d", stats.Bytes, used)
	}
}

// checkLive compares the open channel with the ledger. What it shows is committed.
func (u *user) checkLive() {
	stats, head, oldest := u.ch.Stats(), u.ledger.head(), u.oldest()
	u.checkBytes(stats)
	if stats.LastError != "" && u.injected == nil && !u.bounded() {
		u.failf("background work has failed: %s", stats.LastError)
	}
	shown, ok := u.ledger.first(func(s *state) bool { return s.next() == stats.Next })
	if !ok {
		u.failf("Stats show the next offset as %d, where no transaction ends that may be the last committed", stats.Next)
		return
	}
	u.commit(shown.number)
	for _, c := range stats.Consumers {
		if want := head.consumers[c.Name].low(oldest); c.Offset != want {
			u.failf("consumer %s is at %d, and should be at %d", c.Name, c.Offset, want)
		}
	}
	if d := u.lossDifference(oldest, stats.Dropped, head); d != "" {
		u.failf("%s", d)
	}
	for _, name := range namesOf(u.tables) {
		u.checkTable(name)
	}
}

func (u *user) oldest() uint64 {
	oldest, err := u.ch.Resolve(channel.AtOldest())
	u.succeeded(err)
	return oldest
}

// checkDelivered requires events to be the first of some offsets, and committed.
func (u *user) checkDelivered(events []channel.Event, want []uint64) {
	head := u.ledger.head()
	for i := range events {
		if i >= len(want) || !head.events[want[i]].equal(&events[i]) {
			u.failf("offsets %v were delivered, and not the events at %v", offsetsOf(events), want)
			return
		}
		putBy, _ := u.ledger.first(func(s *state) bool { return s.next() > want[i] })
		u.commit(putBy.number)
	}
	u.checkIDs(head, events)
}

// listen takes the channel at its word when it announces offsets as synced. Listening
// afresh forgets the notices from before a seek.
func (u *user) listen() {
	if u.unlisten != nil {
		u.unlisten()
	}
	var err error
	u.unlisten, err = u.ch.Listen(func(n channel.Notice) {
		switch n := n.(type) {
		case channel.GapFound:
			u.failf("a gap is announced: %+v", n)
		case channel.OffsetsSynced:
			e, ok := u.ledger.first(func(s *state) bool { return s.consumers[n.Consumer].low(0) >= n.Offset })
			if ok && !u.drops() {
				u.ledger.markSynced(e.number)
			}
		}
	})
	u.succeeded(err)
}

func (u *user) checkNoPlaintext(fsys disk.FS, dir string) {
	entries, err := fsys.List(dir)
	for _, e := range entries {
		name := path.Join(dir, e.Name)
		if e.IsDir {
			u.checkNoPlaintext(fsys, name)
			continue
		}
		err = errors.Join(err, disk.WithContent(fsys, name, func(file *io.SectionReader) error {
			content, err := io.ReadAll(file)
			if bytes.Contains(content, []byte(marker)) {
				u.failf("%s holds plaintext", name)
			}
			return err
		}))
	}
	u.succeeded(err)
}

func sameData(a, b map[string][]byte) bool { return maps.EqualFunc(a, b, bytes.Equal) }
