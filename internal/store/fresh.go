package store

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
	"text/template"

	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
)

//go:embed fresh.sql
var freshText string

var freshTemplate = template.Must(template.New("fresh").Parse(freshText))

// freshSince is the variable of fresh.sql that holds the position's snapshot.
const freshSince = "summaryctl_since"

// FreshBody returns the PL/pgSQL from which a fresh view reads a plan's pending changes, in the given types.
func FreshBody(ctx context.Context, conn *database.Conn, definition int64, p *plan.Plan, readers []Reader, types []string) (string, error) {
	values := struct {
		Definition, Build   int64
		Read                []Reader
		Surveys             []string
		Types               []string
		Pending             string
		ChangesWithNoWrites bool
	}{Definition: definition, Build: p.Build, Types: types, ChangesWithNoWrites: p.Clock}
	bindings := plan.Bindings{Clock: "SELECT summaryctl_clock_before AS earlier, now() AS later", Ticks: true}
	for _, r := range readers {
		changes := r.Pending(freshSince, "true")
		if r.Table.Summary != 0 {
			upstream, err := r.upstreamChanges(ctx, conn)
			if err != nil {
				return "", err
			}
			changes, values.ChangesWithNoWrites = changes+" UNION ALL "+upstream, true
		}
		bindings.Changes, bindings.Sources = append(bindings.Changes, changes), append(bindings.Sources, r.Rows())
		values.Surveys = append(values.Surveys, r.Survey(freshSince, "summaryctl_most"))
	}
	statement := p.Pending(bindings)
	for _, at := range statement.Reads {
		values.Read = append(values.Read, readers[at])
	}
	values.Pending = statement.SQL
	var body strings.Builder
	err := freshTemplate.Execute(&body, values)
	return body.String(), err
}

// upstreamChanges is a query for what a source that is a summary has yet to apply. It fails if that one cannot say.
func (r Reader) upstreamChanges(ctx context.Context, conn *database.Conn) (string, error) {
	changes, err := database.Value[string](ctx, conn, "SELECT summaryctl_private.fresh_changes_sql($1, $2::oid)", r.Table.Summary, r.Table.OID)
	var columns []string
	for _, number := range r.Numbers {
		columns = append(columns, plan.Column(number))
	}
	return fmt.Sprintf(`(WITH upstream AS MATERIALIZED (%s) %s
		WHERE w <> 0 AND (SELECT summaryctl_private.require(EXISTS (TABLE upstream), 'a summary that it reads has to run its query')))`,
		changes, selectFrom(append([]string{"w"}, r.Select(columns)...), "upstream")), err
}

// StoreFreshBody gives a summary's build another body, if that differs, and puts it in force. It may be empty.
func StoreFreshBody(ctx context.Context, conn *database.Conn, summary int32, build int64, body string) error {
	return conn.Do(ctx, `WITH changed AS (
			UPDATE summaryctl_private.builds SET fresh_body = NULLIF($3, '') WHERE id = $2 AND fresh_body IS DISTINCT FROM NULLIF($3, '') RETURNING 1)
		SELECT summaryctl_private.create_changes_functions($1) FROM (SELECT count(*) FROM changed) c
		WHERE count > 0 AND summaryctl_private.changes_function($1) IS NOT NULL`, summary, build, body)
}
