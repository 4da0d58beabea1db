//go:build !linux && !darwin

package peers

import "github.com/walchan/walchan/internal/bench"

// bigqueueDrivers is empty, because bigqueue does not build here.
func bigqueueDrivers() []bench.Driver { return nil }
