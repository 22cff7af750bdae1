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
			l.expectValue("spelling_hash status", `SELECT string_agg(proname, ' ' ORDER BY proname) FROM pg_proc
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

func TestWriterCannotRunItsCodeAsTheOwner(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	role, other := l.otherRole()
	l.Exec("GRANT ALL ON accounts TO " + role + "; GRANT SELECT ON summaryctl.status TO " + role)
	// Each of these takes the name of something that the trigger uses, and fails whoever runs it.
	other.must(`CREATE FUNCTION own.trap() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN RAISE 'ran as %', current_user; END $$;
		CREATE FUNCTION own.same(text, text) RETURNS boolean RETURN own.trap();
		CREATE OPERATOR own.= (LEFTARG = text, RIGHTARG = text, FUNCTION = own.same);
		CREATE FUNCTION own.record_image_ne(a record, b record) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN RETURN own.trap(); END $$;
		CREATE FUNCTION own.pg_relation_filenode(oid) RETURNS boolean RETURN own.trap();
		CREATE DOMAIN pg_temp.text AS pg_catalog.text CHECK (own.trap());
		CREATE DOMAIN pg_temp.oid AS pg_catalog.oid CHECK (own.trap());
		CREATE TEMP VIEW changed AS SELECT own.trap();
		SET search_path = pg_temp, own, pg_catalog, public`)
	const writes = "INSERT INTO accounts VALUES (200, 1, 1); UPDATE accounts SET balance = balance + id; DELETE FROM accounts WHERE id > 99"
	other.must(writes + "; TABLE summaryctl.status")
	// After a rename the trigger takes its dynamic path.
	l.Exec("ALTER TABLE accounts RENAME branch TO office")
	other.must(writes)
	l.queries["by_branch"] = "SELECT office AS branch, count(*) AS n, sum(balance) AS total FROM accounts GROUP BY office"
	l.startRun()
	l.settle()
	l.expectNoRebuild()
}
