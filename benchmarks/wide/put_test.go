package wide

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/walchan/walchan/channel"
)

// BenchmarkPipeline has one goroutine commit single events durably. The asynchronous
// ones wait for the oldest commit whenever a window of them is in flight.
func BenchmarkPipeline(b *testing.B) {
	b.Run("call=Put", func(b *testing.B) {
		ch, lines, ctx := open(b, b.TempDir(), channel.Options{}), newSource(b), b.Context()
		b.ReportAllocs()
		for b.Loop() {
			_, err := ch.Put(ctx, lines.next(1)...)
			check(b, err)
		}
		reportRate(b, int64(b.N))
	})
	for _, window := range []int{16, 256, 4096} {
		b.Run(fmt.Sprint("call=PutAsync/window=", window), func(b *testing.B) {
			ch, lines, ctx := open(b, b.TempDir(), channel.Options{}), newSource(b), b.Context()
			flying := make([]channel.Commit, window)
			b.ReportAllocs()
			b.ResetTimer()
			for i := range b.N + window {
				slot := &flying[i%window]
				if i >= window {
					check(b, slot.Wait(ctx))
				}
				if i < b.N {
					var err error
					*slot, err = ch.PutAsync(ctx, lines.next(1)...)
					check(b, err)
				}
			}
			reportRate(b, int64(b.N))
		})
	}
}

// eachEnvelope runs with every codec, with and without encryption.
func eachEnvelope(b *testing.B, run func(*testing.B, channel.Options)) {
	for _, keys := range [][]channel.Key{nil, {{ID: 1, Secret: [32]byte{1}}}} {
		for _, codec := range []channel.Codec{channel.NoCodec, channel.S2, channel.Zstd} {
			b.Run(fmt.Sprintf("codec=%s/encrypted=%t", codec, keys != nil), func(b *testing.B) {
				b.ReportAllocs()
				run(b, channel.Options{Codec: codec, Keys: keys})
			})
		}
	}
}

// BenchmarkEnvelopePut does not wait for the disk, which would hide the codec.
func BenchmarkEnvelopePut(b *testing.B) {
	for _, events := range []int{1, batch} {
		b.Run(fmt.Sprint("batch=", events), func(b *testing.B) {
			eachEnvelope(b, func(b *testing.B, options channel.Options) {
				options.SyncInterval = time.Second
				dir := b.TempDir()
				ch, lines, ctx := open(b, dir, options), newSource(b), b.Context()
				for b.Loop() {
					_, err := ch.Put(ctx, lines.next(events)...)
					check(b, err)
				}
				b.SetBytes(lines.bytes / int64(b.N))
				reportRate(b, int64(b.N)*int64(events))
			})
		})
	}
}

// BenchmarkChannels has each channel's own producer commit single events durably,
// and its own consumer take them.
func BenchmarkChannels(b *testing.B) {
	for _, channels := range []int{1, 10, 100} {
		b.Run(fmt.Sprint("channels=", channels), func(b *testing.B) {
			lines, each := newSource(b), (b.N+channels-1)/channels
			before := liveHeap()
			consumers := make([]*channel.Consumer, channels)
			for i := range consumers {
				consumers[i] = consumer(b, open(b, b.TempDir(), channel.Options{}), "c")
			}
			var group errgroup.Group
			b.ResetTimer()
			for _, c := range consumers {
				group.Go(func() error { return drain(b, c, int64(each)) })
				group.Go(func() error { return produce(b, c.Channel(), lines, each, 1) })
			}
			check(b, group.Wait())
			b.StopTimer()
			reportRate(b, int64(each*channels))
			b.ReportMetric((liveHeap()-before)/float64(channels), "heap-B/channel")
			runtime.KeepAlive(lines)
		})
	}
}

// produce closes the channel if it fails, so that no consumer waits for good.
func produce(b *testing.B, ch *channel.Channel, lines source, commits, events int) error {
	ctx := b.Context()
	for range commits {
		if _, err := ch.Put(ctx, lines.next(events)...); err != nil {
			_ = ch.Close()
			return err
		}
	}
	return nil
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // a pool empties in two cycles
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return float64(memory.HeapAlloc)
}
