package worker_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/worker"
	"github.com/walchan/walchan/internal/powercut"
)

func TestMain(m *testing.M) { powercut.Main(m, powercut.Roles{"agent": agent}) }

// agent runs workers on a channel, and prints "begin" and "end" around each event.
// An event's body may say what handling it does.
func agent(args []string) error {
	dir, deadDir, mode := args[0], args[1], args[3]
	workers, err := strconv.Atoi(args[2])
	if err != nil {
		return err
	}
	ch, dead := must(channel.Open(dir, channel.Options{})), must(channel.Open(deadDir, channel.Options{}))
	opts := worker.Options{Workers: workers, DeadLetters: dead, Logger: silent}
	handle := func(_ context.Context, e channel.Event) error {
		fmt.Println("begin", e.Offset)
		switch {
		case string(e.Body) == "poison":
			die()
		case string(e.Body) == "bad":
			return worker.Permanent(errBusy)
		case mode == "killed on a timer":
			select {}
		}
		time.Sleep(time.Millisecond)
		fmt.Println("end", e.Offset)
		return nil
	}
	var runs errgroup.Group
	switch mode {
	case "no dead letters":
		opts.DeadLetters = nil
	case "killed on a timer":
		time.AfterFunc(40*time.Millisecond, die)
	case "killed after setting aside":
		opts.Logger = slog.New(slog.NewTextHandler(fatalWriter{}, &slog.HandlerOptions{Level: slog.LevelError}))
	case "with a bystander": // which is in the middle of an event until the poison is gone
		bystander := must(ch.Consumer("bystander", channel.ConsumerOptions{}))
		opts.MaxAlone = time.Second
		runs.Go(func() error {
			return worker.Run(context.Background(), bystander, func(context.Context, channel.Event) error {
				for dead.Stats().Next == 0 {
					time.Sleep(10 * time.Millisecond)
				}
				return nil
			}, opts)
		})
	}
	runs.Go(func() error {
		return worker.Run(context.Background(), must(ch.Consumer("c", channel.ConsumerOptions{})), handle, opts)
	})
	defer fmt.Println("stopped")
	return errors.Join(runs.Wait(), ch.Close(), dead.Close())
}

func die() {
	_ = must(os.FindProcess(os.Getpid())).Kill()
	select {}
}

type fatalWriter struct{}

func (fatalWriter) Write([]byte) (int, error) {
	die()
	return 0, nil
}

// forAgent stores events that go round so many keys, seals the channel and closes it.
func forAgent(t *testing.T, n, keys int, bodies map[int]string) *fixture {
	t.Parallel()
	f := setUp(t)
	events := make([]channel.Event, n)
	for i, key := range cycle(n, keys) {
		events[i] = channel.Event{Key: []byte(key), Body: []byte(bodies[i])}
	}
	_, err := f.ch.Put(t.Context(), events...)
	check(t, errors.Join(err, f.ch.Seal(t.Context()), f.ch.Close(), f.dead.Close()))
	return f
}

func (f *fixture) startAgent(workers int, mode string) *powercut.Child {
	return powercut.Start(f.TB, "agent", f.ch.Dir(), f.dead.Dir(), strconv.Itoa(workers), mode)
}

// restartUntil starts the agent again and again, each time with another number of
// workers, until it ends as wanted. It returns what each life printed.
func (f *fixture) restartUntil(mode string, ended func(error) bool) (lives [][]string) {
	f.Helper()
	defer f.afterAgent()
	for {
		lines, err := f.startAgent([]int{8, 3, 5}[len(lives)%3], mode).Wait()
		if lives = append(lives, lines); ended(err) {
			return lives
		} else if len(lives) == 30 {
			f.Fatalf("still failing after 30 starts: %v", err)
		}
	}
}

func cleanly(err error) bool { return err == nil }

func (f *fixture) afterAgent() {
	f.open(f.ch.Dir())
	f.dead = open(f.TB, f.dead.Dir(), channel.Options{})
}

// wantArrivals checks that all but some events ended, and that no event of a key
// ended after a later one.
func wantArrivals(t *testing.T, lines []string, n, keys int, except ...int) {
	t.Helper()
	ended, last := map[int]bool{}, map[int]int{}
	for _, line := range lines {
		if text, ok := strings.CutPrefix(line, "end "); ok {
			offset := must(strconv.Atoi(text))
			if offset < last[offset%keys] {
				t.Errorf("offset %d ended after %d of its key", offset, last[offset%keys])
			}
			ended[offset], last[offset%keys] = true, offset
		}
	}
	for offset := range n {
		if ended[offset] == slices.Contains(except, offset) {
			t.Errorf("offset %d ended: %v", offset, ended[offset])
		}
	}
}

func TestPoisonEndsAsADeadLetterAndItsNeighboursArrive(t *testing.T) {
	const n, keys = 300, 20
	f := forAgent(t, n, keys, map[int]string{100: "poison", 103: "poison"})
	lives := f.restartUntil("", cleanly)

	wantArrivals(t, slices.Concat(lives...), n, keys, 100, 103)
	letters := f.deadLetters()
	if len(letters) != 2 || !f.stats().Finished {
		t.Fatalf("%d dead letters, and stats are %+v", len(letters), f.stats())
	}
	for _, l := range letters {
		if string(l.Body) != "poison" || header(l, worker.HeaderError) != worker.ErrCrashed.Error()+", 3 times in a row" {
			t.Errorf("dead letter %q %q", l.Body, l.Headers)
		}
	}
	// Each kills at most once in company, and three times alone.
	if deaths := len(lives) - 1; deaths < 1+2*3 || deaths > 2+2*3 {
		t.Errorf("the agent died %d times", deaths)
	}
	for i, line := range lives[1] {
		if i%2 == 1 && line != strings.Replace(lives[1][i-1], "begin", "end", 1) {
			t.Fatalf("after the crash, suspects ran together: %q", lives[1])
		}
	}
}

