package prometheus_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	walprom "github.com/walchan/walchan/integrations/prometheus"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string, opts channel.Options) *channel.Channel {
	t.Helper()
	ch, err := channel.Open(dir, opts)
	check(t, err)
	t.Cleanup(func() { _ = ch.Close() })
	return ch
}

// eventful returns a channel with a sample of every metric. Of its 12 events the
// first 2 were dropped and 3 are lost, and consumer "fast" holds the last 4.
func eventful(t *testing.T) *channel.Channel {
	ctx, dir := t.Context(), t.TempDir()
	opts := channel.Options{
		MaxBytes: 1 << 20, MaxEvents: 10, WhenFull: channel.DropOldest, Consumers: []string{"fast", "slow"}, CheckpointInterval: time.Hour,
	}
	ch := open(t, dir, opts)
	must(ch.Put(ctx, make([]channel.Event, 5)...))
	must(ch.Put(ctx, channel.Event{Body: []byte("damaged")}, channel.Event{}, channel.Event{}))
	must(ch.Put(ctx, make([]channel.Event, 4)...))
	check(t, ch.Close())
	for _, name := range must(filepath.Glob(filepath.Join(dir, "*.seg"))) {
		check(t, os.WriteFile(name, bytes.ReplaceAll(must(os.ReadFile(name)), []byte("damaged"), []byte("DAMAGED")), 0o600))
	}

	ch = open(t, dir, opts)
	fast := must(ch.Consumer("fast", channel.ConsumerOptions{}))
	check(t, must(fast.Take(ctx, 10)).Ack())
	if _, err := fast.Take(ctx, 10); !errors.As(err, new(*channel.GapError)) {
		t.Fatalf("got %v, want a gap", err)
	}
	must(fast.Take(ctx, 10))
	check(t, must(ch.Consumer("slow", channel.ConsumerOptions{})).Seek(ctx, channel.AtOffset(3)))
	table := must(changelog.OpenTable(ch, "positions"))
	check(t, ch.Update(ctx, func(tx *channel.Tx) error { return table.Set(tx, []byte("k"), nil) }))
	check(t, ch.Seal(ctx))
	return ch
}

// gather returns each sample by its name, without the prefix, and its label values.
func gather(t *testing.T, collectors ...prometheus.Collector) map[string]float64 {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collectors...)
	families, err := registry.Gather()
	check(t, err)
	samples := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			key := strings.TrimPrefix(family.GetName(), "walchan_")
			for _, label := range m.GetLabel() {
				key += " " + label.GetValue()
			}
			samples[key] = m.GetGauge().GetValue() + m.GetCounter().GetValue()
		}
	}
	return samples
}

func TestMetricsTellWhatHappened(t *testing.T) {
	start := time.Now()
	ch := eventful(t)
	before, got, after := ch.Stats(), gather(t, walprom.NewCollector("a", ch)), ch.Stats()
	for key, want := range map[string]float64{
		"events_total a": 12, "oldest_offset a": 2, "depth_events a": 9, "max_events a": 10, "max_bytes a": 1 << 20,
		"dropped_events_total a": 2, "lost_events_total a": 3, "gaps a": 1,
		"checkpoint_failures_total a": 0, "sealed a": 1, "failed a": 0,
		"consumer_offset a fast": 8, "consumer_lag_events a fast": 4, "consumer_held_events a fast": 4,
		"consumer_offset a slow": 3, "consumer_lag_events a slow": 9, "consumer_held_events a slow": 0,
		"consumer_seek_pending a fast": 0, "consumer_seek_pending a slow": 1, "consumer_finished a fast": 0, "consumer_finished a slow": 0,
		"view_changes_total a positions": 1, "view_attached a positions": 1, "view_damaged a positions": 0,
		"oldest_segment_holder a slow consumer": 1,
	} {
		if value, ok := got[key]; !ok || value != want {
			t.Errorf("%s is %v (present: %v), want %v", key, value, ok, want)
		}
		delete(got, key)
	}
	// These move by themselves, or follow the clock.
	began, now := float64(start.Unix()), float64(time.Now().Unix()+1)
	for key, bounds := range map[string][2]float64{
		"size_bytes a":                        {32 << 10, 1 << 20},
		"segments a":                          {1, 4},
		"syncs_total a":                       {float64(before.Syncs), float64(after.Syncs)},
		"sync_seconds_total a":                {before.SyncTime.Seconds(), after.SyncTime.Seconds()},
		"checkpoints_total a":                 {float64(before.Checkpoints), float64(after.Checkpoints)},
		"checkpoint_seconds_total a":          {before.CheckpointTime.Seconds(), after.CheckpointTime.Seconds()},
		"consumer_lag_seconds a fast":         {before.Consumers[0].OldestAge.Seconds(), now - began},
		"consumer_lag_seconds a slow":         {before.Consumers[1].OldestAge.Seconds(), now - began},
		"last_sync_timestamp_seconds a":       {began, now},
		"last_checkpoint_timestamp_seconds a": {began, now},
	} {
		if value := got[key]; value <= 0 || value < bounds[0] || value > bounds[1] {
			t.Errorf("%s is %v, want it within %v", key, value, bounds)
		}
		delete(got, key)
	}
	if len(got) > 0 {
		t.Errorf("unchecked: %v", got)
	}
}

func TestNamesPassPromlint(t *testing.T) {
	problems, err := testutil.CollectAndLint(walprom.NewCollector("a", eventful(t)))
	if err != nil || len(problems) > 0 {
		t.Fatal(problems, err)
	}
}

func TestAlertsNameOnlyMetricsThatExist(t *testing.T) {
	collector := walprom.NewCollector("a", eventful(t))
	names := regexp.MustCompile(`walchan_\w+`).FindAllString(string(must(os.ReadFile("alerts.yml"))), -1)
	for _, name := range names {
		if testutil.CollectAndCount(collector, name) == 0 {
			t.Errorf("there is no %s", name)
		}
	}
	if len(names) == 0 {
		t.Error("the alerts name no metric")
	}
}

func TestChannelsShareARegistry(t *testing.T) {
	unlimited, off := open(t, t.TempDir(), channel.Options{}), open(t, t.TempDir(), channel.Options{MaxBytes: channel.Off})
	closed := open(t, t.TempDir(), channel.Options{})
	check(t, closed.Close())
	must(off.Put(t.Context(), channel.Event{}))
	const odd = "a \"quoted\"\nname"
	got := gather(t, walprom.NewCollector(odd, unlimited), walprom.NewCollector("off", off), walprom.NewCollector("closed", closed))
	if value, ok := got["events_total "+odd]; !ok || value != 0 || got["events_total off"] != 1 {
		t.Errorf("samples: %v", got)
	}
	for key := range got {
		if strings.HasPrefix(key, "max_") || strings.Contains(key, "closed") {
			t.Errorf("%s has a sample", key)
		}
	}
}

func TestBadNamesAreRefusedAtRegistration(t *testing.T) {
	ch, registry := open(t, t.TempDir(), channel.Options{}), prometheus.NewRegistry()
	check(t, registry.Register(walprom.NewCollector("a", ch)))
	if err := registry.Register(walprom.NewCollector("a", ch)); !errors.As(err, new(prometheus.AlreadyRegisteredError)) {
		t.Errorf("a second of the same name: %v", err)
	}
	if registry.Register(walprom.NewCollector("\xff", ch)) == nil {
		t.Error("a name that is not UTF-8 was accepted")
	}
}
