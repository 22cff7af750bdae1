package query

import (
	"cmp"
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
	opDomain    = "domain"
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
			refuseUnresolved(Names(node.ColumnRef.Fields), s)
		}
		return e
	case *pg.Node_SubLink:
		return b.subLink(node.SubLink, n, s)
	case *pg.Node_FuncCall:
		return b.call(node.FuncCall, s)
	case *pg.Node_GroupingFunc:
		e := algebra.List("GROUPING(", mapExprs(b.exprs(node.GroupingFunc.Args, s), asStored), ", ", ")")
		e.Op = opGrouping
		return e
	case *pg.Node_RowExpr:
		if fields := b.rowNames[node.RowExpr]; fields != nil {
			return b.namedRow(b.exprs(node.RowExpr.Args, s), fields)
		}
		return algebra.Row(b.exprs(node.RowExpr.Args, s))
	case *pg.Node_CaseExpr:
		return b.caseExpr(node.CaseExpr, s)
	case *pg.Node_CoalesceExpr:
		e := algebra.List("COALESCE(", b.exprs(node.CoalesceExpr.Args, s), ", ", ")")
		e.Op, e.Scale = algebra.OpCoalesce, commonScale(e.Args)
		return e
	case *pg.Node_BoolExpr:
		return connective(node.BoolExpr.Boolop, b.exprs(node.BoolExpr.Args, s))
	case *pg.Node_TypeCast:
		return b.cast(n, s)
	case *pg.Node_JsonArrayQueryConstructor:
		giveUp("JSON_ARRAY over a subquery")
	case *pg.Node_JsonObjectAgg, *pg.Node_JsonArrayAgg:
		return b.jsonAggregate(n, s)
	}
	e := b.shallow(n, s)
	b.classify(e, n)
	if n.GetAIndirection() != nil && len(e.Args) > 0 && e.Args[0].Op == opSet {
		e.Op = opSet // a field of the function's record, which no column could hold whole
	}
	return e
}

// shallow prints one level of syntax around its bound arguments.
func (b *binder) shallow(n *pg.Node, s *scope) *algebra.Expr {
	st := &stencil{b: b}
	defer st.restore()
	filter := cmp.Or(n.GetFuncCall().GetAggFilter(), jsonConstructor(n).GetAggFilter())
	bound := map[*pg.Node]*algebra.Expr{}
	Visit(n, func(child *pg.Node) bool {
		if !IsExpression(child) {
			return true
		}
		bound[child] = b.expr(child, s)
		st.cut(child, bound[child])
		return false
	})
	e := st.expression(n)
	e.FilterAt = slices.Index(e.Args, bound[filter]) + 1
	return e
}

func connective(kind pg.BoolExprType, args []*algebra.Expr) *algebra.Expr {
	if kind == pg.BoolExprType_NOT_EXPR {
		return algebra.SQL("NOT %s", args[0])
	}
	if kind == pg.BoolExprType_AND_EXPR {
		return algebra.And(args)
	}
	e := algebra.List("", args, " OR ", "")
	e.Op = algebra.OpOr
	return e
}

// caseExpr has every test and result as an argument, so that the optimiser can tell what each test guards.
func (b *binder) caseExpr(c *pg.CaseExpr, s *scope) *algebra.Expr {
	format, op := "CASE", algebra.OpCase
	var args, results []*algebra.Expr
	if c.Arg != nil {
		format, op, args = "CASE %s", algebra.OpSimpleCase, append(args, b.expr(c.Arg, s))
	}
	result := func(n *pg.Node) {
		args = append(args, b.expr(n, s))
		if !constantIn(n).GetIsnull() {
			results = append(results, args[len(args)-1])
		}
	}
	for _, arm := range c.Args {
		format, args = format+" WHEN %s THEN %s", append(args, b.expr(arm.GetCaseWhen().Expr, s))
		result(arm.GetCaseWhen().Result)
	}
	if c.Defresult != nil {
		format += " ELSE %s"
		result(c.Defresult)
	}
	e := algebra.SQL(format+" END", args...)
	e.Op, e.Scale = op, commonScale(results)
	return e
}

