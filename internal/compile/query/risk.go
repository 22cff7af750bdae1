package query

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// Whatever is not listed here is assumed to be able to fail, which may slow a plan but never makes it wrong.
var (
	comparisons   = strings.Fields("= <> < <= > >=")
	safeOperators = strings.Fields("-> ->> #> #>> @> <@ && ? ?| ?& @@")
	patterns      = strings.Fields("~~ !~~ ~~* !~~* ~ !~ ~* !~*")
	safeFunctions = strings.Fields(`lower upper length char_length octet_length btrim ltrim rtrim left right md5
		concat concat_ws replace reverse starts_with strpos jsonb_typeof cardinality array_length isfinite num_nulls num_nonnulls
		initcap position`)
	overflowing = strings.Fields("abs round trunc ceil floor age")
	// These fail only on a bad first argument, which a constant is not.
	safeWithConstantFirst = strings.Fields("date_trunc date_part extract timezone")
)

// opNumeric marks a cast to numeric, whose sums and products do not overflow.
const opNumeric = "numeric"

// classify notes on e what the optimiser may know of its syntax.
func (b *binder) classify(e *algebra.Expr, n *pg.Node) {
	switch node := n.Node.(type) {
	case *pg.Node_AConst:
		e.Scale = literalScale(node.AConst)
		if node.AConst.GetBoolval().GetBoolval() {
			e.Op = algebra.OpTrue
		}
	case *pg.Node_NullTest:
		if e.Args = mapExprs(e.Args, asStored); node.NullTest.Nulltesttype == pg.NullTestType_IS_NULL && IsExpression(node.NullTest.Arg) {
			e.Op = algebra.OpIsNull
		}
	case *pg.Node_BooleanTest, *pg.Node_MinMaxExpr, *pg.Node_AIndirection:
	case *pg.Node_CollateClause:
		e.Collates = true
	case *pg.Node_AExpr:
		classifyOperator(e, node.AExpr)
		e.Scale, e.Trend = operatorScale(e, node.AExpr), b.operatorTrend(e, node.AExpr)
		e.Risky = e.Risky && (len(node.AExpr.Name) > 1 || !b.ignoresRows(e))
	case *pg.Node_TypeCast:
		classifyCast(e, node.TypeCast)
		e.Scale, e.Trend = castScale(e, node.TypeCast), b.castTrend(e, node.TypeCast)
		e.Risky = e.Risky && !b.ignoresRows(e)
	case *pg.Node_FuncCall:
		name := Builtin(node.FuncCall.Funcname)
		e.Risky = !slices.Contains(safeFunctions, name) &&
			(!slices.Contains(safeWithConstantFirst, name) || constantIn(node.FuncCall.Args[0]) == nil) &&
			(name != "substring" && name != "substr" || !isSlice(node.FuncCall.Args))
		e.OnlyOverflows, e.Trend = slices.Contains(overflowing, name), b.callTrend(e, node.FuncCall)
	default:
		e.Risky = len(e.Args) > 0
	}
}

// ignoresRows reports whether e has the same value for every row.
func (b *binder) ignoresRows(e *algebra.Expr) bool {
	return !e.Any(func(part *algebra.Expr) bool {
		return part.Col != nil && part.Col != b.Now || slices.Contains([]string{opSubquery, opAggregate, opWindow, opSet}, part.Op)
	})
}

// constantIn returns the literal that n is, under any casts, or nil.
func constantIn(n *pg.Node) *pg.A_Const {
	for n.GetTypeCast() != nil {
		n = n.GetTypeCast().Arg
	}
	return n.GetAConst()
}

func isPositive(n *pg.Node) bool { return constantIn(n).GetIval().GetIval() > 0 }

// isSlice reports whether the arguments of substring are a text and plain positions.
func isSlice(args []*pg.Node) bool {
	return !slices.ContainsFunc(args[1:], func(n *pg.Node) bool { return n.GetAConst() == nil || !isPositive(n) })
}

func classifyOperator(e *algebra.Expr, syntax *pg.A_Expr) {
	path := Names(syntax.Name)
	name, own := path[len(path)-1], len(path) == 1
	switch {
	case slices.Contains(comparisons, name), own && slices.Contains(safeOperators, name):
	case own && slices.Contains(patterns, name) && constantIn(syntax.Rexpr) != nil:
	case own && strings.Contains("+-*", name) && slices.ContainsFunc(e.Args, isNumeric):
		e.Op, e.Strict = opNumeric, true
		return
	default:
		e.Risky = true
		e.OnlyOverflows = own && (name == "||" || strings.Contains("+-*", name) || strings.Contains("/%", name) && isPositive(syntax.Rexpr))
	}
	if own && syntax.Kind == pg.A_Expr_Kind_AEXPR_OP && len(e.Args) == 1 && algebra.Mirrored[name] != "" {
		if syntax.Rexpr.GetAConst() != nil {
			e.Against = algebra.Literal{Operator: name, Text: literalText(syntax.Rexpr)}
		} else if syntax.Lexpr.GetAConst() != nil {
			e.Against = algebra.Literal{Operator: algebra.Mirrored[name], Text: literalText(syntax.Lexpr)}
		}
	}
	if len(e.Args) != 2 || !IsExpression(syntax.Lexpr) || !IsExpression(syntax.Rexpr) || e.Args[0].Op == algebra.OpRow || e.Args[1].Op == algebra.OpRow {
		return
	}
	switch syntax.Kind {
	case pg.A_Expr_Kind_AEXPR_OP:
		e.Op = strings.Join(path, ".")
	case pg.A_Expr_Kind_AEXPR_NOT_DISTINCT:
		e.Op = algebra.OpSame
	default:
	}
}

func isNumeric(e *algebra.Expr) bool {
	return e.Op == opNumeric || e.Col != nil && e.Col.Type.Name == "numeric"
}

// castTarget returns the parser's name of a built-in type, and nothing for any other.
func castTarget(cast *pg.TypeCast) string {
	if len(cast.TypeName.ArrayBounds) > 0 {
		return Builtin(cast.TypeName.Names) + "[]"
	}
	return Builtin(cast.TypeName.Names)
}

func classifyCast(e *algebra.Expr, cast *pg.TypeCast) {
	e.Strict = true
	target := castTarget(cast)
	if target == "numeric" {
		e.Op = opNumeric
	}
	e.Risky = !slices.Contains([]string{"text", "varchar", "text[]"}, target)
	if !e.Risky || len(e.Args) != 1 || len(cast.TypeName.Typmods) > 0 {
		return
	}
	switch from := e.Args[0]; {
	case from.Col != nil && from.Col.Type.Integer():
		e.Risky = !slices.Contains([]string{"int8", "numeric", "float8"}, target)
	case from.FixedScale().Fixed:
		e.Risky = target != "numeric"
	case from.Col != nil && (from.Col.Type.Name == "date" || from.Col.Type.Timestamp()):
		e.Risky = !slices.Contains([]string{"date", "timestamp", "timestamptz"}, target)
	}
}
