package disk

import (
	"fmt"
	"runtime/debug"
)

// Guard runs touch, and returns [ErrFault] where touching mapped memory would
// otherwise kill the process.
func Guard(touch func()) (err error) {
	before := debug.SetPanicOnFault(true)
	defer func() {
		debug.SetPanicOnFault(before)
		switch cause := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = fmt.Errorf("%w (address %#x)", ErrFault, cause.Addr())
		default:
			panic(cause)
		}
	}()
	touch()
	return nil
}
