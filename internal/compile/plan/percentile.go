package plan

import (
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// position is an Nth call. Beside its value, a group stores how many values it has and how many come before that one.
// Changes to n rows move the position by n at most, so only that many stored values are read on either side.
type position struct {
	algebra.Call
	count, below *algebra.Col
	order        []algebra.SortKey
	read         func(*statement, reading) string
}

// keepPositions adds the table of values of each Nth call, and returns the columns that those add to a group.
func (c *compiler) keepPositions(g *grouping, op *Operator) (hidden algebra.Cols) {
	for _, call := range g.Calls {
		if call.Func != algebra.Nth {
			continue
		}
		p := position{Call: call, count: c.newCol("count", algebra.Bigint), below: c.newCol("place", algebra.Bigint)}
		p.order = []algebra.SortKey{{Col: call.Arg, Direction: algebra.Direction{Desc: call.Position.Desc, NullsFirst: call.Position.Desc}}}
		p.read = c.keepValuesOf(g, op, call.Arg).read
		g.positions, hidden = append(g.positions, p), append(hidden, p.count, p.below)
	}
	return hidden
}

func (p position) fields(g *grouping, count string) fields {
	return fields{
		"Keys": g.Keys, "Arg": p.Arg, "Out": p.Out.Name, "Below": p.below.Name, "Count": p.count.Name, "Order": p.order, "Total": count,
		"Wanted": strings.ReplaceAll(p.Position.Formula, "%s", "("+count+")"),
	}
}

// values reads the stored values of the group d.
func (p position) values(s *statement, g *grouping, r reading) string {
	r.key, r.backward = of("d", g.Keys), r.backward != p.Position.Desc
	return selectFrom(algebra.Cols{p.Arg}, subquery(p.read(s, r)))
}

// filled is a join to the groups d that finds the position from the first value.
func (p position) filled(g *grouping) string {
	f := p.fields(g, "d."+p.count.Name)
	f["Rows"] = p.values(&statement{}, g, reading{})
	return render("findPosition", f)
}

// readPositions sets the values of the Nth calls, and returns the aggregates and the joins that those need.
func (g *grouping) readPositions(s *statement, values map[*algebra.Col]string) (gathered, joins []string) {
	for _, p := range g.positions {
		arg := p.Arg.Name
		count := "COALESCE(o." + p.count.Name + ", 0) + d.gained_" + arg
		f, near := p.fields(g, count), reading{from: []string{"o." + p.Out.Name}, limit: " LIMIT d.moved_" + arg + " + 2"}
		// Its own value may be written in several ways.
		same := p.values(s, g, reading{from: near.from, inclusive: true, limit: limitClause("1", true)})
		f["Onward"] = unionAll(same, p.values(s, g, near))
		near.backward = true
		f["Back"], f["Net"] = p.values(s, g, near), net(algebra.Cols{p.Arg}, "TABLE nearby")
		values[p.count], values[p.Out], values[p.below] = count, p.below.Name+"."+arg, p.below.Name+".below"
		gathered, joins = withNew(gathered, render("changedValues", f)), append(joins, render("movePosition", f))
	}
	return gathered, joins
}
