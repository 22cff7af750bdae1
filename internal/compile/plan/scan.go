package plan

import (
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// Input is a source as the plan reads it.
type Input struct {
	Table   algebra.Table
	Numbers []int16
	Types   []algebra.Type
	// Name is the relation from which the plan reads its rows. Its columns are a<number>.
	Name string
	// Keys has the key of each of its scans that has one, in those columns.
	Keys []string `json:",omitempty"`
	// Indexes has the first columns of each index through which a batch reads it.
	Indexes []algebra.Index `json:"-"`
}

// Column is the name, in an input's rows and changes, of the source column with the given attribute number.
func Column(number int16) string {
	if number == algebra.PartitionColumn {
		return "part"
	}
	return fmt.Sprintf("a%d", number)
}

// Cols returns the input's columns.
func (in Input) Cols() algebra.Cols {
	cols := make(algebra.Cols, len(in.Numbers))
	for i, number := range in.Numbers {
		cols[i] = &algebra.Col{Name: Column(number), Type: in.Types[i]}
	}
	return cols
}

// Select returns a select list that gives the input's columns their names and types.
func (in Input) Select(values []string) []string {
	items := make([]string, len(values))
	for i, col := range in.Cols() {
		items[i] = "(" + values[i] + ")::" + typeName(col.Type) + " AS " + col.Name
	}
	return items
}

func (in Input) changesName() string { return in.Name + "_changes" }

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
			c.plan.Inputs = append(c.plan.Inputs, Input{Table: scan.Table, Name: fmt.Sprintf("summaryctl_source_%d", len(c.plan.Inputs)+1)})
		}
		in := &c.plan.Inputs[c.input(scan.Table)]
		for i, number := range scan.Numbers {
			if !slices.Contains(in.Numbers, number) {
				in.Numbers, in.Types = append(in.Numbers, number), append(in.Types, scan.Out[i].Type)
			}
		}
		if scan.Key != nil {
			in.Keys = withNew(in.Keys, KeySQL(scan, Column))
		}
	})
}

func (c *compiler) scan(n *algebra.Scan) flow {
	at := c.input(n.Table)
	in := c.plan.Inputs[at]
	var columns []string
	for i, number := range n.Numbers {
		columns = append(columns, Column(number)+" AS "+n.Out[i].Name)
	}
	from, ownKey := in.Name, ""
	if n.Key != nil {
		ownKey = KeySQL(n, Column)
		from = in.coveredName(ownKey)
	}
	f := flow{
		causes: []int{at}, part: n.Col(algebra.PartitionColumn), tree: describe("Source " + n.Table.Name),
		rows: "SELECT " + list(columns, "1::bigint AS w") + " FROM " + from, unit: true,
	}
	if keys := n.Keys(); len(keys) > 0 {
		f.key = keys[0]
	}
	f.delta = func(s *statement) delta {
		if s.Changes[at] == "" {
			return delta{}
		}
		changes := func(where string) string {
			return "SELECT " + list(columns, "w::bigint AS w") + " FROM " + in.changesName() + where
		}
		if n.Key == nil {
			return delta{sql: changes("")}
		}
		return s.Keys.narrow(changes, columns, n.Out, at, ownKey)
	}
	all := filteredScan{Scan: n, rows: f.rows, share: 1}
	f.find = func(keys []key) *probe { return c.probeSource(all, keys) }
	f.sort = func(wanted sorting) *sorted { return c.sortSource(all, wanted) }
	return f
}

// ClockName is the relation that has the time, as earlier and later. While state is filled, both are the same.
const ClockName = "summaryctl_clock"

func (c *compiler) clock(n *algebra.Clock) flow {
	c.plan.Clock = true
	read := func(moment string, weight int) string {
		return fmt.Sprintf("SELECT %s AS %s, %d::bigint AS w FROM %s", moment, n.Out.Name, weight, ClockName)
	}
	return flow{
		causes: []int{clockCause}, tree: describe("Clock"), rows: read("later", 1), unit: true,
		delta: func(*statement) delta { return delta{sql: unionAll(read("earlier", -1), read("later", 1))} },
		find:  func([]key) *probe { return allRows(read("later", 1), 1) },
	}
}

func allRows(rows string, count float64) *probe {
	return &probe{after: true, rows: count, scanned: count, use: func(*lookup) string { return rows }}
}

func constantRows(n *algebra.Rows) flow {
	rows := "SELECT " + list(names(n.Out), "1::bigint AS w") + " FROM " + subquery(n.Select.String()) + aliases(n.Out)
	return flow{tree: describe("Rows " + n.Select.Label()), rows: rows, unit: true, find: func(keys []key) *probe {
		if len(equalities(keys)) > 0 || spanOf(keys).indexable() {
			return nil // they may be many, and a copy has an index
		}
		return allRows(rows, 3)
	}}
}
