package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/pkg/profile"
)

// jobVariable carries a job, as JSON, to a child.
const jobVariable = "WALBENCH_JOB"

// job is what a child is asked to do.
type job struct {
	Spec       Spec
	Dir        string
	Device     string
	Fill       bool  // store the backlog, rather than run the workload
	Stored     int64 // events that the fill stored
	Profile    string
	ProfileDir string
}

// Serve does a Runner's job and exits, if this process was started for one.
// Otherwise it returns.
func Serve(drivers []Driver) {
	AsChild(jobVariable, func(encoded string) error {
		var s session
		err := json.Unmarshal([]byte(encoded), &s.job)
		if err != nil {
			return err
		}
		if s.driver, err = Find(drivers, s.Spec.Store); err != nil {
			return err
		}
		if s.corpus, err = LoadCorpus(s.Spec); err != nil {
			return err
		}
		result, err := s.profiled()
		if err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(result)
	})
}

func (s *session) profiled() (Result, error) {
	if kind, ok := profiles[s.Profile]; ok {
		defer profile.Start(kind, profile.ProfilePath(s.ProfileDir), profile.Quiet, profile.NoShutdownHook).Stop()
	}
	return s.do()
}

// AsChild returns at once unless [StartChild] started this process with the
// variable. Then it does the work and waits to be killed. If the parent goes away
// first, it exits.
func AsChild(variable string, work func(value string) error) {
	value, ok := os.LookupEnv(variable)
	if !ok {
		return
	}
	go func() {
		if err := work(value); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}()
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(1)
}

// Child is a copy of this program.
type Child struct {
	// Output is its standard output, which can be read to the end before Wait.
	Output io.Reader
	cmd    *exec.Cmd
	stderr bytes.Buffer
}

// StartChild starts a child that finds the value by [AsChild].
func StartChild(ctx context.Context, variable, value string) (*Child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c := &Child{cmd: exec.CommandContext(ctx, self)}
	c.cmd.Env = append(os.Environ(), variable+"="+value)
	c.cmd.Stderr = &c.stderr
	if _, err := c.cmd.StdinPipe(); err != nil { // held open for as long as the child is wanted
		return nil, err
	}
	if c.Output, err = c.cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	return c, c.cmd.Start()
}

// Kill ends the child as kill -9 does.
func (c *Child) Kill() { _ = c.cmd.Process.Kill() } // fails only if it has ended

// Wait waits for the child to end, and words how, with what it wrote to standard error.
func (c *Child) Wait() string {
	return strings.TrimSpace(fmt.Sprintf("%v %s", c.cmd.Wait(), c.stderr.Bytes()))
}

// run has a child do the job, and kills it once it has answered.
func (j job) run(ctx context.Context) (Result, error) {
	encoded, err := json.Marshal(j)
	if err != nil {
		return Result{}, err
	}
	child, err := StartChild(ctx, jobVariable, string(encoded))
	if err != nil {
		return Result{}, err
	}
	var result Result
	unanswered := json.NewDecoder(child.Output).Decode(&result)
	if unanswered == nil && j.Spec.Workload == Idle {
		result, err = watchIdle(ctx, child.cmd.Process.Pid, j.Spec)
	}
	child.Kill()
	ending := child.Wait()
	switch {
	case ctx.Err() != nil:
		return result, ctx.Err()
	case unanswered != nil:
		return result, fmt.Errorf("child process: %s", ending)
	}
	return result, err
}

func watchIdle(ctx context.Context, pid int, spec Spec) (Result, error) {
	sleep(ctx, spec.Warmup)
	before, err := activityOf(pid)
	if err != nil {
		return Result{}, err
	}
	sleep(ctx, spec.Duration)
	after, err := activityOf(pid)
	return Result{
		Elapsed: spec.Duration, DeviceBytes: Unknown,
		Wakeups: after.switches - before.switches, Written: after.written - before.written,
	}, err
}

// activity is what a process has done so far.
type activity struct{ switches, written int64 }
