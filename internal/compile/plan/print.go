package plan

import (
	"slices"
	"strings"
)

// BuildSteps returns what a build runs, in order. The last step gives the rows of the summary.
func (p *Plan) BuildSteps() (steps []Step) {
	for _, fill := range p.Fills {
		steps = append(steps, Step{"fill " + fill.Table, fill.Create + " " + fill.Query})
		for _, sql := range fill.Finish {
			steps = append(steps, Step{"finish " + fill.Table, sql})
		}
	}
	if p.Format != Format {
		return steps
	}
	return append(steps, Step{"read the result", p.Rows()})
}

// String prints the operators, the steps of a build and those of a batch, each under a heading.
func (p *Plan) String() string {
	steps := func(steps []Step) []string {
		return each(steps, func(step Step) string { return "/* " + step.Name + " */\n" + step.SQL + ";" })
	}
	return strings.Join(slices.Concat([]string{"-- operators --"}, p.Tree.outline(""), p.Notes,
		[]string{"-- build --"}, steps(p.BuildSteps()), []string{"-- batch --"}, steps(p.Steps)), "\n") + "\n"
}

func (op *Operator) outline(indent string) []string {
	lines := []string{indent + op.Name + " [" + op.Maintenance + "]"}
	for _, read := range op.Reads {
		lines = append(lines, indent+"  reads "+read)
	}
	for _, state := range op.State {
		lines = append(lines, indent+"  keeps "+state.Holds)
	}
	for _, in := range op.Inputs {
		lines = append(lines, in.outline(indent+"  ")...)
	}
	return lines
}
