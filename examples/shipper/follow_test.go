package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openChannel(t *testing.T, dir string) *channel.Channel {
	t.Helper()
	ch, err := channel.Open(dir, channel.Options{})
	check(t, err)
	t.Cleanup(func() { _ = ch.Close() })
	return ch
}

func bodies(t *testing.T, ch *channel.Channel, from uint64) (all []string) {
	t.Helper()
	for e, err := range ch.Events(t.Context(), channel.AtOffset(from)) {
		check(t, err)
		all = append(all, string(e.Body))
	}
	return all
}

func appendTo(t *testing.T, path, text string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	check(t, err)
	_, err = file.WriteString(text)
	check(t, err)
	check(t, file.Close())
}

// rig steps a follower of *.log by hand, on a clock of its own.
type rig struct {
	*follower
	t    *testing.T
	log  string
	now  time.Time
	seen uint64
}

func newRig(t *testing.T) *rig {
	queue, logs := openChannel(t, t.TempDir()), t.TempDir()
	positions, err := changelog.OpenTable(queue, "positions")
	check(t, err)
	c := config{patterns: []string{filepath.Join(logs, "*.log")}, rotateWait: time.Minute}
	r := &rig{follower: newFollower(c, queue, positions), t: t, log: filepath.Join(logs, "app.log")}
	r.now = r.started
	t.Cleanup(func() { r.close() })
	return r
}

func (r *rig) write(text string) { appendTo(r.t, r.log, text) }

// restartAfter does something while no follower runs.
func (r *rig) restartAfter(meanwhile func()) {
	r.close()
	meanwhile()
	r.follower = newFollower(r.config, r.queue, r.positions)
	r.now = r.started
}

// want takes a step, which must store just these lines.
func (r *rig) want(lines ...string) {
	r.t.Helper()
	check(r.t, r.step(r.t.Context(), r.now))
	got := bodies(r.t, r.queue, r.seen)
	if !slices.Equal(got, lines) {
		r.t.Fatalf("stored %d lines %.80q, want %d lines %.80q", len(got), got, len(lines), lines)
	}
	r.seen += uint64(len(got))
}

func TestLineEndsAndMarksAreNotContent(t *testing.T) {
	const first = "Ā\u0a05Ā😀" // in UTF-16, two of its neighbouring bytes spell a newline
	texts := []string{first + "\n\n b\rc \n", first + "\r\n\r\n b\rc \r\n", "\ufeff" + first + "\r\n\n b\rc \n"}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(texts[1])
		check(t, err)
		texts = append(texts, text)
	}
	for _, text := range texts {
		whole, trickled := newRig(t), newRig(t)
		whole.write(text)
		whole.want(first, "", " b\rc ")
		for i := range len(text) {
			trickled.write(text[i : i+1])
			check(t, trickled.step(t.Context(), trickled.now))
		}
		trickled.want(first, "", " b\rc ")
	}
}

func TestAPartialLineWaitsForItsEnd(t *testing.T) {
	r := newRig(t)
	r.write("one\ntw")
	r.want("one")
	r.now = r.now.Add(time.Hour)
	r.want()
	r.restartAfter(func() { r.write("o\n") })
	r.want("two")
}

func TestLongLinesAreKeptWholeUpToTheLimit(t *testing.T) {
	r := newRig(t)
	long, tooLong := strings.Repeat("x", maxLine-1), strings.Repeat("y", maxLine)
	r.write("a\n" + long + "\n" + tooLong + "rest\nb\n")
	r.want("a", long, tooLong, "rest", "b")
}

func TestManyShortLinesTakeSeveralTransactions(t *testing.T) {
	r := newRig(t)
	r.write(strings.Repeat("\n", 5*maxLines+1))
	r.want(make([]string, 5*maxLines+1)...)
}

func TestTruncationStartsTheFileAgain(t *testing.T) {
	r := newRig(t)
	r.write("first\n")
	r.want("first")
	for _, text := range []string{"x", "longer than it was", "exactly as long as", "exactly as long as"} {
		check(t, os.Truncate(r.log, 0))
		if text == "exactly as long as" { // the second time, only the empty file gives it away
			r.want()
		}
		r.write(text + "\n")
		r.want(text)
	}
	r.restartAfter(func() { check(t, os.WriteFile(r.log, []byte("rewritten while it was down\n"), 0o600)) })
	r.want("rewritten while it was down")
}

func TestARotatedFileIsReadToItsEnd(t *testing.T) {
	r := newRig(t)
	r.write("1\n")
	r.want("1")
	r.write("2\n")
	check(t, os.Rename(r.log, r.log+".1"))
	r.write("3\n")
	r.want("2", "3")
	appendTo(t, r.log+".1", "late\nunfinished")
	r.want("late")
	r.now = r.now.Add(2 * r.rotateWait)
	r.want("unfinished")
	r.want()
	if len(r.files) != 1 || r.positions.Copy().Len() != 1 {
		t.Fatalf("%d files are open, with %d positions", len(r.files), r.positions.Copy().Len())
	}
}

func TestADeletedFileIsReadToItsEnd(t *testing.T) {
	r := newRig(t)
	r.write("")
	r.want()
	r.write("last\n")
	check(t, os.Remove(r.log))
	r.want("last")
}

func TestAFileRotatedDuringDowntimeIsFound(t *testing.T) {
	r := newRig(t)
	r.write("1\n")
	r.want("1")
	r.restartAfter(func() {
		r.write("2\n")
		check(t, os.Rename(r.log, r.log+"-yesterday"))
		r.write("3\n")
		appendTo(t, r.log+".txt", "never matched\n")
	})
	r.want("2", "3")
}

func TestAStrangerWithAKnownIDIsLeftAlone(t *testing.T) {
	r := newRig(t)
	r.write("ours\n")
	r.want("ours")
	r.restartAfter(func() { // as when a new file gets a deleted one's inode
		check(t, os.Rename(r.log, r.log+".key"))
		check(t, os.WriteFile(r.log+".key", []byte("someone else's\nfile\n"), 0o600))
	})
	r.want()
	r.now = r.now.Add(2 * forgetAfter)
	r.want()
	if n := r.positions.Copy().Len(); n != 0 {
		t.Fatalf("%d positions are left", n)
	}
}

func TestAFileMatchedTwiceIsStoredOnce(t *testing.T) {
	r := newRig(t)
	r.patterns = append(r.patterns, r.log)
	check(t, os.Mkdir(r.log+".d.log", 0o700))
	r.write("1\n")
	r.want("1")
	check(t, os.Rename(r.log, r.log+".old.log"))
	r.want()
}
