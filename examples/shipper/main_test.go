package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/powercut"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	powercut.Main(m, powercut.Roles{"shipper": func(args []string) error {
		fmt.Println("started")
		return execute(context.Background(), args...)
	}})
}

func execute(ctx context.Context, args ...string) error {
	cmd := newCommand()
	cmd.SetArgs(args)
	cmd.SetErr(io.Discard)
	return cmd.ExecuteContext(ctx)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// endpoint keeps the records of each request that its policy lets it read.
type endpoint struct {
	url      string
	requests atomic.Int64

	mu      sync.Mutex
	records []record
}

// A policy answers a request, and says whether its records are kept.
type policy func(w http.ResponseWriter, r *http.Request, records []record) (keep bool)

func newEndpoint(t *testing.T, answer policy) *endpoint {
	e := &endpoint{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer e.requests.Add(1)
		var records []record
		for decoder := json.NewDecoder(r.Body); ; {
			var next record
			if err := decoder.Decode(&next); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return // the sender was killed
			}
			records = append(records, next)
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		if answer(w, r, records) {
			e.records = append(e.records, records...)
		}
	}))
	t.Cleanup(server.Close)
	e.url = server.URL
	return e
}

func (e *endpoint) received() []record {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.records)
}

func (e *endpoint) has(line string) func() bool {
	return func() bool { return slices.ContainsFunc(e.received(), func(r record) bool { return r.Line == line }) }
}

// The states of the endpoint in TestEveryLineArrivesThroughKillsAndOutages.
const (
	up        = iota
	down      // connections are dropped
	failing   // with 503
	forgetful // it keeps the records, but its answer is lost
)

func TestEveryLineArrivesThroughKillsAndOutages(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	var state atomic.Int32
	sink := newEndpoint(t, func(w http.ResponseWriter, _ *http.Request, _ []record) bool {
		now := state.Load()
		if now == failing {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if now != up {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_ = conn.Close()
			}
		}
		return now == up || now == forgetful
	})
	dir, logs := t.TempDir(), t.TempDir()
	start := func() *powercut.Child {
		child := powercut.Start(t, "shipper", "--dir", dir, "--url", sink.url, "--poll", "1ms", filepath.Join(logs, "*"))
		child.Await(1)
		return child
	}

	// Two logs grow by pieces that end anywhere in a line, and are rotated between lines.
	names, written, unwritten := []string{"a", "b"}, map[string]int{}, map[string]string{}
	rotations := 0
	write := func(name string, all bool) {
		for range 10 + random.IntN(200) {
			unwritten[name] += fmt.Sprintf("%s %d%s", name, written[name], []string{"\n", "\r\n"}[random.IntN(2)])
			written[name]++
		}
		n, path := len(unwritten[name]), filepath.Join(logs, name)
		if !all {
			n -= random.IntN(30)
		}
		appendTo(t, path, unwritten[name][:n])
		if unwritten[name] = unwritten[name][n:]; all {
			rotations++
			check(t, os.Rename(path, fmt.Sprintf("%s.%d", path, rotations)))
		}
	}
	for round := range powercut.Kills(t, 50) {
		state.Store([]int32{up, forgetful, up, down, down, failing, up}[round%7])
		before, child := sink.requests.Load(), start()
		// Some kills come during start-up, and the rest once the shipper is posting.
		if write(names[round%2], false); round%5 != 4 {
			eventually(t, "the shipper posts", func() bool { return sink.requests.Load() > before })
		}
		for range random.IntN(10) {
			write(names[random.IntN(2)], random.IntN(15) == 0)
			time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond)
		}
		child.Kill()
	}
	state.Store(up)
	write("a", true)
	write("b", true)
	total := written["a"] + written["b"]

	child := start()
	idOf := map[string]string{}
	eventually(t, "every line has arrived", func() bool {
		for _, r := range sink.received() {
			idOf[r.Line] = r.ID
		}
		return len(idOf) >= total
	})
	child.Kill()

	records, lineOf := sink.received(), map[string]string{}
	for _, r := range records {
		if r.ID != idOf[r.Line] {
			t.Fatalf("%q came as both %s and %s", r.Line, r.ID, idOf[r.Line])
		}
		lineOf[r.ID] = r.Line
	}
	for name, n := range written {
		for i := range n {
			if line := fmt.Sprintf("%s %d", name, i); idOf[line] == "" {
				t.Fatalf("%q never arrived", line)
			}
		}
	}
	stored := openChannel(t, filepath.Join(dir, "queue")).Stats().Next
	if stored != uint64(total) || len(lineOf) != total || len(records) == total {
		t.Fatalf("%d lines were written, %d stored, and %d records came with %d ids", total, stored, len(records), len(lineOf))
	}
	t.Logf("%d lines in %d files, %d repeats", total, rotations, len(records)-total)
}

