package control_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/control"
	"github.com/walchan/walchan/internal/powercut"
)

func TestMain(m *testing.M) { powercut.Main(m, powercut.Roles{"agent": agent}) }

func agent(args []string) error {
	ch, err := channel.Open(args[0], channel.Options{})
	if err != nil {
		return err
	}
	if _, err := control.Serve(ch); err != nil {
		return err
	}
	fmt.Println("serving")
	<-ch.Done()
	return nil
}

var skipOne = control.Request{Skip: &control.Skip{Consumer: "a"}, Execute: true}

func wantSummary(t *testing.T, op control.Operator, want string) {
	t.Helper()
	if got := summary(t, op); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func wantNotServing(t *testing.T, dir string) {
	t.Helper()
	if _, err := control.Dial(t.Context(), dir); !errors.Is(err, control.ErrNotServing) {
		t.Errorf("Dial gives %v, want ErrNotServing", err)
	}
}

func TestServeTakesOverFromAKilledAgent(t *testing.T) {
	dir := shortDir(t)
	ok(t, open(t, dir).Close())
	child := powercut.Start(t, "agent", dir)
	child.Await(1)
	op, err := control.Dial(t.Context(), dir)
	ok(t, err)
	_, err = op.Do(t.Context(), skipOne)
	ok(t, err)
	child.Kill()
	wantNotServing(t, dir)
	if _, err := op.Do(t.Context(), skipOne); !errors.Is(err, control.ErrNotServing) || errors.Is(err, channel.ErrOutcomeUnknown) {
		t.Errorf("a request that was never sent gives %v", err)
	}
	wantSummary(t, served(t, open(t, dir)), "views=1 max=0 a@1+9 b@0+10")
}

func TestSocketIsPrivateAndGoesWithTheChannel(t *testing.T) {
	ch := open(t, shortDir(t))
	served(t, ch)
	path := filepath.Join(ch.Dir(), control.SocketName)
	if info, err := os.Lstat(path); err != nil || info.Mode() != fs.ModeSocket|0o600 && runtime.GOOS != "windows" {
		t.Fatalf("got %v, %v", info, err)
	}
	ok(t, ch.Close())
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(time.Millisecond) {
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			break
		} else if time.Now().After(deadline) {
			t.Fatal("the socket is still there")
		}
	}
	wantNotServing(t, ch.Dir())
}

func TestCloseLeavesASuccessorsSocket(t *testing.T) {
	ch := open(t, shortDir(t))
	first, err := control.Serve(ch)
	ok(t, err)
	op := served(t, ch)
	ok(t, first.Close())
	wantSummary(t, op, "views=1 max=0 a@0+10 b@0+10")
}

func TestServeRefusesAndLeavesTheChannelWorking(t *testing.T) {
	owner := open(t, shortDir(t))
	op := served(t, owner)
	reader, err := channel.Open(owner.Dir(), channel.Options{ReadOnly: true})
	ok(t, err)
	defer func() { ok(t, reader.Close()) }()
	closed := open(t, shortDir(t))
	ok(t, closed.Close())
	deep := open(t, filepath.Join(shortDir(t), strings.Repeat("d", 110)))
	blocked := open(t, shortDir(t))
	foreign := filepath.Join(blocked.Dir(), control.SocketName)
	ok(t, os.WriteFile(foreign, []byte("mine"), 0o600))

	for ch, want := range map[*channel.Channel]error{
		reader: channel.ErrReadOnly, closed: channel.ErrClosed, deep: control.ErrPathTooLong, blocked: fs.ErrExist,
	} {
		if _, err := control.Serve(ch); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	wantSummary(t, op, "views=1 max=0 a@0+10 b@0+10")
	_, err = deep.Put(t.Context(), channel.Event{})
	ok(t, err)
	if content, err := os.ReadFile(foreign); string(content) != "mine" {
		t.Errorf("the foreign file holds %q, %v", content, err)
	}
}

func TestServerRefusesARequestThatItHalfUnderstands(t *testing.T) {
	ch := open(t, shortDir(t))
	op := served(t, ch)
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", filepath.Join(ch.Dir(), control.SocketName))
	}}
	for _, body := range []string{
		`{"delete_consumer":"a","execute":true,"only_if_idle":true}`,
		`{"execute":true,"delete_consumer":"` + strings.Repeat("a", 70<<10) + `"}`,
		`{"delete_consumer":"a","execute":true`,
	} {
		response, err := (&http.Client{Transport: transport}).Post("http://agent/v1/do", "application/json", strings.NewReader(body))
		ok(t, err)
		answer, err := io.ReadAll(response.Body)
		if ok(t, errors.Join(err, response.Body.Close())); !bytes.Contains(answer, []byte("cannot read the request")) {
			t.Errorf("got %.200s", answer)
		}
	}
	wantSummary(t, op, "views=1 max=0 a@0+10 b@0+10")
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

func TestAStalledBackupHoldsUpNeitherPutsNorClose(t *testing.T) {
	ch := open(t, shortDir(t))
	_, err := ch.Put(t.Context(), channel.Event{Body: bytes.Repeat([]byte("x"), 8<<20)}) // more than a socket buffers
	ok(t, err)
	stalled := false
	_, err = served(t, ch).Backup(t.Context(), writerFunc(func(b []byte) (int, error) {
		if !stalled {
			stalled = true
			_, err := ch.Put(t.Context(), channel.Event{})
			ok(t, errors.Join(err, ch.Close()))
		}
		return len(b), nil
	}))
	if err == nil || !stalled {
		t.Errorf("a backup that was cut off gives %v", err)
	}
}

func TestOperationsWorkOnVolumeWithNoFreeByte(t *testing.T) {
	powercut.EachVolume(t, func(t *testing.T, v *powercut.Volume) {
		link := filepath.Join(shortDir(t), "v")
		ok(t, os.Symlink(v.Dir, link))
		stopped, starting := filepath.Join(link, "stopped"), filepath.Join(link, "starting")
		ok(t, errors.Join(open(t, stopped).Close(), open(t, starting).Close()))
		running := served(t, open(t, filepath.Join(link, "running")))
		defer v.Fill()()

		makeEveryChange(t, running)
		makeEveryChange(t, control.Local(open(t, stopped)))
		ch := open(t, starting)
		if v.Type != powercut.XFS {
			makeEveryChange(t, served(t, ch))
		} else if _, err := control.Serve(ch); err != nil && !errors.Is(err, channel.ErrFull) {
			t.Errorf("where a socket needs free blocks, Serve gives %v, want ErrFull", err)
		}
	})
}

func makeEveryChange(t *testing.T, op control.Operator) {
	t.Helper()
	_, err := op.Backup(t.Context(), io.Discard)
	ok(t, err)
	for _, request := range []control.Request{
		{Seek: &control.Seek{Consumer: "a", Offset: new(uint64(4))}},
		skipOne, {Limits: &channel.Limits{MaxEvents: 50}}, {DeleteConsumer: "b"}, {DeleteView: "v"},
	} {
		request.Execute = true
		_, err := op.Do(t.Context(), request)
		ok(t, err)
	}
	wantSummary(t, op, "views=0 max=50 a@5+5")
}
