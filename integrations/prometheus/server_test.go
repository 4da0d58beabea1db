package prometheus_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	walprom "github.com/walchan/walchan/integrations/prometheus"
)

// program finds one of Prometheus's programs. With WALCHAN_PROMETHEUS set to their
// directory, as in CI, the test cannot be skipped.
func program(t *testing.T, name string) string {
	t.Helper()
	if dir := os.Getenv("WALCHAN_PROMETHEUS"); dir != "" {
		return filepath.Join(dir, name)
	}
	path, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("needs %s on PATH, or its directory in WALCHAN_PROMETHEUS", name)
	}
	return path
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), program(t, "promtool"), "test", "rules", "testdata/alerts_test.yml").CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

const serverConfig = `
global: {scrape_interval: 200ms, evaluation_interval: 200ms}
rule_files: [%q]
scrape_configs: [{job_name: agent, static_configs: [{targets: [%q]}]}]
`

func TestPrometheusScrapesAChannelAndAlerts(t *testing.T) {
	binary, dir := program(t, "prometheus"), t.TempDir()
	registry := prometheus.NewRegistry()
	registry.MustRegister(walprom.NewCollector("logs", eventful(t)))
	agent := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	defer agent.Close()

	config := filepath.Join(dir, "prometheus.yml")
	check(t, os.WriteFile(config, fmt.Appendf(nil, serverConfig, must(filepath.Abs("alerts.yml")), agent.Listener.Addr().String()), 0o600))
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	address := free.Addr().String()
	check(t, free.Close())
	var output strings.Builder
	server := exec.Command(binary, "--config.file", config, "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", address)
	server.Stderr = &output
	check(t, server.Start())
	defer func() {
		_, _ = server.Process.Kill(), server.Wait()
		if t.Failed() {
			t.Log(&output)
		}
	}()

	// The channel is at 9 of 10 events and has a gap. Nothing else is wrong with it.
	for expression, want := range map[string][]string{
		`walchan_consumer_lag_events{channel="logs"}`: {"fast 4", "slow 9"},
		`ALERTS{channel="logs"}`:                      {"WalchanFilling pending 1", "WalchanGap firing 1"},
	} {
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
			got, err := query(address, expression)
			if slices.Equal(got, want) {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("%s is %q, %v, want %q", expression, got, err, want)
			}
		}
	}
}

// query returns a sorted line for each series: the labels that matter, and its value.
func query(address, expression string) (lines []string, err error) {
	response, err := http.Get("http://" + address + "/api/v1/query?query=" + url.QueryEscape(expression))
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	var answer struct {
		Data struct {
			Result []struct {
				Metric struct{ Consumer, AlertName, AlertState string }
				Value  [2]json.Number
			}
		}
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	for _, r := range answer.Data.Result {
		words := fmt.Sprintln(r.Metric.AlertName, r.Metric.AlertState, r.Metric.Consumer, r.Value[1])
		lines = append(lines, strings.Join(strings.Fields(words), " "))
	}
	slices.Sort(lines)
	return lines, err
}
