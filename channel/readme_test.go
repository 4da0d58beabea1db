package channel_test

import (
	"os"
	"strings"
	"testing"
)

// The README's example is the body of ship, which Example compiles and runs.
func TestReadmeShowsTheExample(t *testing.T) {
	between := func(file, start, end string) string {
		text, err := os.ReadFile(file)
		must(t, err)
		_, rest, _ := strings.Cut(strings.ReplaceAll(string(text), "\r\n", "\n"), start)
		found, _, ok := strings.Cut(rest, end)
		equal(t, "the example is in "+file, ok, true)
		return strings.ReplaceAll(found, "\t", "")
	}
	equal(t, "the README's example", between("../README.md", "```go\n", "\n```"),
		between("example_test.go", "func ship(ctx context.Context, dir string) error {\n", "\n}\n"))
}
