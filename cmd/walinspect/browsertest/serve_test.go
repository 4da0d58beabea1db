package browsertest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/history"
)

// markup is stored wherever a user's text can be, and must stay text.
const markup = `<img src=x onerror=document.title='ran'><b>bold</b>`

func (b *tab) requireOnlyText() {
	b.Helper()
	b.await(`document.title === "walinspect" && !document.querySelector("main img, main b")`)
}

func put(t *testing.T, ch *channel.Channel, n int) {
	for range n {
		body := fmt.Appendf(nil, "event %04d %s", ch.Stats().Next, markup)
		must(ch.Put(t.Context(), channel.Event{Key: []byte(markup), Headers: []channel.Header{{Name: markup, Value: []byte("\u202e")}}, Body: body}))
	}
}

func TestALiveChannel(t *testing.T) {
	chromium, dir := findChromium(t), t.TempDir()
	ch := must(channel.Open(dir, channel.Options{SegmentSize: 8 << 10, SyncInterval: time.Second, Consumers: []string{"archive", "search"}}))
	defer func() { check(t, ch.Close()) }()
	put(t, ch, 200)
	check(t, must(ch.Consumer("search", channel.ConsumerOptions{})).AckRange(0, 150))

	b := openTab(t, chromium, serve(t, dir, "--bodies", "--every=100ms"))
	b.visit("")
	b.awaitText("Log", "checkpoint.a", "checkpoint.b", "archive · 200 events behind", "search · 50 events behind")
	b.await(`document.querySelectorAll(".cell").length === %d`, ch.Stats().Segments)
	b.awaitText("Oldest segment held by", "archive")
	b.awaitText("Events", "offsets 180 to 199", "event 0199 "+markup, "key="+markup, markup+`: \u202e`)
	b.requireOnlyText()

	put(t, ch, 100) // the page follows by itself
	b.awaitText("Depth", "300")
	b.await(`document.querySelectorAll('[aria-label="Lag, in events"] .curve').length === 2`)
	b.await(`(([a, s]) => a.getBoundingClientRect().left + 100 < s.getBoundingClientRect().left)(document.querySelectorAll(".mark.below"))`)

	b.click("button", "Earlier")
	b.awaitText("Events", "offsets 160 to 179")
	b.click(".cell", "")
	b.awaitText("Events", "event 0000")
	b.do(chromedp.SendKeys(chromedp.CSS("input"), "250\r"))
	b.awaitText("Events", "offsets 250 to 269")
	b.do(chromedp.EmulateViewport(390, 800))
	b.await(`document.documentElement.scrollWidth <= innerWidth`)
}

func TestBodiesAreHiddenByDefault(t *testing.T) {
	chromium, dir := findChromium(t), t.TempDir()
	ch := must(channel.Open(dir, channel.Options{}))
	put(t, ch, 3)
	check(t, ch.Close())
	b := openTab(t, chromium, serve(t, dir, "--every=100ms"))
	b.visit("")
	b.awaitText("Events", "offsets 0 to 2", "hidden without --bodies")
	b.await(`!document.body.innerHTML.includes("event 0002")`)

	check(t, os.RemoveAll(dir))
	b.await(`document.querySelector("main .banner")?.innerText.includes("cannot be read")`)
}

// crashedCopy returns what kill -9 would leave of an open channel and its recorder.
func crashedCopy(t *testing.T, dirs ...string) (copies []string) {
	for _, dir := range dirs {
		copies = append(copies, t.TempDir())
		check(t, os.CopyFS(copies[len(copies)-1], os.DirFS(dir)))
	}
	return copies
}

// damage spoils the event whose body holds a text.
func damage(t *testing.T, dir, text string) {
	for _, file := range must(filepath.Glob(filepath.Join(dir, "*.seg"))) {
		check(t, os.WriteFile(file, bytes.Replace(must(os.ReadFile(file)), []byte(text), make([]byte, len(text)), 1), 0o600))
	}
}

func TestHistory(t *testing.T) {
	chromium, dir, archives := findChromium(t), t.TempDir(), t.TempDir()
	opts := channel.Options{Consumers: []string{"out"}, CheckpointInterval: time.Hour}
	ch := must(channel.Open(dir, opts))
	for range 50 {
		check(t, must(history.Record(ch, archives, history.Options{Agent: "filler"})).Close())
	}
	rec := must(history.Record(ch, archives, history.Options{Agent: "victim", Every: time.Hour}))
	put(t, ch, 10)
	copies := crashedCopy(t, dir, archives)
	check(t, errors.Join(ch.Close(), rec.Close()))
	dir, archives = copies[0], copies[1]
	damage(t, dir, "event 0000")

	ch = must(channel.Open(dir, opts))
	rec = must(history.Record(ch, archives, history.Options{Agent: markup}))
	if _, err := must(ch.Consumer("out", channel.ConsumerOptions{})).Take(t.Context(), 1); !errors.As(err, new(*channel.GapError)) {
		t.Fatal(err)
	}
	check(t, errors.Join(rec.Put("config", markup), ch.Close(), rec.Close()))
	check(t, os.WriteFile(filepath.Join(archives, "broken"+history.Suffix), []byte(markup), 0o600))

	b := openTab(t, chromium, serve(t, "--history", archives, "--store=files"))
	b.visit("")
	b.awaitText("Runs", "52 runs", markup, "victim")
	b.await(`document.querySelector("main .banner")?.innerText.includes("broken.json.gz")`)
	b.requireOnlyText()
	b.click("button", "Older")
	b.await(`document.querySelectorAll("tbody tr").length === 2`)
	b.visit("#/runs?outcome=crashed")
	b.awaitText("Runs", "1 run", "victim")

	b.click("nav a", "History")
	b.awaitText("Runs", "52 runs")
	b.click("tbody a", "")
	b.awaitText("Recovery at its start", "9 frames", "checksum is wrong", "offset 0")
	b.awaitText("Incidents", "Damage has cost offset 0")
	b.await(`document.querySelector('[aria-label="Lag, in events"] .curve') && document.querySelector(".incident")`)
	b.do(chromedp.EmulateViewport(1280, 1000))
	b.shoot("damaged-run")
	b.click("summary", "user/config")
	b.awaitText("Documents", markup)
	b.requireOnlyText()
}
