package query

import (
	"regexp"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// A rolling window can forget a row only if its edge never moves back over it.

// timeOnly matches an interval, as PostgreSQL prints it, that has no days or months.
var timeOnly = regexp.MustCompile(`^-?\d+:\d+:[\d.]+$`)

func (b *binder) trend(e *algebra.Expr) algebra.Trend {
	if e.Col == b.Now {
		return algebra.Rising
	}
	return e.Trend
}

func (b *binder) operatorTrend(e *algebra.Expr, syntax *pg.A_Expr) algebra.Trend {
	name := Builtin(syntax.Name)
	if name != "+" && name != "-" || !IsExpression(syntax.Lexpr) || len(e.Args) > 1 && !isFixed(e.Args[1]) {
		return algebra.NoTrend
	}
	if step := constantIn(syntax.Rexpr); step.GetIval() != nil || timeOnly.MatchString(step.GetSval().GetSval()) {
		return b.trend(e.Args[0])
	}
	return min(b.trend(e.Args[0]), algebra.MostlyRising)
}

func (b *binder) castTrend(e *algebra.Expr, cast *pg.TypeCast) algebra.Trend {
	if !IsExpression(cast.Arg) {
		return algebra.NoTrend
	}
	switch castTarget(cast) {
	case "timestamptz", "date":
		return b.trend(e.Args[0])
	case "timestamp":
		return min(b.trend(e.Args[0]), algebra.MostlyRising)
	}
	return algebra.NoTrend
}

func (b *binder) callTrend(e *algebra.Expr, call *pg.FuncCall) algebra.Trend {
	name := Builtin(call.Funcname)
	if len(e.Args) != 2 || len(call.Args) != 2 || !isFixed(e.Args[0]) {
		return algebra.NoTrend
	}
	switch {
	case name == "date_trunc":
		return b.trend(e.Args[1])
	case name == "timezone":
		return min(b.trend(e.Args[1]), algebra.MostlyRising)
	case name == "extract" && constantIn(call.Args[0]).GetSval().GetSval() == "epoch":
		return b.trend(e.Args[1])
	}
	return algebra.NoTrend
}
