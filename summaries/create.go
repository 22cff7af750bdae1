package summaries

import (
	"context"
	"time"

	"github.com/summaryctl/summaryctl/internal/create"
)

// Definition describes a summary.
type Definition struct {
	// Name is a SQL name, with an optional schema.
	Name string
	// Query is one SELECT.
	Query string
	// Strategy is "auto", which may rebuild when that is quicker than a backlog; "incremental", which never
	// does; or "recompute", which runs the query on a schedule. Empty selects "auto".
	Strategy string
	// Every is how often the clock advances, or the query is recomputed. Zero selects a default.
	Every time.Duration
	// Target names one of Config.Targets. Empty keeps the summary in the source database.
	Target string
	// Replace gives an existing summary this definition, where Create would otherwise fail.
	Replace bool
	// FreshView names a view that always equals the query, including the reader's own uncommitted writes. Its schema defaults
	// to the summary's. Empty creates none, and a replaced summary keeps its existing one.
	FreshView string
	// DropFreshView takes away the fresh view of a replaced summary, if FreshView is empty.
	DropFreshView bool
	// Key names a column by which the query divides, such as a tenant. A bad row then holds only its own key, and a fresh
	// view gets a function that reads one key. Empty declares none, and a replaced summary keeps its own.
	Key string
	// DropKey takes away the key of a replaced summary, if Key is empty.
	DropKey bool
	// Feed gives the summary a feed of its changes, for Watch. If it is false, a replaced summary keeps any that it has.
	Feed bool
	// DropFeed takes away the feed of a replaced summary, if Feed is false.
	DropFeed bool
	// FromTable has a tenant view that Adopt keeps read the summary's table, which is cheaper than its fresh rows.
	FromTable bool
}

func (d Definition) inner() create.Definition {
	inner := create.Definition{Name: d.Name, Query: d.Query, Strategy: d.Strategy, Target: d.Target, Every: d.Every, Replace: d.Replace, FromTable: d.FromTable}
	if d.FreshView != "" || d.DropFreshView {
		inner.FreshView = &d.FreshView
	}
	if d.Key != "" || d.DropKey {
		inner.Key = &d.Key
	}
	if d.Feed || d.DropFeed {
		inner.Feed = &d.Feed
	}
	return inner
}

// Create installs or upgrades what it needs, builds the summary, and returns its plan once the table is filled.
// Writers and readers go on meanwhile. If it fails, or ctx ends, nothing is left behind and a summary that was to
// be replaced stays as it was. A replace that changes only the fresh view or the feed builds nothing.
func (c *Client) Create(ctx context.Context, d Definition) (*Plan, error) {
	return planOf(c.creator().Create(ctx, d.inner()))
}

// Adopt turns the view or materialized view d.Name into a summary of the same name, with its indexes, grants,
// comments and the views that read it. It takes the query from the view, and from d only the strategy, the interval,
// the key, the feed and the fresh view. It refuses a view that a trigger refreshes, and notes other functions that do.
//
// A plain view that compares a column with a value of the session, in its text or its tables' policies, stays a view. It gets one
// summary for all readers beneath it, whose plan is returned. Any other view whose rows depend on who reads or owns it is refused.
func (c *Client) Adopt(ctx context.Context, d Definition) (*Plan, error) {
	return planOf(c.creator().Adopt(ctx, d.inner()))
}

// Candidate is a view and how it would be maintained.
type Candidate struct {
	Name string `json:"name"`
	// Plan is nil if the view cannot be adopted with this strategy, and Refusal then says why.
	Plan    *Plan  `json:"plan"`
	Refusal string `json:"refusal"`
}

// AdoptAll adopts every materialized view that it can, in dependency order, with the strategy, interval and feed of d. It
// returns the result for each view; after an error, for those handled so far.
func (c *Client) AdoptAll(ctx context.Context, d Definition) ([]Candidate, error) {
	return candidatesOf(c.creator().AdoptAll(ctx, d.inner()))
}

// Candidates says what Adopt would make of the view d.Name. If that is empty it says what AdoptAll would, so a
// view that reads another is judged as if that one had been adopted.
func (c *Client) Candidates(ctx context.Context, d Definition) ([]Candidate, error) {
	return candidatesOf(c.creator().Candidates(ctx, d.inner()))
}

func candidatesOf(found []create.Candidate, err error) ([]Candidate, error) {
	return converted(found, func(c create.Candidate) Candidate { return Candidate{c.Name, describePlan(c.Plan), c.Refusal} }), classify(err)
}
