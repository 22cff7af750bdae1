package plan

import (
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// topN reads the first rows of each touched key again, in order.
func (c *compiler) topN(n *algebra.TopN) flow {
	in := c.compile(n.In)
	if n.Limit >= 0 {
		return c.first(n, in)
	}
	// OFFSET alone is all the rows but the first.
	in = remembered(in)
	skipped := c.first(&algebra.TopN{In: n.In, Keys: n.Keys, Order: n.Order, Limit: n.Offset}, in)
	skipped.tree.Name = "All but the " + skipped.tree.Name
	negated := func(rows string) string {
		return "SELECT " + list(names(in.cols), "-w AS w") + " FROM " + subquery(rows)
	}
	return flow{
		causes: in.causes, key: in.key, tree: skipped.tree, rows: net(in.cols, unionAll(selectFrom(in.cols, subquery(in.rows)), negated(skipped.rows))),
		delta: func(s *statement) delta {
			return delta{sql: unionAll(in.delta(s).sql, skipped.delta(s).through(negated, false).sql)}
		},
	}
}

func (c *compiler) first(n *algebra.TopN, in flow) flow {
	op := describe(fmt.Sprintf("First %d", n.Limit), in)
	if n.Offset > 0 {
		op.Name += fmt.Sprintf(" after %d", n.Offset)
	}
	if len(n.Order) > 0 {
		op.Name += " by " + orderLabel(n.Order)
	}
	if len(n.Keys) > 0 {
		op.Name += " for each " + labels(n.Keys)
	}
	f, ok := c.unstored(op, in, n.Keys, in.cols, func(rows string) string { return firstOfEach(n, in.cols, rows, tieBreakers(in.cols)) })
	if !ok {
		r := c.readInOrder(op, in, sorting{keys: n.Keys, order: n.Order}, "taking the first rows")
		f = c.perKey(op, perKey{
			reader: r, cols: in.cols, count: c.estimates.Rows(n), all: firstOfEach(n, in.cols, in.rows, nil),
			body: func(rows string) string { return firstOfOne(n, in.cols, rows) },
			limit: func(more string) string {
				return limitClause(fmt.Sprint(n.Limit+n.Offset)+more, n.Ties || len(r.places) < len(n.Order))
			},
		})
	}
	if f.key = in.key; n.Limit == 1 && !n.Ties {
		f.key = n.Keys
	}
	return f
}

func limitClause(count string, ties bool) string {
	if ties {
		return " FETCH FIRST (" + count + ") ROWS WITH TIES"
	}
	return " LIMIT " + count
}

// candidates repeats each row as often as it can be kept.
func candidates(n *algebra.TopN, cols algebra.Cols, rows string) string {
	if !n.Ties {
		rows = "SELECT " + list(names(cols), fmt.Sprintf("LEAST(w, %d) AS w", n.Limit+n.Offset)) + " FROM " + subquery(rows)
	}
	return spread(cols, rows)
}

func firstOfOne(n *algebra.TopN, cols algebra.Cols, rows string) string {
	return candidates(n, cols, rows) + orderBy(n.Order) + fmt.Sprintf(" OFFSET %d", n.Offset) + limitClause(fmt.Sprint(n.Limit), n.Ties && len(n.Order) > 0)
}

// firstOfEach takes the rows of any number of keys. Among rows that tie, it chooses by the further sort keys.
func firstOfEach(n *algebra.TopN, cols algebra.Cols, rows string, ties []string) string {
	if len(n.Keys) == 0 {
		return "SELECT " + list(names(cols), "1::bigint AS w") + " FROM " + subquery(firstOfOne(n, cols, rows))
	}
	order := sortKeys(n.Order)
	return render("firstOfEach", fields{"Top": n, "Cols": cols, "Rows": candidates(n, cols, rows), "Order": order, "Total": slices.Concat(order, ties), "Last": n.Limit + n.Offset})
}

// tieBreakers returns sort keys on which only identical rows tie.
func tieBreakers(cols algebra.Cols) []string {
	exact := each(cols.Minus(cols.Loose()), func(col *algebra.Col) string {
		if col.Type.Collatable {
			return col.Name + ` COLLATE "C"`
		}
		return col.Name
	})
	return append(exact, images("", cols.Loose())...)
}
