// Package inspect compiles a definition. It is the only part of the compiler that reads the database.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/optimizer"
	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Compiled is a definition ready to be built.
type Compiled struct {
	store.Definition
	Plan     *plan.Plan
	Columns  []store.Column
	Watch    []store.Watched
	RunsWith map[string]string // the settings of the plan's statements
	Tick     time.Duration
}

type inspector struct {
	ctx         context.Context
	conn        *database.Conn
	relations   map[string]*query.Relation
	types       map[typeKey]algebra.Type
	customParts map[string][]uint32 // by type name, the user's types in it
	unsendable  map[string]bool
	collatable  map[uint32]bool
	checked     map[uint32]bool
	watched     []store.Watched
}

func (in *inspector) watch(class string, id uint32) {
	if w := (store.Watched{Class: class, ID: id}); !slices.Contains(in.watched, w) {
		in.watched = append(in.watched, w)
	}
}

// Compile turns a definition into a plan. The caller holds a transaction, whose settings it changes.
func Compile(ctx context.Context, conn *database.Conn, d store.Definition, build int64) (*Compiled, error) {
	c := &Compiled{Definition: d, RunsWith: maps.Clone(d.Settings)}
	c.RunsWith["search_path"] = "pg_catalog, pg_temp"
	if d.Strategy != store.Recompute {
		c.RunsWith["row_security"] = "off" // a policy that applies then raises an error
	}
	if err := conn.Do(ctx, store.UseSettings, c.RunsWith); err != nil {
		return nil, err
	}
	in := &inspector{
		ctx: ctx, conn: conn, relations: map[string]*query.Relation{}, types: map[typeKey]algebra.Type{}, watched: []store.Watched{},
		customParts: map[string][]uint32{}, unsendable: map[string]bool{}, collatable: map[uint32]bool{}, checked: map[uint32]bool{},
	}
	var err error
	if c.Columns, err = store.Columns(ctx, conn, d.View()); err != nil {
		return nil, err
	}
	if len(c.Columns) == 0 {
		return nil, &store.Forbidden{Reason: "the query has no columns; select at least one"}
	}
	if d.Strategy == store.Recompute {
		err = in.recompute(c, build)
	} else {
		err = in.incremental(c, build)
	}
	if err != nil {
		return nil, err
	}
	if d.Strategy == store.Recompute || slices.ContainsFunc(in.watched, func(w store.Watched) bool { return w.Class == "pg_proc" || w.Class == "pg_operator" }) {
		// The user's functions may rely on it, and pg_get_viewdef cannot always qualify an operator.
		c.RunsWith["search_path"] = d.Settings["search_path"]
	}
	c.Watch = in.watched
	return c, nil
}

// recompute plans a summary as a copy of its view, which nothing captures.
func (in *inspector) recompute(c *Compiled, build int64) error {
	fields, err := in.Describe("TABLE " + c.View())
	if err != nil {
		return err
	}
	scan := &algebra.Scan{Table: algebra.Table{Name: c.View()}}
	builder := algebra.NewBuilder("c", nil)
	for i, field := range fields {
		scan.Out, scan.Numbers = append(scan.Out, builder.NewCol(field.Name, field.Type)), append(scan.Numbers, int16(i+1))
	}
	c.Tick = cmp.Or(c.Every, 5*time.Minute)
	c.Plan = plan.Compile(scan, scan.Out, build)
	c.Plan.Maintenance, c.Plan.Steps, c.Plan.Changes = plan.Full, nil, ""
	c.Plan.Tree = &plan.Operator{Name: fmt.Sprintf("Run the query every %s and write the difference", c.Tick), Maintenance: plan.Full}
	return nil
}

func (in *inspector) incremental(c *Compiled, build int64) error {
	definition, err := in.inspectViews(c.View())
	if err != nil {
		return err
	}
	bound, err := query.Bind(definition, in)
	if err != nil {
		return err
	}
	root, err := optimizer.Optimize(bound.Root, bound.Out, bound.Builder)
	if errors.Is(err, optimizer.ErrCorrelatedOpaque) {
		definition.Opaque = err.Error()
		if bound, err = query.Bind(definition, in); err == nil {
			root, err = optimizer.Optimize(bound.Root, bound.Out, bound.Builder)
		}
	}
	if err == nil {
		err = algebra.Try(func() { c.Plan = plan.Compile(root, bound.Out, build) })
	}
	if err != nil {
		return err
	}
	switch {
	case c.Plan.WholeTick:
		c.Tick = cmp.Or(c.Every, time.Minute)
	case c.Plan.Clock != "":
		c.Tick = cmp.Or(c.Every, time.Second)
	}
	for _, table := range bound.RowTypes {
		in.watch("pg_class", table)
	}
	// This raises if row security would hide rows from the query that triggers would still see.
	if err := in.conn.Do(in.ctx, "EXPLAIN SELECT FROM "+c.View()); err != nil {
		if database.HasCode(err, "42501") {
			err = &query.Unsupported{Reason: strings.SplitN(database.Explain(err), "\n", 2)[0] + " (the role has to see every row that triggers see)"}
		}
		return err
	}
	return in.watchTypes(c, root)
}

// inspectViews checks the functions under a view, and watches what can be replaced under it.
func (in *inspector) inspectViews(view string) (query.Definition, error) {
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

// watchTypes watches the user's types and collations that the plan holds, and refuses those that cannot travel.
func (in *inspector) watchTypes(c *Compiled, root algebra.Node) error {
	var types []uint32
	var collations []string
	var unsendable *algebra.Col
	algebra.Walk(root, func(n algebra.Node) {
		for _, col := range n.Cols() {
			types, collations = append(types, in.customParts[col.Type.Name]...), append(collations, col.Type.Collation)
			if in.unsendable[col.Type.Name] {
				unsendable = col
			}
		}
	})
	if unsendable != nil {
		return &query.Unsupported{Reason: fmt.Sprintf("%s has the type %s, which has no binary form to travel in", unsendable.Label, unsendable.Type.Name)}
	}
	found, err := database.Structs[store.Watched](in.ctx, in.conn, `SELECT 'pg_type', oid FROM pg_type WHERE oid = ANY ($1)
		UNION SELECT 'pg_class', typrelid FROM pg_type WHERE oid = ANY ($1) AND typrelid <> 0
		UNION SELECT 'pg_collation', to_regcollation(name)::oid FROM unnest($2::text[]) name WHERE CASE WHEN name <> '' THEN to_regcollation(name)::oid >= 16384 END
		UNION SELECT 'pg_type', atttypid FROM pg_attribute WHERE attrelid = $3::text::regclass AND attnum > 0 AND atttypid >= 16384`, types, collations, c.View())
	for _, w := range found {
		in.watch(w.Class, w.ID)
	}
	return err
}
