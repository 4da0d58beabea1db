package targets

import (
	"context"
	"slices"

	"github.com/walchan/walchan/internal/bench"
)

const (
	// A rival whose first run is below this share of the best rival's is not repeated.
	contending = 0.65
	// longer stretches the runs that must take in segment rolls and checkpoints.
	longer = 3
)

// Outcome says whether a target holds.
type Outcome string

// The outcomes.
const (
	Met        Outcome = "met"
	Missed     Outcome = "missed"
	Unmeasured Outcome = "not measured" // no rival was chosen, or the system keeps no such count
)

// Verdict is one target, judged.
type Verdict struct {
	Row     string        `json:"row"`
	Metric  string        `json:"metric"`
	Target  string        `json:"target"`
	Figure  *bench.Figure `json:"figure,omitempty"`
	Rival   string        `json:"rival,omitempty"`
	Against *bench.Figure `json:"against,omitempty"`
	Ratio   float64       `json:"ratio,omitempty"` // above 1, walchan is the better
	Outcome Outcome       `json:"outcome"`

	metric bench.Metric
}

// Measurer is a [bench.Runner].
type Measurer interface {
	Measure(context.Context, []bench.Spec, func(*bench.Series, []*bench.Series) bool) ([]*bench.Series, error)
}

// Judge measures rows. Rows without rivals reuse what an earlier row measured.
type Judge struct {
	Measurer Measurer
	Ours     []bench.Driver
	Rivals   []bench.Driver // peers and floors
	Thorough bool           // repeat everything, even the rivals that are far behind

	Series []*bench.Series // all that was measured
	Panels []bench.Panel
}

// Row returns a verdict for each of the row's goals.
func (j *Judge) Row(ctx context.Context, row Row) ([]Verdict, error) {
	rivals := j.Rivals
	if row.halfLoad {
		var err error
		if row.spec, rivals, err = j.halfLoad(ctx, row.spec); err != nil {
			return nil, err
		}
	}
	field, err := j.contest(ctx, row, rivals)
	if err != nil {
		return nil, err
	}
	if len(field) > 1 {
		j.Panels = append(j.Panels, bench.Panel{Title: row.ID, Metric: row.goals[0].metric, Series: field})
	}
	var verdicts []Verdict
	for _, g := range row.goals {
		against := j.best(g, field)
		if g.baseline != nil {
			earlier, err := j.contest(ctx, Row{spec: *g.baseline, goals: []goal{g}}, nil)
			if err != nil {
				return nil, err
			}
			against = seriesOf(g.store, earlier)
		}
		verdicts = append(verdicts, g.judge(row.ID, seriesOf(g.store, field), against))
	}
	return verdicts, nil
}

// contest measures all that the goals mention, interleaved.
func (j *Judge) contest(ctx context.Context, row Row, rivals []bench.Driver) ([]*bench.Series, error) {
	spec, goals, bare := row.spec, row.goals, row.spec
	bare.Workload, bare.Duration = bench.Floor, (spec.Duration+1)/2 // it has no background work to average over
	var specs []bench.Spec
	for _, d := range j.Ours {
		if slices.ContainsFunc(goals, func(g goal) bool { return g.store == d.Name }) {
			specs = append(specs, spec.On([]bench.Driver{d})...)
		}
	}
	for _, d := range rivals {
		switch {
		case !slices.ContainsFunc(goals, func(g goal) bool { return g.rivals != nil && g.rivals(d) }):
		case d.Floor:
			specs = append(specs, bare.On([]bench.Driver{d})...)
		default:
			specs = append(specs, spec.On([]bench.Driver{d})...)
		}
	}
	if field, ok := j.measured(specs); ok {
		return field, nil
	}
	field, err := j.Measurer.Measure(ctx, specs, func(s *bench.Series, field []*bench.Series) bool {
		return j.Thorough || !row.counted && slices.ContainsFunc(goals, func(g goal) bool { return j.contends(g, s, field) })
	})
	j.Series = append(j.Series, field...)
	return field, err
}

func (j *Judge) measured(specs []bench.Spec) (field []*bench.Series, all bool) {
	for _, spec := range specs {
		i := slices.IndexFunc(j.Series, func(s *bench.Series) bool { return s.Spec == spec })
		if i < 0 {
			return nil, false
		}
		field = append(field, j.Series[i])
	}
	return field, true
}

// contends reports whether the series could still decide the goal.
func (j *Judge) contends(g goal, s *bench.Series, field []*bench.Series) bool {
	if !j.isRival(g, s) {
		return s.Spec.Store == g.store
	}
	// One run says too little about a tail.
	return s.Spec.Rate > 0 || g.advantage(s, j.best(g, field)) >= contending
}

func (j *Judge) isRival(g goal, s *bench.Series) bool {
	d, err := bench.Find(j.Rivals, s.Spec.Store)
	return err == nil && g.rivals != nil && g.rivals(d)
}

// best returns the goal's strongest rival, or nil.
func (j *Judge) best(g goal, field []*bench.Series) (best *bench.Series) {
	for _, s := range field {
		if j.isRival(g, s) && (best == nil || g.advantage(s, best) > 1) {
			best = s
		}
	}
	return best
}

// halfLoad returns the spec at half the best peer's top rate, and the peers that
// reach that rate. The others' latency would only grow with the length of the run.
func (j *Judge) halfLoad(ctx context.Context, spec bench.Spec) (bench.Spec, []bench.Driver, error) {
	field, err := j.contest(ctx, Row{spec: spec, goals: []goal{twice}}, j.Rivals)
	if err != nil || len(field) == 0 {
		return spec, nil, err
	}
	top := j.best(twice, field)
	if top == nil { // no peer was chosen
		top = field[0]
	}
	spec.Rate = max(int(top.Figure(bench.EventRate).Median/2), 1)
	spec.Duration *= longer
	able := slices.DeleteFunc(slices.Clone(j.Rivals), func(d bench.Driver) bool {
		s := seriesOf(d.Name, field)
		return s == nil || s.Figure(bench.EventRate).Max < float64(spec.Rate)
	})
	return spec, able, nil
}

func seriesOf(store string, field []*bench.Series) *bench.Series {
	if i := slices.IndexFunc(field, func(s *bench.Series) bool { return s.Spec.Store == store }); i >= 0 {
		return field[i]
	}
	return nil
}

func (g goal) advantage(a, b *bench.Series) float64 {
	// Neither figure may be zero, or a stalled store would make the ratio infinite.
	const least = 1e-9
	return g.metric.Advantage(max(a.Figure(g.metric).Median, least), max(b.Figure(g.metric).Median, least))
}

func (g goal) judge(row string, ours, against *bench.Series) Verdict {
	v := Verdict{Row: row, Metric: g.metric.Name, Target: g.words, Outcome: Unmeasured, metric: g.metric}
	if ours == nil {
		return v
	}
	v.Figure = new(ours.Figure(g.metric))
	var met bool
	switch {
	case v.Figure.Min < 0:
		return v
	case g.factor == 0:
		met = v.Figure.Median <= g.limit
	case against == nil:
		return v
	default:
		v.Rival, v.Against, v.Ratio = against.Spec.Store, new(against.Figure(g.metric)), g.advantage(ours, against)
		met = v.Ratio >= g.factor
	}
	if v.Outcome = Missed; met {
		v.Outcome = Met
	}
	return v
}
