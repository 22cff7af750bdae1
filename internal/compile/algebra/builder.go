package algebra

import (
	"fmt"
	"strconv"
	"strings"
)

// AnyValue is the aggregate that picks one row's value, for types that GROUP BY cannot carry.
const AnyValue = "summaryctl_private.any_value"

// Field is a result column as PostgreSQL describes it.
type Field struct {
	Name string
	Type Type
}

// Builder makes columns, and asks PostgreSQL for their types.
type Builder struct {
	// Now stands for the clock in expressions until the optimiser places it.
	Now *Col

	prefix   string
	made     int
	describe func(sql string) ([]Field, error)
}

// NewBuilder returns a Builder whose column names start with prefix, which no name in the query may.
func NewBuilder(prefix string, describe func(sql string) ([]Field, error)) *Builder {
	b := &Builder{prefix: prefix, describe: describe}
	b.Now = b.NewCol("now()", Timestamptz)
	return b
}

// NewName returns an identifier that clashes with no other.
func (b *Builder) NewName() string {
	b.made++
	return b.prefix + strconv.Itoa(b.made)
}

// NewCol makes a column.
func (b *Builder) NewCol(label string, t Type) *Col {
	return &Col{Name: b.NewName(), Label: label, Type: t}
}

// Copies makes a new column like each of cols.
func (b *Builder) Copies(cols Cols) Cols {
	copies := make(Cols, len(cols))
	for i, col := range cols {
		copied := *col
		copied.Name = b.NewName()
		copies[i] = &copied
	}
	return copies
}

// Read returns a Ref to shared with columns of its own.
func (b *Builder) Read(shared *Shared, cols Cols) *Ref {
	return &Ref{Shared: shared, From: cols, Out: b.Copies(cols)}
}

// Describe returns the result columns of a SELECT that may name outer columns.
func (b *Builder) Describe(query *Expr) []Field {
	return b.ask("SELECT r.* FROM " + Nulls(Uses(query)) + ", LATERAL (" + query.String() + ") r")
}

// Types returns the type of each expression. They may be aggregate calls, if all are.
func (b *Builder) Types(exprs ...*Expr) []Type {
	types := make([]Type, len(exprs))
	var asked []*Expr
	for _, e := range exprs {
		if e.Col == nil {
			asked = append(asked, e)
		}
	}
	var fields []Field
	if len(asked) > 0 {
		fields = b.ask(List("SELECT ", asked, ", ", " FROM "+Nulls(Uses(asked...))).String())
	}
	for i, e := range exprs {
		if e.Col != nil {
			types[i] = e.Col.Type
		} else {
			types[i], fields = fields[0].Type, fields[1:]
			if e.Scale.Fixed && types[i].Name == Numeric.Name {
				types[i].Scale = e.Scale
			}
		}
	}
	return types
}

// ColsFor makes a column for each expression.
func (b *Builder) ColsFor(exprs ...*Expr) Cols {
	cols := make(Cols, len(exprs))
	for i, t := range b.Types(exprs...) {
		cols[i] = b.NewCol(exprs[i].Label(), t)
		if used := Uses(exprs[i]); len(used) == 1 {
			cols[i].Distinct = used[0].Distinct
		}
	}
	return cols
}

func (b *Builder) ask(sql string) []Field {
	fields, err := b.describe(sql)
	if err != nil {
		Abort(fmt.Errorf("find the types of the query's expressions: %w", err))
	}
	return fields
}

// Nulls returns a FROM item with the given columns and no rows.
func Nulls(cols Cols) string {
	items := make([]string, len(cols))
	for i, col := range cols {
		items[i] = Null(col.Type).String() + " AS " + col.Name
	}
	return "(SELECT " + strings.Join(items, ", ") + " LIMIT 0) nothing"
}
