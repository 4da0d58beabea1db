package fuzz

import (
	"bytes"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/sim"
	"github.com/walchan/walchan/replay"
)

// An edit is five bytes: a file, one of these, a place, and a value.
const (
	xorByte = iota
	xorByteFromEnd
	zeroSector
	shorten
	remove
	copyOfAnother
	editKinds

	editSize, maxEdits = 5, 16
)

func (all files) mutate(edits []byte, fix bool) files {
	names, mutated := all.names(), maps.Clone(all)
	for edit := range slices.Chunk(edits[:min(len(edits)/editSize, maxEdits)*editSize], editSize) {
		name, place, value := names[int(edit[0])%len(names)], int(le.Uint16(edit[2:])), edit[4]
		b := bytes.Clone(mutated[name])
		if len(b) <= headerSize {
			continue
		}
		// Most of a file is zeros that nothing reads.
		used := min(len(bytes.TrimRight(b[:len(b)-headerSize], "\x00"))+headerSize, len(b))
		switch edit[1] % editKinds {
		case xorByte:
			b[place%used] ^= value
		case xorByteFromEnd:
			b[len(b)-1-place%headerSize] ^= value
		case zeroSector:
			clear(b[place%used&^511 : min(place%used&^511+512, len(b))])
		case shorten:
			b = b[:place%len(b)]
		case remove:
			delete(mutated, name)
			continue
		case copyOfAnother:
			b = bytes.Clone(all[names[int(value)%len(names)]])
		}
		if fix && strings.HasSuffix(name, ".seg") {
			fixHeaders(b)
			fixFrames(b)
		} else if fix {
			fixRegion(b)
		}
		mutated[name] = b
	}
	return mutated
}

// transactions returns the payloads that a reader could find in the main log's files.
func (all files) transactions() (payloads [][]byte) {
	for name, content := range all {
		if !strings.HasSuffix(name, ".seg") || strings.HasPrefix(name, replay.ViewsDir) {
			continue
		}
		for at := headerSize; at+frameHeader <= len(content); at += 8 {
			if rest := content[at+frameHeader:]; content[at] == 0xF9 && uint64(le.Uint32(content[at+8:])) <= uint64(len(rest)) {
				payloads = append(payloads, rest[:le.Uint32(content[at+8:])])
			}
		}
	}
	return payloads
}

// forges reports whether a frame that is not genuine claims to end just past an offset.
func (all files) forges(offset uint64, genuine [][]byte) bool {
	for _, payload := range all.transactions() {
		if tx, err := replay.DecodeTx(payload); err == nil && !slices.ContainsFunc(genuine, func(b []byte) bool { return bytes.Equal(b, payload) }) {
			if tx.End() == offset+1 {
				return true
			}
		}
	}
	return false
}

func openChannel(m *sim.Machine, readOnly bool) (*channel.Channel, error) {
	return channel.Open("/"+dir, channel.Options{Host: m.Host(), ReadOnly: readOnly, Keys: goldenKeys, SegmentSize: page, WhenFull: channel.Fail})
}

