package e2e

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/config/configretry"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/extension"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	noopmetric "go.opentelemetry.io/otel/metric/noop"
	nooptrace "go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/zap"

	"github.com/walchan/walchan/integrations/otel"
)

// patience only turns a hang into a report.
const patience = time.Minute

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

// body returns size bytes that follow from an id.
func body(id uint64, size int) []byte {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], id)
	b := make([]byte, size)
	_, _ = rand.NewChaCha8(seed).Read(b) // documented never to fail
	return b
}

// request returns one record, whose timestamp is its id.
func request(id uint64, size int) plog.Logs {
	logs := plog.NewLogs()
	record := logs.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords().AppendEmpty()
	record.SetTimestamp(pcommon.Timestamp(id))
	record.Body().SetEmptyBytes().FromRaw(body(id, size))
	return logs
}

// ledger holds the ids of the records that have arrived intact.
type ledger struct {
	mu  sync.Mutex
	ids map[uint64]bool
}

func (l *ledger) consume(_ context.Context, logs plog.Logs) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ids == nil {
		l.ids = map[uint64]bool{}
	}
	for _, resource := range logs.ResourceLogs().All() {
		for _, scope := range resource.ScopeLogs().All() {
			for _, record := range scope.LogRecords().All() {
				id, got := uint64(record.Timestamp()), record.Body().Bytes().AsRaw()
				l.ids[id] = l.ids[id] || len(got) > 0 && bytes.Equal(got, body(id, len(got)))
			}
		}
	}
	return nil
}

func (l *ledger) awaitAll(t *testing.T, ids []uint64) {
	t.Helper()
	t.Logf("%d records were accepted", len(ids))
	await(t, "every accepted record", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		for len(ids) > 0 && l.ids[ids[0]] {
			ids = ids[1:]
		}
		return len(ids) == 0
	})
}

func backendDown(context.Context, plog.Logs) error { return errors.New("the backend is down") }

// store is a storage extension and its settings.
type store struct {
	factory extension.Factory
	config  component.Config
}

func walchan(config otel.Config) store { return store{otel.NewFactory(), &config} }

type host map[component.ID]component.Component

func (h host) GetExtensions() map[component.ID]component.Component { return h }

// queue is an exporter of logs with the Collector's persistent queue in front.
type queue struct {
	exporter.Logs
	storage extension.Extension
}

// startQueue leaves the queue's ten consumers as they come. At size requests, an
// offer waits.
func startQueue(s store, size int64, push consumer.ConsumeLogsFunc) (q queue, err error) {
	ctx, id := context.Background(), component.NewID(s.factory.Type())
	telemetry := component.TelemetrySettings{Logger: zap.NewNop(), MeterProvider: noopmetric.NewMeterProvider(), TracerProvider: nooptrace.NewTracerProvider()}
	if q.storage, err = s.factory.Create(ctx, extension.Settings{ID: id, TelemetrySettings: telemetry}, s.config); err != nil {
		return q, err
	}
	config, retry := exporterhelper.NewDefaultQueueConfig(), configretry.NewDefaultBackOffConfig()
	config.StorageID, config.QueueSize, config.BlockOnOverflow = &id, size, true
	retry.MaxElapsedTime = 0
	q.Logs, err = exporterhelper.NewLogs(ctx, exporter.Settings{ID: component.MustNewID("test"), TelemetrySettings: telemetry}, &struct{}{}, push,
		exporterhelper.WithQueue(configoptional.Some(config)), exporterhelper.WithRetry(retry))
	if err != nil {
		return q, err
	}
	h := host{id: q.storage}
	return q, errors.Join(q.storage.Start(ctx, h), q.Start(ctx, h))
}

const unbounded = 1 << 40

func mustStart(t testing.TB, s store, size int64, push consumer.ConsumeLogsFunc) queue {
	t.Helper()
	q, err := startQueue(s, size, push)
	must(t, err)
	return q
}

func (q queue) stop(t testing.TB) {
	t.Helper()
	must(t, errors.Join(q.Shutdown(context.Background()), q.storage.Shutdown(context.Background())))
}
