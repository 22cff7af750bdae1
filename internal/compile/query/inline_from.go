package query

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
)

func callsOf(item *pg.RangeFunction) (calls []*pg.Node) {
	for _, function := range item.GetFunctions() {
		calls = append(calls, function.GetList().Items[0])
	}
	return calls
}

// inlineFrom returns what replaces a call in FROM.
func (b *binder) inlineFrom(f *Function, call *pg.FuncCall, item *pg.RangeFunction) *pg.Node {
	alias := item.Alias
	if definitions := slices.Concat(item.Coldeflist, item.Functions[0].GetList().Items[1].GetList().GetItems()); len(definitions) > 0 {
		f, alias = f.withColumns(definitions, alias)
	}
	c := b.inlinedCall(f, call)
	values, from := c.columns()
	if row := values[0]; f.Whole && len(f.Fields) > 0 {
		values = nil
		for _, name := range f.Fields {
			values = append(values, "("+row+")."+Quote(name))
		}
	}
	var own, shown []string
	show := func() {
		own = append(own, "n"+strconv.Itoa(len(own)))
		shown = append(shown, "r."+own[len(own)-1])
	}
	for range values {
		show()
	}
	rows := f.rows(values, from)
	if !f.Set {
		rows = "SELECT " + strings.Join(shown, ", ") + " FROM (SELECT) one LEFT JOIN (" + rows + ") r" + nameList(own) + " ON true"
	}
	if item.Ordinality {
		rows = "SELECT " + strings.Join(shown, ", ") + ", row_number() OVER () FROM (" + rows + ") r" + nameList(own)
		show()
	}
	replacement := Template("SELECT FROM LATERAL (SELECT "+strings.Join(shown, ", ")+" FROM "+f.paramRow()+", LATERAL ("+rows+") r"+nameList(own)+") x",
		SelectNode(c.body), SelectNode(PlainSelect(call.Args))).FromClause[0]
	replacement.GetRangeSubselect().Alias = alias
	return replacement
}

// withColumns returns a function that returns records as a call with a column definition list sees it, and that call's alias.
func (f *Function) withColumns(definitions []*pg.Node, alias *pg.Alias) (*Function, *pg.Alias) {
	if len(definitions) != len(f.Casts) {
		refuse("%s() reads tables or the clock, and does not select the %d columns that its call lists", f.Name, len(definitions))
	}
	defined, named := *f, &pg.Alias{Aliasname: alias.Aliasname, Colnames: alias.Colnames}
	defined.Casts, defined.Collations = nil, slices.Clone(f.Collations)
	for i, n := range definitions {
		column, cast := n.GetColumnDef(), ValueTemplate("NULL::int")
		cast.GetTypeCast().TypeName = column.TypeName
		defined.Casts = append(defined.Casts, strings.TrimPrefix(Deparse(SelectNode(PlainSelect([]*pg.Node{cast}))), "SELECT NULL::"))
		defined.Collations[i] = cmp.Or(collationName(column.CollClause), f.Collations[i])
		if len(alias.Colnames) == 0 {
			named.Colnames = append(named.Colnames, pg.MakeStrNode(column.Colname))
		}
	}
	return &defined, named
}

// joinByPlace returns a FROM item that does what ROWS FROM does for several functions, with each in an item of its own.
// Known lists the numbers of columns of the functions in every ROWS FROM of the statement.
func (b *binder) joinByPlace(item *pg.RangeFunction, known [][]int) *pg.Node {
	total := len(item.Alias.Colnames)
	if item.Ordinality {
		total--
	}
	known = slices.DeleteFunc(slices.Clone(known), func(counts []int) bool {
		sum := 0
		for _, count := range counts {
			sum += count
		}
		return len(counts) != len(item.Functions) || sum != total
	})
	if len(slices.CompactFunc(known, slices.Equal)) != 1 {
		refuse("a function that reads tables or the clock is in a ROWS FROM that cannot be distinguished from another (add a column to one of them)")
	}
	var shown, places []string
	var from string
	for i, count := range known[0] {
		alias, columns := b.NewName(), []string{}
		for j := range count {
			columns, shown = append(columns, "n"+strconv.Itoa(j)), append(shown, fmt.Sprintf("%s.n%d", alias, j))
		}
		one := "ROWS FROM (f()) WITH ORDINALITY " + alias + nameList(append(columns, "place"))
		if i > 0 {
			one = fmt.Sprintf(" FULL JOIN %s ON %s.place = COALESCE(%s)", one, alias, strings.Join(places, ", "))
		}
		from, places = from+one, append(places, alias+".place")
	}
	place := "COALESCE(" + strings.Join(places, ", ") + ")"
	if item.Ordinality {
		shown = append(shown, place)
	}
	joined := Template("SELECT FROM LATERAL (SELECT " + strings.Join(shown, ", ") + " FROM " + from + " ORDER BY " + place + ") x").FromClause[0]
	functions := item.Functions
	fromItems(joined.GetRangeSubselect().Subquery.GetSelectStmt(), func(one *pg.Node) {
		one.GetRangeFunction().Functions, functions = functions[:1], functions[1:]
	})
	joined.GetRangeSubselect().Alias = item.Alias
	return joined
}
