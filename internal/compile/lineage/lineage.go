// Package lineage writes the SELECTs that list the source rows behind some rows of a query.
//
// It adds columns to the query, which say for each of its rows what that row was made from: a table's row, or else a
// group, a window's partition or the arguments of a subquery. The distinct values of those select the rows of the next
// SELECT down, which is treated in the same way. PostgreSQL evaluates all conditions, as they were written.
package lineage

import (
	"fmt"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/printed"
	"github.com/summaryctl/summaryctl/internal/compile/query"
)

// Condition selects the rows that have a value in one column.
type Condition struct {
	Place int // from 0
	// Literal is SQL, or empty for NULL.
	Literal string
}

// On returns the condition as SQL.
func (c Condition) On(column string) string {
	if c.Literal == "" {
		return column + " IS NOT DISTINCT FROM NULL"
	}
	return column + " = " + c.Literal
}

// Source is a table, and how to list those of its rows that contribute.
type Source struct {
	*printed.Relation
	// Whole says why all its rows have to be listed, if they do.
	Whole string
	// Partitions is set if it has all the rows of a window's partition, where a frame may read only some.
	Partitions bool

	stages, selects []string
}

// SQL returns a SELECT of the rows, with all their columns.
func (s *Source) SQL() string {
	all, found := "SELECT * FROM "+s.Name, strings.Join(s.selects, "\nUNION ALL\n")
	if s.Whole != "" {
		return all
	} else if len(s.stages) > 0 {
		all = "WITH " + strings.Join(s.stages, ",\n") + "\n" + all
	}
	if s.HasChildren {
		return all + " WHERE (ctid, tableoid) IN (\n" + found + ")"
	}
	return all + " WHERE ctid = ANY (ARRAY(\n" + found + "))"
}

// Trace is what a query's rows are made from.
type Trace struct {
	Sources []*Source
	// Excluders names the tables that can only leave rows out.
	Excluders []string
}

type tracer struct {
	printed.Functions
	catalog printed.Catalog
	prefix  string
	made    int
	sources []*Source
}

// Follow traces those rows of a query that meet all conditions. It goes through each relation that has a Text.
func Follow(catalog printed.Catalog, text string, conditions []Condition) (trace Trace, err error) {
	err = algebra.Try(func() {
		t := &tracer{Functions: catalog.Functions(), catalog: catalog}
		q := t.inline(&printed.Inliner{}, text)
		t.prefix = query.UnusedPrefix("why", []string{query.Bracketed(q)})
		fixed, tests := places{}, []string{}
		for _, c := range conditions {
			fixed[c.Place], tests = c.Literal != "", append(tests, c.On(fmt.Sprint("q.c", c.Place+1)))
		}
		if construct := printed.Misprinted(q); construct != "" {
			t.giveUp(q, "a query that has "+construct)
		} else {
			for _, l := range t.trace(q, fixed) {
				t.follow(l, []string{l.from(len(printed.OutputNames(q)), tests)}, nil, false)
			}
		}
		for item := range query.Tables(q) {
			table := catalog.Relation(item.GetRangeVar())
			if !slices.ContainsFunc(t.sources, func(s *Source) bool { return s.OID == table.OID }) && !slices.Contains(trace.Excluders, table.Name) {
				trace.Excluders = append(trace.Excluders, table.Name)
			}
		}
		trace.Sources = t.sources
	})
	return trace, err
}

func (t *tracer) inline(in *printed.Inliner, text string) *pg.SelectStmt {
	q := in.Read(text)
	for _, item := range slices.Collect(query.Tables(q)) {
		if view := t.catalog.Relation(item.GetRangeVar()); view.Text != "" {
			printed.Replace(item, t.inline(in, view.Text), view.Columns, false)
		}
	}
	return q
}

func (t *tracer) newName() string {
	t.made++
	return fmt.Sprint(t.prefix, t.made)
}

func (t *tracer) source(name *pg.RangeVar) *Source {
	table := t.catalog.Relation(name)
	at := slices.IndexFunc(t.sources, func(s *Source) bool { return s.OID == table.OID })
	if at < 0 {
		at, t.sources = len(t.sources), append(t.sources, &Source{Relation: table})
	}
	return t.sources[at]
}

// from returns a lead's rows as a FROM item and a WHERE clause. Its first columns are called c1, c2 and so on.
func (l lead) from(named int, tests []string) string {
	var columns []string
	for i := range named {
		columns = append(columns, fmt.Sprint("c", i+1))
	}
	alias := strings.TrimSuffix("q("+strings.Join(columns, ", ")+")", "()")
	return fmt.Sprintf("(%s) %s\n  WHERE %s", printed.Text(l.query), alias, strings.Join(append(slices.Clip(tests), "q."+l.columns[0]+" IS NOT NULL"), " AND "))
}

// follow goes down from a lead, whose wanted rows are those of some FROM clauses, to the tables.
func (t *tracer) follow(l lead, froms, stages []string, partitions bool) {
	var selects []string
	for _, from := range froms {
		selects = append(selects, "  SELECT q."+strings.Join(l.columns, ", q.")+" FROM "+from)
	}
	if s := l.source; s != nil {
		for _, stage := range stages {
			if !slices.Contains(s.stages, stage) {
				s.stages = append(s.stages, stage)
			}
		}
		s.selects, s.Partitions = append(s.selects, selects...), s.Partitions || partitions
		return
	}
	// Any type has a text, which also tells 2.5 from 2.50.
	stages = append(slices.Clip(stages), fmt.Sprintf("%s AS (SELECT DISTINCT ON (found::text) * FROM (\n%s) found)", l.next.name, strings.Join(selects, "\n  UNION ALL\n")))
	fixed := places{}
	for i, k := range l.next.keys {
		fixed[i] = k.fixed
	}
	for _, below := range t.trace(l.next.query, fixed) {
		froms = nil
		for _, tests := range l.next.matches() {
			froms = append(froms, l.next.name+", LATERAL "+below.from(len(l.next.keys), tests))
		}
		t.follow(below, froms, stages, partitions || l.next.isPartition)
	}
}

// matches returns the ways in which a row has the keys of a wanted one. No join can hash or look up IS NOT DISTINCT
// FROM, so keys with a NULL are compared apart, as arrays.
func (s *step) matches() [][]string {
	var always, equal, withNulls, open []string
	for i, k := range s.keys {
		own, wanted := fmt.Sprint("q.c", i+1), s.name+"."+k.column
		same := fmt.Sprintf("ARRAY[%s] = ARRAY[%s] AND num_nulls(%[1]s) = num_nulls(%[2]s)", own, wanted)
		switch {
		case k.fixed:
			always = append(always, fmt.Sprintf("%s = (SELECT %s FROM %s LIMIT 1)", own, k.column, s.name))
		case k.leftOut != "":
			always = append(always, fmt.Sprintf("(%s.%s = 1 OR %s)", s.name, k.leftOut, same))
		default:
			equal, withNulls, open = append(equal, own+" = "+wanted), append(withNulls, same), append(open, wanted)
		}
	}
	if len(open) == 0 {
		return [][]string{always}
	}
	return [][]string{slices.Concat(always, equal), slices.Concat(always, withNulls, []string{"num_nulls(" + strings.Join(open, ", ") + ") > 0"})}
}
