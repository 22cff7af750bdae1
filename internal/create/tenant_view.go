package create

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/compile/lift"
	"github.com/summaryctl/summaryctl/internal/compile/printed"
	"github.com/summaryctl/summaryctl/internal/compile/tenant"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// tenantView is a plain view that gives each reader one key of a summary.
type tenantView struct {
	store.TenantView
	original store.Original
	table    TableName
	request  Definition
	plan     *Plan
}

// forTenants is the second try at a view that cannot become a summary itself. It returns the first refusal, and adds its own.
func (c Creator) forTenants(ctx context.Context, view adoption, d Definition, refusal error, rehearse bool) (*Plan, error) {
	if !view.Plain || view.refusal != nil || d.Strategy == store.Recompute || database.IsTransient(refusal) {
		return nil, refusal
	}
	t, err := c.rehearseTenantView(ctx, view, d)
	switch sameForAll := errors.Is(err, tenant.ErrSameForAll); {
	case database.IsTransient(err):
		return nil, err
	case t.original.Summary != 0 && (err == nil || sameForAll) && !rehearse:
		// Until the new summary is built the view runs its own query, which is right under any policies.
		if err := c.dropUnder(ctx, t.original.Summary); err != nil {
			return nil, err
		}
		return c.Adopt(ctx, d)
	case t.original.Summary != 0 && err != nil:
		return nil, client.Errorf(client.Refused, "%s cannot be adopted again as it is: %s; summaryctl drop %[1]s makes it a plain view", view.Name, database.Explain(err))
	case sameForAll || err != nil && database.Explain(err) == database.Explain(refusal):
		return nil, refusal
	case err != nil:
		return nil, client.Errorf(client.Refused, "%s\nNor can one summary serve all its readers: %s", database.Explain(refusal), database.Explain(err))
	case rehearse:
		return t.plan, nil
	}
	plan, err := c.Fulfil(ctx, Request{Definition: t.request, Finish: func(ctx context.Context, conn *database.Conn) error {
		return conn.Exclusively(ctx, c.Waiting(view.Name, "its readers"), func() error { return t.write(ctx, conn) })
	}})
	if err == nil {
		plan.Remarks = t.plan.Remarks
	}
	return plan, err
}

func (t *tenantView) write(ctx context.Context, conn *database.Conn) error {
	summary, err := store.FindExactly(ctx, conn, t.table.Schema, t.table.Table)
	if err != nil {
		return err
	}
	if now, err := store.OriginalOf(ctx, conn, t.View); err != nil || now != t.original {
		return cmp.Or(err, client.Errorf(client.Refused, "the view was changed meanwhile; adopt it again"))
	}
	return store.WriteTenantView(ctx, conn, summary.ID, t.TenantView)
}

// dropUnder leaves the capture in place, for the summary that follows.
func (c Creator) dropUnder(ctx context.Context, id int32) error {
	return c.Session(ctx, func(conn *database.Conn) error {
		summary, err := store.Load(ctx, conn, id)
		if err != nil {
			return err
		}
		return client.LockAll(ctx, conn, []store.Summary{summary}, func() error {
			return conn.WithLockRetry(ctx, c.Waiting(summary.Name, "its readers"), func() error { return store.RemoveSummary(ctx, conn, id, false) })
		})
	})
}

func (c Creator) rehearseTenantView(ctx context.Context, view adoption, d Definition) (*tenantView, error) {
	t := &tenantView{TenantView: store.TenantView{View: view.OID, FromTable: d.FromTable}}
	return t, c.withTrialSummary(ctx, c.Waiting(view.Name, "a lock on a source"), func(conn *database.Conn, id int32) error {
		division, err := t.divide(ctx, conn, view)
		if err != nil {
			return err
		}
		if t.table, err = t.freeName(ctx, conn, view); err != nil {
			return err
		}
		t.request = Definition{Name: t.table.String(), Query: division.Summary.SQL(), Strategy: d.Strategy, Every: d.Every, FreshView: d.FreshView, Feed: d.Feed}
		if err := t.request.Check(); err != nil {
			return err
		}
		return t.compile(ctx, conn, id, view, division, d.Key)
	})
}

