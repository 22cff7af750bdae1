package lineage

import (
	"cmp"
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/summaryctl/summaryctl/internal/compile/printed"
	"github.com/summaryctl/summaryctl/internal/compile/query"
)

// lead is a copy of a SELECT with more columns, which say what its rows take from one input: a source, or the next step.
type lead struct {
	query *pg.SelectStmt
	// columns names the added ones. The first is NULL in a row that takes nothing from the input.
	columns []string
	source  *Source
	next    *step
}

// step is a SELECT whose first columns have to equal some columns of a lead. It knows the lead's row by its name.
type step struct {
	name        string
	query       *pg.SelectStmt
	keys        []key
	isPartition bool
}

type key struct {
	column string
	// leftOut, if set, names the column that has its GROUPING().
	leftOut string
	fixed   bool
}

// places marks the columns that have one value, not NULL, in all the wanted rows. That value reaches every index.
type places map[int]bool

func (p places) has(q *pg.SelectStmt, value *pg.Node) bool {
	for i, own := range printed.Values(q) {
		if p[i] && printed.ValueText(own) == printed.ValueText(value) {
			return true
		}
	}
	return false
}

func (t *tracer) add(l *lead, value *pg.Node) string {
	name := t.newName()
	printed.AddColumn(l.query, name, value)
	l.columns = append(l.columns, name)
	return name
}

// leadTo starts a lead from one SELECT to another, to which it passes the columns of enclosing queries.
func (t *tracer) leadTo(q, next *pg.SelectStmt) lead {
	l := lead{query: proto.CloneOf(q), next: &step{name: t.newName(), query: proto.CloneOf(next)}}
	t.add(&l, query.ValueTemplate("true"))
	passed := map[string]string{}
	for _, ref := range printed.Free(query.SelectNode(l.next.query)) {
		text := printed.ValueText(ref)
		if passed[text] == "" {
			passed[text] = t.add(&l, ref)
		}
		ref.Node = query.ColumnRef(l.next.name, passed[text]).Node
	}
	return l
}

// giveUp lists all the rows of the tables under some syntax.
func (t *tracer) giveUp(syntax proto.Message, construct string) []lead {
	for item := range query.Tables(syntax) {
		s := t.source(item.GetRangeVar())
		s.Whole = cmp.Or(s.Whole, "it is read by "+construct)
	}
	return nil
}

func (t *tracer) trace(q *pg.SelectStmt, fixed places) []lead {
	switch never := q.WhereClause.GetAConst().GetBoolval(); {
	case !query.ReadsTables(q) || never != nil && !never.Boolval:
		return nil
	case q.WithClause != nil:
		return t.giveUp(q, "a recursion")
	case len(q.ValuesLists) > 0:
		return t.giveUp(q, "a subquery in VALUES")
	case q.Op == pg.SetOperation_SETOP_UNION && q.All:
		return t.branches(q, fixed)
	case q.Larg != nil || printed.IsDistinct(q):
		return []lead{t.duplicates(q, fixed)}
	case t.IsGrouped(q):
		return slices.Concat([]lead{t.groups(q, fixed)}, t.subqueries(q, printed.Outputs(q), either), t.partitions(q, fixed))
	}
	return slices.Concat(t.items(q, fixed), t.subqueries(q, query.List(printed.Conjuncts(q.WhereClause)...), admits),
		t.subqueries(q, printed.Outputs(q), either), t.partitions(q, fixed))
}

func everything(q *pg.SelectStmt) *pg.SelectStmt {
	return query.Template("SELECT * FROM (SELECT $1) other", query.SelectNode(q))
}

// branches passes the leads of each side of a UNION ALL through it.
func (t *tracer) branches(q *pg.SelectStmt, fixed places) (leads []lead) {
	for side, own := range []*pg.SelectStmt{q.Larg, q.Rarg} {
		for _, l := range t.trace(own, fixed) {
			union := proto.CloneOf(q)
			sides := []**pg.SelectStmt{&union.Larg, &union.Rarg}
			other := everything(*sides[1-side])
			for _, name := range l.columns {
				printed.AddColumn(other, name, query.ValueTemplate("NULL"))
			}
			*sides[side], *sides[1-side], l.query = l.query, other, union
			leads = append(leads, l)
		}
	}
	return leads
}

// duplicates leads from a row of a DISTINCT or of a set operation to the rows that equal it.
func (t *tracer) duplicates(q *pg.SelectStmt, fixed places) lead {
	all := printed.Unlimited(q)
	if all.DistinctClause = nil; q.Op == pg.SetOperation_SETOP_EXCEPT {
		all.Rarg = everything(all.Rarg) // it only decides the types
		all.Rarg.WhereClause = query.ValueTemplate("false")
	}
	if q.Larg != nil {
		all.Op, all.All = pg.SetOperation_SETOP_UNION, true
	}
	alias, named := t.newName(), query.PlainSelect(nil)
	var columns []string
	for i, name := range printed.OutputNames(q) {
		columns = append(columns, fmt.Sprint("c", i+1))
		printed.AddColumn(named, name, query.ColumnRef(alias, columns[i]))
	}
	named.FromClause = []*pg.Node{printed.Subquery(q, alias, columns)}
	l := t.leadTo(named, all)
	for i, value := range printed.Values(named) {
		l.next.keys = append(l.next.keys, key{column: t.add(&l, value), fixed: fixed[i]})
	}
	return l
}

