package plan

import (
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// rowState is a table of weighted rows, each once, found by a hash h of some key.
type rowState struct {
	table string
	cols  algebra.Cols
	key   string // h, in terms of cols
	// orders are read through indexes. Rows too long for an index entry are marked big and read apart.
	orders [][]algebra.SortKey
	// sole is set when each row is known by h and the one column of its order, so one index serves both.
	sole bool
}

const (
	// indexEntryLimit is below the 2,704 bytes that a b-tree entry may have.
	indexEntryLimit = 2000
	// rowOverhead is a row's header, bookkeeping columns and index entry, in bytes.
	rowOverhead = 85
)

func (c *compiler) newState(op *Operator, holds string, cols algebra.Cols, rows float64) string {
	table := Schema + "." + c.name("state")
	width := rowOverhead
	for _, col := range cols {
		width += col.Type.Width
	}
	op.State = append(op.State, State{Table: table, Holds: holds, Rows: rows, Bytes: rows * float64(width)})
	return table
}

// keep creates state that holds the given rows.
func (c *compiler) keep(op *Operator, holds string, s rowState, rows string, count float64) rowState {
	s.table = c.newState(op, holds, s.cols, distinctRows(s.cols, count))
	c.fill("CREATE TABLE %s WITH (fillfactor = 90) AS SELECT %s FROM (%s) i", s.table,
		list(typed(s.cols), "w", s.key+" AS h", s.rowHash()+" AS r", s.big()+" AS big"), net(s.cols, rows))
	switch {
	case s.sole:
		c.fill("CREATE INDEX ON %s (h, %s)", s.table, list(sortItems(s.orders[0])))
	case len(s.orders) == 0:
		c.fill("CREATE INDEX ON %s (h, r)", s.table)
	default:
		// Partial indexes cannot be chosen, by mistake, to find one row.
		c.fill("CREATE INDEX ON %s (r)", s.table)
		for _, order := range s.orders {
			c.fill("CREATE INDEX ON %s (%s) WHERE NOT big", s.table, list("h", sortItems(order)))
		}
		if len(s.unbounded()) > 0 {
			c.fill("CREATE INDEX ON %s (h) WHERE big", s.table)
		}
	}
	c.finishState(s.table, "w > 0")
	return s
}

// finishState adds a check that turns a change to a row that is not there into an error, and so a rebuild.
func (c *compiler) finishState(table, check string) {
	c.fill("ALTER TABLE %s REPLICA IDENTITY FULL, ADD CONSTRAINT summaryctl_weight CHECK (%s) NOT VALID", table, check)
	c.fill("ANALYZE %s", table)
}

func (s rowState) unbounded() algebra.Cols {
	return algebra.SortCols(slices.Concat(s.orders...)).Where(func(col *algebra.Col) bool { return !col.Type.Bounded })
}

func (s rowState) big() string {
	if len(s.unbounded()) == 0 {
		return "false"
	}
	return fmt.Sprintf("octet_length(%s) > %d", image("", s.unbounded()), indexEntryLimit)
}

func (s rowState) rowHash() string {
	if s.sole {
		return "NULL::bigint"
	}
	return rowHash("", s.cols)
}

// find is a condition that finds, as s, the stored copy of the row d, which has h and r.
func (s rowState) find() string {
	return fmt.Sprintf("s.h = d.h AND s.%s = d.%[1]s AND %s", s.locator(), identical("s", "d", s.cols))
}

// locator is the indexed column that tells apart the rows of one key.
func (s rowState) locator() string {
	if s.sole {
		return s.orders[0][0].Col.Name
	}
	return "r"
}

// hashed adds h and r to changes.
func (s rowState) hashed(changes string) string {
	return fmt.Sprintf("SELECT %s FROM (%s) i", list(names(s.cols), "w", s.key+" AS h", s.rowHash()+" AS r"), changes)
}

// merge applies changes that are netted and have h and r. Taking them in index order spares page reads.
func (c *compiler) merge(s rowState, causes []int, changes string) {
	c.step(causes, `WITH found AS MATERIALIZED (
SELECT d.*, (SELECT s.ctid FROM %[1]s s WHERE %[2]s LIMIT 1) AS tid FROM (%[3]s ORDER BY h, %[5]s) d),
added AS (INSERT INTO %[1]s SELECT %[4]s FROM found WHERE tid IS NULL)
MERGE INTO %[1]s s USING (SELECT tid, w FROM found WHERE tid IS NOT NULL) d ON s.ctid = d.tid
WHEN MATCHED AND s.w + d.w = 0 THEN DELETE
WHEN MATCHED THEN UPDATE SET w = s.w + d.w`, s.table, s.find(), changes, list(names(s.cols), "w, h, r", s.big()), s.locator())
}

// stageChanges nets a flow's changes into a work table, with the h and r that they have in s.
func (c *compiler) stageChanges(s rowState, in flow) string {
	table := c.work(s.cols, in.causes, "h bigint", "r bigint")
	c.step(in.causes, "INSERT INTO %s %s", table, s.hashed(in.nettedDelta()))
	return table
}

// ordered returns the rows, as s, that meet cond, in the given order and up to a limit.
func (s rowState) ordered(cond string, order []algebra.SortKey, limit string) string {
	read := func(more string) string {
		return fmt.Sprintf("SELECT %s FROM %s s WHERE %s%s", list(of("s", s.cols), "s.w"), s.table, cond, more)
	}
	tail := orderBy(order) + limit
	switch {
	case s.sole || len(s.orders) == 0:
		return read(tail)
	case len(s.unbounded()) == 0:
		return read(" AND NOT s.big" + tail)
	}
	return "SELECT * FROM (" + unionAll(read(" AND NOT s.big"+tail), read(" AND s.big")) + ") i" + tail
}
