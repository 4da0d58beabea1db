package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/open-telemetry/opentelemetry-collector-contrib/extension/storage/filestorage"
	"github.com/shirou/gopsutil/v4/process"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/walchan/walchan/integrations/otel"
)

var backlogBytes = flag.Int64("backlog", 2<<30, "the bytes of records in BenchmarkBacklog")

func fileStorage(dir string, fsync bool) store {
	factory := filestorage.NewFactory()
	config := factory.CreateDefaultConfig().(*filestorage.Config)
	config.Directory, config.FSync = dir, fsync
	return store{factory, config}
}

var stores = []struct {
	name string
	in   func(dir string) store
}{
	{"walchan", func(dir string) store { return walchan(otel.Config{Directory: dir}) }},
	{"file_storage-fsync", func(dir string) store { return fileStorage(dir, true) }},
	{"walchan-1s", walchanUnsynced},
	{"file_storage", func(dir string) store { return fileStorage(dir, false) }},
}

func walchanUnsynced(dir string) store {
	return walchan(otel.Config{Directory: dir, SyncInterval: time.Second})
}

var sizes = []int{1 << 10, 64 << 10}

// BenchmarkQueue times requests from their offer until they are exported,
// with eight senders and the queue's default size.
func BenchmarkQueue(b *testing.B) {
	const senders, queueSize = 8, 1000
	for _, size := range sizes {
		for _, s := range stores {
			b.Run(fmt.Sprintf("size=%dKiB/store=%s", size>>10, s.name), func(b *testing.B) {
				var offered, exported atomic.Int64
				done := make(chan struct{})
				q := mustStart(b, s.in(b.TempDir()), queueSize, func(_ context.Context, logs plog.Logs) error {
					if logs.LogRecordCount() == 1 && exported.Add(1) == int64(b.N) {
						close(done)
					}
					return nil
				})
				b.ResetTimer()
				var group sync.WaitGroup
				for id := range uint64(senders) {
					group.Go(func() {
						for logs := request(id, size); offered.Add(1) <= int64(b.N); {
							if err := q.ConsumeLogs(b.Context(), logs); err != nil {
								b.Error(err)
							}
						}
					})
				}
				if group.Wait(); !b.Failed() {
					<-done
				}
				b.StopTimer()
				q.stop(b)
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "requests/s")
			})
		}
	}
}

// BenchmarkBacklog reports the memory that a backlog takes, and how long a restart
// with it takes. It does not wait for each sync, which changes neither.
func BenchmarkBacklog(b *testing.B) {
	for _, size := range sizes {
		b.Run(fmt.Sprintf("size=%dKiB", size>>10), func(b *testing.B) {
			s, items := walchanUnsynced(b.TempDir()), *backlogBytes/int64(size)
			q := mustStart(b, s, unbounded, backendDown)
			heapBefore, residentBefore := memory(b)
			logs := request(1, size)
			for range items {
				must(b, q.ConsumeLogs(b.Context(), logs))
			}
			heap, resident := memory(b)
			q.stop(b)
			for b.Loop() {
				q = mustStart(b, s, unbounded, backendDown)
				b.StopTimer()
				q.stop(b)
				b.StartTimer()
			}
			b.ReportMetric(float64(items), "items")
			b.ReportMetric((heap-heapBefore)/float64(items), "heap-B/item")
			b.ReportMetric((heap-heapBefore)/(1<<20), "heap-MiB")
			b.ReportMetric((resident-residentBefore)/(1<<20), "resident-MiB")
		})
	}
}

// memory returns the bytes of live heap, and those resident, mapped files included.
func memory(b *testing.B) (heap, resident float64) {
	runtime.GC() // once more, for the pools
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	self, err := process.NewProcess(int32(os.Getpid()))
	must(b, err)
	info, err := self.MemoryInfo()
	must(b, err)
	return float64(stats.HeapAlloc), float64(info.RSS)
}
