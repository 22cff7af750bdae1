package e2e

import (
	"fmt"
	"testing"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
)

const partitionedLedger = `CREATE TABLE accounts (id int, branch int, balance int, note text) PARTITION BY RANGE (id);
	CREATE TABLE accounts_0 PARTITION OF accounts FOR VALUES FROM (0) TO (1000);
	INSERT INTO accounts SELECT i, i % 7, 100 FROM generate_series(1, 100) i`

func TestCreatingAPartitionRebuildsNothing(t *testing.T) {
	withstand(t, partitionedLedger, ledgerQuery,
		upheaval{sql: "CREATE TABLE accounts_1 PARTITION OF accounts FOR VALUES FROM (1000) TO (2000)"},
		upheaval{sql: "INSERT INTO accounts_1 VALUES (1001, 1, 1)"},
		upheaval{sql: "CREATE TABLE accounts_2 PARTITION OF accounts FOR VALUES FROM (2000) TO (3000); INSERT INTO accounts VALUES (2001, 2, 2)"},
		upheaval{sql: "CREATE TABLE accounts_3 (LIKE accounts); ALTER TABLE accounts ATTACH PARTITION accounts_3 FOR VALUES FROM (3000) TO (4000)"},
		upheaval{sql: "UPDATE accounts SET id = id + 3000 WHERE id < 10"},
		upheaval{sql: `CREATE TABLE accounts_4 (LIKE accounts) PARTITION BY HASH (id); CREATE TABLE accounts_40 PARTITION OF accounts_4 FOR VALUES WITH (modulus 1, remainder 0);
			INSERT INTO accounts_4 VALUES (4001, 4, 4); ALTER TABLE accounts ATTACH PARTITION accounts_4 FOR VALUES FROM (4000) TO (5000); DELETE FROM accounts_4`},
		upheaval{sql: "ALTER TABLE accounts_40 DISABLE TRIGGER USER; INSERT INTO accounts VALUES (4002, 4, 4)", rebuilds: true},
		upheaval{sql: "INSERT INTO accounts VALUES (4003, 4, 4)"},
		upheaval{sql: "TRUNCATE accounts_2", rebuilds: true},
		upheaval{sql: "ALTER TABLE accounts DETACH PARTITION accounts_3 CONCURRENTLY", rebuilds: true},
		upheaval{sql: "TRUNCATE accounts_3; INSERT INTO accounts_3 VALUES (3001, 3, 3)"},
	)
}

func TestPartitionComesAndGoesBetweenBatches(t *testing.T) {
	const visit = "CREATE TABLE brief PARTITION OF accounts FOR VALUES FROM (1000) TO (2000); INSERT INTO accounts VALUES (1001, 1, 1); "
	withstand(t, partitionedLedger, ledgerQuery,
		upheaval{sql: visit + "DROP TABLE brief", rebuilds: true},
		upheaval{sql: visit + "TRUNCATE brief", rebuilds: true},
		upheaval{sql: "ALTER TABLE accounts DETACH PARTITION brief; INSERT INTO brief VALUES (1002, 2, 2)", rebuilds: true},
		upheaval{sql: `ALTER TABLE accounts ATTACH PARTITION brief FOR VALUES FROM (1000) TO (2000); UPDATE accounts SET id = 500 WHERE id = 1002;
			ALTER TABLE accounts DETACH PARTITION brief`, rebuilds: true},
		upheaval{sql: `ALTER TABLE accounts DETACH PARTITION accounts_0; DELETE FROM accounts_0 WHERE id < 50;
			ALTER TABLE accounts ATTACH PARTITION accounts_0 FOR VALUES FROM (0) TO (1000)`, rebuilds: true},
		upheaval{sql: "UPDATE accounts_0 SET balance = id"},
	)
}

func TestPartitionIsTheSource(t *testing.T) {
	withstand(t, partitionedLedger+"; CREATE TABLE rest PARTITION OF accounts DEFAULT", "SELECT branch, sum(balance) FROM accounts_0 GROUP BY branch",
		upheaval{sql: "INSERT INTO accounts VALUES (200, 1, 1), (2000, 2, 2)"},
		upheaval{sql: "UPDATE accounts SET id = 2010 - id WHERE id < 5 OR id = 2000"},
		upheaval{sql: "TRUNCATE accounts; INSERT INTO accounts VALUES (1, 1, 1)", rebuilds: true},
	)
}

func TestInheritance(t *testing.T) {
	l := withstand(t, ledgerSchema, ledgerQuery,
		upheaval{sql: "CREATE TABLE savings (rate int) INHERITS (accounts); INSERT INTO savings VALUES (200, 1, 5)", rebuilds: true},
		upheaval{sql: "INSERT INTO savings VALUES (201, 2, 6); UPDATE accounts SET balance = id; DELETE FROM accounts WHERE id IN (1, 200)"},
		upheaval{sql: `CREATE TABLE loans (note text, balance int NOT NULL, branch int NOT NULL, id int NOT NULL);
			INSERT INTO loans VALUES ('', 7, 3, 300); ALTER TABLE loans INHERIT accounts`},
		upheaval{sql: "UPDATE loans SET balance = 8"},
		upheaval{sql: "ALTER TABLE savings NO INHERIT accounts", rebuilds: true},
		upheaval{sql: "INSERT INTO savings VALUES (202, 2, 6)"},
	)
	l.summarize("own", "SELECT count(*), sum(balance) FROM ONLY accounts")
	l.Exec("INSERT INTO loans VALUES ('', 1, 1, 301); UPDATE accounts SET balance = 2; DELETE FROM accounts WHERE id IN (2, 300)")
	l.settle()
	l.Exec("DROP TABLE loans")
	l.settle()
}