func isAny(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// readChannel requires each kept offset to be an event or in a gap, in order.
func readChannel(t *testing.T, ch *channel.Channel) map[uint64]channel.Event {
	events, stats := map[uint64]channel.Event{}, ch.Stats()
	next := stats.Oldest
	for e, err := range ch.Events(t.Context(), channel.AtOldest()) {
		gap, isGap := errors.AsType[*channel.GapError](err)
		_, lacksKey := errors.AsType[*channel.KeyError](err)
		switch {
		case err == nil && e.Offset == next:
			events[next], next = e, next+1
		case isGap && gap.From == next && gap.To > next:
			next = gap.To
		case lacksKey || errors.Is(err, channel.ErrVersion):
			return events
		default:
			t.Fatalf("at offset %d: %+v, %v", next, e, err)
		}
	}
	if next != stats.Next {
		t.Fatalf("the events end at %d, and stats say %d", next, stats.Next)
	}
	return events
}

// FuzzOpen edits the golden channel. Unless it also puts the checksums right, all that
// is read must be what was stored. Either way a channel that opens must go on working.
func FuzzOpen(f *testing.F) {
	all := golden(f)
	ch, err := openChannel(all.boot(f), true)
	must(f, err)
	stored := map[uint64]channel.Event{}
	for e, err := range ch.Events(f.Context(), channel.AtOldest()) {
		must(f, err)
		stored[e.Offset] = e
	}
	must(f, ch.Close())
	// Where an edit makes the tear look like damage, the frame after it is kept.
	pastTear := stored[11]
	pastTear.Offset, pastTear.Body = 13, []byte("whole, but past the tear")
	stored[13] = pastTear
	for file := range len(all) {
		for kind := range editKinds {
			f.Add([]byte{byte(file), byte(kind), 90, 0, 1}, kind == xorByte)
		}
	}
	genuine := all.transactions()
	f.Fuzz(func(t *testing.T, edits []byte, fix bool) {
		if !fix { // a compressed frame with a good checksum may claim up to MaxEncodedSize
			limitAllocation(t, 64<<20)
		}
		mutated := all.mutate(edits, fix)
		m, genuine := mutated.boot(t), genuine
		for _, region := range []string{"checkpoint.a", "checkpoint.b"} {
			if fix && !bytes.Equal(mutated[region], all[region]) {
				genuine = nil // a forged checkpoint can disown any frame
			}
		}
		for _, readOnly := range []bool{true, false} {
			ch, err := openChannel(m, readOnly)
			if isAny(err, channel.ErrUnrecoverable, channel.ErrNotFound, channel.ErrForeign) || fix && errors.Is(err, channel.ErrVersion) {
				return
			}
			must(t, err)
			for offset, e := range readChannel(t, ch) {
				if !fix && !reflect.DeepEqual(e, stored[offset]) {
					t.Fatalf("read %+v, and stored %+v", e, stored[offset])
				}
			}
			readTable(t, ch, fix)
			// A forged frame with a good checksum hides a later one whose offset it could have had.
			if !readOnly && (!fix || !mutated.forges(ch.Stats().Next, genuine)) {
				carryOn(t, m, ch, fix)
			}
			if err := ch.Close(); !fix {
				must(t, err)
			}
		}
		if use := m.Disk.Usage(); use.Open+use.Mapped > 0 {
			t.Fatalf("after Close: %+v", use)
		}
	})
}

// readTable requires a table that opens to be as it was at some version.
func readTable(t *testing.T, ch *channel.Channel, fix bool) {
	table, err := changelog.OpenTable(ch, "counts")
	if fix || isAny(err, channel.ErrViewDamaged, channel.ErrNotFound) {
		return
	}
	must(t, err)
	var entries string
	for key, value := range table.Range(nil, nil) {
		entries += string(key) + string(value)
	}
	history := map[uint64]string{0: "", 2: "a1b2", 3: "a3b2", 5: "a3c4"}
	if want, ok := history[table.Copy().Version()]; !ok || entries != want {
		t.Fatalf("at version %d the table holds %q", table.Copy().Version(), entries)
	}
}

// carryOn puts an event, which must then survive a crash and reach every consumer.
func carryOn(t *testing.T, m *sim.Machine, ch *channel.Channel, fix bool) {
	added := []byte("added")
	offset, err := ch.Put(t.Context(), channel.Event{Body: added})
	if fix && isAny(err, channel.ErrSealed, channel.ErrFull, channel.ErrTooLarge) {
		return
	}
	must(t, err)
	m = sim.NewMachine(m.Disk.Kill(2), 2)
	ch, err = openChannel(m, false)
	must(t, err)
	defer ch.Close() //nolint:errcheck // the first channel's Close is checked
	if e, err := ch.Event(offset); err != nil || !bytes.Equal(e.Body, added) {
		t.Fatalf("after a crash, offset %d holds %q: %v", offset, e.Body, err)
	}
	for _, stats := range ch.Stats().Consumers {
		c, err := ch.Consumer(stats.Name, channel.ConsumerOptions{MustExist: true})
		if fix && errors.Is(err, channel.ErrInvalid) {
			continue
		}
		must(t, err)
		if last, ok := drain(t, c); ok && last != offset || !ok && !fix {
			t.Fatalf("%s got as far as offset %d, and not %d", stats.Name, last, offset)
		}
	}
	must(t, m.Advance(time.Minute))
}

// drain returns the last offset delivered, and false if a frame asks for another key.
func drain(t *testing.T, c *channel.Consumer) (last uint64, ok bool) {
	for left := c.Available(); left > 0; left = c.Available() {
		batch, err := c.Take(t.Context(), 100)
		if _, lacksKey := errors.AsType[*channel.KeyError](err); lacksKey || errors.Is(err, channel.ErrVersion) {
			return last, false
		} else if _, gap := errors.AsType[*channel.GapError](err); !gap {
			must(t, err)
			last = batch.Events[len(batch.Events)-1].Offset
			must(t, batch.Ack())
		}
		if c.Available() >= left {
			t.Fatalf("Take made no progress: %v", err)
		}
	}
	return last, true
}
