package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// Report is measurements, and where they were made.
type Report struct {
	Machine Machine   `json:"machine"`
	Series  []*Series `json:"series"`
}

// formats are those that --format accepts.
var formats = map[string]func(Report, io.Writer) error{
	"table":     Report.WriteTable,
	"json":      Report.writeJSON,
	"benchstat": Report.writeBenchstat,
}

// WriteTable writes medians, in one table for each run of like workloads.
func (r Report) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	lines := []string{r.Machine.String()}
	var heading string
	for _, s := range r.Series {
		names := []string{"work", "store", "sync", "runs"}
		cells := []string{s.Spec.Name(), s.Spec.Store, s.Durability, strconv.Itoa(len(s.Runs))}
		for i, m := range metricsOf(s.Spec.Workload) {
			figure := s.Figure(m)
			names, cells = append(names, m.Name), append(cells, m.Format(figure.Median))
			if i == 0 {
				names, cells = append(names, "spread"), append(cells, figure.Spread())
			}
		}
		if next := strings.Join(names, "\t"); next != heading {
			heading = next
			lines = append(lines, "", heading)
		}
		lines = append(lines, strings.Join(cells, "\t"))
	}
	if _, err := fmt.Fprintln(table, strings.Join(lines, "\n")); err != nil {
		return err
	}
	return table.Flush()
}

// Spread is half the range of the runs, against their median. It is "" where that
// means nothing.
func (f Figure) Spread() string {
	if f.Runs < 2 || f.Median <= 0 {
		return ""
	}
	return fmt.Sprintf("±%.0f%%", 50*(f.Max-f.Min)/f.Median)
}

func (r Report) writeJSON(w io.Writer) error {
	type summary struct {
		*Series
		Figures map[string]Figure `json:"figures"`
	}
	summaries := make([]summary, len(r.Series))
	for i, s := range r.Series {
		summaries[i] = summary{s, map[string]Figure{}}
		for _, m := range metricsOf(s.Spec.Workload) {
			summaries[i].Figures[m.Unit] = s.Figure(m)
		}
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(struct {
		Machine Machine   `json:"machine"`
		Series  []summary `json:"series"`
	}{r.Machine, summaries})
}

// writeBenchstat writes a line for each run, in Go's benchmark data format.
func (r Report) writeBenchstat(w io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "goos: %s\ngoarch: %s\nmachine: %s\n", r.Machine.OS, r.Machine.Arch, r.Machine)
	for _, s := range r.Series {
		name := s.Spec.Name()
		for _, run := range s.Runs {
			fmt.Fprintf(&text, "Benchmark%s%s/store=%s-%d %d", strings.ToUpper(name[:1]), name[1:],
				s.Spec.Store, r.Machine.Cores, max(run.Ops, 1))
			for _, m := range metricsOf(s.Spec.Workload) {
				if v := m.Of(run); v >= 0 {
					fmt.Fprintf(&text, " %s %s", strconv.FormatFloat(v, 'f', -1, 64), m.Unit)
				}
			}
			text.WriteByte('\n')
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// panels compares the stores on each piece of work, by its headline metric.
func (r Report) panels() []Panel {
	var panels []Panel
	for _, s := range r.Series {
		i := slices.IndexFunc(panels, func(p Panel) bool { return p.Title == s.Spec.Name() })
		if i < 0 {
			i = len(panels)
			panels = append(panels, Panel{Title: s.Spec.Name(), Metric: metricsOf(s.Spec.Workload)[0]})
			if s.Spec.Rate > 0 {
				panels[i].Metric = P999
			}
		}
		panels[i].Series = append(panels[i].Series, s)
	}
	return panels
}
