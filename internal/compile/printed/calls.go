package printed

import (
	"regexp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/query"
)

// Functions lists those of a database by kind, each as "schema.name".
type Functions struct {
	Aggregates, Sets, Volatile []string
	// Readers are the user's functions that look at the session's role or settings.
	Readers []string
}

var sessionFunction = regexp.MustCompile(`^(current_setting|pg_has_role|has_\w+_privilege|row_security_active|current_user|session_user|system_user)$`)

// ReadsSession reports whether n itself is a call whose value depends on the session's role or settings.
func (f Functions) ReadsSession(n *pg.Node) bool {
	if call := n.GetFuncCall(); call != nil {
		return sessionFunction.MatchString(query.Builtin(call.Funcname)) || Calls(n, f.Readers)
	}
	return slices.Contains([]pg.SQLValueFunctionOp{
		pg.SQLValueFunctionOp_SVFOP_CURRENT_ROLE, pg.SQLValueFunctionOp_SVFOP_CURRENT_USER, pg.SQLValueFunctionOp_SVFOP_USER, pg.SQLValueFunctionOp_SVFOP_SESSION_USER,
	}, n.GetSqlvalueFunction().GetOp())
}

// Calls reports whether n is a call of one of some functions.
func Calls(n *pg.Node, functions []string) bool {
	return n.GetFuncCall() != nil && slices.Contains(functions, query.Qualified(n.GetFuncCall().Funcname))
}

// IsWindow reports whether n is a call with OVER.
func IsWindow(n *pg.Node) bool { return window(n) != nil }

// IsAggregate reports whether n is a call that belongs to a GROUP BY.
func (f Functions) IsAggregate(n *pg.Node) bool {
	if call := n.GetFuncCall(); call != nil {
		return call.Over == nil && slices.Contains(f.Aggregates, query.Qualified(call.Funcname))
	}
	return (n.GetJsonArrayAgg() != nil || n.GetJsonObjectAgg() != nil) && window(n) == nil
}

// Outputs returns all that a SELECT computes after any grouping.
func Outputs(q *pg.SelectStmt) *pg.List {
	return query.List(slices.Concat(q.TargetList, q.SortClause, q.DistinctClause, q.WindowClause, Conjuncts(q.HavingClause))...)
}

func outputsHave(q *pg.SelectStmt, test func(*pg.Node) bool) (found bool) {
	VisitOwn(Outputs(q), func(n *pg.Node) bool {
		found = found || test(n)
		return !found
	})
	return found
}

// IsGrouped reports whether a SELECT makes groups.
func (f Functions) IsGrouped(q *pg.SelectStmt) bool {
	return len(q.GroupClause) > 0 || q.HavingClause != nil || outputsHave(q, f.IsAggregate)
}

// MakesSets reports whether a SELECT has a set function among its outputs.
func (f Functions) MakesSets(q *pg.SelectStmt) bool {
	return outputsHave(q, func(n *pg.Node) bool { return Calls(n, f.Sets) })
}

// GroupKeys returns the expressions of a GROUP BY, and whether they are in grouping sets.
func GroupKeys(q *pg.SelectStmt) (keys []*pg.Node, inSets bool) {
	query.Visit(query.List(q.GroupClause...), func(n *pg.Node) bool {
		inSets = inSets || n.GetGroupingSet() != nil
		isKey := n.GetGroupingSet() == nil && n.GetRowExpr().GetRowFormat() != pg.CoercionForm_COERCE_IMPLICIT_CAST
		if isKey {
			keys = append(keys, n)
		}
		return !isKey
	})
	return keys, inSets
}

func window(n *pg.Node) *pg.WindowDef {
	for _, over := range []*pg.WindowDef{n.GetFuncCall().GetOver(), n.GetJsonArrayAgg().GetConstructor().GetOver(), n.GetJsonObjectAgg().GetConstructor().GetOver()} {
		if over != nil {
			return over
		}
	}
	return nil
}

// Windows returns those windows of a SELECT that do not take their PARTITION BY from another.
func Windows(q *pg.SelectStmt) (windows []*pg.WindowDef) {
	VisitOwn(Outputs(q), func(n *pg.Node) bool {
		if named := n.GetWindowDef(); named != nil && named.Refname == "" {
			windows = append(windows, named)
		} else if over := window(n); over != nil && over.Name == "" && over.Refname == "" {
			windows = append(windows, over)
		}
		return true
	})
	return windows
}
