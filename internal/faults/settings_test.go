package faults

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
)

func TestKind11AnotherSegmentSize(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var s *subject
	for _, size := range []int64{smallSegment, page, 1 << 20, 5000, 64 << 10} {
		s = open(t, dir, still(channel.Options{Consumers: []string{reader}, SegmentSize: size}))
		s.put(100, 700)
		dir = s.kill().write(t)
	}
	open(t, dir, channel.Options{}).drain(reader).want(t, got(0, s.next))
}

func TestKind11AnotherCodec(t *testing.T) {
	t.Parallel()
	codecs := []channel.Codec{channel.Zstd, channel.NoCodec, channel.S2}
	repetitive := func(offset uint64) []byte { return bytes.Repeat(body(offset, 16), 1000) }
	dir := t.TempDir()
	for i, codec := range codecs {
		s := open(t, dir, still(channel.Options{Consumers: []string{reader}, Codec: codec}))
		_, err := s.Put(s.ctx, channel.Event{Body: repetitive(uint64(i))})
		must(t, err)
		im := s.kill()
		if f := im.frameOf(t, uint64(i)); f.to-f.from < 1000 != (codec != channel.NoCodec) {
			t.Fatalf("%v stored %d bytes", codec, f.to-f.from)
		}
		dir = im.write(t)
	}
	for _, codec := range codecs {
		s := open(t, readImage(t, dir).write(t), still(channel.Options{Codec: codec}))
		batch, err := s.consumer(reader).Take(s.ctx, 10)
		must(t, err)
		for i := range codecs {
			if i >= len(batch.Events) || !bytes.Equal(batch.Events[i].Body, repetitive(uint64(i))) {
				t.Fatalf("with %v, what %v wrote does not come back", codec, codecs[i])
			}
		}
	}
}

func TestKind11CapBelowTheBacklog(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir(), still(channel.Options{Consumers: []string{reader}, SegmentSize: 16 << 20}))
	s.put(300, 4000)
	im := s.kill()
	for name, opts := range map[string]channel.Options{"bytes": {MaxBytes: 128 << 10}, "events": {MaxEvents: 10}} {
		t.Run(name, func(t *testing.T) {
			r := newRig()
			opts.WhenFull = channel.Fail
			s := open(t, im.write(t), r.with(opts))
			wantError(t, "Put", s.tryPut(100), channel.ErrFull)
			s.close()

			s = open(t, s.Dir(), r.with(channel.Options{WhenFull: channel.Fail})) // the cap is stored
			wantError(t, "Put", s.tryPut(100), channel.ErrFull)
			s.drain(reader).want(t, got(0, 300))
			s.put(5, 100)
			r.elapse(time.Minute)
			if used := diskUse(t, s.Dir()); opts.MaxBytes > 0 && used > opts.MaxBytes {
				t.Fatalf("%d bytes on disk once drained", used)
			}
		})
	}
}

// version2 sets the version at b[8:], and the checksum that ends b.
func version2(b []byte) {
	b[8] = 2
	binary.LittleEndian.PutUint32(b[len(b)-4:], crc32.Checksum(b[:len(b)-4], crc32.MakeTable(crc32.Castagnoli)))
}

func TestKind11FutureVersionIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	r := newRig()
	s := open(t, t.TempDir(), r.with(withReader))
	s.put(50, 700)
	must(t, s.Checkpoint(s.ctx))
	r.elapse(0)
	im := s.kill()
	futureRegion := func(b []byte) []byte { version2(b[len(b)-16:]); return b }
	futureSegment := func(b []byte) []byte { version2(b[:64]); version2(b[len(b)-64:]); return b }
	segments, all := im.segments(), im.edit(regionA, deleted).edit(regionB, deleted)
	for _, name := range segments {
		all = all.edit(name, futureSegment)
	}
	for name, future := range map[string]image{
		"region a":           im.edit(regionA, futureRegion),
		"region b":           im.edit(regionB, futureRegion),
		"the active segment": im.edit(segments[len(segments)-2], futureSegment),
		"the next segment":   im.edit(segments[len(segments)-1], futureSegment),
		"the segments alone": all,
	} {
		t.Run(name, func(t *testing.T) {
			dir := future.write(t)
			for _, readOnly := range []bool{false, true} {
				_, err := channel.Open(dir, channel.Options{ReadOnly: readOnly})
				wantError(t, "Open", err, channel.ErrVersion)
				future.wantAllOf(t, dir)
			}
		})
	}
}
