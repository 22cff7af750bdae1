package query

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// Whatever is not listed here is taken to be able to fail, which costs speed and never a wrong result.
var (
	comparisons   = strings.Fields("= <> < <= > >=")
	safeOperators = strings.Fields("-> ->> #> #>> @> <@ && ? ?| ?& @@")
	patterns      = strings.Fields("~~ !~~ ~~* !~~* ~ !~ ~* !~*")
	safeFunctions = strings.Fields(`lower upper length char_length octet_length btrim ltrim rtrim left right md5
		concat concat_ws replace reverse starts_with strpos jsonb_typeof cardinality array_length isfinite`)
	// These fail only on a bad first argument, which a constant is not.
	safeWithConstantFirst = strings.Fields("date_trunc date_part extract timezone")
)

// opNumeric marks a cast to numeric, whose sums and products do not overflow.
const opNumeric = "numeric"

// classify notes on e what the optimiser may know of its syntax.
func classify(e *algebra.Expr, n *pg.Node) {
	switch node := n.Node.(type) {
	case *pg.Node_AConst, *pg.Node_NullTest, *pg.Node_BooleanTest, *pg.Node_MinMaxExpr, *pg.Node_CaseExpr,
		*pg.Node_CollateClause, *pg.Node_AIndirection:
	case *pg.Node_CoalesceExpr:
		if len(e.Args) == len(node.CoalesceExpr.Args) {
			e.Op = opCoalesce
		}
	case *pg.Node_BoolExpr:
		if node.BoolExpr.Boolop == pg.BoolExprType_AND_EXPR && len(e.Args) == len(node.BoolExpr.Args) {
			e.Op = algebra.OpAnd
		}
	case *pg.Node_AExpr:
		classifyOperator(e, node.AExpr)
	case *pg.Node_TypeCast:
		classifyCast(e, node.TypeCast)
	case *pg.Node_FuncCall:
		name := builtin(node.FuncCall.Funcname)
		e.Risky = !slices.Contains(safeFunctions, name) &&
			(!slices.Contains(safeWithConstantFirst, name) || !isConstant(node.FuncCall.Args[0]))
	default:
		e.Risky = len(e.Args) > 0
	}
}

func isConstant(n *pg.Node) bool {
	return n.GetAConst() != nil || n.GetTypeCast() != nil && isConstant(n.GetTypeCast().Arg)
}

func classifyOperator(e *algebra.Expr, syntax *pg.A_Expr) {
	path := names(syntax.Name)
	name := path[len(path)-1]
	switch {
	case slices.Contains(comparisons, name), len(path) == 1 && slices.Contains(safeOperators, name):
	case len(path) == 1 && slices.Contains(patterns, name) && isConstant(syntax.Rexpr):
	case len(path) == 1 && strings.Contains("+-*", name) && slices.ContainsFunc(e.Args, isNumeric):
		e.Op, e.Strict = opNumeric, true
		return
	default:
		e.Risky = true
	}
	if len(e.Args) != 2 || e.Args[0].Op == opRow || e.Args[1].Op == opRow {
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

func classifyCast(e *algebra.Expr, cast *pg.TypeCast) {
	e.Strict = true
	target := builtin(cast.TypeName.Names)
	if len(cast.TypeName.ArrayBounds) > 0 {
		target += "[]"
	}
	if target == "numeric" {
		e.Op = opNumeric
	}
	if len(algebra.Uses(e)) == 0 || target == "text" || target == "varchar" || target == "text[]" {
		return
	}
	e.Risky = true
	if len(e.Args) == 1 && e.Args[0].Col != nil && len(cast.TypeName.Typmods) == 0 {
		switch from := e.Args[0].Col.Type; {
		case from.Integer():
			e.Risky = !slices.Contains([]string{"int8", "numeric", "float8"}, target)
		case from.Name == "date" || strings.HasPrefix(from.Name, "timestamp") && !strings.HasSuffix(from.Name, "]"):
			e.Risky = !slices.Contains([]string{"date", "timestamp", "timestamptz"}, target)
		}
	}
}
