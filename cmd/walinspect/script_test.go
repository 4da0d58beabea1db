package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"walinspect": main, "agent": agent})
}

func TestScripts(t *testing.T) { testscript.Run(t, scriptParams("testdata/script")) }

func TestRecipes(t *testing.T) { testscript.Run(t, scriptParams("testdata/recipe")) }

func scriptParams(dir string) testscript.Params {
	return testscript.Params{
		Dir:                 dir,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("TZ", "UTC")
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			// $WORK may be too long for a socket's path.
			short, err := os.MkdirTemp("", "wi")
			env.Setenv("SHORT", short)
			env.Defer(func() { _ = os.RemoveAll(short) })
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":    positive(2, exits),
			"like":     positive(2, like),
			"quoted":   positive(2, quoted),
			"flip":     positive(2, flip),
			"digest":   positive(2, digest),
			"await":    positive(2, await),
			"appears":  positive(2, appears),
			"remove":   positive(2, remove),
			"numbered": positive(3, numbered),
		},
	}
}

func positive(least int, run func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < least {
			ts.Fatalf("this command takes no ! and at least %d arguments", least)
		}
		run(ts, args)
	}
}

func number(ts *testscript.TestScript, text string) int {
	n, err := strconv.Atoi(text)
	ts.Check(err)
	return n
}

// exits CODE PROGRAM ARG... runs a program, which must exit with that code.
func exits(ts *testscript.TestScript, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != number(ts, args[0]) {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// like FILE GOLDEN is cmp for text with times, ids and positions in it. In the golden
// file, * stands for anything within a line, and a run of spaces for any such run.
func like(ts *testscript.TestScript, args []string) {
	got, want := ts.ReadFile(args[0]), ts.ReadFile(args[1])
	pattern := regexp.MustCompile(` +`).ReplaceAllString(strings.ReplaceAll(regexp.QuoteMeta(want), `\*`, `.*`), ` +`)
	if !regexp.MustCompile(`\A` + pattern + `\z`).MatchString(got) {
		ts.Fatalf("got:\n%s\nwant:\n%s", got, want)
	}
}

// quoted FILE TEXT writes a file, with Go's escapes.
func quoted(ts *testscript.TestScript, args []string) {
	text, err := strconv.Unquote(`"` + args[1] + `"`)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}

// numbered FILE FROM TO [WIDTH] writes the lines "event FROM;" up to TO, padded to a width.
func numbered(ts *testscript.TestScript, args []string) {
	var text []byte
	width := number(ts, append(args, "0")[3])
	for i := number(ts, args[1]); i < number(ts, args[2]); i++ {
		line := fmt.Sprintf("event %d;", i)
		text = append(text, line+strings.Repeat(".", max(width-len(line), 0))+"\n"...)
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), text, 0o600))
}

// holding returns the first file that matches a pattern and holds a text, and the text's place.
func holding(ts *testscript.TestScript, pattern, text string) (path string, content []byte, at int) {
	paths, err := filepath.Glob(ts.MkAbs(pattern))
	ts.Check(err)
	for _, path := range paths {
		content := []byte(ts.ReadFile(path))
		if at := bytes.Index(content, []byte(text)); at >= 0 {
			return path, content, at
		}
	}
	ts.Fatalf("no file %s holds %q", pattern, text)
	return "", nil, 0
}

// flip PATTERN TEXT flips a bit of a text in a file, or of its first byte if the text is empty.
func flip(ts *testscript.TestScript, args []string) {
	path, content, at := holding(ts, args[0], args[1])
	content[at] ^= 1
	ts.Check(os.WriteFile(path, content, 0o600))
}

// remove PATTERN TEXT removes the file that holds a text.
func remove(ts *testscript.TestScript, args []string) {
	path, _, _ := holding(ts, args[0], args[1])
	ts.Check(os.Remove(path))
}

// digest DIR FILE writes the name and hash of every file in a directory.
func digest(ts *testscript.TestScript, args []string) {
	var list []byte
	ts.Check(filepath.WalkDir(ts.MkAbs(args[0]), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			list = fmt.Appendf(list, "%s %x\n", path, sha256.Sum256([]byte(ts.ReadFile(path))))
		}
		return err
	}))
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), list, 0o600))
}

// await PATTERN PROGRAM ARG... runs a program until its output matches.
func await(ts *testscript.TestScript, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	if !eventually(func() bool { return ts.Exec(args[1], args[2:]...) == nil && pattern.MatchString(ts.ReadFile("stdout")) }) {
		ts.Fatalf("the output never matched %s", args[0])
	}
}

// appears FILE PATTERN waits until a file matches.
func appears(ts *testscript.TestScript, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[1])
	if !eventually(func() bool {
		content, err := os.ReadFile(ts.MkAbs(args[0]))
		return err == nil && pattern.Match(content)
	}) {
		ts.Fatalf("%s never matched %s", args[0], args[1])
	}
}

// patience is only ever used up by a test that fails.
const patience = 30 * time.Second

func eventually(holds func() bool) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if holds() {
			return true
		}
	}
	return false
}
