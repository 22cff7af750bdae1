package e2e

import (
	"fmt"
	"testing"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
)

func TestWhatChangesNoResultRebuildsNothing(t *testing.T) {
	const (
		fee    = "CREATE OR REPLACE FUNCTION fee(amount int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN amount / 10; END'"
		active = "CREATE OR REPLACE VIEW active AS SELECT * FROM accounts WHERE id > 10"
	)
	withstand(t, ledgerSchema+";"+fee+";"+active, "SELECT branch, sum(fee(balance)) FROM active GROUP BY branch",
		upheaval{sql: "GRANT ALL ON accounts, active TO PUBLIC; REVOKE ALL ON FUNCTION fee FROM PUBLIC; UPDATE accounts SET balance = id"},
		upheaval{sql: "GRANT SELECT (id, branch, balance, note) ON accounts TO pg_monitor; DELETE FROM accounts WHERE id > 95"},
		upheaval{sql: fee},
		upheaval{sql: active},
		upheaval{sql: "COMMENT ON FUNCTION fee IS 'a tenth'; ALTER FUNCTION fee COST 1; ALTER TABLE accounts ALTER balance SET STATISTICS 7; ANALYZE accounts"},
		upheaval{sql: "ALTER TABLE accounts ENABLE ROW LEVEL SECURITY; UPDATE accounts SET branch = 1 WHERE id < 30"},
	)
}

func TestRewriteUnderAWholeRowIsFollowed(t *testing.T) {
	withstand(t, partitionedLedger, "SELECT to_jsonb(a) FROM accounts a",
		upheaval{sql: "VACUUM FULL accounts"},
		upheaval{sql: "ALTER TABLE accounts ALTER balance TYPE int USING balance + id", rebuilds: true},
		upheaval{sql: "ALTER TABLE accounts ADD luck int DEFAULT 7; UPDATE accounts SET luck = id", rebuilds: true},
		upheaval{sql: "DELETE FROM accounts WHERE id < 9"},
	)
}

func TestRefreshedCollationVersionIsFollowed(t *testing.T) {
	needICU(t)
	l := withstand(t, ledgerSchema+"; CREATE COLLATION aged (provider = icu, locale = 'und', version = 'old'); UPDATE accounts SET note = id",
		"SELECT branch, max(note COLLATE aged) FROM accounts GROUP BY branch")
	l.Exec("ALTER COLLATION aged REFRESH VERSION")
	l.settle()
	l.expectValue("1", "SELECT rebuilds FROM summaryctl.status")
}

func TestRowSecurityBeneathAnotherRolesViewStopsTheSummary(t *testing.T) {
	t.Parallel()
	l := emptyLedger(t, testenv.Postgres(t))
	role, other := l.otherRole()
	l.Exec(ledgerSchema + "; GRANT SELECT ON accounts TO " + role)
	other.must(fmt.Sprintf("CREATE VIEW own.seen AS TABLE accounts; GRANT SELECT ON own.seen TO %s", l.Name))
	l.summarize("total", "SELECT sum(balance) FROM own.seen")
	l.startRun("--exceptions-delay", "100ms")
	l.writeAndSettle()
	l.Exec("ALTER TABLE accounts ENABLE ROW LEVEL SECURITY")
	l.until("(SELECT state <> 'live' AND error ~ 'row-level security' FROM summaryctl.status)")
	l.Exec("ALTER TABLE accounts DISABLE ROW LEVEL SECURITY; UPDATE accounts SET balance = id")
	l.untilState("total", "live")
	l.settle()
}

func TestFingerprintReadsNoPageForEachPartition(t *testing.T) {
	t.Parallel()
	l := emptyLedger(t, testenv.Postgres(t))
	l.Exec("CREATE TABLE t (day int) PARTITION BY LIST (day);" + numbered("CREATE TABLE t%[1]d PARTITION OF t FOR VALUES IN (%[1]d)", 300, ";"))
	l.summarize("days", "SELECT day, count(*) FROM t GROUP BY 1")
	const fingerprint = "SELECT summaryctl_private.fingerprint(1)"
	var plans []struct {
		Plan struct {
			Hit  int `json:"Shared Hit Blocks"`
			Read int `json:"Shared Read Blocks"`
		}
	}
	l.succeed(l.session().must(fingerprint).QueryRow(t.Context(), "EXPLAIN (ANALYZE, BUFFERS, FORMAT json) "+fingerprint).Scan(&plans))
	if pages := plans[0].Plan.Hit + plans[0].Plan.Read; pages == 0 || pages > 150 {
		t.Errorf("the fingerprint of 300 partitions read %d pages", pages)
	}
}
