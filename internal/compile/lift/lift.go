// Package lift takes the parameters out of a SELECT. It gives a summary for all their values, and a read of that summary
// which gives the SELECT's rows. A value of the session, such as current_user, counts as a parameter.
//
// Parameters first move up to the outermost WHERE. What they are compared with there becomes a column of the summary, and
// the comparison moves into the read.
package lift

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/printed"
	"github.com/summaryctl/summaryctl/internal/compile/query"
)

// Stuck is a part of a SELECT that keeps its parameters from being lifted.
type Stuck struct{ Value, Place string }

func (e *Stuck) Error() string { return e.Value + " " + e.Place }

// Key is a column of the summary that the read compares for equality.
type Key struct{ Column, Value string }

// Read is a SELECT over a summary.
type Read struct {
	Keys []Key
	// Filters are the other columns in its WHERE.
	Filters []string
	// Totals is set if it adds up several rows of the summary.
	Totals bool

	query     *pg.SelectStmt
	source    *pg.Node // the FROM item that is the summary
	keyValues []*pg.Node
}

// SQL prints the read of a summary that has this name.
func (r *Read) SQL(schema, name string) string {
	r.source.GetRangeVar().Schemaname, r.source.GetRangeVar().Relname = schema, name
	return printed.Text(r.query)
}

// Cast gives a parameter its type wherever it is used.
func (r *Read) Cast(number int, typeName string) {
	query.Visit(r.query, func(n *pg.Node) bool {
		if n.GetParamRef().GetNumber() != int32(number) {
			return true
		}
		n.Node = query.ValueTemplate("$1::"+typeName, proto.CloneOf(n)).Node
		return false
	})
}

// OnlyKeys makes sure that the read uses the session's values for nothing but to pick its keys. It puts each into a
// subquery, which the planner does not evaluate.
func (r *Read) OnlyKeys(functions printed.Functions) (err error) {
	query.Visit(r.query, func(n *pg.Node) bool {
		if slices.Contains(r.keyValues, n) {
			n.Node = query.ValueTemplate("(SELECT $1)", proto.CloneOf(n)).Node
			return false
		} else if err == nil && functions.ReadsSession(n) {
			err = &Stuck{printed.Plain(n), "is used for more than to compare one column with it"}
		}
		return true
	})
	return err
}

type lifter struct {
	printed.Functions
	catalog printed.Catalog
	alias   string // of the summary in the read
	// guards are conditions on parameters alone, which the read has to test.
	guards []*pg.Node
}

// Serve returns the read that replaces a SELECT, and adds the columns that it needs. The first SELECT decides what the
// summary's rows are. After an error the summary is as it was.
func (s *Summary) Serve(catalog printed.Catalog, q *pg.SelectStmt) (read *Read, err error) {
	err = algebra.Try(func() {
		l := &lifter{Functions: catalog.Functions(), catalog: catalog, alias: "s"}
		for query.Contains(q, func(n *pg.Node) bool { return printed.Alias(n) == l.alias }) {
			l.alias += "_"
		}
		if construct := printed.Misprinted(q); construct != "" {
			stuck(nil, "has "+construct)
		}
		tidied := proto.CloneOf(q)
		l.tidy(tidied)
		read = l.lift(s, tidied)
		mentionParameters(read, q)
	})
	return read, err
}

// lift takes as much of a SELECT into the summary as it can: all of it, or else the one subquery that it reads.
func (l *lifter) lift(s *Summary, q *pg.SelectStmt) (read *Read) {
	if q.Larg != nil {
		q = overSetOperation(q, l.alias+"_all")
	}
	changed := s.Clone()
	err := algebra.Try(func() { read = l.liftSelect(changed, proto.CloneOf(q)) })
	if err == nil {
		*s = *changed
		return read
	}
	items := printed.Items(q)
	if len(items) != 1 || items[0].Select() == nil || items[0].Select().Larg != nil ||
		query.ReadsTables(printed.Outputs(q)) || query.ReadsTables(query.List(printed.Conjuncts(q.WhereClause)...)) {
		algebra.Abort(err)
	}
	read = l.lift(s, items[0].Select())
	items[0].GetRangeSubselect().Subquery, read.query = query.SelectNode(read.query), q
	return read
}

func (l *lifter) liftSelect(s *Summary, q *pg.SelectStmt) *Read {
	if q.WithClause != nil || len(q.ValuesLists) > 0 {
		stuck(l.parameter(q), "is in a recursion or in VALUES")
	} else if q.LimitCount != nil && len(q.SortClause) == 0 && slices.ContainsFunc(query.Selects(q), func(own *pg.SelectStmt) bool { return own.WithClause != nil }) {
		stuck(nil, "comes from a recursion that only its LIMIT may end")
	}
	l.raise(q)
	b := l.newBuilder(s, q)
	if l.IsGrouped(q) || l.distinctAsGroups(q) {
		b.groups()
	} else {
		b.rows()
	}
	query.Visit(q, func(n *pg.Node) bool {
		if printed.Calls(n, l.Volatile) && !l.ReadsSession(n) {
			stuck(n, "is volatile, and would be called once for many rows")
		}
		return true
	})
	s.sealed, q.WhereClause = true, printed.And(q.WhereClause, printed.And(l.guards...))
	return b.Read
}

// parameter returns the first under some syntax, or nil.
func (l *lifter) parameter(syntax proto.Message) (found *pg.Node) {
	query.Visit(syntax, func(n *pg.Node) bool {
		if found == nil && (n.GetParamRef() != nil || l.ReadsSession(n)) {
			found = n
		}
		return found == nil
	})
	return found
}

func (l *lifter) varies(n *pg.Node) bool { return n != nil && l.parameter(query.List(n)) != nil }

// needsRows reports whether an expression's value depends on the rows that the query reads.
func (l *lifter) needsRows(n *pg.Node) bool {
	found := len(printed.Free(n)) > 0 || query.ReadsTables(query.List(n))
	printed.VisitOwn(query.List(n), func(n *pg.Node) bool {
		found = found || printed.IsWindow(n) || l.IsAggregate(n) || printed.Calls(n, l.Sets)
		return !found
	})
	return found
}

const notCompared = "is in a subquery or an outer join, and no condition outside compares a column with it"

func stuck(n *pg.Node, place string) {
	value := "the result"
	if n != nil {
		value = printed.Plain(n)
	}
	algebra.Abort(&Stuck{value, place})
}

// field describes an expression over some FROM items.
func (l *lifter) field(n *pg.Node, from []*pg.Node) printed.Field {
	probe := query.PlainSelect(nil, from...)
	printed.AddColumn(probe, "value", n)
	return l.catalog.Describe(query.Bracketed(probe))[0]
}

// mentionParameters keeps the parameters that the read has no use for, since a client sends them all.
func mentionParameters(read *Read, original *pg.SelectStmt) {
	query.Visit(original, func(n *pg.Node) bool {
		number := n.GetParamRef().GetNumber()
		if number > 0 && !query.Contains(read.query, func(n *pg.Node) bool { return n.GetParamRef().GetNumber() == number }) {
			read.query.WhereClause = printed.And(read.query.WhereClause, query.ParseSelect(fmt.Sprintf("SELECT WHERE num_nulls($%d::text) >= 0", number)).WhereClause)
		}
		return true
	})
}
