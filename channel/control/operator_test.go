package control_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/backup"
	"github.com/walchan/walchan/channel/control"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shortDir is TempDir with a path that fits a socket's.
func shortDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "ctl")
	ok(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// open returns a channel with ten events, consumers a and b, and the view v.
func open(t *testing.T, dir string) *channel.Channel {
	t.Helper()
	ch, err := channel.Open(dir, channel.Options{Consumers: []string{"a", "b"}})
	ok(t, err)
	t.Cleanup(func() { _ = ch.Close() }) // a test may have closed it
	if ch.Recovery().New {
		_, err = changelog.OpenTable(ch, "v")
		ok(t, err)
		_, err = ch.Put(t.Context(), make([]channel.Event, 10)...)
		ok(t, err)
	}
	return ch
}

// served returns the operator that another process would get.
func served(t *testing.T, ch *channel.Channel) control.Operator {
	t.Helper()
	server, err := control.Serve(ch)
	ok(t, err)
	t.Cleanup(func() { ok(t, server.Close()) })
	op, err := control.Dial(t.Context(), ch.Dir())
	ok(t, err)
	return op
}

func eachWay(t *testing.T, test func(*testing.T, *channel.Channel, control.Operator)) {
	t.Run("local", func(t *testing.T) {
		ch := open(t, shortDir(t))
		test(t, ch, control.Local(ch))
	})
	t.Run("socket", func(t *testing.T) {
		ch := open(t, shortDir(t))
		test(t, ch, served(t, ch))
	})
}

func summary(t *testing.T, op control.Operator) string {
	s, err := op.Stats(t.Context())
	ok(t, err)
	text := fmt.Sprintf("views=%d max=%d", len(s.Views), s.Limits.MaxEvents)
	for _, c := range s.Consumers {
		text += fmt.Sprintf(" %s@%d+%d", c.Name, c.Offset, c.Lag)
	}
	return text
}

func TestDoPlansAndThenMakesEachChange(t *testing.T) {
	past, future := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	steps := []struct {
		request control.Request
		want    string
	}{
		{control.Request{Seek: &control.Seek{Consumer: "a", Offset: new(uint64(4))}}, "views=1 max=0 a@4+6 b@0+10"},
		{control.Request{Seek: &control.Seek{Consumer: "a", Upcoming: true}}, "views=1 max=0 a@10+0 b@0+10"},
		{control.Request{Seek: &control.Seek{Consumer: "a", Time: &past}}, "views=1 max=0 a@0+10 b@0+10"},
		{control.Request{Seek: &control.Seek{Consumer: "a", Time: &future}}, "views=1 max=0 a@10+0 b@0+10"},
		{control.Request{Seek: &control.Seek{Consumer: "a", Oldest: true}}, "views=1 max=0 a@0+10 b@0+10"},
		{control.Request{Skip: &control.Skip{Consumer: "a", Offset: new(uint64(1)), Count: 2}}, "views=1 max=0 a@0+8 b@0+10"},
		{control.Request{Skip: &control.Skip{Consumer: "a"}}, "views=1 max=0 a@3+7 b@0+10"},
		{control.Request{Limits: &channel.Limits{MaxEvents: 5}}, "views=1 max=5 a@3+7 b@0+10"},
		{control.Request{DeleteView: "v"}, "views=0 max=5 a@3+7 b@0+10"},
		{control.Request{DeleteConsumer: "b"}, "views=0 max=5 a@3+7"},
	}
	var outcomes [][]control.Outcome
	eachWay(t, func(t *testing.T, _ *channel.Channel, op control.Operator) {
		var all []control.Outcome
		for _, step := range steps {
			before := summary(t, op)
			plan, err := op.Do(t.Context(), step.request)
			if got := summary(t, op); err != nil || !plan.Needed || plan.Executed || got != before {
				t.Fatalf("the plan %+v, %v leaves %s of %s", plan, err, got, before)
			}
			step.request.Execute, plan.Executed = true, true
			done, err := op.Do(t.Context(), step.request)
			if got := summary(t, op); err != nil || !reflect.DeepEqual(done, plan) || got != step.want {
				t.Fatalf("%+v, %v leaves %s; want %+v, leaving %s", done, err, got, plan, step.want)
			}
			all = append(all, done)
		}
		outcomes = append(outcomes, all)
	})
	if len(outcomes) == 2 && !reflect.DeepEqual(outcomes[0], outcomes[1]) {
		t.Errorf("the outcomes differ:\n%+v\n%+v", outcomes[0], outcomes[1])
	}
}

func TestDoRefusesABadRequestWithATypedError(t *testing.T) {
	pastTheEnd := &channel.RangeError{Asked: 10, Next: 10}
	cases := []struct {
		request control.Request
		want    error
	}{
		{control.Request{}, channel.ErrInvalid},
		{control.Request{DeleteConsumer: "a", DeleteView: "v"}, channel.ErrInvalid},
		{control.Request{DeleteConsumer: "../a"}, channel.ErrInvalid},
		{control.Request{DeleteConsumer: "c"}, channel.ErrNotFound},
		{control.Request{DeleteView: "w"}, channel.ErrNotFound},
		{control.Request{Seek: &control.Seek{Consumer: "a"}}, channel.ErrInvalid},
		{control.Request{Seek: &control.Seek{Consumer: "a", Oldest: true, Upcoming: true}}, channel.ErrInvalid},
		{control.Request{Seek: &control.Seek{Consumer: "c", Oldest: true}}, channel.ErrNotFound},
		{control.Request{Seek: &control.Seek{Consumer: "a", Offset: new(uint64(11))}}, &channel.RangeError{Asked: 11, Next: 10}},
		{control.Request{Skip: &control.Skip{Consumer: "a", Offset: new(uint64(10))}}, pastTheEnd},
		{control.Request{Skip: &control.Skip{Consumer: "a", Offset: new(uint64(1)), Count: math.MaxUint64}}, pastTheEnd},
		{control.Request{Limits: &channel.Limits{MaxBytes: 1}}, channel.ErrInvalid},
	}
	eachWay(t, func(t *testing.T, _ *channel.Channel, op control.Operator) {
		before := summary(t, op)
		for i, c := range cases {
			for _, c.request.Execute = range []bool{false, true} {
				_, err := op.Do(t.Context(), c.request)
				outside, isRange := errors.AsType[*channel.RangeError](err)
				if !errors.Is(err, c.want) && (!isRange || !reflect.DeepEqual(error(outside), c.want)) {
					t.Errorf("case %d: got %v, want %v", i, err, c.want)
				}
			}
		}
		if got := summary(t, op); got != before {
			t.Errorf("%s became %s", before, got)
		}
	})
}

func TestSkipLeavesAHeldBatchValidAndSeekFencesIt(t *testing.T) {
	eachWay(t, func(t *testing.T, ch *channel.Channel, op control.Operator) {
		consumer, err := ch.Consumer("a", channel.ConsumerOptions{})
		ok(t, err)
		for _, c := range []struct {
			request control.Request
			want    error
		}{
			{control.Request{Skip: &control.Skip{Consumer: "a"}, Execute: true}, nil},
			{control.Request{Seek: &control.Seek{Consumer: "a", Oldest: true}, Execute: true}, channel.ErrFenced},
		} {
			batch, err := consumer.Take(t.Context(), 3)
			ok(t, err)
			_, err = op.Do(t.Context(), c.request)
			ok(t, err)
			if err := batch.Ack(); !errors.Is(err, c.want) {
				t.Errorf("Ack gives %v, want %v", err, c.want)
			}
		}
	})
}

func TestBackupRestoresToTheSameChannel(t *testing.T) {
	eachWay(t, func(t *testing.T, _ *channel.Channel, op control.Operator) {
		var stream bytes.Buffer
		written, err := op.Backup(t.Context(), &stream)
		ok(t, err)
		dir := shortDir(t)
		restored, err := backup.Restore(t.Context(), &stream, dir)
		ok(t, err)
		ch := open(t, dir)
		if got, want := summary(t, control.Local(ch)), summary(t, op); got != want || restored != written || ch.Recovery().New {
			t.Errorf("restored %+v as %s; want %+v as %s", restored, got, written, want)
		}
	})
}