// cast leaves out the conversion of a domain to its base type, so that the column can serve as a key.
func (b *binder) cast(n *pg.Node, s *scope) *algebra.Expr {
	e, target := b.shallow(n, s), n.GetTypeCast().TypeName
	if len(e.Args) == 1 && IsExpression(n.GetTypeCast().Arg) {
		e.Args[0] = asStored(e.Args[0])
		if col := e.Args[0].Col; col != nil && len(target.Typmods)+len(target.ArrayBounds) == 0 && col.Type.Domain != "" &&
			col.Type.Name == cmp.Or(typeNames[Builtin(target.Names)], Builtin(target.Names), Qualified(target.Names)) {
			return col.Expr()
		}
	}
	b.classify(e, n)
	return e
}

// typeNames maps the parser's names of types to those that PostgreSQL prints.
var typeNames = map[string]string{
	"int2": "smallint", "int4": "integer", "int8": "bigint", "float4": "real", "float8": "double precision", "bool": "boolean",
	"varchar": "character varying", "timestamp": "timestamp without time zone", "timestamptz": "timestamp with time zone",
}

// clock returns now() and similar functions in terms of the summary's clock, and nil for anything else.
func (b *binder) clock(n *pg.Node) *algebra.Expr {
	if call := n.GetFuncCall(); call != nil && len(call.Args) == 0 && slices.Contains(clockFunctions, Builtin(call.Funcname)) {
		return b.Now.Expr()
	}
	value := n.GetSqlvalueFunction()
	if value == nil {
		return nil
	}
	name := valueName(value)
	kind, ok := clockValues[name]
	if !ok {
		algebra.Abort(SessionValue(strings.ToLower(name)))
	}
	if value.Typmod >= 0 && name != "CURRENT_DATE" {
		kind += "(" + strconv.Itoa(int(value.Typmod)) + ")"
	}
	e := algebra.SQL("%s::"+kind, b.Now.Expr())
	e.Trend = clockTrends[name]
	return e
}

var (
	toJSON         = []string{"array_to_json", "to_json", "to_jsonb"}
	clockFunctions = []string{"now", "transaction_timestamp", "statement_timestamp"}
	clockValues    = map[string]string{
		"CURRENT_DATE": "date", "CURRENT_TIME": "timetz", "CURRENT_TIMESTAMP": "timestamptz",
		"LOCALTIME": "time", "LOCALTIMESTAMP": "timestamp",
	}
	clockTrends = map[string]algebra.Trend{
		"CURRENT_TIMESTAMP": algebra.Rising, "CURRENT_DATE": algebra.Rising, "LOCALTIMESTAMP": algebra.MostlyRising,
	}
)

func (b *binder) isAggregate(call *pg.FuncCall) bool {
	if call == nil || call.Over != nil {
		return false
	}
	return call.AggWithinGroup || slices.Contains(b.definition.Aggregates, Qualified(call.Funcname))
}

func (b *binder) call(original *pg.FuncCall, s *scope) *algebra.Expr {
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
		return b.windowCall(n, s)
	case b.isAggregate(call):
		return b.aggregateCall(n, s)
	}
	e := b.shallow(n, s)
	b.classify(e, n)
	if slices.Contains(toJSON, Builtin(call.Funcname)) && len(e.Args) == 1 && e.Args[0].Op == opAggregate && e.Args[0].Detail == nil {
		// The aggregate may be an array of records, which no column could hold.
		e.Args[0] = callText(e.Args[0])
		return wrapAggregate(e)
	}
	if slices.Contains(b.definition.SetFunctions, Qualified(call.Funcname)) {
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
		return standIn(cols[algebra.IndexOf(parts, e)], e)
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
	exprs = mapExprs(exprs, asStored)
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
