// Package powercut lets a test kill a writing process, and cut the power under a
// real file system.
//
// kill -9 proves nothing about power loss, since the page cache survives it. A
// [Volume] is therefore a loop device, and a cut keeps only what had reached its
// backing file. That cannot tear a sector or reorder a device's own cache: the
// simulated disk covers those.
//
// A test binary is its own child:
//
//	func TestMain(m *testing.M) { powercut.Main(m, powercut.Roles{"write": write}) }
//
//	func TestCuts(t *testing.T) {
//		powercut.EachVolume(t, func(t *testing.T, v *powercut.Volume) {
//			for range powercut.Cuts(t) {
//				child := powercut.Start(t, "write", v.Dir)
//				child.Await(1 + rand.IntN(100))
//				acknowledged := child.Kill()
//				v.Cut()
//				check(t, v.Dir, acknowledged)
//			}
//		})
//	}
package powercut

import (
	"os"
	"strconv"
	"testing"
)

const (
	cutsVariable  = "WALCHAN_CUTS"
	killsVariable = "WALCHAN_KILLS"
)

// Cuts returns how many power cuts WALCHAN_CUTS asks for on each file system. It
// skips the test if that is unset, so that a plain go test mounts nothing.
func Cuts(t testing.TB) int {
	t.Helper()
	n := rounds(t, cutsVariable, 0)
	if n == 0 {
		t.Skipf("mounts loop devices: set %s to a number of power cuts, and run as root", cutsVariable)
	}
	return n
}

// Kills returns how many rounds of kill -9 WALCHAN_KILLS asks for, or else usual.
func Kills(t testing.TB, usual int) int {
	t.Helper()
	return rounds(t, killsVariable, usual)
}

func rounds(t testing.TB, variable string, usual int) int {
	t.Helper()
	text := os.Getenv(variable)
	if text == "" {
		return usual
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		t.Fatalf("%s is %q, and must be a number from 1 up", variable, text)
	}
	return n
}