func TestPoisonStaysWithoutDeadLetters(t *testing.T) {
	f := forAgent(t, 3, 1, map[int]string{1: "poison"})
	lives := f.restartUntil("no dead letters", func(err error) bool {
		return err == nil || strings.Contains(err.Error(), "event at offset 1: "+worker.ErrCrashed.Error())
	})
	if s := f.stats(); len(lives) != 5 || s.Offset != 1 || s.Lag != 2 {
		t.Fatalf("%d lives, and stats are %+v", len(lives), s)
	}
	var mended tally
	check(t, f.run(mended.handle, worker.Options{}))
	mended.want(t, 1, 2)
}

func TestAnotherConsumersPoisonConvictsNoBystander(t *testing.T) {
	f := forAgent(t, 20, 1, map[int]string{10: "poison"})
	f.restartUntil("with a bystander", cleanly)
	if letters := f.deadLetters(); len(letters) != 1 || string(letters[0].Body) != "poison" {
		t.Fatalf("dead letters: %v", letters)
	}
}

func TestCrashWhileSettingAsideRepeatsTheDeadLetter(t *testing.T) {
	f := forAgent(t, 1, 1, map[int]string{0: "bad"})
	if _, err := f.startAgent(1, "killed after setting aside").Wait(); err == nil {
		t.Fatal("the agent was not killed")
	}
	f.restartUntil("", cleanly)
	letters := f.deadLetters()
	if len(letters) != 2 || header(letters[0], worker.HeaderID) != header(letters[1], worker.HeaderID) || !f.stats().Finished {
		t.Fatalf("dead letters %v, stats %+v", letters, f.stats())
	}
}

func TestKillsAtRandomConvictNobody(t *testing.T) {
	const keys = 10
	kills := powercut.Kills(t, 50)
	n := 100 * kills
	f := forAgent(t, n, keys, nil)
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	var lines []string
	for i := range kills {
		child := f.startAgent(1+random.IntN(8), "")
		if i%2 == 0 { // the other kills may come before any event
			child.Await(1)
		}
		time.Sleep(time.Duration(random.IntN(20_000)) * time.Microsecond)
		lines = append(lines, child.Kill()...)
	}
	wantArrivals(t, append(lines, slices.Concat(f.restartUntil("", cleanly)...)...), n, keys)
	if letters := f.deadLetters(); len(letters) > 0 {
		t.Fatalf("innocent dead letters: %v", letters)
	}
}

// This is the worst case: the process never lives long enough to finish the event,
// so it dies in every attempt, just as it would of poison.
func TestKillsDuringEveryAttemptConvictNobody(t *testing.T) {
	f := forAgent(t, 1, 1, nil)
	for attempts, deadline := 0, time.Now().Add(patience); attempts < 12; {
		lines, err := f.startAgent(2, "killed on a timer").Wait()
		if attempts += len(lines); err == nil || time.Now().After(deadline) {
			t.Fatalf("after %d attempts the agent ended with %v", attempts, err)
		}
	}
	wantArrivals(t, f.restartUntil("", cleanly)[0], 1, 1)
	if letters := f.deadLetters(); len(letters) > 0 {
		t.Fatalf("innocent dead letters: %v", letters)
	}
}

// asIfKilled leaves the consumer as a crash during its first event would.
func (f *fixture) asIfKilled() {
	f.Helper()
	var note []byte
	err := f.run(func(context.Context, channel.Event) error {
		note = f.consumer.Note()
		return worker.Permanent(errBusy)
	}, worker.Options{})
	wantErr(f, err, errBusy)
	check(f, f.consumer.SetNote(note))
}

func TestASuspectThatHangsOrFailsDoesNotStopTheOthers(t *testing.T) {
	f := setUp(t)
	f.put(cycle(40, 40)...)
	f.asIfKilled()
	cancel, wait := f.start(func(ctx context.Context, e channel.Event) error {
		switch e.Offset {
		case 0:
			<-ctx.Done()
			return ctx.Err()
		case 1, 2:
			time.Sleep(10 * time.Millisecond)
			return errBusy
		}
		return nil
	}, worker.Options{Workers: 4, MaxAlone: 15 * time.Millisecond})
	eventually(t, "the others are done", func() bool { return f.stats().Lag == 3 })
	cancel()
	wantErr(t, wait(), context.Canceled)
}

func TestASlowSuspectStillCountsAsAWorker(t *testing.T) {
	f := setUp(t)
	f.putAndSeal("a", "b", "a")
	f.asIfKilled()
	var busy atomic.Int32
	check(t, f.run(func(context.Context, channel.Event) error {
		if busy.Add(1) > 1 {
			t.Error("one worker handles two events")
		}
		time.Sleep(20 * time.Millisecond)
		busy.Add(-1)
		return nil
	}, worker.Options{MaxAlone: time.Millisecond}))
}

func TestCancellingDuringATrialKeepsTheOtherSuspects(t *testing.T) {
	f := setUp(t)
	f.putAndSeal(cycle(8, 8)...)
	f.asIfKilled()
	for range 5 { // more than MaxCrashes: a clean stop is no crash
		var began atomic.Bool
		cancel, wait := f.start(func(ctx context.Context, _ channel.Event) error {
			if began.Swap(true) {
				t.Error("a suspect has company")
			}
			<-ctx.Done()
			return ctx.Err()
		}, worker.Options{Workers: 8})
		eventually(t, "a trial has begun", began.Load)
		cancel()
		wantErr(t, wait(), context.Canceled)
	}
}
