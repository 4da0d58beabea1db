//go:build unix

package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/control"
)

// These tests need pipes, terminals or other users, which a script cannot give.

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// walinspect returns a command that runs this binary's main.
func walinspect(t *testing.T, args ...string) *exec.Cmd {
	return exec.CommandContext(t.Context(), "walinspect", args...)
}

func output(t *testing.T, args ...string) string {
	t.Helper()
	out, err := walinspect(t, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", args, err, out)
	}
	return string(out)
}

// filled returns the directory of a closed channel, with one consumer.
func filled(t *testing.T, events ...channel.Event) string {
	dir, err := os.MkdirTemp("", "wi") // short, for a socket
	ok(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	ch, err := channel.Open(dir, channel.Options{Consumers: []string{"c"}})
	ok(t, err)
	_, err = ch.Put(t.Context(), events...)
	ok(t, errors.Join(err, ch.Close()))
	return dir
}

func TestPutCommitsASlowPipeAsItComesAndDumpFollows(t *testing.T) {
	dir := filled(t)
	put, follow := walinspect(t, "put", dir), walinspect(t, "dump", dir, "--follow")
	in, err := put.StdinPipe()
	ok(t, err)
	out, err := follow.StdoutPipe()
	ok(t, errors.Join(err, put.Start(), follow.Start()))
	followed := bufio.NewReader(out)
	for _, line := range []string{"a\n", "\n", "third\n"} {
		_, err := io.WriteString(in, line)
		ok(t, err)
		if got, err := followed.ReadString('\n'); got != line {
			t.Fatalf("followed %q, %v; want %q", got, err, line)
		}
	}
	ok(t, errors.Join(follow.Process.Signal(os.Interrupt), follow.Wait(), put.Process.Kill()))
	_ = put.Wait() // it was killed
	if got := output(t, "take", dir, "-c", "c"); got != "a\n\nthird\n" {
		t.Errorf("after the kill, took %q", got)
	}
}

func TestDumpBesideAReclaimingAgentAccountsForEveryOffset(t *testing.T) {
	const total = 1000
	dir := filled(t)
	ch, err := channel.Open(dir, channel.Options{SegmentSize: 16 << 10})
	ok(t, err)
	defer func() { ok(t, ch.Close()) }()
	consumer, err := ch.Consumer("c", channel.ConsumerOptions{})
	ok(t, err)
	put := func(offset int) {
		_, err := ch.Put(t.Context(), channel.Event{Body: fmt.Appendf(nil, "event %d %200s", offset, "")})
		ok(t, err)
	}
	follow := walinspect(t, "dump", dir, "--follow")
	out, err := follow.StdoutPipe()
	follow.Stderr = follow.Stdout
	ok(t, errors.Join(err, follow.Start()))
	lines := bufio.NewScanner(out)
	put(0)
	if !lines.Scan() {
		t.Fatal("no first event")
	}
	for offset := 1; offset < total; offset++ {
		ok(t, consumer.AckRange(0, uint64(offset)))
		put(offset)
	}
	for next := 1; next < total; {
		var from, to int
		if !lines.Scan() {
			t.Fatalf("the output ends before offset %d", next)
		}
		line := strings.NewReplacer("walinspect: offsets", "event", "walinspect: offset", "event").Replace(lines.Text())
		n, _ := fmt.Sscanf(line, "event %d to %d", &from, &to)
		if n == 0 || from != next {
			t.Fatalf("got %q, want offset %d", lines.Text(), next)
		}
		next = max(from, to) + 1
	}
	ok(t, errors.Join(follow.Process.Signal(os.Interrupt), follow.Wait()))
}

func TestTakeIntoAClosedPipeAcknowledgesNothing(t *testing.T) {
	dir := filled(t, channel.Event{Body: []byte("kept")})
	r, w, err := os.Pipe()
	ok(t, errors.Join(err, r.Close()))
	take := walinspect(t, "take", dir, "-c", "c")
	take.Stdout = w
	if err := errors.Join(take.Run(), w.Close()); take.ProcessState.ExitCode() != exitFailed {
		t.Errorf("got %v, want exit status 2", err)
	}
	if got := output(t, "take", dir, "-c", "c"); got != "kept\n" {
		t.Errorf("took %q", got)
	}
}

func onTerminal(t *testing.T, args ...string) string {
	cmd := walinspect(t, args...)
	terminal, err := pty.Start(cmd)
	ok(t, err)
	out, _ := io.ReadAll(terminal) // on Linux the end is an EIO
	_ = cmd.Wait()                 // the output tells
	ok(t, terminal.Close())
	return string(out)
}

func TestStoredTextNeverActsOnATerminal(t *testing.T) {
	hostile := []byte("<\x1b[2J\u009b\a\r\n\u202e>")
	dir := filled(t, channel.Event{Key: hostile, Body: hostile, Headers: []channel.Header{{Name: string(hostile), Value: hostile}}})
	ok(t, exec.CommandContext(t.Context(), "agent", "-table", dir).Run())
	for _, args := range [][]string{
		{"dump", dir}, {"dump", dir, "--json"}, {"take", dir, "-c", "c"},
		{"views", dir, "scan", "counts"}, {"views", dir, "changes", "counts"}, {"info", string(hostile)},
	} {
		got := strings.ReplaceAll(onTerminal(t, args...), "\r\n", "\n")
		if strings.ContainsAny(got, "\x1b\u009b\a\r\u202e") || !strings.Contains(got, `\u001b[2J`) {
			t.Errorf("%q printed %q", args, got)
		}
	}
	if got := output(t, "dump", dir); got != string(hostile)+"\n" {
		t.Errorf("a pipe got %q", got)
	}
	if got := onTerminal(t, "backup", dir, "-"); !strings.Contains(got, "not for a terminal") {
		t.Errorf("backup printed %q", got)
	}
}

func TestProgressShowsOnlyOnATerminal(t *testing.T) {
	dir := filled(t, channel.Event{Body: bytes.Repeat([]byte("x"), 1<<20)})
	if got := onTerminal(t, "backup", dir, filepath.Join(t.TempDir(), "bak")); !strings.Contains(got, "backing up") {
		t.Errorf("a terminal got %q", got)
	}
	if got := output(t, "backup", dir, filepath.Join(t.TempDir(), "bak")); strings.Contains(got, "backing up") {
		t.Errorf("a pipe got %q", got)
	}
}

func TestInfoReadsTheFilesOfAnAgentThatHangs(t *testing.T) {
	t.Parallel() // it waits out agentPatience
	dir := filled(t, channel.Event{})
	deaf, err := net.Listen("unix", filepath.Join(dir, control.SocketName))
	ok(t, err)
	defer func() { ok(t, deaf.Close()) }()
	if got := output(t, "info", dir, "--json"); !strings.Contains(got, "does not answer") || !strings.Contains(got, `"next":1,`) {
		t.Errorf("got %s", got)
	}
}

func TestReadingNeedsNoWritePermission(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root may write anywhere")
	}
	dir := filled(t, channel.Event{Body: []byte("a")})
	ok(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error { return errors.Join(err, os.Chmod(path, 0o500)) }))
	defer func() { ok(t, os.Chmod(dir, 0o700)) }()
	for _, verb := range []string{"info", "segments", "checkpoints", "consumers", "frames", "dump", "views", "verify"} {
		output(t, verb, dir)
	}
}

func TestRootLeavesNoFileInAnotherUsersChannel(t *testing.T) {
	const other = 54321
	if os.Geteuid() != 0 {
		t.Skip("only root can give files away")
	}
	dir := filled(t, channel.Event{})
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error { return errors.Join(err, os.Chown(path, other, -1)) })
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EPERM) {
		t.Skip("this container has one user")
	}
	ok(t, err)
	for _, args := range [][]string{{"put", dir}, {"take", dir, "-c", "c"}, {"skip", dir, "-c", "c", "--execute"}, {"repair", dir}} {
		if out, err := walinspect(t, args...).CombinedOutput(); err == nil || !bytes.Contains(out, []byte("sudo -u '#54321'")) {
			t.Errorf("%v: got %s, %v", args, out, err)
		}
	}
	output(t, "info", dir)
}
