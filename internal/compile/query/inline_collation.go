package query

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// A call has one collation, which PostgreSQL derives from its arguments. Each parameter has it inside the function, and
// so has a scalar result, whatever the body reads. An inlined call has PostgreSQL derive it in the same way, from the
// branches of a CASE that never run. Only in a body that was parsed before any call does a parameter keep its type's.

// inlinedCall is one call of a function that becomes part of the query.
type inlinedCall struct {
	*Function
	body     *pg.SelectStmt
	collates bool    // the query has collations other than the default
	carriers []Param // the parameters that have a collation
	explicit string  // the collation that a COLLATE among the arguments gives
}

func (b *binder) inlinedCall(f *Function, call *pg.FuncCall) inlinedCall {
	c := inlinedCall{Function: f, body: b.bodyOf(f.Body), collates: b.definition.Collations}
	for i, p := range f.Params {
		if p.Collation == "" || !c.collates {
			continue
		}
		c.carriers = append(c.carriers, p)
		arg := call.Args[i]
		for arg.GetTypeCast() != nil {
			arg = arg.GetTypeCast().Arg
		}
		if arg.GetCollateClause() != nil {
			c.explicit = collationName(arg.GetCollateClause())
		}
	}
	if len(c.carriers) == 0 || len(c.carriers) == 1 && !f.Parsed {
		return c
	}
	visitOwn(c.body, func(n *pg.Node) bool {
		if target := n.GetResTarget(); target != nil && target.Val.GetColumnRef() != nil {
			target.Name = TargetName(target) // or it would be named after what replaces it
		}
		path := Names(n.GetColumnRef().GetFields())
		at := slices.IndexFunc(c.carriers, func(p Param) bool { return slices.Equal(path, []string{CallAlias, p.Name}) })
		if at >= 0 && f.Parsed {
			n.Node = ValueTemplate(implicitly(CallAlias+"."+Quote(path[1]), c.carriers[at].Collation)).Node
		} else if at >= 0 {
			n.Node = ValueTemplate(c.inCallsCollation(CallAlias+"."+Quote(path[1]), c.carriers[at].Type)).Node
		}
		return at < 0
	})
	return c
}

func collationName(clause *pg.CollateClause) string {
	var parts []string
	for _, name := range Names(clause.GetCollname()) {
		parts = append(parts, Quote(name))
	}
	return strings.Join(parts, ".")
}

// implicitly gives a value an implicit collation, like a column's.
func implicitly(value, collation string) string {
	return "(SELECT (" + value + ") COLLATE " + collation + ")"
}

func (c inlinedCall) inCallsCollation(value, typeName string) string {
	if c.explicit != "" {
		return implicitly(value, c.explicit)
	}
	sql := "CASE"
	for _, p := range c.carriers {
		sql += " WHEN false THEN " + CallAlias + "." + Quote(p.Name) + "::text::" + typeName
	}
	return sql + " ELSE " + value + " END"
}

// followsArguments reports whether the result takes its collation from the arguments.
func (c inlinedCall) followsArguments() bool {
	return c.Whole && len(c.Fields) == 0 && c.Collations[0] != "" && len(c.carriers) > 0
}

// column returns a column of the body in the type and the collation in which the call gives it.
func (c inlinedCall) column(i int, value string) string {
	value += castTo(c.Casts[i])
	switch {
	case !c.collates || c.Collations[i] == "":
		return value
	case c.followsArguments():
		return c.inCallsCollation(implicitly(value, `"default"`), c.Result)
	}
	return implicitly(value, c.Collations[i])
}
