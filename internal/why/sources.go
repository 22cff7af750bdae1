package why

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/compile/lineage"
	"github.com/summaryctl/summaryctl/internal/compile/printed"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// throughSummaries gives each summary its query, as if it were a view.
type throughSummaries struct {
	printed.Catalog
	queries map[uint32]string
}

func (c throughSummaries) Relation(name *pg.RangeVar) *printed.Relation {
	r := *c.Catalog.Relation(name)
	if text, ok := c.queries[r.OID]; ok {
		r.Text = text
	}
	return &r
}

func sameSettings(a, b map[string]string) bool {
	a, b = maps.Clone(a), maps.Clone(b)
	a["search_path"], b["search_path"] = "", ""
	return maps.Equal(a, b)
}

// trace lists the rows of each source.
func (a *Answer) trace(ctx context.Context, conn *database.Conn, origins []store.Origin, conditions []lineage.Condition, limit int) error {
	top := origins[0]
	if top.Query == "" {
		return fmt.Errorf("%s is broken, since something that its query reads was dropped; summaryctl status says more", top.Name)
	}
	catalog := throughSummaries{inspect.NewCatalog(ctx, conn, top.Settings["search_path"]), map[uint32]string{}}
	for _, o := range origins[1:] {
		if !sameSettings(o.Settings, top.Settings) {
			a.note("%s was defined under other settings, such as another time zone, so its own rows are listed; ask why of those", o.Name)
			o.Query = ""
		}
		for _, relation := range o.Relations {
			catalog.queries[relation] = o.Query
		}
	}
	found, err := lineage.Follow(catalog, top.Query, conditions)
	if err == nil {
		err = algebra.Try(func() { found.Sources = withFunctions(catalog, origins, found.Sources) })
	}
	if err != nil {
		return err
	}
	a.Sources = []Rows{}
	for _, source := range found.Sources {
		if err := a.addSource(ctx, conn, source, limit); err != nil {
			return err
		}
	}
	if len(found.Excluders) > 0 {
		a.note("the rows of %s only leave others out, so none is listed", strings.Join(found.Excluders, " and "))
	}
	zone, err := database.Value[string](ctx, conn, "SELECT reset_val FROM pg_catalog.pg_settings WHERE name = 'TimeZone'")
	if own := top.Settings["TimeZone"]; zone != own {
		a.note("the summary has the time zone %s; SET that before you run these statements", own)
	}
	return err
}

// withFunctions adds the tables that functions read, of whose rows the query's text says nothing.
func withFunctions(catalog printed.Catalog, origins []store.Origin, sources []*lineage.Source) []*lineage.Source {
	for _, o := range origins {
		for _, name := range o.InFunctions {
			table := catalog.Relation(&pg.RangeVar{Schemaname: name[0], Relname: name[1]})
			sources = slices.DeleteFunc(sources, func(s *lineage.Source) bool { return s.OID == table.OID })
			sources = append(sources, &lineage.Source{Relation: table, Whole: "a function reads it"})
		}
	}
	return sources
}

func (a *Answer) addSource(ctx context.Context, conn *database.Conn, source *lineage.Source, limit int) error {
	if err := conn.Do(ctx, "SAVEPOINT source"); err != nil {
		return err
	}
	rows, err := list(ctx, conn, source.Name, source.SQL(), limit)
	if inspect.IsRejected(err) || database.InClass(err, pgerrcode.IsDataException, pgerrcode.IsCardinalityViolation, pgerrcode.IsPLpgSQLError) {
		source.Whole = "the query fails (" + database.Reason(err) + ")"
		if err = conn.Do(ctx, "ROLLBACK TO source"); err == nil {
			rows, err = list(ctx, conn, source.Name, source.SQL(), limit)
		}
	}
	if err != nil {
		return err
	}
	switch rows.Exact = source.Whole == "" && !source.Partitions; {
	case source.Whole != "":
		a.note("cannot narrow %s, because %s; all its rows are listed", source.Name, source.Whole)
	case source.Partitions:
		a.note("cannot narrow %s to a window's frame; all rows of the window's partition are listed", source.Name)
	}
	a.Sources = append(a.Sources, rows)
	hidden, err := database.Value[bool](ctx, conn, "SELECT pg_catalog.row_security_active($1::pg_catalog.oid)", source.OID)
	if hidden {
		a.note("the policies of %s apply to you, so the summary may have been made from rows that you do not see", source.Name)
	}
	return err
}
