package store

import (
	"context"

	"github.com/summaryctl/summaryctl/internal/database"
)

// SyncPolicies makes a summary's fresh view follow its table's row security, in the caller's transaction.
func SyncPolicies(ctx context.Context, conn *database.Conn, table string) error {
	return conn.Do(ctx, "SELECT summaryctl_private.sync_policies(id) FROM summaryctl_private.named WHERE relid = pg_catalog.to_regclass($1)", table)
}

// RowSecurityChores lists what has to follow a change of row security: fresh views, and our own tables. Each is a
// transaction that waits only briefly for a lock.
func RowSecurityChores(ctx context.Context, conn *database.Conn) (list []func() error, err error) {
	statements, err := database.Values[string](ctx, conn, `
		SELECT format('SELECT summaryctl_private.sync_policies(%s)', id) FROM summaryctl_private.summaries WHERE summaryctl_private.policies_differ(id)
		UNION ALL SELECT format('SELECT summaryctl_private.try_to_hide(%s::oid)', t::oid) FROM summaryctl_private.tables_to_hide() t`)
	for _, statement := range statements {
		list = append(list, func() error {
			return conn.WithLockTimeout(ctx, choreLockTimeout, func() error { return conn.Do(ctx, statement) })
		})
	}
	return list, err
}

// RowSecurityProblems describes each summary that shows a role rows which are hidden from it in a table beneath, and
// each fresh view that cannot apply its policies.
func RowSecurityProblems(ctx context.Context, conn *database.Conn) ([]string, error) {
	return database.Values[string](ctx, conn, `
		SELECT format('%s shows %s rows that the policies of %s hide; give the summary a policy, or REVOKE SELECT', relation,
			string_agg(DISTINCT reader::text, ', '), string_agg(DISTINCT source::text, ', '))
		FROM summaryctl_private.exposed_summaries() GROUP BY relation
		UNION ALL SELECT format('the fresh view of %s does not follow its policies yet; start summaryctl run, or SELECT summaryctl.sync_policies()', name)
		FROM summaryctl_private.named WHERE summaryctl_private.policies_differ(id)
		UNION ALL SELECT format('the fresh view of %s cannot apply its policies (%s); change them, or have their readers use the table', name, problem)
		FROM summaryctl_private.named, obj_description(summaryctl_private.policies_function(id), 'pg_proc') problem WHERE problem IS NOT NULL
		ORDER BY 1`)
}
