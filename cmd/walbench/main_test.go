package main

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/bench"
)

func TestMain(m *testing.M) {
	serve()
	m.Run()
}

// walbench runs briefly, and checks that its directory is left as it was found.
func walbench(t *testing.T, args ...string) (string, error) {
	t.Helper()
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "walbench-mine"), 0o700); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	cmd := newCommand()
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	cmd.SetOut(&out)
	cmd.SetArgs(append([]string{"--dir", dir, "--duration=30ms", "--warmup=0s", "--repeats=1", "--settle=0", "--prime=1MiB"}, args...))
	err := cmd.ExecuteContext(t.Context())
	if left, _ := os.ReadDir(dir); len(left) != 1 || left[0].Name() != "walbench-mine" {
		t.Errorf("the directory now holds %v", left)
	}
	return out.String(), err
}

func measure(t *testing.T, args ...string) []*bench.Series {
	t.Helper()
	out, err := walbench(t, append(args, "--format=json")...)
	var report bench.Report
	if err := errors.Join(err, json.Unmarshal([]byte(out), &report)); err != nil {
		t.Fatal(err)
	}
	return report.Series
}

func TestTour(t *testing.T) {
	out, err := walbench(t)
	want := regexp.MustCompile(`(?s)device bytes per commit.*times the rate of one.*after [1-9][\d,]* puts.*frames replayed.*none lost`)
	if err != nil || !want.MatchString(out) {
		t.Fatalf("%v:\n%s", err, out)
	}
}

func TestExamineFindsWhatIsWrong(t *testing.T) {
	for name, c := range map[string]struct {
		confirmed int64
		change    func([]channel.Event) []channel.Event
		want      error
	}{
		"intact":    {3, func(e []channel.Event) []channel.Event { return e }, nil},
		"in flight": {2, func(e []channel.Event) []channel.Event { return e }, nil},
		"invented":  {1, func(e []channel.Event) []channel.Event { return e }, bench.ErrWrong},
		"lost":      {3, func(e []channel.Event) []channel.Event { return e[:2] }, bench.ErrWrong},
		"reordered": {3, func(e []channel.Event) []channel.Event { return []channel.Event{e[1], e[0], e[2]} }, bench.ErrWrong},
		"altered":   {3, func(e []channel.Event) []channel.Event { e[1].Body = e[1].Body[1:]; return e }, bench.ErrWrong},
	} {
		t.Run(name, func(t *testing.T) {
			v := victim{Dir: t.TempDir(), Spec: bench.Defaults().Base}
			scripts, err := v.scripts()
			if err != nil {
				t.Fatal(err)
			}
			var events []channel.Event
			for range 3 {
				events, scripts[0].key = append(events, scripts[0].next()), nil
			}
			ch, err := channel.Open(v.Dir, channel.Options{})
			if err != nil {
				t.Fatal(err)
			}
			_, err = ch.Put(t.Context(), c.change(events)...)
			if err := errors.Join(err, ch.Close()); err != nil {
				t.Fatal(err)
			}
			if _, err := v.examine(t.Context(), [writers]int64{c.confirmed}); !errors.Is(err, c.want) {
				t.Errorf("got %v, want %v", err, c.want)
			}
		})
	}
}

func TestPutMeasuresEachShapeAndRepeat(t *testing.T) {
	series := measure(t, "put", "-p", "1,3", "-b", "5", "--size=1KiB", "--repeats=2", "--codec=s2", "--settle=50ms")
	if len(series) != 2 || series[1].Spec.Producers != 3 || len(series[1].Runs) != 2 || series[1].Durability != "durable" {
		t.Fatalf("got %+v", series)
	}
	if r := series[1].Runs[1]; r.Events != 5*r.Ops || r.Bytes != 1024*r.Events || r.Latency.Samples != r.Ops {
		t.Errorf("got %+v", r)
	}
}

func TestDrainTakesTheWholeBacklog(t *testing.T) {
	args := []string{"drain", "memory", "--backlog=1MiB", "--size=1KiB", "--duration=1m"}
	series := measure(t, args...)
	if len(series) != 4 {
		t.Fatalf("got %d series, want two workloads on two forms of take", len(series))
	}
	for _, s := range series {
		if r := s.Runs[0]; r.Events != 1024 || r.Bytes != 1<<20 {
			t.Errorf("%s on %s: got %+v", s.Spec.Name(), s.Spec.Store, r)
		}
	}
}

func TestRecoverYieldsTheFirstEvent(t *testing.T) {
	args := []string{"recover", "--backlog=1MiB"}
	if runtime.GOOS == "linux" {
		args = append(args, "--cold")
	}
	if r := measure(t, args...)[0].Runs[0]; r.Events != 1 || r.Elapsed <= 0 {
		t.Errorf("got %+v", r)
	}
}

// The harness fails a run whose counters do not sum to its commits.
func TestTableLosesNoIncrement(t *testing.T) {
	if series := measure(t, "table", "-p", "8"); len(series) != 1 || series[0].Spec.Store != bench.Borrowing {
		t.Errorf("got %+v", series)
	}
}

func TestFlowWritesChartAndProfile(t *testing.T) {
	dir := t.TempDir()
	series := measure(t, "flow", "--sync=1s", "--rate=1000", "--stores=walchan",
		"--svg", filepath.Join(dir, "chart.svg"), "--profile=mem", "--profile-dir", dir)
	if series[0].Durability != "every 1s" {
		t.Errorf("durability is %q", series[0].Durability)
	}
	for _, name := range []string{"chart.svg", "flow_shape=1x1_sync=1s_rate=1000_walchan/mem.pprof"} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Size() == 0 {
			t.Errorf("%s is missing or empty: %v", name, err)
		}
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"putt":                    `workload "putt"`,
		"put -p 0":                "producers",
		"put --size=1GiB":         "size",
		"put --codec=gzip":        "gzip",
		"put --format=xml":        "xml",
		"put --profile=gpu":       "gpu",
		"put --stores=redis":      "redis",
		"put --repeats=0":         "repeats",
		"floor --sync=1s":         "can run floor",
		"floor -p 64 --size=1MiB": "size",
		"drain --rate=5":          "fixed-rate",
		"drain --backlog=1000PiB": "free",
		"flow --cold":             "cold",
		"--producers=8":           "needs a workload",
	} {
		if _, err := walbench(t, strings.Fields(args)...); !errors.Is(err, bench.ErrSpec) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", args, err)
		}
	}
	if _, err := walbench(t, "put", "--corpus=no-such-file"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing corpus: got %v", err)
	}
}
