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
	// Captured lists what triggers have to capture. Those are the plan's inputs, unless it runs the query.
	Captured   []plan.Input
	Statistics store.Statistics
	Frozen     store.Frozen

	Types []store.ColumnType
	// OverFreshRows is the query with each summary replaced by its fresh rows, or empty if it reads none.
	OverFreshRows string
	// FaultsAreFatal is set if a compiler bug should be an error instead of a slower plan.
	FaultsAreFatal bool
	// Keyed is nil if the summary has no key.
	Keyed *Keyed

	recurses bool
	divides  []string // the names of the possible keys
	root     algebra.Node
	out      algebra.Cols
	view     *algebra.Scan // the definition's view as a source
}

type inspector struct {
	ctx        context.Context
	conn       *database.Conn
	relations  map[string]*query.Relation
	types      map[typeKey]algebra.Type
	watched    []store.Watched
	remote     bool
	statistics store.Statistics

	faults         []string
	faultsAreFatal bool
}

func newInspector(ctx context.Context, conn *database.Conn, statistics store.Statistics) *inspector {
	return &inspector{
		ctx: ctx, conn: conn, relations: map[string]*query.Relation{}, types: map[typeKey]algebra.Type{}, watched: []store.Watched{},
		statistics: statistics,
	}
}

func (in *inspector) watch(class string, id uint32) { in.watchNamesakes(class, id, "") }

// watchNamesakes is for what is looked up by name whenever it is used, along a search path.
func (in *inspector) watchNamesakes(class string, id uint32, path string) {
	if w := (store.Watched{Class: class, ID: id, Path: path}); !slices.Contains(in.watched, w) {
		in.watched = append(in.watched, w)
	}
}

// Compile turns a definition into a plan. The caller holds a transaction, whose settings it changes.
func Compile(ctx context.Context, conn *database.Conn, d store.Definition, build int64) (*Compiled, error) {
	return Recompile(ctx, conn, d, build, store.Statistics{})
}

// Recompile is Compile with the statistics of an earlier compilation, so that it makes the same choices.
func Recompile(ctx context.Context, conn *database.Conn, d store.Definition, build int64, statistics store.Statistics) (*Compiled, error) {
	c := &Compiled{Definition: d, RunsWith: maps.Clone(d.Settings), Statistics: statistics, Watch: []store.Watched{}}
	// With pg_temp last, a temporary object cannot shadow anything.
	c.RunsWith["search_path"] = strings.TrimPrefix(d.Settings["search_path"]+", pg_temp", ", ")
	if d.Strategy != store.Recompute {
		c.RunsWith["row_security"] = "off" // a policy that applies then raises an error
	}
	in := newInspector(ctx, conn, statistics)
	// Its catalog queries take longer to plan than to run.
	err := conn.QueryRow(ctx, `SELECT pg_catalog.set_config('plan_cache_mode', 'force_generic_plan', true),
		COALESCE(pg_catalog.current_setting('summaryctl.fail_on_compiler_fault', true) = 'on', false)`).Scan(nil, &c.FaultsAreFatal)
	if in.faultsAreFatal = c.FaultsAreFatal; err == nil {
		err = in.readColumns(c)
	}
	if err == nil && d.Strategy == store.Recompute {
		c.Tick = cmp.Or(c.Every, 5*time.Minute)
		err = c.RunQuery(build, fmt.Sprintf("Run the query every %s and write the difference", c.Tick))
	} else if err == nil {
		err = in.incremental(c, build)
	}
	if err != nil {
		return nil, err
	}
	return c, conn.Do(ctx, "SET LOCAL plan_cache_mode TO DEFAULT")
}

// readColumns finds the columns of the summary's table, and then sets the summary's settings.
func (in *inspector) readColumns(c *Compiled) (err error) {
	if err := in.conn.Do(in.ctx, "SET LOCAL search_path = pg_catalog, pg_temp"); err != nil {
		return err
	}
	if c.Columns, err = store.Columns(in.ctx, in.conn, c.View()); err != nil {
		return err
	}
	if len(c.Columns) == 0 {
		return &store.Forbidden{Reason: "the query has no columns; select at least one"}
	}
	if c.Types, err = store.ColumnTypes(in.ctx, in.conn, c.View()); err != nil {
		return err
	}
	if in.remote, c.Frozen, err = store.Placement(in.ctx, in.conn, c.ID); err != nil {
		return err
	}
	if err := in.conn.Do(in.ctx, store.UseSettings, c.RunsWith); err != nil {
		return err
	}
	fields, err := in.Describe("TABLE " + c.View())
	c.view = &algebra.Scan{Table: algebra.Table{Name: c.View()}}
	builder := algebra.NewBuilder("c", nil)
	for i, field := range fields {
		c.view.Out, c.view.Numbers = append(c.view.Out, builder.NewCol(field.Name, field.Type)), append(c.view.Numbers, int16(i+1))
	}
	return err
}

