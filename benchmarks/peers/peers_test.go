package peers

import (
	"errors"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/walchan/walchan/internal/bench"
)

func open(t *testing.T, d bench.Driver, dir string, spec bench.Spec) bench.Store {
	t.Helper()
	if !d.Durable {
		spec.SyncInterval = time.Second
	}
	store, err := d.Open(dir, spec)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func TestPeersGiveBackWhatConcurrentProducersPut(t *testing.T) {
	const producers, commits, batch = 4, 5, 7
	spec := bench.Spec{Workload: bench.Flow, Producers: producers}
	corpus, err := bench.LoadCorpus(spec)
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range All() {
		t.Run(d.Name, func(t *testing.T) {
			dir := t.TempDir()
			var want, got bench.Tally
			for range 2 { // the second Open must append to the first's events
				store := open(t, d, dir, spec)
				var group errgroup.Group
				for p := range producers {
					commit, cursor := store.Producer(), corpus.Cursor(p)
					bodies, _ := cursor.Next(commits * batch)
					for _, body := range bodies {
						want.Add(body)
					}
					group.Go(func() (err error) {
						for chunk := range slices.Chunk(bodies, batch) {
							err = errors.Join(err, commit(chunk))
						}
						return err
					})
				}
				if err := errors.Join(group.Wait(), store.Close()); err != nil {
					t.Fatal(err)
				}
			}
			store := open(t, d, dir, spec)
			if err := store.Take(t.Context(), 10, &got); err != nil || got.Events != 10 {
				t.Fatalf("a take of 10 gave %d: %v", got.Events, err)
			}
			if err := errors.Join(store.Take(t.Context(), 1000, &got), store.Close()); err != nil || got != want {
				t.Fatalf("got %+v, want %+v: %v", got, want, err)
			}
		})
	}
}

func TestFlowingPeersDelete(t *testing.T) {
	for _, d := range All() {
		for workload, kept := range map[bench.Workload]bool{bench.Flow: false, bench.Drain: d.Name != "bigqueue"} {
			t.Run(d.Name+"/"+string(workload), func(t *testing.T) {
				dir, spec := t.TempDir(), bench.Spec{Workload: workload}
				store := open(t, d, dir, spec)
				var taken, again bench.Tally
				err := store.Producer()([][]byte{[]byte("a"), []byte("b"), []byte("c")})
				if err := errors.Join(err, store.Take(t.Context(), 3, &taken), store.Close()); err != nil {
					t.Fatal(err)
				}
				store = open(t, d, dir, spec)
				_ = store.Take(t.Context(), 1, &again) // the logs call a deleted index an error
				if err := store.Close(); err != nil || taken.Events != 3 || (again.Events == 1) != kept {
					t.Errorf("took %d, then %d again: %v", taken.Events, again.Events, err)
				}
			})
		}
	}
}
