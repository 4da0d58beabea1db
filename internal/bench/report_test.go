package bench

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/disk"
)

func sampleReport() Report {
	series := func(store string, events ...int64) *Series {
		s := &Series{Spec: Spec{Workload: Put, Store: store, Producers: 8, Batch: 1}, Durability: "durable"}
		for _, n := range events {
			s.Runs = append(s.Runs, Result{Elapsed: time.Second, Events: n, Ops: n, Bytes: n * 1000, DeviceBytes: Unknown})
		}
		return s
	}
	return Report{
		Machine{CPU: "<b>&", Cores: 2, OS: "linux", FileSystem: "tmpfs"},
		[]*Series{series("walchan", 3000, 1000, 2000), series("other", 1000, 2000)},
	}
}

func TestFormats(t *testing.T) {
	for format, wants := range map[string][]string{
		"table":     {"a sync means nothing", "put/shape=8x1 walchan durable 3 2,000 ±50% 2 ", "other durable 2 1,500 ±33%", "unknown"},
		"json":      {`"events/s": { "median": 2000, "min": 1000, "max": 3000, "runs": 3 }`, `"file_system": "tmpfs"`},
		"benchstat": {"BenchmarkPut/shape=8x1/store=walchan-2 3000 3000 events/s 3 MB/s", "0 B/op BenchmarkPut"},
	} {
		var out strings.Builder
		if err := formats[format](sampleReport(), &out); err != nil {
			t.Fatal(err)
		}
		for _, want := range wants {
			if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) {
				t.Errorf("%s lacks %q:\n%s", format, want, &out)
			}
		}
	}
}

func TestChartIsToScaleAndKeepsTextAsText(t *testing.T) {
	path, report := filepath.Join(t.TempDir(), "chart.svg"), sampleReport()
	if err := WriteChart(path, report.Machine, report.panels()); err != nil {
		t.Fatal(err)
	}
	svg, _ := os.ReadFile(path)
	type bar struct {
		Width float64 `xml:"width,attr"`
	}
	var chart struct {
		Notes []string `xml:"text"`
		Bars  []bar    `xml:"g>g>g>rect"`
	}
	if err := xml.Unmarshal(svg, &chart); err != nil {
		t.Fatal(err)
	}
	if chart.Notes[0] != report.Machine.String() || !slices.Equal(chart.Bars, []bar{{longestBar * 2 / 3}, {longestBar / 2}}) {
		t.Errorf("got %+v", chart)
	}
}

func TestMountOfIsTheDeepest(t *testing.T) {
	mount := func(point, kind string) disk.PartitionStat {
		return disk.PartitionStat{Mountpoint: filepath.FromSlash(point), Fstype: kind}
	}
	mounts := []disk.PartitionStat{mount("/tmp", "xfs"), mount("/tmp", "tmpfs"), mount("/", "ext4")}
	for dir, want := range map[string]string{"/tmp/a": "tmpfs", "/tmp": "tmpfs", "/tmpx": "ext4"} {
		if got := mountOf(filepath.FromSlash(dir), mounts).Fstype; got != want {
			t.Errorf("%s is on %s, not %s", dir, want, got)
		}
	}
}
