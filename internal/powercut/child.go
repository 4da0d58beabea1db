package powercut

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	roleVariable = "WALCHAN_CHILD_ROLE"
	// patience only turns a hang into a report.
	patience = time.Minute
)

// Roles are the programs that a test binary can be started as. A role prints a
// line, in one write, for each thing that it has been promised.
type Roles map[string]func(args []string) error

// Main is the body of a TestMain. It runs the tests or, in a child, its role.
func Main(m *testing.M, roles Roles) {
	name := os.Getenv(roleVariable)
	if name == "" {
		os.Exit(m.Run())
	}
	go func() { // a child must not outlive a test that crashes
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	err := fmt.Errorf("there is no role %q", name)
	if role := roles[name]; role != nil {
		err = role(os.Args[1:])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Child is a process that plays a role. Its methods are for the test's goroutine.
type Child struct {
	t      testing.TB
	cmd    *exec.Cmd
	stderr bytes.Buffer
	more   chan struct{} // a line has come
	ended  chan struct{} // closed once the process is gone and its output read
	err    error         // set before ended is closed

	mu    sync.Mutex
	lines []string
}

// Start runs the test binary in a role that [Main] knows. The child is killed
// when the test ends, at the latest.
func Start(t testing.TB, role string, args ...string) *Child {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	c := &Child{t: t, cmd: exec.Command(self, args...), more: make(chan struct{}, 1), ended: make(chan struct{})}
	c.cmd.Env, c.cmd.Stderr = append(os.Environ(), roleVariable+"="+role), &c.stderr
	_, err = c.cmd.StdinPipe() // open until either process ends
	must(t, err)
	stdout, err := c.cmd.StdoutPipe()
	must(t, err)
	must(t, c.cmd.Start())
	go c.collect(bufio.NewReader(stdout))
	t.Cleanup(c.stop)
	return c
}

// collect drops a last line that the kill cut short.
func (c *Child) collect(stdout *bufio.Reader) {
	defer close(c.ended)
	for {
		line, err := stdout.ReadString('\n')
		if err != nil {
			c.err = c.cmd.Wait()
			return
		}
		c.mu.Lock()
		c.lines = append(c.lines, strings.TrimSuffix(line, "\n"))
		c.mu.Unlock()
		select {
		case c.more <- struct{}{}:
		default:
		}
	}
}

func (c *Child) printed() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lines[:len(c.lines):len(c.lines)]
}

// Await returns the lines printed so far, once there are at least n. A window
// counted in lines holds as much work on a loaded machine as on an idle one.
func (c *Child) Await(n int) []string {
	c.t.Helper()
	timeout := time.After(patience)
	for len(c.printed()) < n {
		select {
		case <-c.more:
		case <-c.ended:
			if len(c.lines) < n {
				c.t.Fatalf("the child ended (%v) after %d lines of %d: %s", c.err, len(c.lines), n, &c.stderr)
			}
		case <-timeout:
			c.stop()
			c.t.Fatalf("the child printed %d lines of %d in %v: %s", len(c.lines), n, patience, &c.stderr)
		}
	}
	return c.printed()
}

// Kill is kill -9. It returns every whole line that the child printed, and fails
// the test if the child had failed by itself or written to standard error.
func (c *Child) Kill() []string {
	c.t.Helper()
	c.stop()
	if c.stderr.Len() > 0 {
		c.t.Fatalf("the child failed before the kill (%v): %s", c.err, &c.stderr)
	}
	return c.lines
}

// Wait lets the child end by itself, and returns its lines and how it ended.
func (c *Child) Wait() ([]string, error) {
	c.t.Helper()
	select {
	case <-c.ended:
	case <-time.After(patience):
		c.stop()
		c.t.Fatalf("the child still ran after %v: %s", patience, &c.stderr)
	}
	if c.err != nil {
		return c.lines, fmt.Errorf("%w: %s", c.err, &c.stderr)
	}
	return c.lines, nil
}

func (c *Child) stop() {
	_ = c.cmd.Process.Kill() // fails only if it has already ended
	<-c.ended
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