func (t *tenantView) divide(ctx context.Context, conn *database.Conn, view adoption) (_ *tenant.Division, err error) {
	if t.original, err = store.OriginalOf(ctx, conn, view.OID); err != nil {
		return nil, err
	}
	catalog := inspect.NewCatalog(ctx, conn, store.UserPath(conn))
	var was printed.Relation
	if err := algebra.Try(func() { was = *catalog.Relation(&pg.RangeVar{Schemaname: view.Schema, Relname: view.Table}) }); err != nil {
		return nil, err
	}
	was.Text, was.Invoker = t.original.Text, t.original.Invoker
	return tenant.Divide(catalog, &was)
}

// freeName names the summary after the view. The one under the view now is about to go.
func (t *tenantView) freeName(ctx context.Context, conn *database.Conn, view adoption) (TableName, error) {
	for i := 1; ; i++ {
		name := TableName{view.Schema, strings.TrimSuffix(fmt.Sprintf("%s_all_%d", lift.Word(view.Table), i), "_1")}
		occupant, err := store.FindOccupant(ctx, conn, name.Schema, name.Table)
		if err != nil || occupant.OID == 0 {
			return name, err
		}
		if present, err := store.FindExactly(ctx, conn, name.Schema, name.Table); err != nil || present != nil && present.ID == t.original.Summary {
			return name, err
		}
	}
}

// compile checks the summary's query, and picks its key.
func (t *tenantView) compile(ctx context.Context, conn *database.Conn, id int32, view adoption, division *tenant.Division, wanted *string) error {
	compiled, err := define(ctx, conn, id, Definition{Query: t.request.Query, Strategy: t.request.Strategy, Every: t.request.Every})
	if err != nil {
		return err
	}
	var sources []uint32
	for _, source := range division.Sources {
		sources = append(sources, source.Relation)
	}
	if obstacle, err := store.TenantObstacle(ctx, conn, view.OID, compiled.ID, sources); err != nil || obstacle != "" {
		return cmp.Or(err, errors.New(obstacle))
	}
	keys := division.Read.Keys
	at := slices.IndexFunc(keys, func(k lift.Key) bool {
		return slices.Contains(compiled.Plan.PossibleKeys, k.Column) && (wanted == nil || *wanted == k.Column)
	})
	if at < 0 && wanted != nil {
		return fmt.Errorf("%s is not what it compares with the reader; leave out the key", *wanted)
	} else if at < 0 {
		return fmt.Errorf("it compares %s with %s, and does not divide by that; make a summary under another name, and give it a policy", keys[0].Column, keys[0].Value)
	}
	t.request.Key = &keys[at].Column
	t.Read, t.Value, t.Usual, t.Sources = division.Read.SQL("", store.TenantRows), keys[at].Value, division.Usual, division.Sources
	occupant, err := store.FindOccupant(ctx, conn, t.table.Schema, t.table.Table)
	t.plan = describePlan(occupant.Name, compiled.Plan, compiled.Tick)
	t.plan.Remarks = []string{fmt.Sprintf("%s stays a view, and gives each reader the %s rows of %s whose key %s equals %s", view.Name,
		map[bool]string{false: "fresh", true: "stored"}[t.FromTable], occupant.Name, keys[at].Column, t.Value),
		"that summary is " + strings.ReplaceAll(t.request.Query, "\n", " ")}
	if t.original.Invoker && t.Usual != tenant.Everybody {
		t.plan.Remarks = append(t.plan.Remarks, fmt.Sprintf("it has the policies of role %s, and readers with others run the view's own query", t.Usual))
	}
	return err
}
