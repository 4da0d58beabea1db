package faults

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime/metrics"
	"slices"
	"testing"

	"github.com/walchan/walchan/channel"
)

func TestKind03DamageDoesNotSpread(t *testing.T) {
	t.Parallel()
	const total, victim = 120, 50
	for _, closed := range []bool{false, true} {
		s := open(t, t.TempDir(), still(channel.Options{Consumers: []string{reader, "second"}}))
		for range total / 2 {
			must(t, s.tryPut(200, 200))
		}
		if closed {
			s.close()
		}
		im := s.kill()
		f := im.frameOf(t, victim)
		for place, c := range map[string]struct {
			at   int
			loss uint64
		}{
			"payload": {f.to - 1, 2}, "offset": {f.from + frameHeader, 2}, "tag": {f.from, 2}, "synced mark": {f.from + 12, 2},
			"length, low byte": {f.from + 8, 2}, "length, high byte": {f.from + 11, 2},
			"magic": {0, 0}, "version": {8, 0}, "salt": {24, 0},
		} {
			t.Run(fmt.Sprintf("closed=%t/%s", closed, place), func(t *testing.T) {
				dir, gap := im.edit(f.file, flipped(c.at)).write(t), lost(victim, victim+c.loss)
				for _, name := range []string{reader, "second"} {
					s := open(t, dir, still(channel.Options{}))
					s.drain(name).want(t, got(0, victim), gap, got(gap.to, total))
					s.drain(reader).want(t) // a gap is reported once
					if stats := s.Stats(); stats.Lost != c.loss || c.loss > 0 && !slices.Equal(stats.Gaps, []channel.GapError{{From: gap.from, To: gap.to}}) {
						t.Fatalf("stats count %d lost, in %v", stats.Lost, stats.Gaps)
					}
					s.close()
				}
			})
		}
	}
}

// specimen is a small channel, and what damage to it may cost.
type specimen struct {
	image
	frames []frame
	total  uint64
	closed bool
}

const specimenAcked = 4

// eachSpecimen tests a channel of a few segments, both closed and crashed.
func eachSpecimen(t *testing.T, segments int, segmentSize int64, test func(*testing.T, specimen)) {
	for name, closed := range map[string]bool{"closed": true, "crashed": false} {
		t.Run(name, func(t *testing.T) {
			s := open(t, t.TempDir(), still(channel.Options{Consumers: []string{reader}, SegmentSize: segmentSize}))
			s.put(specimenAcked, 50)
			must(t, s.take(specimenAcked).Ack())
			must(t, s.Checkpoint(s.ctx))
			for s.Stats().Segments < segments {
				must(t, s.tryPut(8+int(s.next*37%300), 20))
			}
			s.put(3, 50)
			if closed {
				s.close()
			}
			im := s.kill()
			test(t, specimen{image: im, frames: im.frames(t), total: s.next, closed: closed})
		})
	}
}

// expect returns what a reader must see once a file has other content: a gap for each
// frame that differs, and nothing else missing. After a crash, frames that no good one
// follows look like a torn tail.
func (sp specimen) expect(file string, content []byte) (want outcome) {
	for _, f := range sp.frames {
		if f.file == file && !bytes.Equal(content[f.from:f.to], sp.image[file][f.from:f.to]) {
			want.extend(lost(f.first, f.next))
		} else {
			want.extend(got(f.first, f.next))
		}
	}
	if last := len(want) - 1; want[last].gap && !sp.closed {
		return want[:last]
	}
	return want
}

// checkReadOnly harms one page of a copy in dir, reads it, and puts it right again.
func (sp specimen) checkReadOnly(t *testing.T, dir, file string, at int, change func([]byte) []byte) {
	t.Helper()
	content, inPage := change(bytes.Clone(sp.image[file])), at&^(page-1)
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY, 0)
	must(t, err)
	_, err = f.WriteAt(content[inPage:][:page], int64(inPage))
	must(t, err)

	before := allocated()
	ch, err := channel.Open(dir, channel.Options{ReadOnly: true})
	must(t, err)
	(&subject{Channel: ch, t: t, ctx: t.Context()}).scan().want(t, sp.expect(file, content)...)
	must(t, ch.Close())
	if n := allocated() - before; n > 2<<20 {
		t.Fatalf("reading allocated %d bytes", n)
	}

	_, err = f.WriteAt(sp.image[file][inPage:][:page], int64(inPage))
	must(t, err)
	must(t, f.Close())
}

// checkWritable opens a harmed copy, appends, crashes and drains.
func (sp specimen) checkWritable(t *testing.T, dir, file string, change func([]byte) []byte) {
	t.Helper()
	harmed := sp.edit(file, change)
	want := sp.expect(file, harmed[file])
	s := open(t, harmed.replace(t, dir), still(channel.Options{}))
	s.put(1, 50)
	want.extend(got(s.next-1, s.next))
	s = open(t, s.kill().replace(t, dir), still(channel.Options{}))
	s.scan().want(t, want...)

	var unacknowledged outcome
	for _, r := range want {
		unacknowledged.extend(run{max(r.from, specimenAcked), max(r.to, specimenAcked), r.gap})
	}
	s.drain(reader).want(t, unacknowledged...)
	s.close()
}

// allocated counts for the whole process, so its callers do not run in parallel.
func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// inUse reports whether a byte has other than zeros around it.
func inUse(content []byte, at int) bool {
	return slices.Max(content[max(at-32, 0):min(at+32, len(content))]) > 0
}

func TestKind03FlipEveryByte(t *testing.T) {
	eachSpecimen(t, 2, page, func(t *testing.T, sp specimen) {
		readOnly, writable := sp.write(t), t.TempDir()
		var file string
		var at, flips int
		defer func() { t.Logf("%d flips, the last in %s at byte %d", flips, file, at) }()
		for _, file = range sp.names() {
			for at = 0; at < len(sp.image[file]); at += stride(1) {
				if !inUse(sp.image[file], at) && at%stride(101) != 0 {
					continue
				}
				sp.checkReadOnly(t, readOnly, file, at, flipped(at))
				if flips++; flips%stride(97) == 0 {
					sp.checkWritable(t, writable, file, flipped(at))
				}
			}
		}
	})
}

func TestKind03ZeroEveryPage(t *testing.T) {
	eachSpecimen(t, 3, 3*page, func(t *testing.T, sp specimen) {
		readOnly := sp.write(t)
		for _, file := range sp.names() {
			for at := 0; at < len(sp.image[file]); at += page {
				t.Run(fmt.Sprintf("%.16s/%d", file, at), func(t *testing.T) {
					sp.checkReadOnly(t, readOnly, file, at, zeroed(at, at+page))
					sp.checkWritable(t, t.TempDir(), file, zeroed(at, at+page))
				})
			}
		}
	})
}
