// Package query turns a view's definition into operators.
//
// It reads what pg_get_viewdef prints with only pg_catalog on the search path, so names are qualified,
// casts are explicit, stars are expanded, and a table alias is unique among the enclosing queries.
package query

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// Catalog answers the questions that binding raises.
type Catalog interface {
	Relation(schema, name string) (*Relation, error)
	Describe(sql string) ([]algebra.Field, error)
}

// Relation is a table, or a view if it has a Definition.
type Relation struct {
	Table         algebra.Table
	Columns       []Column
	UniqueKeys    [][]int16
	HasPrimaryKey bool // it is the first of UniqueKeys
	Definition    string
}

// Column is a column of a Relation.
type Column struct {
	Name     string
	Number   int16
	Type     algebra.Type
	Distinct float64
	Virtual  string // the expression of a column that is generated on read
}

// Definition is a query and what its text does not say.
type Definition struct {
	SQL string
	// Views holds the text of the views under it, from which generated names must differ.
	Views []string
	// Aggregates and SetFunctions name those that it or its views call, as "schema.name".
	Aggregates, SetFunctions []string
	// Opaque, if set, is the reason why the whole query is to be recomputed on each change.
	Opaque string
}

// Query is a tree of operators and the columns of its result.
type Query struct {
	Root    algebra.Node
	Out     algebra.Cols
	Builder *algebra.Builder
	// RowTypes lists the tables whose whole rows it reads, and so whose every column matters.
	RowTypes []uint32
	// Ambiguities has a sentence for each place where the query may have more than one valid answer.
	Ambiguities []string
}

// Unsupported is a query that triggers cannot follow.
type Unsupported struct{ Reason string }

func (e *Unsupported) Error() string {
	return e.Reason + "; to keep the query as it is, use --strategy recompute --every 5m"
}

// noRule makes the enclosing SELECT opaque.
type noRule struct{ why string }

func (e *noRule) Error() string { return e.why }

func giveUp(why string) { algebra.Abort(&noRule{why}) }

func refuse(format string, args ...any) { algebra.Abort(&Unsupported{fmt.Sprintf(format, args...)}) }

type binder struct {
	*algebra.Builder
	catalog    Catalog
	definition Definition
	hole       string // marks the place of an argument in deparsed text
	wholeRows  bool   // some expression names a whole row
	rowTypes   []uint32
}

// Bind builds the operators of a definition.
func Bind(definition Definition, catalog Catalog) (*Query, error) {
	texts := append([]string{definition.SQL}, definition.Views...)
	b := &binder{
		Builder:    algebra.NewBuilder(unusedPrefix("c", texts), catalog.Describe),
		catalog:    catalog,
		definition: definition,
		hole:       unusedPrefix("hole", texts),
	}
	var result relation
	err := algebra.Try(func() {
		if syntax := b.parse(definition.SQL); definition.Opaque == "" {
			result = b.selectStmt(syntax, nil)
		} else {
			result = b.opaque(syntax, nil, definition.Opaque)
		}
	})
	if rule := (*noRule)(nil); errors.As(err, &rule) {
		err = &Unsupported{"the query has " + rule.why}
	}
	if err != nil {
		return nil, err
	}
	out := result.cols()
	return &Query{Root: algebra.Keep(result.node, out), Out: out, Builder: b.Builder, RowTypes: b.rowTypes}, nil
}

func unusedPrefix(prefix string, texts []string) string {
	for slices.ContainsFunc(texts, regexp.MustCompile(prefix+`(\d|paren|row)`).MatchString) {
		prefix += "_"
	}
	return prefix
}

func (b *binder) parse(sql string) *pg.SelectStmt {
	tree, err := parse(sql)
	if err != nil {
		refuse("the query cannot be analysed: %v", err)
	}
	if len(tree.Stmts) != 1 || tree.Stmts[0].Stmt.GetSelectStmt() == nil {
		refuse("the query is not one SELECT")
	}
	visit(tree, func(n *pg.Node) bool {
		b.wholeRows = b.wholeRows || n.GetAStar() != nil
		return true
	})
	return tree.Stmts[0].Stmt.GetSelectStmt()
}
