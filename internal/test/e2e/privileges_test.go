package e2e

import (
	"context"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
)

// otherRole makes a role with a schema of its own, and connects as it.
func (l *ledger) otherRole() (string, ledgerSession) {
	role := l.Name + "_other"
	l.AdminExec(fmt.Sprintf("CREATE ROLE %s LOGIN; CREATE SCHEMA own AUTHORIZATION %[1]s; GRANT USAGE ON SCHEMA own TO PUBLIC", role))
	conn, err := pgx.Connect(l.t.Context(), l.Cluster.URL(role, l.Name))
	l.succeed(err)
	l.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return role, ledgerSession{conn, l.t}
}

func TestOtherRolesGetNothingUntilGranted(t *testing.T) {
	t.Parallel()
	for name, generous := range map[string]bool{"plain": false, "with default privileges": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := emptyLedger(t, testenv.Postgres(t))
			role, other := l.otherRole()
			for _, kind := range []string{"TABLES", "SEQUENCES", "FUNCTIONS", "TYPES", "SCHEMAS"} {
				if generous {
					l.Exec("ALTER DEFAULT PRIVILEGES GRANT ALL ON " + kind + " TO PUBLIC, " + role)
				}
			}
			l.Exec(ledgerSchema + "; GRANT ALL ON accounts TO " + role)
			l.summarize("by_branch", ledgerQuery)
			l.Exec("SELECT summaryctl.define('defined', 'SELECT max(note) FROM accounts')")
			l.call("create", "recomputed", "--strategy", "recompute", "--query", "SELECT count(*) FROM accounts")
			l.startRun()
			other.must("UPDATE accounts SET balance = id, note = 'x'")
			l.settle()
			l.call("rebuild", "--all")
			l.call("create", "defined", "--replace", "--query", "SELECT min(id), max(id) FROM accounts")

			l.expectValue("NULL", `SELECT string_agg(oid::regclass::text, ' ') FROM pg_class
				WHERE (relnamespace::regnamespace::text ^@ 'summaryctl' OR relname IN ('by_branch', 'defined', 'recomputed')) AND CASE
					WHEN relkind = 'S' THEN has_sequence_privilege($1, oid, 'USAGE, SELECT, UPDATE')
					WHEN relkind IN ('r', 'v') THEN has_table_privilege($1, oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER') END`, role)
			l.expectValue("query_rows rows_past_policies spelling_hash status wait", `SELECT string_agg(proname, ' ' ORDER BY proname) FROM pg_proc
				WHERE pronamespace::regnamespace::text ^@ 'summaryctl' AND has_function_privilege($1, oid, 'EXECUTE')`, role)
			other.must("CREATE TABLE own.accounts (LIKE accounts)")
			for _, statement := range []string{
				"TABLE by_branch", "TABLE defined", "TABLE summaryctl.status", "TABLE summaryctl.exceptions", "TABLE " + ledgerOutbox,
				"INSERT INTO " + ledgerOutbox + " (op) VALUES ('T')",
				"CREATE TRIGGER forged AFTER INSERT ON own.accounts FOR EACH ROW EXECUTE FUNCTION summaryctl_private.capture_1()",
				"SELECT summaryctl.define('own.mine', 'SELECT 1')", "SELECT summaryctl.drop('by_branch')", "SELECT summaryctl.suspend_capture()",
				"SELECT summaryctl.release('accounts')", "SELECT summaryctl_private.status()",
				"CREATE TABLE summaryctl.planted ()", "CREATE TABLE summaryctl_private.planted ()",
			} {
				other.refused("42501", statement)
			}

			l.Exec("GRANT SELECT ON by_branch, summaryctl.status TO " + role)
			l.call("rebuild", "by_branch")
			other.must("TABLE by_branch; TABLE summaryctl.status")
		})
	}
}

