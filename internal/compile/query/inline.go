package query

import (
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// A call of a function that reads tables or the clock becomes a subquery over one row of its arguments:
//
//	total(o.id)  =>  (SELECT <body> FROM (SELECT o.id) summaryctl_call(wanted))
//
// That is valid SQL for where the query stays text. Elsewhere the arguments take the places of the parameters.

// CallAlias is the name by which a function's body knows its parameters.
const CallAlias = "summaryctl_call"

// Function is a user's function, as one Source calls it.
type Function struct {
	OID          uint32
	Signature    string // tells apart the uses of a polymorphic function
	Schema, Name string
	Params       []Param
	Strict, Set  bool
	// Parsed is set if its body is a RETURN or BEGIN ATOMIC, which was resolved when it was made.
	Parsed bool

	// Body is `SELECT ... FROM (the function's SELECT) b`, or nil if the function stays a call.
	Body *Source
	// Casts has, for each column of Body, the type that it has to be converted to, if any.
	Casts []string
	// Collations has, for each column of Body, the collation that the function declares for it, if it has one.
	Collations []string
	Result     string   // the type; empty for an anonymous record
	Fields     []string // of a result that is a row
	// Whole is set if Body has one column that is the result, and not one for each field.
	Whole         bool
	Array, Domain bool // what Result is
}

// Param is a parameter of a Function.
type Param struct {
	Name, Type string
	Collation  string  // of its type; empty if that has none
	Default    *Source // a SELECT of the value, if some call leaves it out
}

func (f *Function) changesCalls() bool {
	return f.Body != nil || slices.ContainsFunc(f.Params, func(p Param) bool { return p.Default != nil })
}

// chooseFunctions returns the function that each call means, for those that have to be rewritten.
func (b *binder) chooseFunctions(query *pg.SelectStmt, source *Source) map[*pg.FuncCall]*Function {
	chosen := map[*pg.FuncCall]*Function{}
	Visit(query, func(n *pg.Node) bool {
		call := n.GetFuncCall()
		candidates := slices.DeleteFunc(slices.Clone(source.Functions), func(f *Function) bool {
			return call == nil || f.Schema+"."+f.Name != Qualified(call.Funcname) || len(call.Args) > len(f.Params) ||
				slices.ContainsFunc(f.arguments(call), func(arg *pg.Node) bool { return arg == nil })
		})
		if len(candidates) > 1 && slices.ContainsFunc(candidates, (*Function).changesCalls) {
			candidates = b.overload(n, candidates, source)
		}
		if len(candidates) == 1 && candidates[0].changesCalls() {
			chosen[call] = candidates[0]
		}
		return true
	})
	return chosen
}

// overload asks PostgreSQL which of several functions of one name a call means, by writing the calls that look like it as
// COALESCE(f(x), f(x)).
func (b *binder) overload(call *pg.Node, candidates []*Function, source *Source) []*Function {
	text := func(n *pg.Node) string { return Deparse(SelectNode(PlainSelect([]*pg.Node{n}))) }
	variant, wanted, name := ParseSelect(source.SQL), text(call), candidates[0].Name
	Visit(variant, func(n *pg.Node) bool {
		if n.GetFuncCall() == nil || text(n) != wanted {
			return true
		}
		n.Node = ValueTemplate("COALESCE($1, $1)", &pg.Node{Node: n.Node}).Node
		return false
	})
	called, err := source.Doubled((&stencil{b: b}).statement(variant).String())
	if err != nil {
		algebra.Abort(err)
	}
	if candidates = slices.DeleteFunc(candidates, func(f *Function) bool { return !slices.Contains(called, f.OID) }); len(candidates) != 1 {
		refuse("%s() reads tables or the clock, and its calls cannot be distinguished from those of another function of that name (give each its own name)", name)
	}
	return candidates
}

// arguments returns a call's argument for each parameter: an empty node where it has a default, and else nil.
func (f *Function) arguments(call *pg.FuncCall) []*pg.Node {
	args := make([]*pg.Node, len(f.Params))
	for i, arg := range call.Args {
		if named := arg.GetNamedArgExpr(); named != nil {
			i, arg = slices.IndexFunc(f.Params, func(p Param) bool { return p.Name == named.Name }), named.Arg
		}
		if i >= 0 {
			args[i] = arg
		}
	}
	for i, p := range f.Params {
		if args[i] == nil && p.Default != nil {
			args[i] = &pg.Node{}
		}
	}
	return args
}

// bodyOf returns the SELECT that a Source of a function or a default wraps.
func (b *binder) bodyOf(source *Source) *pg.SelectStmt {
	return b.read(source).FromClause[0].GetRangeSubselect().Subquery.GetSelectStmt()
}

// inlineCalls fills in the defaults of the chosen calls, and replaces those whose function has a body.
func (b *binder) inlineCalls(query *pg.SelectStmt, source *Source, chosen map[*pg.FuncCall]*Function) {
	var step func(n *pg.Node) bool
	prepare := func(n *pg.Node) *Function {
		call := n.GetFuncCall()
		f := chosen[call]
		Visit(call, step)
		call.Args = f.arguments(call)
		for i, arg := range call.Args {
			if arg.Node == nil {
				call.Args[i] = b.bodyOf(f.Params[i].Default).TargetList[0].GetResTarget().Val
			}
		}
		return f
	}
	inlines := func(n *pg.Node) bool { return chosen[n.GetFuncCall()] != nil && chosen[n.GetFuncCall()].Body != nil }
	step = func(n *pg.Node) bool {
		if item := n.GetRangeFunction(); slices.ContainsFunc(callsOf(item), inlines) {
			if len(item.Functions) > 1 {
				n.Node = b.joinByPlace(item, source.RowsFrom).Node
				return true
			}
			call := callsOf(item)[0]
			n.Node = b.inlineFrom(prepare(call), call.GetFuncCall(), item).Node
			return false
		}
		if field := n.GetAIndirection(); inlines(field.GetArg()) && chosen[field.Arg.GetFuncCall()].Result == "" && len(field.Indirection) == 1 {
			n.Node = b.inlineValue(prepare(field.Arg), field.Arg.GetFuncCall(), Names(field.Indirection)[0]).Node
			return false
		}
		if chosen[n.GetFuncCall()] == nil {
			return true
		}
		if f := prepare(n); f.Body != nil {
			n.Node = b.inlineValue(f, n.GetFuncCall(), "").Node
		}
		return false
	}
	if len(chosen) > 0 {
		b.typeFunctionRows(query, chosen)
		Visit(query, step)
	}
}

// columns returns the body's columns as the function gives them, and the FROM clause that has them, with the body as $1.
func (c inlinedCall) columns() (values []string, from string) {
	var own []string
	for i := range c.Casts {
		own = append(own, "n"+strconv.Itoa(i))
		values = append(values, c.column(i, "b."+own[i]))
	}
	return values, " FROM (SELECT $1) b" + nameList(own)
}

func castTo(name string) string {
	if name == "" {
		return ""
	}
	return "::" + name
}

// runs returns the condition under which the body is run, or nothing if it always is.
func (f *Function) runs() string {
	if !f.Strict || len(f.Params) == 0 {
		return ""
	}
	var params []string
	for _, p := range f.Params {
		params = append(params, CallAlias+"."+Quote(p.Name))
	}
	return "num_nulls(" + strings.Join(params, ", ") + ") = 0"
}

// rows returns a SELECT of the function's rows, with the body as $1.
func (f *Function) rows(values []string, from string) string {
	sql := "SELECT " + strings.Join(values, ", ") + from
	if f.runs() != "" {
		sql += " WHERE " + f.runs()
	}
	if !f.Set {
		sql += " LIMIT 1"
	}
	return sql
}

// arguments are $2 in the FROM item that this returns.
func (f *Function) paramRow() string {
	var params []string
	for _, p := range f.Params {
		params = append(params, p.Name)
	}
	return "(SELECT $2) " + CallAlias + nameList(params)
}

// inlineValue returns what replaces a call in an expression, or the given field of its result.
func (b *binder) inlineValue(f *Function, call *pg.FuncCall, field string) *pg.Node {
	c := b.inlinedCall(f, call)
	values, from := c.columns()
	switch {
	case field != "" && !f.Whole:
		values = values[slices.Index(f.Fields, field):][:1]
	case f.Result == "" || f.Set && f.Array:
		refuse("%s() reads tables or the clock, and its rows can be followed only if it is called in FROM", f.Name)
	case !f.Whole:
		values = []string{"ROW(" + strings.Join(values, ", ") + ")::" + f.Result}
	}
	body := c.body
	part, value := SelectNode(body), "("+f.rows(values, from)+")"
	switch {
	case f.Set:
		value = "ARRAY" + value
	case f.Domain && f.runs() != "": // CASE would lose the domain
	case f.Whole && b.isOneValue(body):
		part, value = body.TargetList[0].GetResTarget().Val, c.column(0, "$1")
		fallthrough
	case f.runs() != "":
		if part.GetSelectStmt() != nil {
			value = "(SELECT " + values[0] + from + " LIMIT 1)"
		}
		if f.runs() != "" {
			value = "CASE WHEN " + f.runs() + " THEN " + value + " END"
		}
	}
	value = "(SELECT " + value + " FROM " + f.paramRow() + ")"
	if f.Set {
		value = "unnest(" + value + ")"
	}
	if c.explicit != "" && c.followsArguments() {
		value += " COLLATE " + c.explicit
	}
	return ValueTemplate(value, part, SelectNode(PlainSelect(call.Args)))
}

// isOneValue reports whether a SELECT is just an expression.
func (b *binder) isOneValue(query *pg.SelectStmt) bool {
	plain := len(query.TargetList) == 1 && !b.hasGroups(query) && proto.Equal(query, &pg.SelectStmt{
		TargetList: query.TargetList, Op: pg.SetOperation_SETOP_NONE, LimitOption: pg.LimitOption_LIMIT_OPTION_DEFAULT,
	})
	visitOutputs(query, func(n *pg.Node) bool {
		plain = plain && !b.makesRows(n)
		return plain
	})
	return plain
}

// makesRows reports whether n is a window function or a set-returning function.
func (b *binder) makesRows(n *pg.Node) bool {
	call := n.GetFuncCall()
	return call.GetOver() != nil || call != nil && slices.Contains(b.definition.SetFunctions, Qualified(call.Funcname))
}
