package e2e

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"flag"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/confmap/provider/envprovider"
	"go.opentelemetry.io/collector/confmap/provider/fileprovider"
	"go.opentelemetry.io/collector/exporter/otlphttpexporter"
	"go.opentelemetry.io/collector/otelcol"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/service/telemetry/otelconftelemetry"

	"github.com/walchan/walchan/integrations/otel"
	"github.com/walchan/walchan/internal/powercut"
)

var built = flag.String("collector", "", "a Collector built from builder.yaml, to test in place of the one in this binary")

// runCollector is the program that the builder generates from builder.yaml.
func runCollector(args []string) error {
	command := otelcol.NewCommand(otelcol.CollectorSettings{
		BuildInfo: component.NewDefaultBuildInfo(),
		Factories: func() (f otelcol.Factories, err error) {
			var errs [3]error
			f.Telemetry = otelconftelemetry.NewFactory()
			f.Extensions, errs[0] = otelcol.MakeFactoryMap(otel.NewFactory())
			f.Receivers, errs[1] = otelcol.MakeFactoryMap(otlpreceiver.NewFactory())
			f.Exporters, errs[2] = otelcol.MakeFactoryMap(otlphttpexporter.NewFactory())
			return f, errors.Join(errs[:]...)
		},
		ConfigProviderSettings: otelcol.ConfigProviderSettings{ResolverSettings: confmap.ResolverSettings{
			ProviderFactories: []confmap.ProviderFactory{envprovider.NewFactory(), fileprovider.NewFactory()},
		}},
	})
	command.SetArgs(args)
	return command.Execute()
}

// startCollector runs the configuration that we ship, and returns its URL for logs
// and its kill -9.
func startCollector(t *testing.T) (url string, kill func()) {
	t.Helper()
	address := freeAddress(t)
	t.Setenv("LISTEN", address)
	args := []string{"--config=../collector.yaml", "--config=testdata/overrides.yaml"}
	if *built == "" {
		child := powercut.Start(t, "collector", args...)
		kill = func() {
			for _, line := range child.Kill() {
				t.Log(line)
			}
		}
	} else {
		ctx, cancel := context.WithCancel(context.Background())
		command := exec.CommandContext(ctx, *built, args...)
		command.Stdout, command.Stderr = t.Output(), t.Output()
		must(t, command.Start())
		kill = func() { cancel(); _ = command.Wait() } // which reports the kill
	}
	kill = sync.OnceFunc(kill)
	t.Cleanup(kill)
	url = "http://" + address + "/v1/logs"
	await(t, "the Collector", func() bool { return send(url, plog.NewLogs()) == nil })
	return url, kill
}

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, listener.Close())
	return listener.Addr().String()
}

func send(url string, logs plog.Logs) error {
	encoded, err := new(plog.ProtoMarshaler).MarshalLogs(logs)
	if err != nil {
		return err
	}
	response, err := http.Post(url, "application/x-protobuf", bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	if _, err = io.Copy(io.Discard, response.Body); response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return errors.Join(err, response.Body.Close())
}

// backend is an OTLP server. While it is down it drops every connection.
type backend struct {
	ledger
	up atomic.Bool
}

func (b *backend) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	if !b.up.Load() || b.receive(r) != nil {
		panic(http.ErrAbortHandler)
	}
}

func (b *backend) receive(r *http.Request) error {
	plain, err := gzip.NewReader(r.Body)
	if err != nil {
		return err
	}
	encoded, err := io.ReadAll(plain)
	if err != nil {
		return err
	}
	logs, err := new(plog.ProtoUnmarshaler).UnmarshalLogs(encoded)
	if err != nil {
		return err
	}
	return b.consume(r.Context(), logs)
}

// senders keeps the ids of the records that a Collector has accepted.
type senders struct {
	next     atomic.Uint64
	mu       sync.Mutex
	accepted []uint64
}

func (s *senders) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.accepted)
}

// killUnderLoad kills a new Collector once it has accepted n records, while four
// senders are still at work.
func (s *senders) killUnderLoad(t *testing.T, n int) {
	t.Helper()
	url, kill := startCollector(t)
	enough := s.count() + n
	var group sync.WaitGroup
	defer group.Wait()
	defer kill()
	for range 4 {
		group.Go(func() {
			for id := s.next.Add(1); send(url, request(id, 16<<(id%13))) == nil; id = s.next.Add(1) {
				s.mu.Lock()
				s.accepted = append(s.accepted, id)
				s.mu.Unlock()
			}
		})
	}
	await(t, "records to be accepted", func() bool { return s.count() >= enough })
}

func TestCollectorDeliversEveryAcceptedRecordAfterKills(t *testing.T) {
	var b backend
	server := httptest.NewServer(&b)
	t.Cleanup(server.Close)
	t.Setenv("BACKEND", server.URL)
	t.Setenv("QUEUE_DIR", t.TempDir())

	var s senders
	for range powercut.Kills(t, 2) {
		s.killUnderLoad(t, 200)
	}
	b.up.Store(true)
	s.killUnderLoad(t, 50) // in the middle of draining

	b.up.Store(false)
	startCollector(t)
	b.up.Store(true)
	b.awaitAll(t, s.accepted)
}

func TestManifestNamesTheModulesThatAreTested(t *testing.T) {
	manifest, err := os.ReadFile("../builder.yaml")
	must(t, err)
	tested, err := os.ReadFile("go.mod")
	must(t, err)
	modules := regexp.MustCompile(`gomod: (\S+ \S+)`).FindAllSubmatch(manifest, -1)
	if len(modules) == 0 {
		t.Fatal("the manifest names no module")
	}
	for _, module := range modules {
		if !bytes.Contains(tested, module[1]) {
			t.Errorf("go.mod lacks %s", module[1])
		}
	}
}