// unfrozen filters out the frozen rows, which a plan does not maintain.
func (c *Compiled) unfrozen(root algebra.Node, out algebra.Cols) algebra.Node {
	at := slices.IndexFunc(c.Columns, func(column store.Column) bool { return column.Name == c.Frozen.Column })
	if at < 0 {
		return root
	}
	const hole = "\x00"
	cond := &algebra.Expr{Parts: strings.Split(c.Frozen.Outside(hole), hole)}
	cond.Args = slices.Repeat([]*algebra.Expr{out[at].Expr()}, len(cond.Parts)-1)
	return algebra.Where(root, []*algebra.Expr{cond})
}

// Renumber gives the plan the tables of another build.
func (c *Compiled) Renumber(build int64) error {
	var p *plan.Plan
	if err := algebra.Try(func() { p = plan.Compile(c.root, c.out, build) }); err != nil {
		return err
	}
	if old := c.Plan; old != nil {
		p.Maintenance, p.Notes, p.Ambiguities, p.Faults, p.Tree = old.Maintenance, old.Notes, old.Ambiguities, old.Faults, old.Tree
		p.PossibleKeys = old.PossibleKeys
	}
	p.Key = c.KeyPlace
	for i, column := range c.Types {
		p.Domains[i] = column.Domain
	}
	if c.Plan, p.Query = p, c.Query; c.RunsQuery() {
		p.Steps = nil
	}
	return nil
}

// RunQuery replaces the plan by one that keeps no state, and copies the definition's view.
func (c *Compiled) RunQuery(build int64, how string) error {
	c.root, c.out = c.unfrozen(c.view, c.view.Out), c.view.Out
	c.Plan = &plan.Plan{Maintenance: plan.Full, Tree: &plan.Operator{Name: how, Maintenance: plan.Full}, PossibleKeys: c.divides}
	return c.Renumber(build)
}

// RunsQuery reports whether the plan is that of RunQuery.
func (c *Compiled) RunsQuery() bool { return c.out[0] == c.view.Out[0] }

func (in *inspector) incremental(c *Compiled, build int64) error {
	err := in.bind(c.Definition, func(bound *query.Query) (err error) {
		if err := c.findKeys(bound); err != nil {
			return err
		}
		if c.root, err = optimizer.Optimize(c.unfrozen(bound.Root, bound.Out), bound.Out, bound.Builder, optimizer.Rules(bound.Out, bound.Builder)); err != nil {
			return err
		}
		c.out, c.Plan = bound.Out, nil
		if err := c.Renumber(build); err != nil {
			return err
		}
		if c.Keyed != nil {
			if err := algebra.Try(func() { c.Keyed.checkState(c.root, c.out[c.KeyPlace-1], bound.Builder) }); err != nil {
				return err
			}
		}
		c.Plan.Ambiguities, c.Plan.PossibleKeys = bound.Ambiguities, c.divides
		if slices.ContainsFunc(c.Plan.Inputs, func(in plan.Input) bool { return in.Table.Summary != 0 }) {
			c.OverFreshRows, err = bound.Rewritten(store.FreshRows, nil)
		}
		return err
	})
	if tooWide, ok := errors.AsType[*plan.TooWide](err); ok {
		return &query.Unsupported{Reason: tooWide.Error()}
	} else if err != nil {
		return err
	}
	switch c.Captured, c.Plan.Faults = c.Plan.Inputs, in.faults; {
	case c.Plan.WholeTick:
		c.Tick = cmp.Or(c.Every, time.Minute)
	case c.Plan.Clock:
		c.Tick = cmp.Or(c.Every, time.Second)
	}
	c.Watch, err = store.ToWatch(in.ctx, in.conn, c.View(), in.watched)
	return err
}
