package inspect

import (
	"cmp"
	"errors"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/optimizer"
	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// bind turns a definition into operators and hands them to finish. If that finds no plan, it is called once
// more with the query as one recomputed SELECT.
func (in *inspector) bind(d store.Definition, finish func(*query.Query) error) error {
	definition, err := in.readViews(d.View())
	if err != nil {
		return err
	}
	bound, err := query.Bind(definition, in)
	if err != nil {
		return err
	}
	if err = finish(bound); errors.Is(err, optimizer.ErrCorrelatedOpaque) {
		definition.Opaque = err.Error()
		if bound, err = query.Bind(definition, in); err == nil {
			err = finish(bound)
		}
	}
	if err != nil {
		return err
	}
	for _, table := range bound.RowTypes {
		in.watch("pg_class", table)
	}
	// This raises if row security would hide rows from the query that triggers would still see.
	err = in.conn.Do(in.ctx, "EXPLAIN SELECT FROM "+d.View())
	if database.HasCode(err, "42501") {
		err = &query.Unsupported{Reason: strings.SplitN(database.Explain(err), "\n", 2)[0] + " (the role has to see every row that triggers see)"}
	}
	return err
}

// readViews checks the functions under a view, and watches what can be replaced under it.
func (in *inspector) readViews(view string) (query.Definition, error) {
	var d query.Definition
	views, err := database.Structs[struct {
		OID, Rule uint32
		Text      string
	}](in.ctx, in.conn, `SELECT c.oid, r.oid, summaryctl_private.view_text(c.oid) FROM summaryctl_private.relations_under($1::text::regclass) under
		JOIN pg_class c ON c.oid = under AND c.relkind = 'v' JOIN pg_rewrite r ON r.ev_class = c.oid AND r.rulename = '_RETURN'
		ORDER BY c.oid <> $1::text::regclass`, view)
	if err != nil || len(views) == 0 {
		return d, cmp.Or(err, store.ErrGone)
	}
	var ids, rules []uint32
	for _, v := range views {
		ids, rules, d.Views = append(ids, v.OID), append(rules, v.Rule), append(d.Views, v.Text)
	}
	d.SQL = views[0].Text
	for _, rule := range rules[1:] {
		in.watch("pg_rewrite", rule)
	}
	named, err := database.Structs[store.Watched](in.ctx, in.conn, `SELECT refclassid::regclass::text, refobjid FROM pg_depend
		WHERE classid = 'pg_rewrite'::regclass AND objid = ANY ($1) AND refobjid >= 16384 AND refclassid <> 'pg_class'::regclass
		UNION ALL SELECT 'pg_attrdef', a.oid FROM pg_depend d JOIN pg_attrdef a ON a.adrelid = d.refobjid AND a.adnum = d.refobjsubid
		JOIN pg_attribute c ON c.attrelid = a.adrelid AND c.attnum = a.adnum AND c.attgenerated <> ''
		WHERE d.classid = 'pg_rewrite'::regclass AND d.objid = ANY ($1) AND d.refclassid = 'pg_class'::regclass`, rules)
	if err != nil {
		return d, err
	}
	for _, w := range named {
		in.watch(w.Class, w.ID)
	}
	functions, err := database.Structs[function](in.ctx, in.conn, selectFunctions+calledByViews, ids)
	if err != nil {
		return d, err
	}
	for _, f := range functions {
		if f.Aggregate {
			d.Aggregates = append(d.Aggregates, f.Schema+"."+f.Name)
		}
		if f.ReturnsSet {
			d.SetFunctions = append(d.SetFunctions, f.Schema+"."+f.Name)
		}
	}
	return d, in.checkFunctions(functions, "")
}
