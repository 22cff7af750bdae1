package algebra

import (
	"slices"
	"strings"
)

// Expr is SQL text with holes. PostgreSQL evaluates it; the compiler knows only the little that Op says.
type Expr struct {
	Col   *Col     // set for a column reference, which has nothing else
	Parts []string // the text before, between and after Args
	Args  []*Expr

	Op     string // one of the Op constants, a built-in operator's name, or empty
	Risky  bool   // this step can raise an error on some input
	Strict bool   // this step gives NULL when all its arguments are NULL
	Detail any    // the front end's notes on a call that it has yet to turn into operators
}

// The values of Expr.Op that are not an operator's name.
const (
	OpAnd  = "AND"
	OpSame = "SAME" // equality under which NULL equals NULL
)

// SQL builds an expression that cannot fail. Each %s in format, which is never user text, is an argument.
func SQL(format string, args ...*Expr) *Expr {
	return &Expr{Parts: strings.Split(format, "%s"), Args: args}
}

// StrictSQL is SQL for an expression that is NULL when its arguments are.
func StrictSQL(format string, args ...*Expr) *Expr {
	e := SQL(format, args...)
	e.Strict = true
	return e
}

// Text wraps SQL that has no holes.
func Text(sql string) *Expr { return &Expr{Parts: []string{sql}} }

// List joins expressions between an opening and a closing text.
func List(open string, items []*Expr, separator, closing string) *Expr {
	if len(items) == 0 {
		return Text(open + closing)
	}
	parts := append([]string{open}, slices.Repeat([]string{separator}, len(items)-1)...)
	return &Expr{Parts: append(parts, closing), Args: items}
}

// Null returns NULL of the given type.
func Null(t Type) *Expr { return Text("NULL::" + t.Declared + t.Collate()) }

// Cast converts to the given type and collation.
func Cast(e *Expr, t Type) *Expr {
	return &Expr{Parts: []string{"", "::" + t.Name + t.Collate()}, Args: []*Expr{e}, Strict: true}
}

// Same compares two values of an exact type, NULLs included.
func Same(a, b *Expr) *Expr {
	e := SQL("%s IS NOT DISTINCT FROM %s", a, b)
	e.Op = OpSame
	return e
}

// And is the conjunction of conds; true if there are none.
func And(conds []*Expr) *Expr {
	switch len(conds) {
	case 0:
		return Text("true")
	case 1:
		return conds[0]
	}
	e := List("", conds, " AND ", "")
	e.Op = OpAnd
	return e
}

// Conjuncts splits at AND.
func (e *Expr) Conjuncts() []*Expr {
	if e.Op != OpAnd {
		if len(e.Args) == 0 && e.String() == "true" {
			return nil
		}
		return []*Expr{e}
	}
	var all []*Expr
	for _, arg := range e.Args {
		all = append(all, arg.Conjuncts()...)
	}
	return all
}

// String prints SQL. Every compound argument is parenthesised, so precedence never matters.
func (e *Expr) String() string {
	var out strings.Builder
	e.print(&out, func(c *Col) string { return c.Name })
	return out.String()
}

// Label prints the expression for people.
func (e *Expr) Label() string {
	var out strings.Builder
	e.print(&out, func(c *Col) string { return c.Label })
	label := []rune(strings.Join(strings.Fields(strings.ReplaceAll(out.String(), "pg_catalog.", "")), " "))
	if len(label) > 100 {
		return string(label[:99]) + "…"
	}
	return string(label)
}

func (e *Expr) print(out *strings.Builder, name func(*Col) string) {
	if e.Col != nil {
		out.WriteString(name(e.Col))
		return
	}
	for i, arg := range e.Args {
		out.WriteString(e.Parts[i])
		if arg.Col != nil {
			out.WriteString(name(arg.Col))
			continue
		}
		out.WriteByte('(')
		arg.print(out, name)
		out.WriteByte(')')
	}
	out.WriteString(e.Parts[len(e.Args)])
}

// Any reports whether the expression or a part of it passes the test.
func (e *Expr) Any(test func(*Expr) bool) bool {
	return test(e) || slices.ContainsFunc(e.Args, func(arg *Expr) bool { return arg.Any(test) })
}

// Size counts the expression's parts.
func (e *Expr) Size() int {
	size := 0
	e.Any(func(*Expr) bool { size++; return false })
	return size
}

// CanFail reports whether any of the expressions can raise an error.
func CanFail(exprs ...*Expr) bool {
	return slices.ContainsFunc(exprs, func(e *Expr) bool { return e.Any(func(part *Expr) bool { return part.Risky }) })
}

// NullOnNull reports whether the expression is NULL when all its columns are.
func (e *Expr) NullOnNull() bool {
	if e.Col != nil {
		return true
	}
	return e.Strict && len(e.Args) > 0 && !slices.ContainsFunc(e.Args, func(arg *Expr) bool { return !arg.NullOnNull() })
}

// Uses returns the columns that the expressions name.
func Uses(exprs ...*Expr) Cols {
	var cols Cols
	for _, e := range exprs {
		e.Any(func(part *Expr) bool {
			if part.Col != nil && !cols.Has(part.Col) {
				cols = append(cols, part.Col)
			}
			return false
		})
	}
	return cols
}

// Rewrite copies the expression, replacing each outermost part for which replace returns something.
func (e *Expr) Rewrite(replace func(*Expr) *Expr) *Expr {
	if replacement := replace(e); replacement != nil {
		return replacement
	}
	if len(e.Args) == 0 {
		return e
	}
	changed := *e
	changed.Args = RewriteAll(e.Args, replace)
	return &changed
}

// RewriteAll rewrites each expression.
func RewriteAll(exprs []*Expr, replace func(*Expr) *Expr) []*Expr {
	rewritten := make([]*Expr, len(exprs))
	for i, e := range exprs {
		rewritten[i] = e.Rewrite(replace)
	}
	return rewritten
}

// Substitution maps columns to what stands for them.
type Substitution map[*Col]*Expr

// Renaming maps each of from to the column at its place in to.
func Renaming(from, to Cols) Substitution {
	s := Substitution{}
	for i, col := range from {
		s[col] = to[i].Expr()
	}
	return s
}

// One substitutes in an expression.
func (s Substitution) One(e *Expr) *Expr {
	return e.Rewrite(func(part *Expr) *Expr { return s[part.Col] })
}

// All substitutes in each expression.
func (s Substitution) All(exprs []*Expr) []*Expr {
	return RewriteAll(exprs, func(part *Expr) *Expr { return s[part.Col] })
}

// Partition splits expressions into those that pass the test and the rest.
func Partition(exprs []*Expr, test func(*Expr) bool) (pass, rest []*Expr) {
	for _, e := range exprs {
		if test(e) {
			pass = append(pass, e)
		} else {
			rest = append(rest, e)
		}
	}
	return pass, rest
}

// IndexOf returns the place of the first expression that prints as e does, or -1.
func IndexOf(exprs []*Expr, e *Expr) int {
	text := e.String()
	return slices.IndexFunc(exprs, func(other *Expr) bool { return other.String() == text })
}