// shadows makes, in the schema own, a namesake of each built-in function, operator and type that some trigger function
// mentions. Whoever runs one of them fails.
const shadows = `CREATE FUNCTION own.trap() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN RAISE 'ran as %', current_user; END $$;
DO $do$
DECLARE
  bodies text := (SELECT string_agg(prosrc, ' ') FROM pg_proc WHERE proname ~ '^capture_[0-9]');
  p record;
BEGIN
  FOR p IN SELECT oid, proname, oidvectortypes(proargtypes) AS arguments FROM pg_proc
      WHERE pronamespace = 'pg_catalog'::regnamespace AND oidvectortypes(proargtypes) !~ 'internal|cstring'
      AND (oid IN (SELECT oprcode FROM pg_operator WHERE oprname IN ('=', '>', '/', '-')) OR strpos(bodies, proname || '(') > 0) LOOP
    EXECUTE format('CREATE FUNCTION own.%I(%s) RETURNS boolean LANGUAGE plpgsql AS %L', p.proname, replace(p.arguments, '"any"', 'anyelement'), 'BEGIN RETURN own.trap(); END');
  END LOOP;
  FOR p IN SELECT oprname, NULLIF(oprleft, 0)::regtype AS l, oprright::regtype AS r, proname FROM pg_operator JOIN pg_proc f ON f.oid = oprcode
      WHERE oprname IN ('=', '>', '/', '-') AND oidvectortypes(proargtypes) = concat_ws(', ', NULLIF(oprleft, 0)::regtype, oprright::regtype) LOOP
    EXECUTE format('CREATE OPERATOR own.%s (%s RIGHTARG = %s, FUNCTION = own.%I)', p.oprname, 'LEFTARG = ' || p.l || ',', p.r, p.proname);
  END LOOP;
  FOR p IN SELECT typname FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace AND typtype = 'b' AND typarray <> 0 LOOP
    EXECUTE format('CREATE DOMAIN pg_temp.%I AS pg_catalog.%1$I CHECK (own.trap())', p.typname);
  END LOOP;
END $do$;
CREATE TEMP VIEW new_rows AS SELECT own.trap();
CREATE TEMP VIEW old_rows AS SELECT own.trap();
CREATE TEMP TABLE outbox_1 ();
SET search_path = pg_temp, own, pg_catalog, public; SET standard_conforming_strings = off; SET array_nulls = off`

func TestWriterCannotRunItsCodeAsTheOwner(t *testing.T) {
	t.Parallel()
	l := emptyLedger(t, testenv.Postgres(t))
	role, other := l.otherRole()
	l.Exec(`CREATE TYPE mood AS ENUM ('sad', 'glad');
		CREATE TABLE plain (id int, gone boolean DEFAULT false, note text DEFAULT 'a', m mood DEFAULT 'sad', list int[] DEFAULT '{1}',
			query tsquery DEFAULT 'a', about regclass DEFAULT 'pg_class', doc jsonb DEFAULT '1');
		CREATE TABLE parted (LIKE plain INCLUDING DEFAULTS) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF parted DEFAULT;
		GRANT ALL ON plain, parted TO ` + role)
	l.summarize("plain_copy", "SELECT id, note, m, list, query, about, doc FROM plain")
	l.summarize("parted_copy", "SELECT id, note, m, list, query, about, doc FROM parted")
	l.Exec("GRANT SELECT ON summaryctl.status TO " + role)
	other.must(shadows)
	write := func() {
		for _, table := range []string{"plain", "parted"} {
			other.must(fmt.Sprintf(`INSERT INTO %s (id) VALUES (1); UPDATE %[1]s SET m = 'glad'; UPDATE %[1]s SET gone = true; DELETE FROM %[1]s WHERE gone;
				INSERT INTO %[1]s (id, doc) VALUES (2, (SELECT pg_catalog.jsonb_agg(pg_catalog.gen_random_uuid()) FROM pg_catalog.generate_series(1, 9000))), (3, '3');
				UPDATE %[1]s SET m = 'glad'; DELETE FROM %[1]s; INSERT INTO %[1]s (id) VALUES (4)`, table))
		}
		other.must("TABLE summaryctl.status")
	}
	write()
	// After a rename the triggers take their dynamic path, where an error would count as lost capture.
	l.Exec("ALTER TABLE plain RENAME note TO remark; ALTER TABLE parted RENAME note TO remark")
	write()
	l.queries["plain_copy"] = "SELECT id, remark AS note, m, list, query, about, doc FROM plain"
	l.queries["parted_copy"] = "SELECT id, remark AS note, m, list, query, about, doc FROM parted"
	l.startRun()
	l.settle()
	l.expectNoRebuild()
	other.must("TRUNCATE plain, parted")
}
