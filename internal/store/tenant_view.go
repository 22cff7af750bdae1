package store

import (
	"context"

	"github.com/summaryctl/summaryctl/internal/database"
)

// Access is what a role gets from a table or a view; tenant.Access has the details.
type Access struct {
	Granted, Restricted     bool
	Permissive, Restrictive []string
	Roles                   []string
	Text                    string
	Digest, Portable        string
}

// ReadAccess is one statement, so that the digests are those of the policies and the text.
func ReadAccess(ctx context.Context, conn *database.Conn, relation uint32, role string) (Access, error) {
	found, err := database.Structs[Access](ctx, conn, `SELECT has_table_privilege($2::name, $1::oid, 'SELECT'), count(*) > 0,
			array_agg(text) FILTER (WHERE permissive), array_agg(text) FILTER (WHERE NOT permissive),
			ARRAY(SELECT pg_get_userbyid(role)::text FROM pg_policy, unnest(polroles) role WHERE polrelid = $1 AND polcmd IN ('r', '*') AND role <> 0),
			COALESCE(summaryctl_private.view_text($1), ''), COALESCE(summaryctl_private.source_digest($1, $2, false), ''), COALESCE(summaryctl_private.source_digest($1, $2, true), '')
		FROM summaryctl_private.policies_for($1, $2), summaryctl_private.policy_text(test, $1) text`, relation, role)
	if err != nil {
		return Access{}, err
	}
	return found[0], nil
}

// Original is a plain view as it was before any adoption for its tenants.
type Original struct {
	// Summary is the one under it now, or zero.
	Summary int32
	Text    string
	Invoker bool
}

// OriginalOf returns what a view was.
func OriginalOf(ctx context.Context, conn *database.Conn, view uint32) (o Original, err error) {
	err = conn.QueryRow(ctx, `SELECT COALESCE(summary, 0), summaryctl_private.view_text(COALESCE(original, $1)),
		COALESCE(invoker, summaryctl_private.is_security_invoker($1)) FROM summaryctl_private.original_of($1::oid)`, view).Scan(&o.Summary, &o.Text, &o.Invoker)
	return o, err
}

// TenantObstacle says why the summary of a definition cannot serve a view with these sources. It is empty if it can.
func TenantObstacle(ctx context.Context, conn *database.Conn, view uint32, definition int64, sources []uint32) (string, error) {
	return database.Value[string](ctx, conn, "SELECT COALESCE(summaryctl_private.tenant_obstacle($1::oid, $2, $3), '')", view, definition, sources)
}

// TenantRows names the relation from which a tenant view's read gets the rows of its key.
const TenantRows = "summaryctl_rows"

// TenantView is how a view reads a summary; write_tenant_view has the details.
type TenantView struct {
	View               uint32
	Read, Value, Usual string
	Sources            any
	FromTable          bool
}

// WriteTenantView puts a summary under a view.
func WriteTenantView(ctx context.Context, conn *database.Conn, summary int32, v TenantView) error {
	return conn.Do(ctx, "SELECT summaryctl_private.write_tenant_view($1, $2::oid, $3, $4, $5, $6, $7)", summary, v.View, v.Read, v.Value, v.Sources, v.Usual, v.FromTable)
}
