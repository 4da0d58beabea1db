package bench

import (
	"runtime"
	"time"

	"github.com/pkg/profile"
)

// profiles are the kinds that --profile accepts.
var profiles = map[string]func(*profile.Profile){
	"cpu":   profile.CPUProfile,
	"mem":   profile.MemProfileAllocs,
	"block": profile.BlockProfile,
	"mutex": profile.MutexProfile,
	"clock": profile.ClockProfile,
	"trace": profile.TraceProfile,
}

// meter measures the process and the device over one stretch of work.
type meter struct {
	device  string
	written int64
	memory  runtime.MemStats
	started time.Time
}

// startMeter reads the device before the allocator, and stop after it, because
// reading the device allocates.
func startMeter(device string) *meter {
	m := &meter{device: device, written: deviceWritten(device)}
	runtime.ReadMemStats(&m.memory)
	m.started = time.Now()
	return m
}

func (m *meter) stop() Result {
	r := Result{Elapsed: time.Since(m.started), DeviceBytes: Unknown}
	var now runtime.MemStats
	runtime.ReadMemStats(&now)
	r.Allocs = int64(now.Mallocs - m.memory.Mallocs)
	r.AllocBytes = int64(now.TotalAlloc - m.memory.TotalAlloc)
	if written := deviceWritten(m.device); written != Unknown && m.written != Unknown {
		r.DeviceBytes = written - m.written
	}
	return r
}