// shipFile runs a shipper on one file until its last line, "end", has arrived.
func shipFile(t *testing.T, text string, answer policy) (sink *endpoint, dead *channel.Channel) {
	sink = newEndpoint(t, answer)
	dir, log := t.TempDir(), filepath.Join(t.TempDir(), "app.log")
	appendTo(t, log, text+"end\n")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- execute(ctx, "--dir", dir, "--url", sink.url, log) }()
	eventually(t, "the last line has arrived", sink.has("end"))
	cancel()
	check(t, <-result)
	return sink, openChannel(t, filepath.Join(dir, "dead"))
}

func TestARefusedLineIsSetAsideAndItsNeighboursArrive(t *testing.T) {
	sink, dead := shipFile(t, "1\n2\nbad\n3\n", func(w http.ResponseWriter, _ *http.Request, records []record) bool {
		bad := slices.ContainsFunc(records, func(r record) bool { return r.Line == "bad" })
		if bad {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
		return !bad
	})
	var lines []string
	for _, r := range sink.received() {
		lines = append(lines, r.Line)
	}
	if letters := bodies(t, dead, 0); strings.Join(lines, " ") != "1 2 3 end" || !slices.Equal(letters, []string{"bad"}) {
		t.Fatalf("received %q, and set aside %q", lines, letters)
	}
}

func TestARedirectIsNoSuccess(t *testing.T) {
	redirected := false
	shipFile(t, "", func(w http.ResponseWriter, r *http.Request, _ []record) bool {
		if redirected {
			return true
		}
		redirected = true
		http.Redirect(w, r, "/login", http.StatusFound)
		return false
	})
}

func TestBytesThatAreNotTextArriveToo(t *testing.T) {
	sink, _ := shipFile(t, "caf\xe9 \"\x00\n", func(http.ResponseWriter, *http.Request, []record) bool { return true })
	if got := sink.received(); string(got[0].Raw) != "caf\xe9 \"\x00" || got[1].Raw != nil || filepath.Base(got[1].File) != "app.log" {
		t.Fatalf("received %q", got)
	}
}

func TestBadArgumentsAreRefusedBeforeAnythingIsCreated(t *testing.T) {
	dir, url := filepath.Join(t.TempDir(), "new"), newEndpoint(t, nil).url
	for cause, args := range map[string][]string{
		"arg":     {"--dir", dir, "--url", url},
		"--dir":   {"--url", url, "x"},
		"--url":   {"--dir", dir, "--url", strings.TrimPrefix(url, "http://"), "x"},
		"--poll":  {"--dir", dir, "--url", url, "--poll", "0", "x"},
		"--max":   {"--dir", dir, "--url", url, "--max-bytes", "1000", "x"},
		"pattern": {"--dir", dir, "--url", url, "["},
	} {
		if err := execute(t.Context(), args...); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want a word about %s", args, err, cause)
		}
	}
	if _, err := os.Stat(dir); err == nil {
		t.Error("the directory was created")
	}
}
