package bench

import (
	"bytes"
	"cmp"
	_ "embed" // the chart's template
	"html/template"
	"os"
	"slices"
	"strings"
)

//go:embed chart.svg.tmpl
var chartTemplate string

// The chart's layout, in pixels.
const (
	chartColumns = 2
	panelWidth   = 480
	longestBar   = 270
	barPitch     = 18
	panelHeading = 48
	chartHeading = 44
)

// Panel is one comparison in a chart, on a scale of its own that starts at zero.
type Panel struct {
	Title  string
	Metric Metric
	Series []*Series
}

type panelView struct {
	X, Y        int
	Title, Unit string
	Bars        []barView
}

type barView struct {
	Y                int
	Store, Kind      string
	Value            string
	Median, Min, Max float64
}

// WriteChart writes an SVG file in which a bar is a median and a whisker the range.
func WriteChart(path string, machine Machine, panels []Panel) error {
	page := struct {
		Width, Height int
		Machine       string
		Panels        []panelView
	}{Width: chartColumns * panelWidth, Height: chartHeading, Machine: machine.String()}
	for row := range slices.Chunk(panels, chartColumns) {
		top := page.Height
		for column, panel := range row {
			page.Panels = append(page.Panels, panel.view(column*panelWidth, top))
			page.Height = max(page.Height, top+panelHeading+len(panel.Series)*barPitch)
		}
	}
	chart, err := template.New("chart").Parse(chartTemplate)
	if err != nil {
		return err
	}
	var svg bytes.Buffer
	if err := chart.Execute(&svg, page); err != nil {
		return err
	}
	return os.WriteFile(path, svg.Bytes(), 0o666)
}

func (p Panel) view(x, y int) panelView {
	v := panelView{X: x, Y: y, Title: p.Title, Unit: p.Metric.Name + ", lower is better"}
	if p.Metric.Higher {
		v.Unit = p.Metric.Name
	}
	var largest float64
	for _, s := range p.Series {
		largest = max(largest, s.Figure(p.Metric).Max)
	}
	length := func(value float64) float64 { return significant(max(value, 0) * longestBar / cmp.Or(largest, 1)) }
	for i, s := range p.Series {
		f := s.Figure(p.Metric)
		kind, _, _ := strings.Cut(s.Spec.Store, "-")
		v.Bars = append(v.Bars, barView{
			Y: i * barPitch, Store: s.Spec.Store, Kind: kind, Value: p.Metric.Format(f.Median),
			Median: length(f.Median), Min: length(f.Min), Max: length(f.Max),
		})
	}
	return v
}
