package channel_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
)

func TestOpenRefusesBadOptionsAndCreatesNothing(t *testing.T) {
	key := channel.Key{ID: 1, Secret: [32]byte{1}}
	for _, opts := range []channel.Options{
		{SyncInterval: -1}, {MaxAge: -1}, {AsyncCount: -1}, {CheckpointBytes: -1}, {SegmentSize: 100}, {SegmentSize: 2 << 30},
		{MaxBytes: 1000}, {MaxEvents: -2}, {WhenFull: 9}, {Codec: 9}, {Keys: []channel.Key{key, key}}, {Keys: []channel.Key{{ID: 1}}},
		{Consumers: []string{""}}, {Consumers: []string{"../x"}}, {Consumers: []string{"a\x1b[2J"}}, {Consumers: []string{"\xff"}},
		{Consumers: []string{strings.Repeat("x", 129)}},
	} {
		dir := filepath.Join(t.TempDir(), "new")
		_, err := channel.Open(dir, opts)
		wantErr(t, err, channel.ErrInvalid)
		_, err = os.Stat(dir)
		wantErr(t, err, os.ErrNotExist)
	}
}

func TestOpenCreatesOnlyWhenAsked(t *testing.T) {
	for _, opts := range []channel.Options{{ReadOnly: true}, {MustExist: true}} {
		dir := t.TempDir()
		for _, path := range []string{dir, filepath.Join(dir, "typo")} {
			_, err := channel.Open(path, opts)
			wantErr(t, err, channel.ErrNotFound)
		}
		entries, err := os.ReadDir(dir)
		must(t, err)
		equal(t, "the number of files made", len(entries), 0)
	}
}

func TestReadOnlyWorksBesideTheWriterAndChangesNothing(t *testing.T) {
	dir := t.TempDir()
	writer := open(t, dir, channel.Options{Consumers: []string{"c"}})
	put(t, writer, 3, 10)
	_, err := channel.Open(dir, channel.Options{})
	wantErr(t, err, channel.ErrLocked)

	ch := open(t, dir, channel.Options{ReadOnly: true, MaxEvents: 1})
	equal(t, "Depth", ch.Stats().Depth, 3)
	equal(t, "Limits", ch.Stats().Limits, channel.Limits{})
	e, err := ch.Event(2)
	must(t, err)
	equal(t, "the body", string(e.Body), string(body(2, 10)))
	for _, err := range everyChange(ch, consumer(t, ch, "c")) {
		wantErr(t, err, channel.ErrReadOnly)
	}
}

// everyChange makes each call that needs a writable channel.
func everyChange(ch *channel.Channel, c *channel.Consumer) []error {
	_, put := ch.Put(ctx, channel.Event{})
	_, async := ch.PutAsync(ctx, channel.Event{})
	_, take := c.Take(ctx, 1)
	return []error{
		put, async, take, ch.Sync(ctx), ch.Checkpoint(ctx), ch.Seal(ctx), ch.DeleteConsumer(ctx, c.Name()),
		ch.Update(ctx, func(*channel.Tx) error { return nil }), ch.SetLimits(ctx, channel.Limits{MaxEvents: 5}),
		ch.DropView(ctx, "v"), ch.AcceptLoss(ctx, "v"), ch.Savepoint(ctx, nil),
		c.Seek(ctx, channel.AtOldest()), c.AckRange(0, 1), c.SetNote(nil),
		c.Borrow(ctx, 1, func(*channel.Batch) error { return nil }),
	}
}

func TestEveryCallAfterCloseIsRefused(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{})
	c := consumer(t, ch, "c")
	put(t, ch, 2, 10)
	b := take(t, c, 0, 1)
	must(t, ch.Close())

	_, create := ch.Consumer("d", channel.ConsumerOptions{})
	_, list := ch.Consumers()
	_, read := ch.Event(0)
	_, resolve := ch.Resolve(channel.AtTime(time.Now()))
	_, listen := ch.Listen(func(channel.Notice) {})
	for _, err := range append(everyChange(ch, c), create, list, read, resolve, listen, b.Ack(), b.Nack(), ch.Close()) {
		wantErr(t, err, channel.ErrClosed)
	}
	equal(t, "Depth", ch.Stats().Depth, 2)
}

func TestLimitsAreStoredAndWhatWeakensSafetyIsNot(t *testing.T) {
	dir := t.TempDir()
	want := channel.Limits{MaxBytes: 1 << 20, MaxEvents: 2, MinFree: 1, RetainBytes: 5, RetainAge: time.Hour}
	must(t, open(t, dir, channel.Options{
		MaxBytes: 1 << 20, MaxEvents: 2, MinFree: 1, RetainBytes: 5, RetainAge: time.Hour,
		WhenFull: channel.DropOldest, SyncInterval: time.Hour,
	}).Close())

	ch := open(t, dir, channel.Options{})
	equal(t, "Limits", ch.Stats().Limits, want)
	before := ch.Stats().Syncs
	put(t, ch, 2, 1)
	equal(t, "the put was synced", ch.Stats().Syncs > before, true)
	soon, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	_, err := ch.Put(soon, channel.Event{})
	wantErr(t, err, context.DeadlineExceeded)
	must(t, ch.Close())

	want.MaxEvents = channel.Off
	ch = open(t, dir, channel.Options{MaxEvents: channel.Off})
	equal(t, "Limits", ch.Stats().Limits, want)
	put(t, ch, 5, 1)
}

func TestRecoverySaysWhatOpenDid(t *testing.T) {
	dir := t.TempDir()
	ch := open(t, dir, channel.Options{CheckpointInterval: time.Hour})
	equal(t, "New", ch.Recovery().New, true)
	put(t, ch, 1, 10)
	must(t, ch.Checkpoint(ctx))
	put(t, ch, 1, 10)
	put(t, ch, 1, 10)

	r := open(t, crashCopy(t, dir), channel.Options{}).Recovery()
	equal(t, "New", r.New, false)
	equal(t, "Replayed", r.Replayed, 2)
	equal(t, "a region was used", strings.HasPrefix(r.Region, "checkpoint."), true)
	equal(t, "things that went wrong", len(r.PassedOver)+len(r.Damage)+r.Cut, 0)
}

func TestCheckpointsRunByTimeAndByBytes(t *testing.T) {
	for _, opts := range []channel.Options{{CheckpointInterval: time.Millisecond}, {CheckpointInterval: time.Hour, CheckpointBytes: 5000}} {
		ch := open(t, t.TempDir(), opts)
		before := ch.Stats().Checkpoints
		put(t, ch, 1, 5000)
		eventually(t, "a checkpoint", func() bool { return ch.Stats().Checkpoints > before })
	}
}

func TestLinksOnlyThreeModules(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}", ".").Output()
	if errors.Is(err, exec.ErrNotFound) {
		t.Skip("the go command is not on PATH")
	}
	must(t, err)
	modules := slices.Compact(slices.Sorted(strings.FieldsSeq(string(out))))
	equal(t, "the modules", strings.Join(modules, " "), "github.com/google/btree github.com/klauspost/compress golang.org/x/sys")
}
