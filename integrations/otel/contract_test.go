package otel

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/open-telemetry/opentelemetry-collector-contrib/extension/storage/filestorage"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.uber.org/zap"

	"github.com/walchan/walchan/channel"
)

func startExtension(t *testing.T, factory extension.Factory, config component.Config) storage.Extension {
	t.Helper()
	settings := extension.Settings{ID: component.NewID(factory.Type()), TelemetrySettings: component.TelemetrySettings{Logger: zap.NewNop()}}
	e, err := factory.Create(t.Context(), settings, config)
	must(t, err)
	must(t, e.Start(t.Context(), nil))
	t.Cleanup(func() { must(t, e.Shutdown(context.Background())) })
	return e.(storage.Extension)
}

var exporterID = component.MustNewID("otlp")

func getClient(t *testing.T, e storage.Extension) storage.Client {
	t.Helper()
	c, err := e.GetClient(t.Context(), component.KindExporter, exporterID, "logs")
	must(t, err)
	return c
}

func newClient(t *testing.T) storage.Client {
	t.Helper()
	return getClient(t, startExtension(t, NewFactory(), &Config{Directory: t.TempDir()}))
}

func randomKey(random *rand.Rand) string {
	if odd := []string{metadataKey, "", "\x00\xff", "ключ/..", strings.Repeat("k", maxKeySize), strings.Repeat("k", maxKeySize+1)}; random.IntN(12) == 0 {
		return odd[random.IntN(len(odd))]
	}
	return itemKey(random.Uint64N(24))
}

func randomOps(random *rand.Rand, n int) (ops []storage.Operation) {
	sizes := []int{0, 1, maxInline - 1, maxInline, maxInline + 1, 1 << 10, 4 << 10, 70 << 10}
	for range n {
		op := storage.Operation{Key: randomKey(random), Type: storage.OpType(random.IntN(3)), Value: []byte("stale")}
		if size := sizes[random.IntN(len(sizes))]; op.Type == storage.Set {
			op.Value = item(random.Uint64(), size+8)[8:]
		}
		if random.IntN(200) == 0 {
			op.Type = 9
		}
		ops = append(ops, op)
	}
	return ops
}

// result is all that a caller can see of a call.
type result struct {
	Failed bool
	Ops    []*storage.Operation
	Walked map[string][]byte
}

var errGiveUp = errors.New("give up")

// randomCall returns a call that does the same to any client. It scribbles on the
// values that it has passed, which a client must therefore have copied.
func randomCall(ctx context.Context, random *rand.Rand) func(storage.Client) result {
	kind, script := random.IntN(20), randomOps(random, 1+random.IntN(8))
	ending := []error{nil, storage.SkipAll, errGiveUp}[random.IntN(3)]
	return func(c storage.Client) (r result) {
		for _, op := range script {
			op.Value = bytes.Clone(op.Value)
			r.Ops = append(r.Ops, &op)
		}
		var err error
		switch first := r.Ops[0]; {
		case kind < 8 && first.Type == storage.Get:
			first.Value, err = c.Get(ctx, first.Key)
		case kind < 8 && first.Type == storage.Set:
			err = c.Set(ctx, first.Key, first.Value)
		case kind < 8:
			err = c.Delete(ctx, first.Key)
		case kind < 18:
			err = c.Batch(ctx, r.Ops...)
		case kind < 19:
			err = c.Batch(ctx)
		default:
			r.Walked, err = walk(ctx, c, r.Ops, ending)
		}
		for _, op := range r.Ops {
			if op.Type == storage.Set {
				clear(op.Value)
			}
		}
		if err != nil {
			return result{Failed: true}
		}
		return r
	}
}

// walk returns ops, and then ending, from its first visit. Order is unspecified, so
// a walk that is cut short tells only how far it came.
func walk(ctx context.Context, c storage.Client, ops []*storage.Operation, ending error) (map[string][]byte, error) {
	walked := map[string][]byte{}
	err := c.(storage.Walker).Walk(ctx, func(key string, value []byte) ([]*storage.Operation, error) {
		if ending != nil {
			key, value = fmt.Sprint(len(walked)), nil
		}
		if walked[key] = append([]byte{}, value...); len(walked) > 1 {
			return nil, nil
		}
		return ops, ending
	})
	return walked, err
}

func TestClientAgreesWithFileStorage(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		dir := t.TempDir() // shared, as after a change of configuration
		config := filestorage.NewFactory().CreateDefaultConfig().(*filestorage.Config)
		config.Directory = dir
		peer := getClient(t, startExtension(t, filestorage.NewFactory(), config))
		defer func() { must(t, peer.Close(t.Context())) }()
		e := startExtension(t, NewFactory(), &Config{Directory: dir})
		ours := getClient(t, e)
		for i := range 400 {
			call := randomCall(t.Context(), random)
			if random.IntN(100) == 0 {
				must(t, ours.Close(t.Context()))
				ours = getClient(t, e)
			}
			if got, want := call(ours), call(peer); !reflect.DeepEqual(got, want) {
				t.Fatalf("call %d: got %.300s, want %.300s", i, fmt.Sprint(got), fmt.Sprint(want))
			}
		}
		got, err := walk(t.Context(), ours, nil, nil)
		must(t, err)
		want, err := walk(t.Context(), peer, nil, nil)
		must(t, err)
		if len(want) == 0 || !reflect.DeepEqual(got, want) {
			t.Fatalf("the stores end with %d and %d keys, or other values", len(got), len(want))
		}
	})
}

