package query

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// SQL promises no order between a subquery and what reads it, but PostgreSQL keeps one and people rely on it. So each
// relation carries the keys by which its rows would be sorted, and whatever depends on order adds them to its own.

// The built-in aggregates that have no delta rule, by whether their result shows the order of their input.
var (
	showOrder   = strings.Fields("array_agg string_agg json_agg jsonb_agg json_object_agg xmlagg any_value json_agg_strict jsonb_agg_strict")
	ignoreOrder = strings.Fields(`bit_and bit_or bit_xor corr covar_pop covar_samp range_agg range_intersect_agg regr_avgx regr_avgy
		regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy`)
)

// consumesOrder reports whether something in the query takes rows in an order that it does not itself give.
func (b *binder) consumesOrder(query *pg.SelectStmt) bool {
	return slices.ContainsFunc(Selects(query), func(q *pg.SelectStmt) bool {
		limited := (q.LimitCount != nil || q.LimitOffset != nil) && len(q.SortClause) == 0
		return limited || b.limitsSets(q) || len(q.DistinctClause) > 0 && q.DistinctClause[0].Node != nil && len(q.SortClause) <= len(q.DistinctClause)
	}) || Contains(query, func(n *pg.Node) bool {
		call := n.GetFuncCall()
		_, accumulates := accumulatorRules[Builtin(call.GetFuncname())]
		return n.GetSubLink().GetSubLinkType() == pg.SubLinkType_ARRAY_SUBLINK || jsonConstructor(n) != nil ||
			call.GetOver() != nil && len(call.Over.OrderClause) == 0 ||
			b.isAggregate(call) && !accumulates && len(call.AggOrder) == 0 && !call.AggDistinct
	})
}

// placedKey is a sort key whose column is still a place in a select list.
type placedKey struct {
	algebra.SortKey
	place int
}

// keepsOrder is false for a plain DISTINCT, which has only its output columns to sort by.
func keepsOrder(query *pg.SelectStmt) bool {
	return len(query.DistinctClause) == 0 || query.DistinctClause[0].Node != nil
}

// outputOrder returns the order of a SELECT's rows: its ORDER BY or else its window's, and then that of its input.
func (b *binder) outputOrder(query *pg.SelectStmt, l *selectList, s *scope) []placedKey {
	var order []placedKey
	for _, item := range query.SortClause {
		key := direction(item.GetSortBy())
		if cols, ok := b.sortsInPlaceOf(item.GetSortBy().Node, s); ok {
			for _, col := range cols {
				order = append(order, placedKey{key, l.place(col.Expr())})
			}
			continue
		}
		order = append(order, placedKey{key, b.placeOf(item.GetSortBy().Node, l, s)})
	}
	if !keepsOrder(query) {
		return order
	}
	if window := onlyWindow(query, s); window != nil && len(order) == 0 && b.needsOrder {
		for _, key := range window.PartitionClause {
			order = append(order, placedKey{place: l.place(b.expr(key, s))})
		}
		for _, item := range window.OrderClause {
			order = append(order, placedKey{direction(item.GetSortBy()), l.place(b.expr(item.GetSortBy().Node, s))})
		}
	}
	if !s.grouped {
		for _, key := range s.from.order {
			order = append(order, placedKey{key, l.place(key.Col.Expr())})
		}
	}
	return order
}

// onlyWindow returns the window by which PostgreSQL sorts a SELECT's rows, if just one has keys.
func onlyWindow(query *pg.SelectStmt, s *scope) *pg.WindowDef {
	sorts := map[string]*pg.WindowDef{}
	visitOutputs(query, func(n *pg.Node) bool {
		if over := n.GetFuncCall().GetOver(); over != nil {
			if window := s.window(over); len(window.PartitionClause)+len(window.OrderClause) > 0 {
				keys := PlainSelect(window.PartitionClause)
				keys.SortClause = window.OrderClause
				sorts[Deparse(SelectNode(keys))] = window
			}
		}
		return true
	})
	if len(sorts) != 1 {
		return nil
	}
	return slices.Collect(maps.Values(sorts))[0]
}