// byKeys leads from a row to those of input that have the same values of some expressions. Input also gets the
// subqueries that are evaluated for each of its rows.
func (t *tracer) byKeys(q, input *pg.SelectStmt, keys, perRow []*pg.Node, fixed places) lead {
	input.TargetList = nil
	for _, value := range slices.Concat(keys, slices.DeleteFunc(perRow, func(n *pg.Node) bool { return !query.ReadsTables(query.List(n)) })) {
		printed.AddColumn(input, "", value)
	}
	l := t.leadTo(q, input)
	for _, value := range keys {
		l.next.keys = append(l.next.keys, key{column: t.add(&l, value), fixed: fixed.has(q, value)})
	}
	return l
}

// arguments returns the outermost expressions within those outputs of a SELECT that pass the test.
func arguments(q *pg.SelectStmt, test func(*pg.Node) bool) (found []*pg.Node) {
	printed.VisitOwn(printed.Outputs(q), func(call *pg.Node) bool {
		if !test(call) {
			return true
		}
		query.Visit(call, func(n *pg.Node) bool {
			if query.IsExpression(n) {
				found = append(found, n)
			}
			return !query.IsExpression(n)
		})
		return false
	})
	return found
}

func (t *tracer) groups(q *pg.SelectStmt, fixed places) lead {
	input := query.PlainSelect(nil, q.FromClause...)
	input.WhereClause = q.WhereClause
	keys, inSets := printed.GroupKeys(q)
	l := t.byKeys(q, input, keys, arguments(q, t.IsAggregate), fixed)
	for i, value := range keys {
		if inSets {
			l.next.keys[i].leftOut = t.add(&l, query.ValueTemplate("GROUPING($1)", value))
		}
	}
	return l
}

func (t *tracer) partitions(q *pg.SelectStmt, fixed places) (leads []lead) {
	for _, window := range printed.Windows(q) {
		input := printed.Unlimited(q)
		if input.DistinctClause, input.WindowClause = nil, nil; t.IsGrouped(q) && len(q.GroupClause) == 0 {
			continue // one group is its own partition
		}
		perRow := arguments(q, func(n *pg.Node) bool { return n.GetFuncCall().GetOver() != nil || n.GetWindowDef() != nil })
		l := t.byKeys(q, input, window.PartitionClause, perRow, fixed)
		l.next.isPartition = true
		leads = append(leads, l)
	}
	return leads
}

// items passes the leads of a FROM clause through a SELECT that has no groups.
func (t *tracer) items(q *pg.SelectStmt, fixed places) (leads []lead) {
	for i, item := range printed.Items(q) {
		join := item.GetJoinExpr()
		switch {
		case join != nil && (join.Alias != nil || len(item.Hiders) > 0):
			t.giveUp(query.List(printed.Conjuncts(join.Quals)...), "a subquery in a join that has an alias")
		case join != nil && join.Jointype == pg.JoinType_JOIN_INNER:
			leads = append(leads, t.subqueries(q, query.List(printed.Conjuncts(join.Quals)...), admits)...)
		case join != nil:
			leads = append(leads, t.subqueries(q, query.List(printed.Conjuncts(join.Quals)...), either)...)
		case item.GetRangeVar() != nil && len(item.Hiders) == 0:
			leads = append(leads, t.table(q, item)...)
		case item.GetRangeVar() != nil || item.Select() != nil:
			leads = append(leads, t.subquery(q, i, fixed)...)
		case item.GetRangeTableSample() != nil || len(item.Hiders) > 0:
			t.giveUp(item.Node, "TABLESAMPLE, or a function in a join that has an alias")
		default:
			leads = append(leads, t.subqueries(q, item.Node, either)...)
		}
	}
	return leads
}

func (t *tracer) table(q *pg.SelectStmt, item printed.Item) []lead {
	l := lead{query: proto.CloneOf(q), source: t.source(item.GetRangeVar())}
	if l.source.Kind == "f" {
		return t.giveUp(query.List(item.Node), "a foreign server, whose rows have no place")
	}
	if t.add(&l, query.ColumnRef(printed.Alias(item.Node), "ctid")); l.source.HasChildren {
		t.add(&l, query.ColumnRef(printed.Alias(item.Node), "tableoid"))
	}
	return []lead{l}
}

// subquery passes on the leads of a FROM item. A table that a join hides becomes a subquery, to show its ctid.
func (t *tracer) subquery(q *pg.SelectStmt, place int, fixed places) (leads []lead) {
	q = proto.CloneOf(q)
	item := printed.Items(q)[place]
	alias := printed.Alias(item.Node)
	if printed.NamesWholeRow(q, alias) || slices.ContainsFunc(item.Hiders, func(a *pg.Alias) bool { return len(a.Colnames) > 0 || printed.NamesWholeRow(q, a.Aliasname) }) {
		return t.giveUp(query.List(item.Node), "a subquery or a join whose whole row is used")
	}
	if name := item.GetRangeVar(); name != nil {
		printed.Wrap(item.Node, t.catalog.Relation(name).Columns)
	}
	below := places{}
	for i, column := range item.Columns() {
		below[i] = fixed.has(q, query.ColumnRef(alias, column))
	}
	for _, l := range t.trace(item.Select(), below) {
		outer := proto.CloneOf(q)
		printed.Items(outer)[place].GetRangeSubselect().Subquery = query.SelectNode(l.query)
		for _, name := range l.columns {
			printed.AddColumn(outer, name, query.ColumnRef(name))
		}
		l.query = outer
		leads = append(leads, l)
	}
	return leads
}