func TestTriggersAreDropped(t *testing.T) {
	withstand(t, ledgerSchema, ledgerQuery,
		upheaval{sql: "DROP TRIGGER summaryctl_1_update ON accounts; UPDATE accounts SET balance = id", rebuilds: true},
		upheaval{sql: "UPDATE accounts SET balance = 2 * id"},
		upheaval{sql: "ALTER TABLE accounts DISABLE TRIGGER USER; DELETE FROM accounts WHERE id < 9", rebuilds: true},
		upheaval{sql: "DROP FUNCTION summaryctl_private.capture_1 CASCADE; INSERT INTO accounts VALUES (1, 1, 1)", rebuilds: true},
		upheaval{sql: "INSERT INTO accounts VALUES (2, 2, 2); DELETE FROM accounts WHERE id > 90"},
	)
}

func TestUnloggedSourceIsEmptiedByACrash(t *testing.T) {
	t.Parallel()
	server := testenv.Cluster(t, nil)
	l := ledgerOn(t, testenv.PostgresOn(t, server))
	l.startRun()
	l.Exec("ALTER TABLE accounts SET UNLOGGED")
	for range 2 {
		l.writeAndSettle()
		l.succeed(server.Crash())
		l.succeed(server.Start())
		l.expectValue("0", "SELECT count(*) FROM accounts")
		l.settle()
	}
	l.writeAndSettle()
}

func TestSourceOnALogicalSubscriber(t *testing.T) {
	t.Parallel()
	server := testenv.Cluster(t, cluster.Settings{"wal_level": "logical", "wal_retrieve_retry_interval": "100ms"})
	publisher, l := testenv.PostgresOn(t, server), ledgerOn(t, testenv.PostgresOn(t, server))
	publisher.Exec(ledgerSchema + "; CREATE PUBLICATION ledger FOR TABLE accounts")
	// A subscription cannot make its own slot on the same server.
	publisher.AdminExec("SELECT pg_create_logical_replication_slot('ledger', 'pgoutput')")
	l.Exec("DELETE FROM accounts")
	l.startRun()
	l.AdminExec("CREATE SUBSCRIPTION ledger CONNECTION '" + publisher.AdminURL + "' PUBLICATION ledger WITH (create_slot = false)")
	replicate := func(sql string) {
		publisher.Exec(sql)
		const digest = "SELECT md5(string_agg(a::text, '' ORDER BY id)) FROM accounts a"
		l.until("("+digest+") = $1", publisher.Value(digest))
		l.settle()
	}
	replicate("SELECT")
	replicate("INSERT INTO accounts VALUES (200, 1, 1); UPDATE accounts SET balance = id; DELETE FROM accounts WHERE id < 9")
	l.expectNoRebuild()
	replicate("TRUNCATE accounts; INSERT INTO accounts VALUES (1, 1, 1)")
}

func TestOpenAndPreparedTransactionsHoldNothingBack(t *testing.T) {
	t.Parallel()
	server := testenv.Cluster(t, cluster.Settings{"max_prepared_transactions": "2"})
	l := ledgerOn(t, testenv.PostgresOn(t, server))
	l.startRun()
	l.Exec("BEGIN; UPDATE accounts SET balance = 1 WHERE id = 1; PREPARE TRANSACTION 'kept'")
	l.Exec("BEGIN; DELETE FROM accounts WHERE id = 2; PREPARE TRANSACTION 'undone'")
	open := l.session().must("BEGIN; UPDATE accounts SET balance = 3 WHERE id = 3; SAVEPOINT s; DELETE FROM accounts WHERE id = 4; ROLLBACK TO s")
	l.writeAndSettle()
	l.until("NOT EXISTS (SELECT FROM " + ledgerOutbox + ")")
	open.must("COMMIT")
	l.settle()
	l.expectNoRebuild()

	l.call("rebuild", "by_branch")
	l.succeed(server.Crash())
	l.succeed(server.Start())
	l.writeAndSettle()
	l.Exec("COMMIT PREPARED 'kept'")
	l.Exec("ROLLBACK PREPARED 'undone'")
	l.settle()
	l.expectValue("1", "SELECT rebuilds FROM summaryctl.status")
}

func TestSerializableWritersNeverFail(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec("ALTER DATABASE " + db.Name + " SET default_transaction_isolation = serializable")
	l := ledgerOn(t, db)
	l.startRun()
	first, second := l.session(), l.session()
	for round := range 5 {
		// Each reads the summary and overlaps the other and a batch: a cycle, if capture or the consumer took part.
		const write = "BEGIN; SELECT count(*) FROM by_branch; INSERT INTO accounts VALUES (%d, 1, 1)"
		first.must(fmt.Sprintf(write, 200+round))
		second.must(fmt.Sprintf(write, 300+round))
		l.writeAndSettle()
		first.must(fmt.Sprintf("INSERT INTO accounts VALUES (%d, 2, 2); COMMIT", 400+round))
		l.wait()
		second.must(fmt.Sprintf("INSERT INTO accounts VALUES (%d, 3, 3); COMMIT", 500+round))
	}
	l.settle()
	l.expectNoRebuild()
}

func TestWriterWhoseSnapshotIsOlderThanCapture(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.startRun()
	writer := l.session().must("UPDATE accounts SET note = 'old'").must("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	l.summarize("by_note", "SELECT note, count(*) FROM accounts GROUP BY note")
	l.Exec("ALTER TABLE accounts RENAME note TO remark")
	l.queries["by_note"] = "SELECT remark AS note, count(*) FROM accounts GROUP BY remark"
	writer.must("UPDATE accounts SET remark = 'new' WHERE id < 9; INSERT INTO accounts VALUES (200, 1, 1, 'newer'); COMMIT")
	l.settle()
	l.expectNoRebuild()
}
