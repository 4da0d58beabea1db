package fuzz

import (
	"bytes"
	"errors"
	"hash/crc32"
	"math"
	"slices"
	"testing"

	"github.com/walchan/walchan/checkpoint"
)

// FuzzRegion puts any file beside a good region.
func FuzzRegion(f *testing.F) {
	const a, b, good = "checkpoint.a", "checkpoint.b", "the good region"
	m := files{}.boot(f)
	pair, err := checkpoint.Open(dir, checkpoint.Options{Host: m.Host()})
	must(f, err)
	for range 2 {
		_, err = pair.SaveBytes([]byte(good))
		must(f, err)
	}
	other, sample := readFile(f, m, a), readFile(f, m, b)
	trailer := sample[len(sample)-trailerSize:]
	f.Add([]byte(good), trailer, uint16(len(sample)), false)
	f.Add([]byte("another body"), trailer, uint16(len(sample)), true)
	f.Add([]byte(good), trailer, uint16(trailerSize+len(good)), false)
	f.Add([]byte{}, []byte{}, uint16(len(sample)), false)
	f.Add([]byte(good), slices.Concat(trailer[:8], le.AppendUint64(nil, math.MaxUint64), trailer[16:]), uint16(len(sample)), true)
	f.Add([]byte(good), slices.Concat(le.AppendUint64(nil, math.MaxInt64), trailer[8:]), uint16(len(sample)), true)
	f.Fuzz(func(t *testing.T, body, trailer []byte, size uint16, fix bool) {
		limitAllocation(t, 8<<20)
		region := make([]byte, size)
		copy(region, body)
		copy(region[max(len(region)-trailerSize, 0):], trailer)
		if fix {
			fixRegion(region)
		}
		opts := checkpoint.Options{Host: files{a: other, b: region}.boot(t).Host()}
		pair, err := checkpoint.Open(dir, opts)
		if errors.Is(err, checkpoint.ErrVersion) {
			return
		}
		must(t, err)
		loaded, err := pair.LoadBytes()
		must(t, err)
		if string(loaded) != good && (!bytes.HasPrefix(region, loaded) || crc32.Checksum(loaded, castagnoli) != le.Uint32(region[len(region)-24:])) {
			t.Fatalf("loaded %q, which neither region vouches for", loaded)
		}

		for _, next := range []string{"saved next", "and then"} {
			_, err = pair.SaveBytes([]byte(next))
			if err != nil && size >= trailerSize && int64(le.Uint64(region[size-trailerSize:])) >= math.MaxInt64-1 {
				return // no later timestamp exists
			}
			must(t, err)
			pair, err = checkpoint.Open(dir, opts)
			must(t, err)
			if loaded, err = pair.LoadBytes(); err != nil || string(loaded) != next {
				t.Fatalf("saved %q, and loaded %q: %v", next, loaded, err)
			}
		}
	})
}
