package server_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/walchan/walchan/history"
	"github.com/walchan/walchan/history/server"
)

// rig is a fetcher over two archive directories.
type rig struct {
	testing.TB
	dirs    []string
	cache   string
	store   server.Store
	fetcher *server.Fetcher
	handler http.Handler
}

func newRig(t testing.TB, kind server.StoreKind) *rig {
	r := &rig{TB: t, dirs: []string{t.TempDir(), t.TempDir()}, cache: t.TempDir()}
	r.store = must(server.OpenStore(r.cache, kind))
	t.Cleanup(func() { check(t, r.store.Close()) })
	r.restart(r.store, server.Options{})
	return r
}

func (r *rig) restart(store server.Store, opts server.Options) {
	opts.Dirs, opts.Logger = r.dirs, slog.New(slog.DiscardHandler)
	r.fetcher = must(server.NewFetcher(store, opts))
	r.handler = r.fetcher.Handler()
}

func (r *rig) path(dir int, id string) string { return filepath.Join(r.dirs[dir], id+history.Suffix) }

// write archives a run that ended some time ago, with a note among its documents.
func (r *rig) write(dir int, id string, ago time.Duration, note string) {
	ended := time.Now().Add(-ago)
	run := history.Run{ID: id, Agent: fmt.Sprint("agent-", dir), Outcome: history.Closed, Started: ended.Truncate(time.Hour), Ended: ended}
	var file bytes.Buffer
	check(r, history.Archive{"run": must(json.Marshal(run)), "user/note": must(json.Marshal(note)), "user": []byte("0")}.Write(&file))
	check(r, os.WriteFile(r.path(dir, id), file.Bytes(), 0o600))
	modified := time.Unix(1e9+int64(len(note)), 0) // the file system's clock is coarse
	check(r, os.Chtimes(r.path(dir, id), modified, modified))
}

func (r *rig) get(target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r.handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	return w
}

func (r *rig) page(query string) (p server.Page, ids []string) {
	check(r, json.Unmarshal(r.get("/runs?"+query).Body.Bytes(), &p))
	for _, run := range p.Runs {
		ids = append(ids, run.ID)
	}
	return p, ids
}

// poll polls, and requires a number of problems and these runs, newest first.
func (r *rig) poll(problems int, want ...string) {
	r.Helper()
	found := must(r.fetcher.Poll(r.Context()))
	if _, ids := r.page(""); !slices.Equal(ids, want) || len(found) != problems {
		r.Fatalf("got %q and %+v, want %q and %d problems", ids, found, want, problems)
	}
}

func (r *rig) requireNote(id, want string) {
	r.Helper()
	if got := r.get("/runs/" + id + "/user/note").Body.String(); got != `"`+want+`"` {
		r.Fatalf("run %s has the note %s, want %q", id, got, want)
	}
}

func TestFetcherFollowsTheArchives(t *testing.T) {
	eachKind(t, func(t *testing.T, kind server.StoreKind) {
		r := newRig(t, kind)
		r.write(0, "a", 2*time.Hour, "first")
		r.write(1, "ab", time.Hour, "other")
		r.write(1, "a", 2*time.Hour, "a copy")
		r.poll(0, "ab", "a")
		r.requireNote("a", "first")
		keys := len(must(r.store.List("")))

		r.write(0, "a", 0, "changed")
		r.poll(0, "a", "ab")
		if r.requireNote("a", "changed"); len(must(r.store.List(""))) != keys {
			t.Error("the old edition stays in the store")
		}
		check(t, os.Remove(r.path(0, "a")))
		r.poll(0, "ab", "a")
		r.requireNote("a", "a copy")
		check(t, os.Remove(r.path(1, "a")))
		r.poll(0, "ab")
		r.restart(r.store, server.Options{})
		if r.requireNote("ab", "other"); len(must(r.store.List(""))) != keys/2 {
			t.Errorf("the store has %q", must(r.store.List("")))
		}
	})
}

