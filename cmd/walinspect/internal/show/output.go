package show

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"
)

const bufferSize = 256 << 10

// Output is a buffered file. Its first error sticks, so only Err and Flush return one.
type Output struct {
	file     *os.File
	w        *bufio.Writer
	terminal bool
	encoded  bytes.Buffer
	err      error
}

// NewOutput returns an output that writes to f.
func NewOutput(f *os.File) *Output {
	return &Output{file: f, w: bufio.NewWriterSize(f, bufferSize), terminal: IsTerminal(f)}
}

// IsTerminal reports whether a person is likely to be reading f.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// IsFile reports whether the output goes to a regular file.
func (o *Output) IsFile() bool {
	info, err := o.file.Stat()
	return err == nil && info.Mode().IsRegular()
}

// Err returns the first error so far.
func (o *Output) Err() error { return o.err }

// Flush writes out all that is buffered, and returns the first error.
func (o *Output) Flush() error {
	o.err = cmp.Or(o.err, o.w.Flush())
	return o.err
}

func (o *Output) line(b []byte, escape bool) {
	if escape {
		b = appendEscaped(o.w.AvailableBuffer(), b)
	}
	_, _ = o.w.Write(b) // an error sticks in the writer
	if err := o.w.WriteByte('\n'); err != nil && o.err == nil {
		o.err = err
	}
}

// Raw writes stored bytes and a newline. They are escaped only for a terminal.
func (o *Output) Raw(b []byte) { o.line(b, o.terminal) }

// Linef writes one line, escaped.
func (o *Output) Linef(format string, args ...any) { o.line(fmt.Appendf(nil, format, args...), true) }

// JSON writes a value on one line.
func (o *Output) JSON(v any) {
	o.encoded.Reset()
	encoder := json.NewEncoder(&o.encoded)
	encoder.SetEscapeHTML(false)
	if o.err = cmp.Or(o.err, encoder.Encode(v)); o.err == nil {
		o.line(bytes.TrimSuffix(o.encoded.Bytes(), []byte("\n")), o.terminal)
	}
}

// A page is the rows that are aligned together, and so held in memory.
const (
	pageRows  = 2000
	pageBytes = 1 << 20
)

// Table is rows in aligned columns. Nothing else may be written until End.
type Table struct {
	out        *Output
	w          *tabwriter.Writer
	rows, size int // since the last End
}

// Table starts a table, with a row of headings if any are given.
func (o *Output) Table(headings ...any) *Table {
	t := &Table{out: o, w: tabwriter.NewWriter(o.w, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		t.Row(headings...)
	}
	return t
}

// Row adds a row, with each cell as by [fmt.Sprint], escaped, and "-" if it is empty.
func (t *Table) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = cmp.Or(Escape(fmt.Sprint(cell)), "-")
	}
	n, _ := fmt.Fprintln(t.w, strings.Join(texts, "\t")) // End reports it
	if t.rows, t.size = t.rows+1, t.size+n; t.rows == pageRows || t.size >= pageBytes {
		t.End()
	}
}

// End writes out the rows so far.
func (t *Table) End() { t.rows, t.size, t.out.err = 0, 0, cmp.Or(t.out.err, t.w.Flush()) }
