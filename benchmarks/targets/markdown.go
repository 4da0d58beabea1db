package targets

import (
	"fmt"
	"math"
	"strings"

	"github.com/walchan/walchan/internal/bench"
)

// Heading is the top of the Markdown table whose lines are verdicts.
const Heading = "| Row | Metric | walchan | Best rival | Ratio | Target | Outcome |\n|---|---|--:|--:|--:|---|---|"

// String is a line of a Markdown table.
func (v Verdict) String() string {
	var ratio string
	if v.Against != nil {
		// Rounded down, so that a near miss never reads as the target.
		ratio = fmt.Sprintf("%.2fx", math.Floor(v.Ratio*100)/100)
	}
	rival := strings.TrimSpace(v.Rival + " " + v.words(v.Against))
	return "| " + strings.Join([]string{v.Row, v.Metric, v.words(v.Figure), rival, ratio, v.Target, string(v.Outcome)}, " | ") + " |"
}

func (v Verdict) words(f *bench.Figure) string {
	if f == nil {
		return ""
	}
	return strings.TrimSpace(v.metric.Format(f.Median) + " " + f.Spread())
}