func TestSetOfNilStoresAnEmptyValue(t *testing.T) {
	r := newRig(t, Config{}, 0)
	must(t, r.Set(t.Context(), "key", nil))
	r.wantValue("key", []byte{})
	r.restart()
	r.wantValue("key", []byte{})
}

func TestBatchIgnoresItsContextAndWalkDoesNot(t *testing.T) {
	c := newClient(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	must(t, c.Set(ctx, "key", item(1, 4096)))
	_, err := walk(ctx, c, nil, nil)
	wantError(t, err, context.Canceled)
}

func TestBadBatchChangesNothing(t *testing.T) {
	r := newRig(t, Config{}, 0)
	huge := make([]byte, channel.MaxTxSize+1)
	for _, bad := range []struct {
		op   *storage.Operation
		want error
	}{
		{nil, channel.ErrInvalid},
		{&storage.Operation{Key: "key", Type: 9}, channel.ErrInvalid},
		{storage.SetOperation("", nil), channel.ErrInvalid},
		{storage.SetOperation(strings.Repeat("k", maxKeySize+1), nil), channel.ErrTooLarge},
		{storage.SetOperation("huge", huge), channel.ErrTooLarge},
		{storage.SetOperation("huge", huge[:channel.MaxTxSize-500]), channel.ErrTooLarge},
	} {
		wantError(t, r.Batch(t.Context(), storage.SetOperation("first", item(1, 1000)), bad.op), bad.want)
		r.wantValue("first", nil)
	}
	must(t, r.Set(t.Context(), "after", item(2, 1000)))
	r.wantValue("after", item(2, 1000))
}

func TestClientIsSafeForConcurrentUse(t *testing.T) {
	c := newClient(t)
	var group sync.WaitGroup
	for g := range uint64(8) {
		group.Go(func() {
			for i := range uint64(30) {
				key, want := itemKey(g), item(g<<32|i, 2000)
				err := c.Set(t.Context(), key, want)
				got, getErr := c.Get(t.Context(), key)
				if err := errors.Join(err, getErr, c.Delete(t.Context(), key)); err != nil || !bytes.Equal(got, want) {
					t.Errorf("key %s: %d bytes, %v", key, len(got), err)
				}
			}
		})
	}
	group.Wait()
}

func TestShutdownClosesClientsAndFreesTheirFolders(t *testing.T) {
	config := &Config{Directory: filepath.Join(t.TempDir(), "not", "there")}
	e := startExtension(t, NewFactory(), config)
	c := getClient(t, e)
	_, err := e.GetClient(t.Context(), component.KindExporter, exporterID, "logs")
	wantError(t, err, channel.ErrLocked)
	must(t, e.Shutdown(t.Context()))
	wantError(t, c.Set(t.Context(), "key", nil), channel.ErrClosed)
	_, err = walk(t.Context(), c, nil, nil)
	wantError(t, err, channel.ErrClosed)
	must(t, c.Close(t.Context()))
	getClient(t, startExtension(t, NewFactory(), config))
}

func TestGetClientNamesADirectoryThatIsAFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))
	_, err := startExtension(t, NewFactory(), &Config{Directory: file}).GetClient(t.Context(), component.KindExporter, exporterID, "")
	if err == nil || !strings.Contains(err.Error(), file) {
		t.Fatalf("got %v", err)
	}
}

func TestFolderNamesAreFixedSafeAndDistinct(t *testing.T) {
	if got, want := folderName(component.KindExporter, component.MustNewID("otlp_http"), "logs"), "exporter_otlp_http_logs_83ebba31c95f2f78"; got != want {
		t.Errorf("got %s, want %s: a new name would orphan users' queues", got, want)
	}
	seen := map[string]bool{}
	for _, kind := range []component.Kind{component.KindExporter, component.KindReceiver} {
		for _, id := range []string{"", "a", "A", "a_b", "a/b"} {
			for _, name := range []string{"", "b", "B", "../..", "é", "è", "con.", strings.Repeat("x", 300), strings.Repeat("x", 301)} {
				folder := folderName(kind, component.NewIDWithName(exporterID.Type(), id), name)
				if seen[strings.ToLower(folder)] || len(folder) > 128 || !filepath.IsLocal(folder) || filepath.Base(folder) != folder {
					t.Errorf("%s, %q, %q: %s", kind, id, name, folder)
				}
				seen[strings.ToLower(folder)] = true
			}
		}
	}
}

func TestValidateNamesTheSetting(t *testing.T) {
	for setting, config := range map[string]*Config{
		"directory":     {},
		"max_size":      {Directory: "d", MaxSize: minMaxSize - 1},
		"sync_interval": {Directory: "d", SyncInterval: -1},
	} {
		if err := config.Validate(); err == nil || !strings.HasPrefix(err.Error(), setting) {
			t.Errorf("%s: got %v", setting, err)
		}
	}
}