func direction(item *pg.SortBy) algebra.SortKey {
	if item.SortbyDir == pg.SortByDir_SORTBY_USING {
		giveUp("ORDER BY with USING")
	}
	return algebra.SortKey{Direction: orderKey(item, nil).Direction}
}

func orderKey(item *pg.SortBy, value *algebra.Expr) algebra.OrderKey {
	key := algebra.OrderKey{Value: value}
	key.Desc = item.SortbyDir == pg.SortByDir_SORTBY_DESC
	key.NullsFirst = item.SortbyNulls == pg.SortByNulls_SORTBY_NULLS_FIRST || key.Desc && item.SortbyNulls != pg.SortByNulls_SORTBY_NULLS_LAST
	if path := Names(item.UseOp); len(path) == 1 {
		key.Using = path[0]
	} else if len(path) == 2 {
		key.Using = "OPERATOR(" + Quote(path[0]) + "." + path[1] + ")"
	}
	return key
}

// distinctKeys drops the keys that cannot decide anything: those on a column of fixed, or on that of an earlier key.
func distinctKeys(order []algebra.SortKey, fixed algebra.Cols) []algebra.SortKey {
	var kept []algebra.SortKey
	for _, key := range order {
		if !fixed.Has(key.Col) {
			kept, fixed = append(kept, key), fixed.Plus(key.Col)
		}
	}
	return kept
}

// inheritOrder appends the order of the FROM clause to an ORDER BY, and returns the scope in which that is bound.
func inheritOrder(own []*pg.Node, s *scope) ([]*pg.Node, *scope) {
	if len(s.from.order) == 0 {
		return own, s
	}
	wider := *s
	wider.from.fields, own = slices.Clone(s.from.fields), slices.Clone(own)
	for _, key := range distinctKeys(s.from.order, nil) {
		wider.from.fields = append(wider.from.fields, field{name: key.Col.Name, col: key.Col})
		own = append(own, Template("SELECT ORDER BY "+key.Col.Name+key.SQL()).SortClause...)
	}
	return own, &wider
}

// number adds a column that counts the rows of a SELECT that stays text, if order matters anywhere.
func (b *binder) number(text **algebra.Expr, out *algebra.Cols) *algebra.Col {
	if !b.needsOrder {
		return nil
	}
	ordinal := b.NewCol("position", algebra.Bigint)
	(*text).Op = algebra.OpRelation
	*text, *out = algebra.SQL("SELECT *, row_number() OVER () FROM %s numbered", *text), out.Plus(ordinal)
	(*text).Risky = true
	return ordinal
}

// appendOrder returns the order of a UNION ALL, branch after branch, and adds the columns for it.
func (b *binder) appendOrder(union *algebra.Union, branches []relation) []algebra.SortKey {
	if !b.needsOrder {
		return nil
	}
	order := []algebra.SortKey{{Col: b.NewCol("branch", algebra.Int)}}
	values := make([][]*algebra.Expr, len(branches))
	for i, branch := range branches {
		values[i] = []*algebra.Expr{algebra.Text(strconv.Itoa(i))}
		// Branches share a column where their keys are alike, so that there are few however many branches.
		for _, key := range branch.order {
			at := len(values[i])
			for at < len(order) && (order[at].Col.Type != key.Col.Type || order[at].SQL() != key.SQL()) {
				values[i], at = append(values[i], algebra.Null(order[at].Col.Type)), at+1
			}
			values[i] = append(values[i], key.Col.Expr())
			if at == len(order) {
				key.Col = b.Copies(algebra.Cols{key.Col})[0]
				order = append(order, key)
			}
		}
	}
	added := algebra.SortCols(order)
	for i, own := range values {
		for _, col := range added[len(own):] {
			own = append(own, algebra.Null(col.Type))
		}
		converted := union.Ins[i].(*algebra.Project)
		converted.Out, converted.Exprs = converted.Out.Plus(b.Copies(added)...), append(converted.Exprs, own...)
		union.From[i] = converted.Out
	}
	union.Out = union.Out.Plus(added...)
	return order
}
