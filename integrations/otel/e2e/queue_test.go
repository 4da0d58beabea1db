package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/walchan/walchan/integrations/otel"
	"github.com/walchan/walchan/internal/powercut"
)

func TestMain(m *testing.M) {
	powercut.Main(m, powercut.Roles{"collector": runCollector, "offer": offerForever})
}

const consumers = 10 // the queue's default

// startStuck returns once each consumer holds an item that it cannot send.
func startStuck(t *testing.T, s store) queue {
	t.Helper()
	var tries atomic.Int32
	q := mustStart(t, s, unbounded, func(ctx context.Context, logs plog.Logs) error {
		tries.Add(1)
		return backendDown(ctx, logs)
	})
	await(t, "the consumers", func() bool { return tries.Load() >= consumers })
	return q
}

// fill offers requests to a queue whose backend is down, until one is refused.
func fill(t *testing.T, s store, size int) (accepted []uint64) {
	t.Helper()
	q := mustStart(t, s, unbounded, backendDown)
	defer q.stop(t)
	for id := uint64(1); ; id++ {
		err := q.ConsumeLogs(t.Context(), request(id, size))
		if errors.Is(err, storage.ErrStorageFull) {
			return accepted
		}
		must(t, err)
		accepted = append(accepted, id)
	}
}

// drain checks that all that was accepted arrives, and that there is then room.
func drain(t *testing.T, s store, accepted []uint64) {
	t.Helper()
	var arrived ledger
	q := mustStart(t, s, unbounded, arrived.consume)
	defer q.stop(t)
	arrived.awaitAll(t, accepted)
	const last = 1 << 60
	await(t, "room", func() bool { return q.ConsumeLogs(t.Context(), request(last, 1<<10)) == nil })
	arrived.awaitAll(t, []uint64{last})
}

func TestFullQueueRestartsAndDrains(t *testing.T) {
	s := walchan(otel.Config{Directory: t.TempDir(), MaxSize: 4 << 20})
	accepted := fill(t, s, 20<<10)
	for range 2 {
		startStuck(t, s).stop(t)
	}
	drain(t, s, accepted)
}

// The extension knows the queue's metadata by its key. If a release of the Collector
// renames that, all three of a request's batches wait for the disk.
func TestQueueKeepsItsMetadataUnderTheKnownKey(t *testing.T) {
	q := mustStart(t, walchan(otel.Config{Directory: t.TempDir()}), unbounded, backendDown)
	must(t, q.ConsumeLogs(t.Context(), request(1, 1<<10)))
	must(t, q.Shutdown(t.Context()))
	client, err := q.storage.(storage.Extension).GetClient(t.Context(), component.KindExporter, component.MustNewID("test"), "logs")
	must(t, err)
	var keys []string
	must(t, client.(storage.Walker).Walk(t.Context(), func(key string, _ []byte) ([]*storage.Operation, error) {
		keys = append(keys, key)
		return nil, nil
	}))
	must(t, q.storage.Shutdown(t.Context()))
	if slices.Sort(keys); !slices.Equal(keys, []string{"0", "qmv0"}) {
		t.Errorf("the keys are %q", keys)
	}
}

func TestQueueWithoutAFreeByteOnVolumeRestartsAndDrains(t *testing.T) {
	powercut.EachVolume(t, func(t *testing.T, v *powercut.Volume) {
		s := walchan(otel.Config{Directory: v.Dir})
		accepted := fill(t, s, 100<<10)
		for range 2 {
			v.Fill()
			startStuck(t, s).stop(t)
		}
		v.Fill()
		drain(t, s, accepted)
	})
}

// offerForever prints each id, from a first, that a queue in a directory accepts.
func offerForever(args []string) error {
	id, err := strconv.ParseUint(args[1], 10, 64)
	if err != nil {
		return err
	}
	q, err := startQueue(walchan(otel.Config{Directory: args[0]}), unbounded, backendDown)
	for ; err == nil; id++ {
		if err = q.ConsumeLogs(context.Background(), request(id, 1<<10)); err == nil {
			fmt.Println(id)
		}
	}
	return err
}

func TestAcceptedRequestsOnVolumeSurvivePowerCuts(t *testing.T) {
	powercut.EachVolume(t, func(t *testing.T, v *powercut.Volume) {
		var accepted []uint64
		for round := range powercut.Cuts(t) {
			child := powercut.Start(t, "offer", v.Dir, strconv.Itoa((round+1)<<20))
			child.Await(1 + rand.IntN(100))
			for _, line := range child.Kill() {
				id, err := strconv.ParseUint(line, 10, 64)
				must(t, err)
				accepted = append(accepted, id)
			}
			v.Cut()
		}
		drain(t, walchan(otel.Config{Directory: v.Dir}), accepted)
	})
}
