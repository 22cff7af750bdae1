package store

import (
	"context"

	"github.com/summaryctl/summaryctl/internal/database"
)

// PrivilegeProblems describes each privilege on the database that the role lacks, with its remedy.
func PrivilegeProblems(ctx context.Context, conn *database.Conn) ([]string, error) {
	return database.Values[string](ctx, conn, `
		SELECT format('role %I may not create schemas; GRANT CREATE ON DATABASE %I TO %1$I', current_user, current_database())
		WHERE to_regnamespace('summaryctl_private') IS NULL AND NOT has_database_privilege(current_database(), 'CREATE')
		UNION ALL SELECT format('role %I may not create temporary tables; GRANT TEMPORARY ON DATABASE %I TO %1$I', current_user, current_database())
		WHERE NOT has_database_privilege(current_database(), 'TEMPORARY')`)
}

// CaptureProblems describes each reason why changes may not reach an outbox, with its remedy.
func CaptureProblems(ctx context.Context, conn *database.Conn) ([]string, error) {
	return database.Values[string](ctx, conn, `
		SELECT 'capture is suspended; run SELECT summaryctl.resume_capture()' FROM summaryctl_private.meta WHERE suspended
		UNION ALL SELECT format('the triggers or partitions of %s changed; summaryctl run or summaryctl rebuild repairs them', relid::regclass)
		FROM summaryctl_private.sources s WHERE summaryctl_private.is_behind(s.id) AND NOT (SELECT suspended FROM summaryctl_private.meta)
		UNION ALL SELECT format('role %I no longer owns %s; GRANT %s TO %1$I', current_user, relid::regclass, relowner::regrole)
		FROM summaryctl_private.sources JOIN pg_class c ON c.oid = relid WHERE NOT pg_has_role(relowner, 'USAGE')`)
}

// ReplicationProblems describes each published table of ours that would stop a subscriber, with its remedy.
func ReplicationProblems(ctx context.Context, conn *database.Conn) ([]string, error) {
	return database.Values[string](ctx, conn, `SELECT format('%s is published, and a subscriber cannot compare its column %I, which would stop the subscription; %s',
		relation, column_name, CASE WHEN relation::text ^@ 'summaryctl_private.' THEN format('run summaryctl create %s --replace', n.name)
			ELSE 'cast that to jsonb or text, or give the table a primary key' END)
		FROM summaryctl_private.unfit_for_subscribers() u JOIN summaryctl_private.summaries s ON s.uid = u.summary JOIN summaryctl_private.named n USING (id)`)
}

// CompilerFaults describes each mistake of the compiler's that gave a summary a slower plan.
func CompilerFaults(ctx context.Context, conn *database.Conn) ([]string, error) {
	return database.Values[string](ctx, conn, `SELECT format('%s is exact, but runs a part of its query again because of a bug in summaryctl (%s); please report it', n.name, fault)
		FROM summaryctl_private.summaries s JOIN summaryctl_private.named n USING (id) JOIN summaryctl_private.definitions d ON d.id = s.definition,
		jsonb_array_elements_text(NULLIF(d.explanation -> 'Faults', 'null')) fault ORDER BY 1`)
}