func TestABadArchiveIsReportedAndStopsNoOther(t *testing.T) {
	eachKind(t, func(t *testing.T, kind server.StoreKind) {
		r := newRig(t, kind)
		for _, id := range []string{"cut", "huge", "renamed", "zz-good"} {
			r.write(0, id, 0, "note")
		}
		check(t, os.Truncate(r.path(0, "cut"), 30), os.Truncate(r.path(0, "huge"), history.MaxArchiveSize+1),
			os.Rename(r.path(0, "renamed"), r.path(0, "other name")), os.Mkdir(r.path(0, "dir"), 0o700),
			os.WriteFile(filepath.Join(r.dirs[0], "README"), nil, 0o600), os.WriteFile(r.path(0, "._zz-good"), nil, 0o600))
		r.poll(4, "zz-good")
		r.poll(4, "zz-good")
		if problems := r.get("/problems").Body.String(); !strings.Contains(problems, "too large") || !strings.Contains(problems, "cut.json.gz") {
			t.Errorf("the problems are %s", problems)
		}
		r.write(0, "cut", time.Hour, "mended")
		check(t, os.Truncate(r.path(0, "zz-good"), 30))
		r.poll(4, "zz-good", "cut")
		r.requireNote("zz-good", "note")
	})
}

func TestRetentionSparesWhatItCannotSee(t *testing.T) {
	eachKind(t, func(t *testing.T, kind server.StoreKind) {
		r := newRig(t, kind)
		for i, id := range []string{"a", "b", "c", "d", "e"} {
			r.write(i%2, id, time.Duration(i)*1000*time.Hour, id)
		}
		r.poll(0, "a", "b", "c", "d", "e")

		away := filepath.Join(t.TempDir(), "away")
		check(t, os.Rename(r.dirs[0], away))
		r.restart(r.store, server.Options{MaxRuns: 2})
		r.poll(1, "a", "b", "c", "d", "e")
		check(t, os.Rename(away, r.dirs[0]))

		r.restart(r.store, server.Options{MaxAge: 3500 * time.Hour})
		r.poll(0, "a", "b", "c", "d")
		r.restart(r.store, server.Options{MaxRuns: 2})
		r.poll(0, "a", "b")
		if n := countFiles(r.dirs[0]) + countFiles(r.dirs[1]); n != 4 {
			t.Errorf("the directories and their archives number %d", n)
		}
	})
}

// dyingStore puts some entries, and then does nothing more.
type dyingStore struct {
	server.Store
	left int
}

var errDied = errors.New("died")

func (s *dyingStore) Put(entries ...server.Entry) error {
	return errors.Join(s.Store.Put(entries[:s.left]...), errDied)
}

func (s *dyingStore) DeletePrefix(string) error { return errDied }

func TestAnImportIsAllOrNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, kind server.StoreKind) {
		for left := range 4 {
			r := newRig(t, kind)
			r.write(0, "old", time.Hour, "before")
			r.poll(0, "old")
			keys := must(r.store.List(""))
			r.write(0, "old", time.Hour, "after")
			r.write(0, "new", 0, "new")
			r.restart(&dyingStore{r.store, left}, server.Options{})
			r.poll(2, "old")
			r.requireNote("old", "before")

			r.restart(r.store, server.Options{})
			if r.requireNote("old", "before"); !slices.Equal(keys, must(r.store.List(""))) {
				t.Errorf("after %d entries the store has %q", left, must(r.store.List("")))
			}
			r.poll(0, "new", "old")
			r.requireNote("old", "after")
		}
	})
}

func TestADamagedCacheIsFilledAgain(t *testing.T) {
	eachKind(t, func(t *testing.T, kind server.StoreKind) {
		r := newRig(t, kind)
		r.write(0, "a", 0, "note")
		r.poll(0, "a")
		for _, prefix := range []string{"docs/", "runs/"} {
			for _, key := range must(r.store.List(prefix)) {
				check(t, r.store.Put(server.Entry{Key: key, Value: []byte(`"wrong"`)}))
			}
			if w := r.get("/runs/a/user/note"); w.Code != http.StatusServiceUnavailable {
				t.Fatalf("got %d %s", w.Code, w.Body)
			}
			r.poll(0, "a")
			r.requireNote("a", "note")
		}
	})
}

