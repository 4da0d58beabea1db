package main

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/walchan/walchan/internal/bench"
)

func TestMain(m *testing.M) {
	bench.Serve(drivers())
	m.Run()
}

func benchmarks(t *testing.T, args ...string) (string, error) {
	t.Helper()
	var out strings.Builder
	cmd := newCommand()
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	cmd.SetOut(&out)
	cmd.SetArgs(append(args, "--dir", t.TempDir(), "--duration=30ms", "--warmup=0s", "--repeats=1", "--settle=0", "--prime=0"))
	err := cmd.ExecuteContext(t.Context())
	return out.String(), err
}

func TestChosenRowsAreJudgedAgainstChosenPeers(t *testing.T) {
	dir := t.TempDir()
	out, err := benchmarks(t, "--rows=drain", "--peers=tidwall,pebble", "--backlog=1MiB",
		"--svg", filepath.Join(dir, "chart"), "--json", filepath.Join(dir, "json"))
	want := regexp.MustCompile(`\|\n\| drain .* (tidwall|pebble) .* \| (met|missed) \|\n\| drain .* pebble .*checksums \| (met|missed) \|\n$`)
	if err != nil || !want.MatchString(out) {
		t.Fatalf("%v:\n%s", err, out)
	}
	for _, name := range []string{"chart", "json"} {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if !strings.Contains(string(text), "tidwall") || strings.Contains(string(text), "badger") {
			t.Errorf("the %s does not show the chosen peers: %v", name, err)
		}
	}
}

// The harness fails a run whose first event is not the first that was put.
func TestEveryPeerSurvivesBeingKilled(t *testing.T) {
	out, err := benchmarks(t, "run", "recover", "--backlog=1MiB")
	if err != nil || strings.Count(out, "recover/") != 7 {
		t.Fatalf("%v:\n%s", err, out)
	}
}

func TestBigRowsRunOnlyOnRequest(t *testing.T) {
	for want, o := range map[int]options{
		1: {rows: []string{"memory-*"}},
		2: {rows: []string{"memory-*"}, big: true},
		3: {rows: []string{"memory-10GiB", "*-1GiB"}},
	} {
		if rows, err := o.chooseRows(); len(rows) != want {
			t.Errorf("%v chose %d rows: %v", o.rows, len(rows), err)
		}
	}
}

func TestUnknownRowsAndPeersAreRefused(t *testing.T) {
	for _, arg := range []string{"--rows=drain,nothing", "--peers=nobody"} {
		if _, err := benchmarks(t, arg); !errors.Is(err, bench.ErrSpec) {
			t.Errorf("%s: got %v", arg, err)
		}
	}
}
