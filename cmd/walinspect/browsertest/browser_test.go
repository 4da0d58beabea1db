package browsertest

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
)

var shots = flag.String("shots", "", "save screenshots in this `directory`, and run TestScreenshots")

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func findChromium(t *testing.T) string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Skip("no chromium, chromium-browser or google-chrome is on PATH")
	return ""
}

// serve runs the real command until the test ends, and returns its address.
func serve(t *testing.T, args ...string) string {
	binary := filepath.Join(t.TempDir(), "walinspect.exe")
	build := exec.Command("go", "build", "-o", binary, ".")
	build.Dir = ".."
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	cmd := exec.Command(binary, append([]string{"serve", "--json", "--listen=127.0.0.1:0", "--cache", t.TempDir()}, args...)...)
	cmd.Stderr = t.Output()
	out := must(cmd.StdoutPipe())
	check(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	var started struct{ URL string }
	check(t, json.NewDecoder(out).Decode(&started))
	return started.URL
}

// tab is a page that fails its test on a console message, or on a request to elsewhere.
type tab struct {
	*testing.T
	ctx context.Context
	url string
}

func openTab(t *testing.T, chromium, url string) *tab {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	ctx, closeTab := chromedp.NewContext(ctx, chromedp.WithAllocatorOptions(
		chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")))
	var watchers sync.WaitGroup
	t.Cleanup(func() { closeTab(); watchers.Wait() })
	b := &tab{T: t, ctx: ctx, url: url}
	b.do(chromedp.EmulateViewport(1280, 800))
	messages, requests := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)
	watchers.Go(func() {
		for message, err := range messages {
			if err == nil {
				t.Errorf("the console has: %+v", message)
			}
		}
	})
	watchers.Go(func() {
		seen := 0
		for sent, err := range requests {
			if err != nil {
				break
			} else if seen++; !strings.HasPrefix(sent.Request.URL, url) {
				t.Errorf("the page asked for %s", sent.Request.URL)
			}
		}
		if seen == 0 {
			t.Error("no request was seen, so none was checked")
		}
	})
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	check(b.T, chromedp.Do(b.ctx, steps...))
}

func (b *tab) visit(fragment string) { b.do(chromedp.Navigate(b.url + fragment)) }

// await waits until a script is true.
func (b *tab) await(format string, args ...any) {
	b.Helper()
	script := fmt.Sprintf(format, args...)
	for deadline := time.Now().Add(30 * time.Second); !must(chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+script+")"))); {
		if time.Sleep(20 * time.Millisecond); time.Now().After(deadline) {
			b.Fatalf("never true: %s\nthe page says:\n%s", script, must(chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))))
		}
	}
}

// awaitText waits until the part of the page with a label shows some texts.
func (b *tab) awaitText(label string, texts ...string) {
	b.Helper()
	for _, text := range texts {
		b.await(`document.querySelector('[aria-label=%q]')?.innerText.includes(%q)`, label, text)
	}
}

// click finds and clicks in one step, since the page redraws itself.
func (b *tab) click(selector, text string) {
	b.Helper()
	b.await(`[...document.querySelectorAll(%q)].filter((e) => !e.disabled && e.textContent.includes(%q)).slice(0, 1).map((e) => e.click()).length`, selector, text)
}

func (b *tab) shoot(name string) {
	if *shots != "" {
		check(b.T, os.WriteFile(filepath.Join(*shots, name+".png"), must(chromedp.Run(b.ctx, chromedp.CaptureScreenshot())), 0o600))
	}
}
