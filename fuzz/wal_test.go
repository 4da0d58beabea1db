package fuzz

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/walchan/walchan/internal/sim"
	"github.com/walchan/walchan/wal"
)

func openLog(m *sim.Machine) (*wal.Log, error) {
	return wal.Open(dir, wal.Options{SegmentSize: page, Host: m.Host()})
}

// sampleSegment returns the name and the content of a log's only segment.
func sampleSegment(f *testing.F) (string, []byte) {
	m := files{}.boot(f)
	log, err := openLog(m)
	must(f, err)
	for _, payload := range []string{"first", "", "\xf9 imitates a tag", "last"} {
		at, err := log.Append(f.Context(), []byte(payload))
		must(f, errors.Join(err, log.Sync(f.Context(), at.End)))
	}
	name := log.Segments()[0].Name()
	must(f, log.Close())
	return name, readFile(f, m, name)
}

// readLog returns every payload, and requires that each step moves on.
func readLog(t *testing.T, log *wal.Log) (payloads [][]byte) {
	for r := log.NewReader(log.First()); ; {
		before := r.Position()
		frame, err := r.Next(log.End())
		if errors.Is(err, io.EOF) {
			return payloads
		}
		if _, damage := errors.AsType[*wal.DamageError](err); !damage {
			must(t, err)
			payloads = append(payloads, bytes.Clone(frame.Payload))
		}
		if r.Position() <= before {
			t.Fatalf("the reader went from %d to %d", before, r.Position())
		}
	}
}

// recoverLog returns what recovery keeps of a segment. Whatever that is, the log must
// take a frame, and the next recovery must find the same and that frame.
func recoverLog(t *testing.T, name string, segment []byte) [][]byte {
	limitAllocation(t, 8<<20+64*len(segment))
	m := files{name: segment}.boot(t)
	log, err := openLog(m)
	if errors.Is(err, wal.ErrTooLarge) {
		t.Skip("a seal leads to the last position, so the log is refused")
	} else if errors.Is(err, wal.ErrVersion) {
		return nil
	}
	must(t, err)
	kept, added := readLog(t, log), []byte("added")
	_, err = log.Append(t.Context(), added)
	must(t, errors.Join(err, log.Close()))

	log, err = openLog(m)
	must(t, err)
	if again := readLog(t, log); !slices.EqualFunc(again, append(kept, added), bytes.Equal) {
		t.Fatalf("recovery kept %q, and after one more frame %q", kept, again)
	}
	must(t, log.Close())
	return kept
}

// FuzzSegment varies a segment's two headers and its length.
func FuzzSegment(f *testing.F) {
	name, sample := sampleSegment(f)
	header := sample[:headerSize]
	frames := fixFrames(bytes.Clone(sample))
	f.Add(header, header, uint16(page), false)
	f.Add([]byte{}, header, uint16(page), false)
	f.Add(header, []byte{}, uint16(100), false)
	f.Add(header[:32], header, uint16(2*page), true)
	f.Add(slices.Concat(header[:8], []byte{2}, header[9:]), header, uint16(page), true)
	f.Fuzz(func(t *testing.T, first, last []byte, size uint16, fix bool) {
		segment := make([]byte, max(page, int(size)))
		copy(segment[headerSize:], sample[headerSize:page-headerSize])
		copy(segment[:headerSize], first)
		copy(segment[page-headerSize:page], last)
		if fix {
			fixHeaders(segment[:page])
		}
		kept := recoverLog(t, name, segment[:size])
		whole := size >= page && bytes.Equal(segment[:headerSize], header)
		if len(kept) > len(frames) || whole && len(kept) < len(frames) || !slices.EqualFunc(kept, frames[:len(kept)], bytes.Equal) {
			t.Fatalf("recovery kept %q of %q", kept, frames)
		}
	})
}

// FuzzFrame makes good frames of any lengths, marks and seals, then spoils one byte.
func FuzzFrame(f *testing.F) {
	name, sample := sampleSegment(f)
	area := bytes.TrimRight(sample[headerSize:page-headerSize], "\x00")
	seal := func(next uint64) []byte { return le.AppendUint64(le.AppendUint64(make([]byte, 8), 8|sealBit), next) }
	f.Add(area, uint16(0))
	f.Add(area, uint16(headerSize+frameHeader))
	f.Add(area, uint16(headerSize+11))
	f.Add(slices.Concat(area[:24], seal(page), area), uint16(0))
	f.Add(seal(0), uint16(0))
	f.Add(seal(1<<62), uint16(0))
	f.Add(seal(1<<63-page), uint16(0))
	f.Fuzz(func(t *testing.T, area []byte, spoil uint16) {
		segment := bytes.Clone(sample)
		clear(segment[headerSize : page-headerSize])
		copy(segment[headerSize:page-headerSize], area)
		want := fixFrames(segment)
		segment = bytes.Clone(segment)
		segment[spoil%page] ^= 0x10

		kept, end := recoverLog(t, name, segment), headerSize
		for i, payload := range want {
			if end += wal.FrameSize(len(payload)); int(spoil%page) >= headerSize && int(spoil%page) < end {
				break
			}
			if i >= len(kept) || !bytes.Equal(kept[i], payload) {
				t.Fatalf("recovery kept %q, and frame %d is %q", kept, i, payload)
			}
		}
	})
}
