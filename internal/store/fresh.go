package store

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
	"text/template"

	"github.com/summaryctl/summaryctl/internal/database"
)

//go:embed fresh.sql
var freshText string

var freshTemplate = template.Must(template.New("fresh").Parse(freshText))

// Fresh is what a fresh view needs of a plan.
type Fresh struct {
	// Changes is a PL/pgSQL block that gives the pending changes. It is empty if running the query is as quick.
	Changes string
	// Query is the query over the fresh rows of the summaries that it reads. It is empty if it reads none.
	Query string
	// Key is nil if the summary has no key.
	Key *FreshKey
}

// FreshKey has the ways in which a read of one key can answer, from the first choice to the last.
type FreshKey struct {
	// Changes is like that of Fresh. Direct selects from the definition's view. Both read FreshKeyVariable, and may be empty.
	Changes string `json:"changes,omitempty"`
	Direct  string `json:"direct,omitempty"`
	// Query is like that of Fresh, with Placeholder for the key. It may give other keys' rows too.
	Query       string `json:"sql"`
	Placeholder string `json:"placeholder"`

	// View is the plan's view of the table, and Tables those that the query reads. Inputs names, for each summary among
	// them, the column that equals the key. A restore changes no name.
	View   string           `json:"view"`
	Tables []uint32         `json:"tables,omitempty"`
	Inputs map[int32]string `json:"inputs"`
}

// FreshRows names the relation from which Fresh.Query reads a summary's fresh rows.
func FreshRows(summary int32) string { return fmt.Sprintf("summaryctl_summary_%d", summary) }

// FreshSince is the variable of fresh.sql that holds the position's snapshot, and FreshClock the query for its clock.
const (
	FreshSince = "summaryctl_since"
	// FreshKeyVariable holds the key that is read.
	FreshKeyVariable = "summaryctl_key"
	FreshClock       = "SELECT summaryctl_clock_before AS earlier, now() AS later"
)

// FreshBlock is what Fresh.Changes is written from.
type FreshBlock struct {
	Definition, Build int64
	// LaterView is the plan's view of the table, unless that is as old as the build.
	LaterView string
	// Sources are all that the plan has, and Read those whose rows Pending reads.
	Sources, Read []SourceTable
	// Pending is the query for the changes, and Types those of the summary's columns.
	Pending string
	Types   []string
	// ChangesWithNoWrites is set if Pending may give rows although the outboxes have none.
	ChangesWithNoWrites bool
	// KeyType is set if it answers for one key. Running the query for that key is quicker from Most pending changes on.
	KeyType string
	Most    int64
}

// Text returns the block as PL/pgSQL.
func (b FreshBlock) Text() (string, error) {
	var body strings.Builder
	err := freshTemplate.Execute(&body, b)
	return body.String(), err
}

// UpstreamChanges is a query for what a summary has yet to apply, given a select list over w and its columns as
// a<number>. It fails if that summary cannot say.
func UpstreamChanges(summary int32, selectList string) string {
	return fmt.Sprintf(`(WITH upstream AS MATERIALIZED (TABLE summaryctl_private.pending_%d) SELECT %s FROM upstream
		WHERE w <> 0 AND (SELECT summaryctl_private.require(bool_or(w = 0), 'a summary that it reads has to run its query') FROM upstream))`, summary, selectList)
}

// StoreFresh stores a Fresh with a summary's build, if it differs, and updates the fresh view's functions. If the query
// may read a summary, it is stored with a digest of what it was made from.
func StoreFresh(ctx context.Context, conn *database.Conn, summary int32, definition, build int64, f Fresh) error {
	return conn.Do(ctx, `WITH changed AS (
			UPDATE summaryctl_private.builds SET fresh = wanted FROM summaryctl_private.view_of($2) view, jsonb_strip_nulls(jsonb_build_object(
				'changes', NULLIF($4, ''), 'query', (SELECT jsonb_build_object('sql', NULLIF($5, ''), 'basis', summaryctl_private.query_basis(view))
					FROM summaryctl_private.summaries_under(view) LIMIT 1),
				'key', (SELECT $6::jsonb || jsonb_build_object('basis', summaryctl_private.query_basis(view)) WHERE $6 IS NOT NULL))) wanted
			WHERE id = $3 AND fresh IS DISTINCT FROM wanted RETURNING 1)
		SELECT summaryctl_private.update_fresh_functions($1) FROM (SELECT count(*) FROM changed) c WHERE count > 0`,
		summary, definition, build, f.Changes, f.Query, f.Key)
}

// UpdateFreshFunctions updates a fresh view's functions from what is stored with the summary's build.
func UpdateFreshFunctions(ctx context.Context, conn *database.Conn, summary int32) error {
	return conn.Do(ctx, "SELECT summaryctl_private.update_fresh_functions($1)", summary)
}

// FreshIsOutdated reports whether a summary's plan has to be compiled again for the sake of a fresh view.
func FreshIsOutdated(ctx context.Context, conn *database.Conn, summary int32) (bool, error) {
	return database.Value[bool](ctx, conn, "SELECT summaryctl_private.fresh_is_outdated($1)", summary)
}
