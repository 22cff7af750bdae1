// Package query turns a view's definition into operators.
//
// It reads what pg_get_viewdef prints with only pg_catalog on the search path, so names are qualified,
// casts are explicit, stars are expanded, and a table alias is unique among the enclosing queries.
package query

import (
	"cmp"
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
	// Report is told of each compiler bug that is worked around with a slower plan.
	Report(*algebra.Fault)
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
	*Source
	Views map[uint32]*Source // all that it reads, through views and functions
	// Texts holds the SQL of every Source, from which generated names must differ.
	Texts []string
	// Aggregates and SetFunctions name those that any Source calls, as "schema.name".
	Aggregates, SetFunctions []string
	Settings                 map[string]string // by their names in lower case
	SearchPath               []string
	// Collations is set if any Source has a value whose collation is not the default.
	Collations bool
	// GroupsClock is set before PostgreSQL 18, where a grouping key such as current_date is not treated as a constant.
	GroupsClock bool
	// Opaque, if set, is the reason why the whole query is to be recomputed on each change.
	Opaque string
	// OpaqueRecursion, if set, is the reason why its recursions are.
	OpaqueRecursion string
}

// Source is a SELECT as PostgreSQL prints it, and what the printing loses.
type Source struct {
	SQL       string
	Barrier   bool        // it is a security_barrier view
	Functions []*Function // the user's functions that it calls by name
	RowNames  [][]string  // the field names of each whole row of a join, which is printed as a plain ROW()
	Groupings []Grouping
	RowsFrom  [][]int // for each ROWS FROM of several functions, the number of columns that each gives
	// Doubled resolves a variant of SQL, and returns the functions that it calls as COALESCE(f(x), f(x)).
	Doubled func(sql string) ([]uint32, error)
}

// Grouping says which output column each key of some GROUPING SETS is, since two may be printed alike.
type Grouping struct {
	Columns int
	Places  []int // from 1; zero for a key that is no output column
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

	binder *binder
}

// Unsupported is a query that triggers cannot follow.
type Unsupported struct {
	Reason string
	Advice string // empty where --strategy recompute is the workaround
}

func (e *Unsupported) Error() string {
	return e.Reason + "; " + cmp.Or(e.Advice, "to keep the query as it is, use --strategy recompute --every 5m")
}

// UnknownConstruct names a part of a query on which the compiler hit a bug.
const UnknownConstruct = "a construct that summaryctl cannot take apart"

// giveUp makes the enclosing SELECT opaque.
func giveUp(construct string) { algebra.Abort(&algebra.NoRule{Construct: construct}) }

func refuse(format string, args ...any) {
	algebra.Abort(&Unsupported{Reason: fmt.Sprintf(format, args...)})
}

// Fallback reports whether an error calls for running a SELECT again in place of its rules, and names the construct.
// It passes a fault on to report.
func Fallback(err error, report func(*algebra.Fault)) (construct string, ok bool) {
	if missing, ok := errors.AsType[*algebra.NoRule](err); ok {
		return missing.Construct, true
	}
	fault, ok := errors.AsType[*algebra.Fault](err)
	if ok {
		report(fault)
	}
	return UnknownConstruct, ok
}

type binder struct {
	*algebra.Builder
	catalog    Catalog
	definition Definition
	hole       string // marks the place of an argument in deparsed text
	wholeRows  bool   // some expression names a whole row
	needsOrder bool   // something depends on the order in which rows reach it
	endless    bool   // some recursion has no condition of its own
	rowNames   map[*pg.RowExpr][]string
	rowTypes   []uint32
	// sortedBy has the columns by which to sort in place of one that no table can hold.
	sortedBy    map[*algebra.Col]algebra.Cols
	ambiguities []string
}

// Bind builds the operators of a definition.
func Bind(definition Definition, catalog Catalog) (*Query, error) {
	b := &binder{
		Builder:    algebra.NewBuilder(UnusedPrefix("c", definition.Texts), catalog.Describe),
		catalog:    catalog,
		definition: definition,
		hole:       UnusedPrefix("hole", definition.Texts),
		sortedBy:   map[*algebra.Col]algebra.Cols{},
		rowNames:   map[*pg.RowExpr][]string{},
	}
	var result relation
	err := algebra.Try(func() {
		if syntax := b.read(definition.Source); definition.Opaque == "" {
			result = b.selectStmt(syntax, nil)
		} else {
			result = b.opaque(syntax, nil, definition.Opaque)
		}
	})
	if why, ok := Fallback(err, catalog.Report); ok {
		err = &Unsupported{Reason: "the query has " + why}
	}
	if err != nil {
		return nil, err
	}
	out := result.cols()
	return &Query{Root: algebra.Keep(result.node, out), Out: out, Builder: b.Builder, RowTypes: b.rowTypes, Ambiguities: b.ambiguities, binder: b}, nil
}

// UnusedPrefix returns a start for generated names that no text has.
func UnusedPrefix(prefix string, texts []string) string {
	for slices.ContainsFunc(texts, regexp.MustCompile(prefix+`(\d|paren|row)`).MatchString) {
		prefix += "_"
	}
	return prefix
}

// read parses a source, puts back what printing lost, and replaces the calls that have to be followed.
func (b *binder) read(source *Source) *pg.SelectStmt {
	query := ParseSelect(source.SQL)
	chosen := b.chooseFunctions(query, source)
	b.restore(query, source)
	b.inlineCalls(query, source, chosen)
	b.wholeRows = b.wholeRows || Contains(query, func(n *pg.Node) bool { return n.GetAStar() != nil })
	b.needsOrder = b.needsOrder || b.consumesOrder(query)
	b.endless = b.endless || hasEndlessRecursion(query)
	return query
}

// ParseSelect parses one SELECT, or aborts.
func ParseSelect(sql string) *pg.SelectStmt {
	tree, err := parse(plainCycleMarks(sql))
	if err != nil {
		refuse("the query cannot be analysed: %v", err)
	}
	if len(tree.Stmts) != 1 || tree.Stmts[0].Stmt.GetSelectStmt() == nil {
		refuse("the query is not one SELECT")
	}
	return tree.Stmts[0].Stmt.GetSelectStmt()
}
