package faults

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
)

const goldenDir = "../../testdata/v1"

var (
	writeGolden = flag.String("write-golden", "", "write a golden channel into this new `directory`")
	goldenKeys  = []channel.Key{{ID: 7, Secret: [32]byte([]byte("a key for tests, and no secret!!"))}}
)

// goldenEvents are offset, ID, minute, key, headers and body.
var goldenEvents = []string{
	`2 ac8a366dce7e87d9-2 00:00 "" [] "plain"`,
	`3 ac8a366dce7e87d9-3 00:00 "" [] ""`,
	`4 ac8a366dce7e87d9-4 00:00 "host-1" [level="warn" level="" raw="\x00\xff"] "\x00\xf9\xffnot UTF-8"`,
	`5 ac8a366dce7e87d9-5 00:01 "" [] "` + strings.Repeat("longer than a segment ", 200) + `"`,
	`6 e37def6894a9b8dc-6 00:02 "" [] "` + strings.Repeat("s2 ", 100) + `"`,
	`7 1258fdc0c30e842c-7 00:03 "" [] "` + strings.Repeat("zstd ", 100) + `"`,
	`8 970e0f67cb28ebe3-8 00:04 "" [] "` + strings.Repeat("zstd and AES ", 100) + `"`,
	`9 970e0f67cb28ebe3-9 00:04 "" [] "AES"`,
	`10 970e0f67cb28ebe3-10 00:05 "" [] "after the checkpoint"`,
	`11 970e0f67cb28ebe3-11 00:05 "" [] "not synced, but whole"`,
}

func describe(e channel.Event) string {
	var headers []string
	for _, h := range e.Headers {
		headers = append(headers, fmt.Sprintf("%s=%q", h.Name, h.Value))
	}
	return fmt.Sprintf("%d %s %s %q %v %q", e.Offset, e.ID(), e.Time.UTC().Format("15:04"), e.Key, headers, e.Body)
}

func wantLines(t *testing.T, what string, lines []string, want ...string) {
	t.Helper()
	if !slices.Equal(lines, want) {
		t.Fatalf("%s:\n%.150q\nwant:\n%.150q", what, lines, want)
	}
}

// Every later release must pass this test with these files. Change neither.
func TestGoldenVersion1OpensWhole(t *testing.T) {
	t.Parallel()
	golden := readImage(t, goldenDir)
	for name, c := range map[string]struct {
		im       image
		readOnly bool
		replayed int
	}{
		"read-only":         {golden, true, 3},
		"writable":          {golden, false, 3},
		"from the segments": {golden.edit(regionA, deleted).edit(regionB, deleted), false, 26},
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t, c.im.write(t), still(channel.Options{Keys: goldenKeys, ReadOnly: c.readOnly}))
			if r := s.Recovery(); r.Replayed != c.replayed || r.Cut != 2 || len(r.Damage) > 0 {
				t.Errorf("recovery is %+v", r)
			}
			wantGoldenState(t, s)
			if c.readOnly {
				golden.wantAllOf(t, s.Dir())
				return
			}
			s.close()
			s = open(t, s.Dir(), still(channel.Options{Keys: goldenKeys}))
			wantGoldenState(t, s)
			wantGoldenDeliveries(t, s)
		})
	}
}

func wantGoldenState(t *testing.T, s *subject) {
	var events, consumers, entries, changes []string
	for e, err := range s.Events(s.ctx, channel.AtOldest()) {
		must(t, err)
		events = append(events, describe(e))
	}
	wantLines(t, "events", events, goldenEvents...)

	stats := s.Stats()
	limits := channel.Limits{MaxBytes: 1 << 30, MaxEvents: 1000, MinFree: channel.Off, RetainBytes: 1 << 20}
	if stats.ID != "9e416f1a" || stats.Oldest != 2 || stats.Next != 12 || stats.Dropped != 2 || stats.Lost != 0 || stats.Limits != limits {
		t.Fatalf("stats are %+v", stats)
	}
	for _, c := range stats.Consumers {
		consumers = append(consumers, fmt.Sprintf("%s at %d, lag %d, pending %t, note %q", c.Name, c.Offset, c.Lag, c.Pending, s.consumer(c.Name).Note()))
	}
	wantLines(t, "consumers", consumers,
		`in-order at 10, lag 2, pending false, note "a note"`,
		`out-of-order at 2, lag 7, pending false, note ""`,
		`sought at 5, lag 7, pending true, note ""`)

	table, err := changelog.OpenTable(s.Channel, "counts")
	must(t, err)
	for key, value := range table.Range(nil, nil) {
		entries = append(entries, fmt.Sprintf("%s=%s", key, value))
	}
	wantLines(t, "the table", entries, "a=3", "c=4")
	for c, err := range table.Changes(s.ctx, 0) {
		must(t, err)
		changes = append(changes, fmt.Sprintf("%d %s=%s %t", c.Version, c.Key, c.Value, c.Deleted))
	}
	wantLines(t, "its changes", changes, "1 a=1 false", "2 b=2 false", "3 a=3 false", "4 b= true", "5 c=4 false")
	if r := table.Restored(); r.Source != "snapshot.a" {
		t.Fatalf("the table was not restored from its snapshot: %+v", r)
	}
}

