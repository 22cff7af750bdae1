package query

import (
	"regexp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// The scale of a sum is the greatest among its terms. Where the types fix that, no state has to follow it.

var plainDecimal = regexp.MustCompile(`^-?\d+(?:\.(\d*))?$`)

func decimalScale(literal string) algebra.Scale {
	match := plainDecimal.FindStringSubmatch(literal)
	if match == nil {
		return algebra.Scale{}
	}
	return algebra.Scale{Digits: len(match[1]), Fixed: true}
}

func literalScale(value *pg.A_Const) algebra.Scale {
	if value.GetIval() != nil {
		return algebra.Scale{Fixed: true}
	}
	return decimalScale(value.GetFval().GetFval())
}

func commonScale(exprs []*algebra.Expr) algebra.Scale {
	if len(exprs) == 0 || slices.ContainsFunc(exprs, func(e *algebra.Expr) bool { return e.FixedScale() != exprs[0].FixedScale() }) {
		return algebra.Scale{}
	}
	return exprs[0].FixedScale()
}

// operandScale returns the scale of an operand, which is either a literal or the argument of e at the given place.
func operandScale(n *pg.Node, e *algebra.Expr, place int) algebra.Scale {
	if IsExpression(n) {
		return e.Args[place].FixedScale()
	}
	return literalScale(n.GetAConst())
}

func operatorScale(e *algebra.Expr, syntax *pg.A_Expr) algebra.Scale {
	name := Builtin(syntax.Name)
	if syntax.Kind != pg.A_Expr_Kind_AEXPR_OP || name != "+" && name != "-" && name != "*" {
		return algebra.Scale{}
	}
	left, right := algebra.Scale{Fixed: true}, operandScale(syntax.Rexpr, e, len(e.Args)-1)
	if syntax.Lexpr != nil {
		left = operandScale(syntax.Lexpr, e, 0)
	}
	switch {
	case !left.Fixed || !right.Fixed:
		return algebra.Scale{}
	case name == "*":
		return algebra.Scale{Digits: left.Digits + right.Digits, Fixed: true}
	}
	return algebra.Scale{Digits: max(left.Digits, right.Digits), Fixed: true}
}

func castScale(e *algebra.Expr, cast *pg.TypeCast) algebra.Scale {
	target, modifiers := castTarget(cast), cast.TypeName.Typmods
	switch {
	case target == "int2" || target == "int4" || target == "int8" || target == "numeric" && len(modifiers) == 1:
		return algebra.Scale{Fixed: true}
	case target != "numeric":
		return algebra.Scale{}
	case len(modifiers) == 2:
		return algebra.Scale{Digits: max(0, int(modifiers[1].GetAConst().GetIval().GetIval())), Fixed: true}
	case cast.Arg.GetAConst().GetSval() != nil:
		return decimalScale(cast.Arg.GetAConst().GetSval().Sval)
	}
	return operandScale(cast.Arg, e, 0)
}
