package faults

import (
	"flag"
	"math/rand/v2"
	"testing"

	"github.com/walchan/walchan/internal/powercut"
)

var (
	full = flag.Bool("full", false, "try every case, where the usual run takes a sample")
	seed = flag.Uint64("seed", 0, "seed of the random tests; by default a new one")
)

func TestMain(m *testing.M) {
	powercut.Main(m, powercut.Roles{
		"traffic": runTraffic,
		"idle":    putOnceAndIdle,
		"hold":    holdOpen,
		"recover": recoverPartWay,
		"memory":  fillAndDrain,
	})
}

func newRand(t *testing.T) *rand.Rand {
	s := *seed
	if s == 0 {
		s = rand.Uint64()
	}
	t.Logf("-seed %d", s)
	return rand.New(rand.NewPCG(s, 0))
}

// stride returns the step of a loop over cases: 1 with -full, and coarser with -short.
func stride(usual int) int {
	switch {
	case *full:
		return 1
	case testing.Short():
		return 10*usual + 1
	}
	return usual
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
