// Package inspect compiles a definition. It is the only part of the compiler that reads the database.
package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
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
	var root algebra.Node
	err := in.bind(c.Definition, func(bound *query.Query) (err error) {
		if root, err = optimizer.Optimize(bound.Root, bound.Out, bound.Builder); err != nil {
			return err
		}
		return algebra.Try(func() { c.Plan = plan.Compile(root, bound.Out, build) })
	})
	if err != nil {
		return err
	}
	switch {
	case c.Plan.WholeTick:
		c.Tick = cmp.Or(c.Every, time.Minute)
	case c.Plan.Clock != "":
		c.Tick = cmp.Or(c.Every, time.Second)
	}
	return in.watchTypes(c, root)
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
