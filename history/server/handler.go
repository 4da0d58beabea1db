package server

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/walchan/walchan/history"
	"github.com/walchan/walchan/internal/httpjson"
)

const (
	defaultPage = 50
	maxPage     = 1000
)

// Page is the answer to GET /runs.
type Page struct {
	Runs []history.Run `json:"runs"` // newest first
	// Total counts the runs that match, on all pages.
	Total int `json:"total"`
	// Next is the "after" of the next page, or empty on the last. Runs that come or go
	// meanwhile make no other run repeat or be missed.
	Next string `json:"next,omitempty"`
}

// Contents is the answer to GET /runs/ID.
type Contents struct {
	Run       history.Run `json:"run"`
	Documents []string    `json:"documents"`
}

// Handler returns a read-only handler, with no authentication of its own. To mount it
// below the root, use [http.StripPrefix].
//
//	GET /runs?limit=50&after=NEXT&agent=NAME&outcome=crashed   a [Page]
//	GET /runs/ID                                               its [Contents]
//	GET /runs/ID/PATH                                          one document
//	GET /problems                                              a list of [Problem]
func (f *Fetcher) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /runs", f.serveRuns)
	mux.HandleFunc("GET /runs/{id}", f.serveRun)
	mux.HandleFunc("GET /runs/{id}/{path...}", f.serveRun)
	mux.HandleFunc("GET /problems", func(w http.ResponseWriter, _ *http.Request) { httpjson.Write(w, *f.problems.Load()) })
	return mux
}

func (f *Fetcher) serveRuns(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(defaultPage)))
	if err != nil || limit < 1 || limit > maxPage {
		httpjson.Fail(w, http.StatusBadRequest, fmt.Errorf("limit must be from 1 to %d", maxPage))
		return
	}
	var before *listing
	if after := query.Get("after"); after != "" {
		started, id, _ := strings.Cut(after, "_")
		before = &listing{Run: history.Run{ID: id}}
		if before.Run.Started, err = time.Parse(time.RFC3339Nano, started); err != nil {
			httpjson.Fail(w, http.StatusBadRequest, errors.New(`after must be the "next" of a page`))
			return
		}
	}
	agent, outcome := query.Get("agent"), history.Outcome(query.Get("outcome"))
	runs, total, more := f.catalog.page(before, limit, func(run *history.Run) bool {
		return (agent == "" || run.Agent == agent) && (outcome == "" || run.Outcome == outcome)
	})
	page := Page{Runs: runs, Total: total}
	if more {
		last := runs[len(runs)-1]
		page.Next = last.Started.UTC().Format(time.RFC3339Nano) + "_" + last.ID
	}
	httpjson.Write(w, page)
}

func (f *Fetcher) serveRun(w http.ResponseWriter, r *http.Request) {
	id, path := r.PathValue("id"), r.PathValue("path")
	switch m, document, err := f.catalog.read(id, path); {
	case errors.Is(err, ErrNotFound):
		httpjson.Fail(w, http.StatusNotFound, err)
	case errors.Is(err, errStale):
		f.stale.Store(id, true)
		httpjson.Fail(w, http.StatusServiceUnavailable, err)
	case err != nil:
		httpjson.Fail(w, http.StatusInternalServerError, err)
	case path == "":
		httpjson.Write(w, Contents{Run: m.Run, Documents: slices.Sorted(maps.Keys(m.Sums))})
	default:
		httpjson.WriteRaw(w, http.StatusOK, document)
	}
}
