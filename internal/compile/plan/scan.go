package plan

import (
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// Column is the name, in Rows and Stage, of the source column with the given attribute number.
func Column(number int16) string { return fmt.Sprintf("a%d", number) }

// Definitions lists the input's columns as in CREATE TABLE.
func (in Input) Definitions() []string {
	columns := make([]string, len(in.Numbers))
	for i, number := range in.Numbers {
		columns[i] = Column(number) + " " + in.Types[i].Name + in.Types[i].Collate()
	}
	return columns
}

func (c *compiler) input(table algebra.Table) int {
	return slices.IndexFunc(c.plan.Inputs, func(in Input) bool { return in.Table.OID == table.OID && in.Table.Only == table.Only })
}

// findInputs gives each source one input, with the columns that all its scans read.
func (c *compiler) findInputs(root algebra.Node) {
	algebra.Walk(root, func(n algebra.Node) {
		scan, ok := n.(*algebra.Scan)
		if !ok {
			return
		}
		if c.input(scan.Table) < 0 {
			c.plan.Inputs = append(c.plan.Inputs, Input{Table: scan.Table, Rows: "pg_temp." + c.name("source"), Stage: "pg_temp." + c.name("stage")})
		}
		in := &c.plan.Inputs[c.input(scan.Table)]
		for i, number := range scan.Numbers {
			if !slices.Contains(in.Numbers, number) {
				in.Numbers, in.Types = append(in.Numbers, number), append(in.Types, scan.Out[i].Type)
			}
		}
	})
}

func (c *compiler) scan(n *algebra.Scan) flow {
	at := c.input(n.Table)
	var columns []string
	for i, number := range n.Numbers {
		columns = append(columns, Column(number)+" AS "+n.Out[i].Name)
	}
	f := flow{
		delta:  fmt.Sprintf("SELECT %s FROM %s", list(columns, "w"), c.plan.Inputs[at].Stage),
		rows:   fmt.Sprintf("SELECT %s FROM %s", list(columns, "1::bigint AS w"), c.plan.Inputs[at].Rows),
		causes: []int{at}, unit: true, count: n.Table.Rows, tree: operator("Source " + n.Table.Name),
	}
	if at := slices.IndexFunc(n.Unique, n.Out.Covers); at >= 0 {
		f.key = n.Unique[at]
	}
	return f
}

// ClockColumns defines the one-row table that Plan.Clock names. Between ticks both values are the same.
const ClockColumns = "earlier timestamptz, later timestamptz"

func (c *compiler) clockTable() string {
	if c.plan.Clock == "" {
		c.plan.Clock = "pg_temp." + c.name("clock")
	}
	return c.plan.Clock
}

func (c *compiler) clock(n *algebra.Clock) flow {
	read := func(value string, weight int) string {
		return fmt.Sprintf("SELECT %s AS %s, %d::bigint AS w FROM %s", value, n.Out.Name, weight, c.clockTable())
	}
	return flow{
		delta: unionAll(read("earlier", -1), read("later", 1)), rows: read("later", 1),
		causes: []int{ClockCause}, netted: true, unit: true, count: 1, tree: operator("Clock"),
	}
}

func constantRows(n *algebra.Rows) flow {
	columns := ""
	if len(n.Out) > 0 {
		columns = "(" + list(names(n.Out)) + ")"
	}
	return flow{
		rows: fmt.Sprintf("SELECT %s FROM (%s) i%s", list(names(n.Out), "1::bigint AS w"), n.Select, columns),
		unit: true, count: 3, tree: operator("Rows " + n.Select.Label()),
	}
}
