package spans

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSetMatchesBitmap(t *testing.T) {
	const size = 64
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var set Set
		var want [size]bool
		for range 100 {
			from := random.Uint64N(size)
			span := Span{from, min(from+random.Uint64N(12), size)}
			clone, cloneWant := set.Clone(), want
			add, fresh := random.IntN(3) > 0, uint64(0)
			for i := span.From; i < span.To; i++ {
				if !want[i] {
					fresh++
				}
				want[i] = add
			}
			if !add {
				set.Remove(span)
			} else if got := set.Add(span); got != fresh {
				t.Fatalf("seed %d: Add(%v) = %d, want %d", seed, span, got, fresh)
			}
			compare(t, seed, &set, want[:])
			compare(t, seed, &clone, cloneWant[:])
		}
	}
}

func compare(t *testing.T, seed uint64, set *Set, want []bool) {
	t.Helper()
	in, out := runs(want, true), runs(want, false)
	if got := slices.Collect(set.All()); !slices.Equal(got, in) {
		t.Fatalf("seed %d: the spans are %v, want %v", seed, got, in)
	}
	if got := slices.Collect(set.Holes(Span{0, uint64(len(want))})); !slices.Equal(got, out) {
		t.Fatalf("seed %d: the holes are %v, want %v", seed, got, out)
	}
	var n uint64
	for _, span := range in {
		n += span.Len()
	}
	if set.Len() != n {
		t.Fatalf("seed %d: Len is %d, want %d", seed, set.Len(), n)
	}
}

func runs(bits []bool, value bool) (found []Span) {
	for i, bit := range bits {
		if last := len(found) - 1; bit == value && last >= 0 && found[last].To == uint64(i) {
			found[last].To++
		} else if bit == value {
			found = append(found, Span{uint64(i), uint64(i + 1)})
		}
	}
	return found
}
