package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
)

// numbered fills a format with each number from 1 to count.
func numbered(format string, count int, separator string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i+1)
	}
	return strings.Join(items, separator)
}

func TestRowThatJustFitsItsPageIsCaptured(t *testing.T) {
	withstand(t, "CREATE TABLE t ("+numbered("u%d uuid DEFAULT gen_random_uuid()", 505, ", ")+")", "SELECT ARRAY["+numbered("u%d", 505, ", ")+"] AS every FROM t",
		upheaval{sql: "INSERT INTO t DEFAULT VALUES"},
		upheaval{sql: "UPDATE t SET u505 = DEFAULT"},
		upheaval{sql: "INSERT INTO t SELECT FROM generate_series(1, 120); UPDATE t SET u1 = DEFAULT; DELETE FROM t WHERE u2 < u3"},
	)
}

func TestRowTooLargeForAnOutboxIsWrittenAllTheSame(t *testing.T) {
	const huge = "repeat('x', 70 << 20)"
	// lz4 hides a value's size best, but not every build has it.
	const table = `CREATE TABLE t (id int, a text, b text, j jsonb);
		DO $$ BEGIN ALTER TABLE t ALTER a SET COMPRESSION lz4, ALTER b SET COMPRESSION lz4; EXCEPTION WHEN feature_not_supported THEN END $$`
	withstand(t, table, "SELECT id, octet_length(a) + octet_length(b) AS bytes, j IS NULL AS bare FROM t",
		upheaval{sql: "INSERT INTO t VALUES (1, repeat('x', 40 << 20), 'b', NULL), (2, 'a', 'b', (SELECT jsonb_agg(md5(i::text)) FROM generate_series(1, 20000) i))"},
		upheaval{sql: "INSERT INTO t VALUES (3, " + huge + ", " + huge + ")", rebuilds: true},
		upheaval{sql: "UPDATE t SET id = 4 WHERE id = 2"},
		upheaval{sql: "DELETE FROM t WHERE id < 4", rebuilds: true},
	)
}

func TestUpdateOfNoCapturedColumnEnqueuesNothing(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.Exec("UPDATE accounts SET note = 'one' WHERE id = 1; UPDATE accounts SET note = 'all', balance = balance; UPDATE accounts SET balance = 0 WHERE false")
	l.expectValue("0", "SELECT count(*) FROM "+ledgerOutbox)
	l.Exec("UPDATE accounts SET balance = 1 WHERE id = 1; UPDATE accounts SET balance = 2")
	l.expectValue("3", "SELECT count(*) FROM "+ledgerOutbox)
	l.expectValue("101", "SELECT pending_changes FROM summaryctl.status")
}

func TestColumnsComeAndGoAndTheOutboxStaysAsItIs(t *testing.T) {
	t.Parallel()
	l := emptyLedger(t, testenv.Postgres(t))
	l.Exec("CREATE TABLE t (" + numbered("c%[1]d int DEFAULT %[1]d", 9, ", ") + ")")
	l.summarize("stays", "SELECT sum(c5) FROM t")
	const columns = "SELECT count(*) FROM pg_attribute WHERE attrelid = 'summaryctl_private.outbox_1'::regclass"
	before := l.Value(columns)
	for _, query := range []string{"SELECT c1, c2, c3 FROM t", "SELECT c9, c8 FROM t", "TABLE t"} {
		l.Exec("INSERT INTO t DEFAULT VALUES")
		if l.queries["passing"] != "" {
			l.call("drop", "passing")
		}
		l.summarize("passing", query)
		l.Exec("INSERT INTO t DEFAULT VALUES; UPDATE t SET c9 = c9 + 1, c5 = c5 + c1")
	}
	l.startRun()
	l.settle()
	l.expectNoRebuild()
	l.expectValue(before, columns)
}

func TestTextWithNoFormInUTF8ArrivesAsItWas(t *testing.T) {
	t.Parallel()
	server := testenv.Cluster(t, nil)
	admin := testenv.PostgresOn(t, server)
	for encoding, values := range map[string]string{"SQL_ASCII": `\\x636166e9`, "EUC_JP": `\\xa2e2,\\xadf0,\\xade2,\\x8fa2f1`} {
		db, name := *admin, strings.ToLower(encoding)
		admin.AdminExec(fmt.Sprintf("CREATE DATABASE %s ENCODING '%s' LOCALE 'C' TEMPLATE template0", name, encoding))
		db.URL = server.URL(cluster.Superuser, name) + "&client_encoding=UTF8"
		db.AdminURL = db.URL
		l := emptyLedger(t, &db)
		l.Exec("CREATE TABLE t (name text)")
		l.summarize("names", "SELECT md5(name), count(*) FROM t GROUP BY t.name")
		l.startRun()
		l.settle()
		l.Exec(fmt.Sprintf("INSERT INTO t SELECT convert_from(b, '%s') FROM unnest('{%s}'::bytea[]) b", encoding, values))
		l.settle()
		l.expectNoRebuild()
	}
}

func TestServerThatRefusesWALFunctions(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.AdminScript(`SELECT format('REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC', oid::regprocedure) FROM pg_proc WHERE proname ~ '^pg_(current_wal|walfile|last_wal)' \gexec`)
	l := ledgerOn(t, db)
	l.startRun()
	l.writeAndSettle()
}

func TestRegclassArrivesInATargetByName(t *testing.T) {
	t.Parallel()
	l, target := emptyLedger(t, testenv.Postgres(t)), testenv.Postgres(t)
	l.Env = append(l.Env, "SUMMARYCTL_TARGET_URL="+target.URL)
	target.Exec("CREATE TABLE topic ()")
	l.Exec("CREATE TABLE topic (); CREATE TABLE notes (about regclass); INSERT INTO notes VALUES ('topic')")
	l.create("by_topic", "SELECT about, count(*) AS n FROM notes GROUP BY about")
	l.startRun()
	l.wait()
	l.Exec("INSERT INTO notes VALUES ('topic')")
	l.wait()
	target.AssertEqual("by_topic", "SELECT 'topic'::regclass AS about, 2::bigint AS n")
	l.expectNoRebuild()
}