func wantGoldenDeliveries(t *testing.T, s *subject) {
	s.put(1, 100)
	for name, want := range map[string]string{
		"in-order": "[10 11 12]", "out-of-order": "[2 5 7 8 9 10 11 12]", "sought": "[5 6 7 8 9 10 11 12]",
	} {
		batch, err := s.consumer(name).Take(s.ctx, 100)
		must(t, err)
		var offsets []uint64
		for _, e := range batch.Events {
			offsets = append(offsets, e.Offset)
		}
		wantLines(t, name, []string{fmt.Sprint(offsets)}, want)
	}
}

func TestGoldenVersion1NeedsItsKey(t *testing.T) {
	t.Parallel()
	s := open(t, readImage(t, goldenDir).write(t), channel.Options{ReadOnly: true})
	_, err := s.Event(7)
	must(t, err)
	_, err = s.Event(8)
	if missing, ok := errors.AsType[*channel.KeyError](err); !ok || missing.ID != 7 {
		t.Fatalf("without the key, an encrypted event gives %v", err)
	}
}

// TestWriteGolden also shows that today's release can still make such a channel.
func TestWriteGolden(t *testing.T) {
	t.Parallel()
	im := makeGolden(t)
	if *writeGolden != "" {
		must(t, os.Mkdir(*writeGolden, 0o700))
		im.writeTo(t, *writeGolden)
	}
	if s := open(t, im.write(t), channel.Options{ReadOnly: true}); s.next != 12 || s.Recovery().Cut != 2 {
		t.Fatalf("the channel has %d events, and recovery is %+v", s.next, s.Recovery())
	}
}

func makeGolden(t *testing.T) image {
	r, dir, random := newRig(), t.TempDir(), rand.NewChaCha8([32]byte{})
	var s *subject
	nextMinute := func() { r.setClock(r.now().Add(time.Minute)) }
	reopen := func(opts channel.Options) {
		if s != nil {
			s.close()
			nextMinute()
		}
		opts.SegmentSize = page
		opts = r.with(opts)
		opts.Host.Random = func(b []byte) { _, _ = random.Read(b) }
		s = open(t, dir, opts)
	}
	put := func(text string, times int) {
		_, err := s.Put(s.ctx, channel.Event{Body: []byte(strings.Repeat(text, times))})
		must(t, err)
	}

	reopen(channel.Options{Consumers: []string{"in-order", "deleted", "out-of-order", "sought"}, MaxEvents: 3, WhenFull: channel.DropOldest})
	put("dropped ", 400)
	put("dropped ", 400)
	_, err := s.Put(s.ctx, channel.Event{Body: []byte("plain")}, channel.Event{}, channel.Event{
		Key: []byte("host-1"), Body: []byte("\x00\xf9\xffnot UTF-8"),
		Headers: []channel.Header{{Name: "level", Value: []byte("warn")}, {Name: "level"}, {Name: "raw", Value: []byte{0, 255}}},
	})
	must(t, err)
	must(t, s.SetLimits(s.ctx, channel.Limits{MaxBytes: 1 << 30, MaxEvents: 1000, MinFree: channel.Off, RetainBytes: 1 << 20}))
	must(t, s.DeleteConsumer(s.ctx, "deleted"))
	nextMinute()
	put("longer than a segment ", 200)
	reopen(channel.Options{Codec: channel.S2})
	put("s2 ", 100)
	reopen(channel.Options{Codec: channel.Zstd})
	put("zstd ", 100)
	reopen(channel.Options{Codec: channel.Zstd, Keys: goldenKeys, SyncInterval: time.Hour})
	put("zstd and AES ", 100)
	put("AES", 1)

	table, err := changelog.OpenTable(s.Channel, "counts")
	must(t, err)
	update := func(change func(*channel.Tx) error) { must(t, s.Update(s.ctx, change)) }
	update(func(tx *channel.Tx) error {
		return errors.Join(table.Set(tx, []byte("a"), []byte("1")), table.Set(tx, []byte("b"), []byte("2")))
	})
	must(t, table.Snapshot(s.ctx))
	update(func(tx *channel.Tx) error { return table.Set(tx, []byte("a"), []byte("3")) })
	must(t, errors.Join(
		s.consumer("in-order").SetNote([]byte("a note")),
		s.consumer("out-of-order").AckRange(3, 5),
		s.consumer("sought").AckRange(2, 9),
		s.consumer("sought").Seek(s.ctx, channel.AtOffset(5)), // the last checkpoint
	))

	nextMinute()
	batch, err := s.consumer("in-order").Take(s.ctx, 100)
	must(t, errors.Join(err, s.consumer("out-of-order").AckRange(6, 7)))
	update(func(tx *channel.Tx) error {
		return errors.Join(tx.Ack(batch), tx.Put(channel.Event{Body: []byte("after the checkpoint")}),
			table.Delete(tx, []byte("b")), table.Set(tx, []byte("c"), []byte("4")))
	})
	must(t, s.Sync(s.ctx))
	put("not synced, but whole", 1)
	put("torn", 1)
	put("whole, but past the tear", 1)
	im := s.kill()
	torn := im.frameOf(t, 12)
	return im.edit(torn.file, zeroed(torn.to-16, torn.to))
}
