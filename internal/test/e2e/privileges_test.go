package e2e

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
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

// openToAll has the only privileges on our objects that a role gets with no grant of the user's, each with its reason.
var openToAll = map[string]string{
	`USAGE on summaryctl`:                        "a role that is granted a routine of the interface has to be able to name it",
	`EXECUTE on \S+\.status`:                     "the view summaryctl.status calls it; it takes no argument, and returns what that view shows",
	`EXECUTE on summaryctl\.read_(feed|summary)`: "they check that their caller may read the summary",
	`EXECUTE on \S+\.check_tenant_view`:          "a tenant view calls it; it only compares what the system catalog shows everybody",
	`EXECUTE on \S+\.spelling_hash`:              "a summary's index calls it, as the caller",
	`EXECUTE on \S+\.(changes|query)_\d+`:        "a fresh view calls them; they answer only to its token",
	`EXECUTE on \S+\.(visible|policies)_\d+`:     "they apply a summary's policies, as the caller",
	`EXECUTE on \S+\.(is_restricted|has_any_role|planned_role|require_bound|policy_digest|check_policies\w*|check_unrestricted|may_read|policies_read_only)`: "a fresh view " +
		"checks with them, as the caller, that its policies are the table's and that the caller may read it",
}

// openToOwners has those that the owner of a source gets.
var openToOwners = map[string]string{
	`EXECUTE on \S+\.capture_\d+\w*`:                              "creating a partition clones the trigger",
	`EXECUTE on summaryctl\.(release|wait|running|sync_policies)`: "the owner's migrations call them",
}

// expectClosed walks every schema, routine, view, table and sequence of ours, and fails on a privilege that has no reason.
func (l *ledger) expectClosed() {
	l.t.Helper()
	grants := l.Value(`SELECT string_agg(format('%s on %s|%s|%s', privilege_type, name, grantee::regrole, definer), E'\n') FROM (
		SELECT pronamespace, pronamespace::regnamespace || '.' || proname, COALESCE(proacl, acldefault('f', proowner)), prosecdef AND pronargs > 0 FROM pg_proc
		UNION ALL SELECT relnamespace, oid::regclass::text, relacl, false FROM pg_class
		UNION ALL SELECT relnamespace, c.oid::regclass::text, attacl, false FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
		UNION ALL SELECT oid, nspname, nspacl, false FROM pg_namespace) o(schema, name, acl, definer), aclexplode(acl)
		WHERE schema::regnamespace::text ^@ 'summaryctl' AND grantee <> grantor`)
	for _, grant := range strings.Split(grants, "\n") {
		fields := strings.Split(grant, "|")
		reasons := map[string]map[string]string{"-": openToAll, l.Name: openToOwners}[fields[1]]
		if !slices.ContainsFunc(slices.Collect(maps.Keys(reasons)), func(pattern string) bool { return regexp.MustCompile("^" + pattern + "$").MatchString(fields[0]) }) {
			l.t.Errorf("%s is granted to %s for no known reason", fields[0], fields[1])
		}
		if fields[1] == "-" && fields[2] == "t" && !regexp.MustCompile(`\.((changes|query)_\d+|read_feed|read_summary|check_tenant_view)$`).MatchString(fields[0]) {
			l.t.Errorf("everybody has %s, which runs as its owner and takes arguments", fields[0])
		}
	}
}

func TestARestoreOpensNothingOfOurs(t *testing.T) {
	t.Parallel()
	old := newLedger(t)
	old.call("create", "totals", "--fresh-view", "totals_now", "--query", "SELECT sum(total) FROM by_branch")
	old.Exec(`ALTER TABLE accounts ENABLE ROW LEVEL SECURITY; ALTER TABLE totals ENABLE ROW LEVEL SECURITY; CREATE POLICY some_of_it ON totals USING (sum > 0);
		SELECT summaryctl.sync_policies()`)
	for _, privileges := range []string{"--no-owner", "--no-privileges"} {
		l := emptyLedger(t, testenv.Postgres(t))
		role, other := l.otherRole()
		for _, kind := range []string{"TABLES", "SEQUENCES", "FUNCTIONS", "SCHEMAS"} {
			l.Exec("ALTER DEFAULT PRIVILEGES GRANT ALL ON " + kind + " TO " + role)
		}
		l.tool(old.tool(nil, "pg_dump", "--no-owner", privileges, old.URL), "psql", "-Xq", "-v", "ON_ERROR_STOP=1", l.URL)
		other.must(fmt.Sprintf("DO $$ BEGIN ASSERT (TABLE totals_now) = %d; END $$", ledgerTotal))
		l.call("run", "--once", "--data-dir", t.TempDir())
		l.expectClosed()
		l.expectText(l.call("doctor"), "public.by_branch shows ", role, "policies of public.accounts")
	}
}

func TestTheOwnerMigratesBesideSummaryctlsOwnRole(t *testing.T) {
	t.Parallel()
	l := emptyLedger(t, testenv.Postgres(t))
	role, other := l.otherRole()
	l.AdminExec(fmt.Sprintf("CREATE ROLE %s_own LOGIN BYPASSRLS IN ROLE %[1]s, %s", l.Name, role))
	l.summaryctl = newSummaryctl(t, l.Cluster.URL(l.Name+"_own", l.Name))
	l.Exec(ledgerSchema + "; ALTER TABLE accounts ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
	other.must("CREATE TABLE own.notes (k int)")
	l.summarize("by_branch", ledgerQuery)
	l.summarize("noted", "SELECT count(*) FROM own.notes")
	l.startRun()
	l.Exec("SELECT summaryctl.release('accounts'); ALTER TABLE accounts ALTER balance TYPE bigint")
	l.Exec("CALL summaryctl.wait('by_branch')")
	l.AssertEqual("by_branch", ledgerQuery)
	l.expectText(other.refused("42501", "SELECT summaryctl.release('accounts')"), "must be owner")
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
			l.Exec("SELECT summaryctl.define('defined', 'SELECT max(note) FROM accounts', fresh_view => 'defined_now')")
			l.Exec("ALTER TABLE defined ENABLE ROW LEVEL SECURITY")
			l.call("create", "recomputed", "--strategy", "recompute", "--query", "SELECT count(*) FROM accounts")
			l.startRun()
			other.must("UPDATE accounts SET balance = id, note = 'x'")
			l.settle()
			l.call("rebuild", "--all")
			l.call("create", "defined", "--replace", "--query", "SELECT min(id), max(id) FROM accounts")

			l.expectValue("f", "SELECT bool_or(has_table_privilege($1, name, 'SELECT')) FROM unnest('{by_branch, defined, defined_now, recomputed}'::text[]) name", role)
			l.expectClosed()
			other.must("CREATE TABLE own.accounts (LIKE accounts)")
			for _, statement := range []string{
				"TABLE by_branch", "TABLE defined", "TABLE summaryctl.status", "TABLE summaryctl.exceptions", "TABLE " + ledgerOutbox,
				"INSERT INTO " + ledgerOutbox + " (op) VALUES ('T')",
				"CREATE TRIGGER forged AFTER INSERT ON own.accounts FOR EACH ROW EXECUTE FUNCTION summaryctl_private.capture_1()",
				"SELECT summaryctl.define('own.mine', 'SELECT 1')", "SELECT summaryctl.drop('by_branch')", "SELECT summaryctl.suspend_capture()",
				"SELECT summaryctl.release('accounts')", "CALL summaryctl.wait()", "SELECT summaryctl.sync_policies()", "SELECT summaryctl_private.status()",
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
