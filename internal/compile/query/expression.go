package query

import (
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// Values of Expr.Op that binding replaces by operators.
const (
	opAggregate = "aggregate"
	opWindow    = "window"
	opSet       = "set function"
	opGrouping  = "grouping"
	opSubquery  = "subquery"
	opCase      = "CASE"
	opCoalesce  = "COALESCE"
	opRow       = "ROW"
)

func (b *binder) exprs(nodes []*pg.Node, s *scope) []*algebra.Expr {
	exprs := make([]*algebra.Expr, len(nodes))
	for i, n := range nodes {
		exprs[i] = b.expr(n, s)
	}
	return exprs
}

func (b *binder) expr(n *pg.Node, s *scope) *algebra.Expr {
	if now := b.clock(n); now != nil {
		return now
	}
	switch node := n.Node.(type) {
	case *pg.Node_ColumnRef:
		e := b.resolve(node.ColumnRef, s)
		if e == nil {
			refuseSystemColumn(strings.Join(names(node.ColumnRef.Fields), "."))
		}
		return e
	case *pg.Node_SubLink:
		return b.subLink(node.SubLink, n, s)
	case *pg.Node_FuncCall:
		return b.call(node.FuncCall, s)
	case *pg.Node_GroupingFunc:
		e := algebra.List("GROUPING(", b.exprs(node.GroupingFunc.Args, s), ", ", ")")
		e.Op = opGrouping
		return e
	case *pg.Node_RowExpr:
		e := algebra.List("ROW(", b.exprs(node.RowExpr.Args, s), ", ", ")")
		e.Op = opRow
		return e
	case *pg.Node_CaseExpr:
		if node.CaseExpr.Arg == nil {
			return b.searchedCase(node.CaseExpr, s)
		}
	case *pg.Node_JsonArrayQueryConstructor:
		giveUp("JSON_ARRAY over a subquery")
	case *pg.Node_JsonObjectAgg, *pg.Node_JsonArrayAgg:
		return b.jsonAggregate(n, s)
	}
	e := b.shallow(n, s)
	classify(e, n)
	if n.GetAIndirection() != nil && len(e.Args) > 0 && e.Args[0].Op == opSet {
		e.Op = opSet // a field of the function's record, which no column could hold whole
	}
	return e
}

// shallow prints one level of syntax around its bound arguments.
func (b *binder) shallow(n *pg.Node, s *scope) *algebra.Expr {
	st := &stencil{b: b}
	defer st.restore()
	visit(n, func(child *pg.Node) bool {
		if isExpression(child) {
			st.cut(child, b.expr(child, s))
			return false
		}
		return true
	})
	return st.expression(n)
}

// searchedCase keeps conditions at the even places of Args, so that what they guard can be told.
func (b *binder) searchedCase(c *pg.CaseExpr, s *scope) *algebra.Expr {
	format, args := "CASE", []*algebra.Expr(nil)
	for _, arm := range c.Args {
		format += " WHEN %s THEN %s"
		args = append(args, b.expr(arm.GetCaseWhen().Expr, s), b.expr(arm.GetCaseWhen().Result, s))
	}
	if c.Defresult != nil {
		format += " ELSE %s"
		args = append(args, b.expr(c.Defresult, s))
	}
	e := algebra.SQL(format+" END", args...)
	e.Op = opCase
	return e
}

// clock returns now() and its kin in terms of the summary's clock, and nil for anything else.
func (b *binder) clock(n *pg.Node) *algebra.Expr {
	if call := n.GetFuncCall(); call != nil && len(call.Args) == 0 && slices.Contains(clockFunctions, builtin(call.Funcname)) {
		return b.Now.Expr()
	}
	value := n.GetSqlvalueFunction()
	if value == nil {
		return nil
	}
	name := strings.TrimSuffix(strings.TrimPrefix(value.Op.String(), "SVFOP_"), "_N")
	kind, ok := clockValues[name]
	if !ok {
		refuse("%s depends on the session, not on any table", strings.ToLower(name))
	}
	if value.Typmod >= 0 && name != "CURRENT_DATE" {
		kind += "(" + strconv.Itoa(int(value.Typmod)) + ")"
	}
	return algebra.SQL("%s::"+kind, b.Now.Expr())
}

var (
	toJSON         = []string{"array_to_json", "to_json", "to_jsonb"}
	clockFunctions = []string{"now", "transaction_timestamp", "statement_timestamp"}
	clockValues    = map[string]string{
		"CURRENT_DATE": "date", "CURRENT_TIME": "timetz", "CURRENT_TIMESTAMP": "timestamptz",
		"LOCALTIME": "time", "LOCALTIMESTAMP": "timestamp",
	}
)

// isAge reports whether the call is age(x) of a time, which reads the clock.
func isAge(call *pg.FuncCall) bool {
	return builtin(call.GetFuncname()) == "age" && len(call.Args) == 1
}

func (b *binder) isAggregate(call *pg.FuncCall) bool {
	if call == nil || call.Over != nil {
		return false
	}
	return call.AggWithinGroup || slices.Contains(b.definition.Aggregates, qualified(call.Funcname))
}

func (b *binder) call(original *pg.FuncCall, s *scope) *algebra.Expr {
	if isAge(original) {
		arg := b.expr(original.Args[0], s)
		return algebra.SQL("pg_catalog.age(%s, %s)", algebra.Cast(algebra.SQL("%s::date", b.Now.Expr()), b.Types(arg)[0]), arg)
	}
	// It is a copy, because windows and ordered aggregates are rewritten.
	call := &pg.FuncCall{
		Funcname: original.Funcname, Args: original.Args, AggOrder: original.AggOrder, AggFilter: original.AggFilter,
		AggWithinGroup: original.AggWithinGroup, AggStar: original.AggStar, AggDistinct: original.AggDistinct,
		FuncVariadic: original.FuncVariadic,
	}
	n := &pg.Node{Node: &pg.Node_FuncCall{FuncCall: call}}
	switch {
	case original.Over != nil:
		call.Over = s.window(original.Over)
		return b.windowCall(n, call.Over, s)
	case b.isAggregate(call):
		return b.aggregateCall(n, s)
	}
	e := b.shallow(n, s)
	classify(e, n)
	if slices.Contains(toJSON, builtin(call.Funcname)) && len(e.Args) == 1 && e.Args[0].Op == opAggregate && e.Args[0].Detail == nil {
		// The aggregate may be an array of records, which no column could hold.
		e.Args[0] = callText(e.Args[0])
		return wrapAggregate(e)
	}
	if slices.Contains(b.definition.SetFunctions, qualified(call.Funcname)) {
		e.Op = opSet
	}
	return e
}

// lift replaces the outermost parts with the given Op by columns, which compute makes for the distinct ones.
func lift(exprs []*algebra.Expr, op string, compute func(parts []*algebra.Expr) algebra.Cols) []*algebra.Expr {
	parts := collect(exprs, op)
	if len(parts) == 0 {
		return exprs
	}
	cols := compute(parts)
	return algebra.RewriteAll(exprs, func(e *algebra.Expr) *algebra.Expr {
		if e.Op != op {
			return nil
		}
		return cols[algebra.IndexOf(parts, e)].Expr()
	})
}

func collect(exprs []*algebra.Expr, op string) []*algebra.Expr {
	var parts []*algebra.Expr
	algebra.RewriteAll(exprs, func(e *algebra.Expr) *algebra.Expr {
		if e.Op != op {
			return nil
		}
		if algebra.IndexOf(parts, e) < 0 {
			parts = append(parts, e)
		}
		return e
	})
	return parts
}

// compute adds a new column to n for each expression.
func (b *binder) compute(n algebra.Node, exprs []*algebra.Expr) (algebra.Node, algebra.Cols) {
	cols := storable(b.ColsFor(exprs...))
	return algebra.Extend(n, cols, exprs), cols
}

func storable(cols algebra.Cols) algebra.Cols {
	for _, col := range cols {
		if col.Type.Pseudo {
			giveUp("a value of type " + col.Type.Name + ", which no table can hold")
		}
	}
	return cols
}