func TestPagesMissAndRepeatNothing(t *testing.T) {
	r := newRig(t, server.Bolt)
	files := countFiles(r.cache)
	var want, got []string
	for i := range 25 {
		id := fmt.Sprintf("run_%02d", 99-i)
		r.write(i%2, id, time.Duration(1+i/4)*time.Hour, "")
		want = append(want, id)
	}
	r.poll(0, want...)
	if p, ids := r.page("agent=agent-1&outcome=closed&limit=2"); p.Total != 12 || !slices.Equal(ids, []string{want[1], want[3]}) {
		t.Errorf("one agent's page is %+v", p)
	}
	for after := ""; ; {
		p, ids := r.page("limit=5&after=" + url.QueryEscape(after))
		if got, after = append(got, ids...), p.Next; after == "" {
			break
		}
		r.write(0, fmt.Sprint("late-", len(got)), 0, "")
		_, _ = os.Remove(r.path(0, ids[4])), os.Remove(r.path(1, ids[4])) // it is in one of them
		must(r.fetcher.Poll(t.Context()))
	}
	if !slices.Equal(got, want) || countFiles(r.cache) != files {
		t.Errorf("got %q, from %d files", got, countFiles(r.cache))
	}
}

func TestHandlerRefusesAllElse(t *testing.T) {
	eachKind(t, func(t *testing.T, kind server.StoreKind) {
		r := newRig(t, kind)
		r.write(0, "a", 0, "<script>")
		r.poll(0, "a")
		for target, want := range map[string]int{
			"/runs/a": 200, "/runs/a/user": 200, "/runs/b": 404, "/runs/a/absent": 404, "/runs/%2e%2e/run": 404,
			"/runs/a/%2e%2e%2f%2e%2e%2f%2e%2e%2fruns%2fa": 404, "/runs?limit=0": 400, "/runs?limit=1001": 400, "/runs?after=x": 400,
		} {
			if w := r.get(target); w.Code != want || w.Header().Get("Content-Type") != "application/json" || !json.Valid(w.Body.Bytes()) {
				t.Errorf("%s: got %d %s, want %d", target, w.Code, w.Body, want)
			}
		}
		w := httptest.NewRecorder()
		if r.handler.ServeHTTP(w, httptest.NewRequest(http.MethodDelete, "/runs/a", nil)); w.Code != http.StatusMethodNotAllowed {
			t.Errorf("DELETE: got %d", w.Code)
		}
	})
}

func TestReadersSeeWholeRunsWhileTheFetcherRuns(t *testing.T) {
	eachKind(t, func(t *testing.T, kind server.StoreKind) {
		r := newRig(t, kind)
		r.write(0, "a", 0, "")
		r.restart(r.store, server.Options{Every: time.Millisecond})
		r.poll(0, "a")
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan struct{})
		go func() { defer close(done); r.fetcher.Run(ctx) }()
		defer func() { cancel(); <-done }()
		for note := "x"; len(note) < 10; note += "x" {
			r.write(0, "a", 0, note)
			for seen := false; !seen; {
				w := r.get("/runs/a/user/note")
				if seen = w.Body.Len() == len(note)+2; w.Code != http.StatusOK {
					t.Fatalf("got %d %s", w.Code, w.Body)
				}
			}
		}
	})
}

func BenchmarkTenThousandRuns(b *testing.B) {
	const runs = 10_000
	for _, kind := range kinds {
		b.Run(string(kind), func(b *testing.B) {
			r := newRig(b, kind)
			for i := range runs {
				note := "small"
				if i%100 == 0 {
					note = strings.Repeat("x", 64<<10) // about the samples of a long run
				}
				r.write(i%2, fmt.Sprintf("run-%05d", i), time.Duration(i)*time.Hour, note)
			}
			must(r.fetcher.Poll(b.Context()))
			middle, _ := r.page("limit=1000")
			for _, c := range [][2]string{
				{"first page", "/runs"}, {"later page of one agent", "/runs?agent=agent-1&after=" + middle.Next}, {"document", "/runs/run-05000/user/note"},
			} {
				b.Run(c[0], func(b *testing.B) {
					for b.Loop() {
						if w := r.get(c[1]); w.Code != http.StatusOK || middle.Total != runs {
							b.Fatalf("got %d, with %d runs", w.Code, middle.Total)
						}
					}
				})
			}
			b.Run("idle poll", func(b *testing.B) {
				for b.Loop() {
					must(r.fetcher.Poll(b.Context()))
				}
			})
		})
	}
}
