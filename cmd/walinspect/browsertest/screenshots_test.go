package browsertest

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/history"
)

// TestScreenshots plays an agent with three outputs, of which one stalls and catches
// up, and one falls behind.
func TestScreenshots(t *testing.T) {
	if *shots == "" {
		t.Skip("it only makes pictures, with -shots DIR")
	}
	const ticks, tick = 1000, 20 * time.Millisecond
	chromium, dir, archives := findChromium(t), filepath.Join(t.TempDir(), "access-log"), t.TempDir()
	ch := must(channel.Open(dir, channel.Options{
		SegmentSize: 256 << 10, MaxBytes: 64 << 20, RetainBytes: 6 << 20, SyncInterval: time.Second, CheckpointInterval: 3 * time.Second,
		Consumers: []string{"alerts", "archive", "search"},
	}))
	positions := must(changelog.OpenTable(ch, "file-positions"))
	b := openTab(t, chromium, serve(t, dir, "--bodies", "--every=400ms", "--history", archives))
	b.do(chromedp.EmulateViewport(1280, 1074))
	b.visit("")
	rec := must(history.Record(ch, archives, history.Options{Agent: "web-1", Every: 400 * time.Millisecond}))

	var next uint64
	acked, began := map[string]uint64{}, time.Now()
	for i := range ticks {
		time.Sleep(time.Until(began.Add(time.Duration(i) * tick)))
		check(t, ch.Update(t.Context(), func(tx *channel.Tx) error {
			for range 50 + int(18*math.Sin(float64(i)/70)) {
				line := fmt.Appendf(nil, `level=info method=GET path=/api/orders/%d status=200 took=%dms`, 7919*next%100_000, 3+next*next%41)
				next++
				check(t, tx.Put(channel.Event{Body: line}))
			}
			return positions.Set(tx, []byte("access.log"), fmt.Append(nil, next))
		}))
		paces := map[string]uint64{"alerts": 100, "archive": 100, "search": 75}
		if i > 250 {
			paces["archive"] = 22
		}
		if i > 400 && i < 680 {
			paces["search"] = 0
		}
		for name, pace := range paces {
			if to := min(acked[name]+pace, next); to > acked[name] {
				check(t, must(ch.Consumer(name, channel.ConsumerOptions{})).AckRange(acked[name], to))
				acked[name] = to
			}
		}
	}
	b.click("button", "Newest")
	b.awaitText("Events", "level=info")
	b.awaitText("Log", "archive")
	b.shoot("serve")
	check(t, errors.Join(ch.Close(), rec.Close()))
	time.Sleep(time.Second) // for a poll
	b.visit("#/runs")
	b.awaitText("Runs", "web-1")
	b.shoot("runs")
	b.click("tbody a", "")
	b.awaitText("Recovery at its start", "new")
	b.shoot("run")
}
