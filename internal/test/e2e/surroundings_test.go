package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
	"github.com/summaryctl/summaryctl/internal/test/testenv/product"
)

func connectTo(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// useMember makes the commands log in as a member of the owner, who has installed the catalog.
func (l *ledger) useMember(options string) {
	member := l.Name + "_member"
	l.AdminExec("CREATE ROLE " + member + " LOGIN; GRANT " + l.Name + " TO " + member + " " + options)
	l.Env = append(l.Env, "SUMMARYCTL_DATABASE_URL="+l.Cluster.URL(member, l.Name))
}

func TestStandbyUnderAMemberRoleEndsAFrozenRunsSessions(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.useMember("")
	frozen := l.startRun()
	l.writeAndSettle()
	l.succeed(frozen.Signal(syscall.SIGSTOP))
	t.Cleanup(func() { _ = frozen.Signal(syscall.SIGCONT) })
	l.startRun("--data-dir", t.TempDir())
	l.writeAndSettle()
	l.expectValue("1", "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name ^@ 'summaryctl producer'")
}

func TestMembershipThatLacksSet(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	if l.Value("SELECT current_setting('server_version_num')::int < 160000") == "t" {
		t.Skip("a membership has had options since PostgreSQL 16")
	}
	l.useMember("WITH SET FALSE")
	l.withUnrelated().startRun()
	l.expectUnrelatedGoesOn()
	l.call("rebuild", "--all")
	l.writeAndSettle()
	l.untilNoneIsStalled()
	l.call("drop", "unrelated")
}

func TestOperatorsJetStreamLimits(t *testing.T) {
	t.Parallel()
	for _, stream := range []string{"made by run", "made by the operator"} {
		t.Run(stream, func(t *testing.T) {
			t.Parallel()
			l, nats := newLedger(t), testenv.NATS(t)
			nats.Stop()
			nats.Limits = server.JSLimitOpts{MaxRequestBatch: 10, MaxAckPending: 20, Duplicates: time.Second}
			nats.Start()
			if stream == "made by the operator" {
				makeStream(t, operatorOf(t, nats.URL), "summaryctl", func(c *jetstream.StreamConfig) {
					c.Duplicates, c.MaxConsumers = 0, 1
					c.ConsumerLimits = jetstream.StreamConsumerLimits{InactiveThreshold: 10 * time.Second, MaxAckPending: 15}
				})
			}
			run := l.startRun("--nats-url", nats.URL)
			for range 15 {
				l.writeAndSettle()
			}
			if strings.Contains(run.Log(), "WARN") {
				t.Fatal("run met a limit")
			}
			if stream == "made by the operator" {
				l.withUnrelated()
				l.expectText(l.expectExit(1, "doctor", "--nats-url", nats.URL), "max_consumers is 1")
			}
		})
	}
}

func TestRunGivesWayToCommandsOnTheDatabase(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.startRun("--listen", unusedPort(t))
	l.writeAndSettle()
	admin := ledgerSession{connectTo(t, l.Cluster.URL(cluster.Superuser, "postgres")), t}
	admin.must("CREATE DATABASE " + l.Name + "_copy TEMPLATE " + l.Name + " OWNER " + l.Name)
	l.writeAndSettle()
	l.expectNoRebuild()
	admin.must("DROP DATABASE " + l.Name).must("ALTER DATABASE " + l.Name + "_copy RENAME TO " + l.Name)
	l.writeAndSettle()
}

func TestWaitAndStatusOnAStandby(t *testing.T) {
	t.Parallel()
	primary := testenv.Cluster(t, nil)
	l := ledgerOn(t, testenv.PostgresOn(t, primary))
	l.summarize("today", "SELECT current_date AS day, count(*) FROM accounts")
	l.openAccounts(5)
	standby, err := primary.BaseBackup("--write-recovery-conf")
	l.succeed(err)
	t.Cleanup(func() { l.succeed(standby.Close()) })
	url := standby.URL(l.Name, l.Name)
	reader := ledgerSession{connectTo(t, url), t}

	l.expectText(reader.refused("57014", "CALL summaryctl.wait('by_branch', '50 ms')"), "changes are pending")
	for _, out := range []string{l.expectExit(0, "status", "--database-url", url), l.expectExit(1, "wait", "--timeout", "1s", "--database-url", url)} {
		if strings.Contains(out, "not up") {
			t.Errorf("a standby claims that run is down:\n%s", out)
		}
	}
	l.startRun()
	reader.must("CALL summaryctl.wait()").must("DO $$ BEGIN ASSERT (SELECT sum(n) FROM by_branch) = 105; END $$")
	l.call("wait", "--timeout", "30s", "--database-url", url)
}

func TestBothWaitsAndStatusFollowTheSearchPath(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.Exec("CREATE SCHEMA b; CREATE TABLE b.t (v int)")
	l.create("b.by_branch", "SELECT count(*) FROM b.t")
	l.Exec("INSERT INTO b.t VALUES (1)")
	l.AdminExec(strings.ReplaceAll("CREATE ROLE @ LOGIN; GRANT USAGE ON SCHEMA b TO @; GRANT EXECUTE ON PROCEDURE summaryctl.wait TO @", "@", l.Name+"_reader"))
	reader := ledgerSession{connectTo(t, l.Cluster.URL(l.Name+"_reader", l.Name)), t}

	l.expectText(l.expectExit(0, "wait", "by_branch"), "warning: summaryctl run is not up")
	reader.must("CALL summaryctl.wait('by_branch')").must("SET search_path = b, public")
	l.expectText(reader.refused("57014", "CALL summaryctl.wait('by_branch', '10 ms')"), "b.by_branch: changes are pending", "run is not up")
	inB := l.URL + "&schema=b&connection_limit=5"
	l.expectText(l.expectExit(1, "wait", "by_branch", "--timeout", "1s", "--database-url", inB), "b.by_branch: changes are pending")

	out := l.call("status", "by_branch", "--json", "--database-url", inB)
	if l.expectText(out, `"query": "SELECT count(*) FROM b.t"`); strings.Contains(out, "public.") {
		t.Errorf("status of one summary has another:\n%s", out)
	}
	l.expectText(l.expectExit(1, "status", "absent"), "no summary named absent")
}

func TestBatchesAddNoStatementsToTheStatistics(t *testing.T) {
	t.Parallel()
	l := ledgerOn(t, testenv.PostgresOn(t, testenv.Cluster(t, cluster.Settings{"shared_preload_libraries": "pg_stat_statements"})))
	l.AdminExec("CREATE EXTENSION pg_stat_statements")
	l.startRun()
	writer := l.session()
	statementsAfter := func(batches int) (count int) {
		for range batches {
			writer.must("UPDATE accounts SET balance = balance + 1 WHERE id = 1").must("CALL summaryctl.wait()")
		}
		l.succeed(writer.QueryRow(t.Context(), "SELECT count(*) FROM pg_stat_statements").Scan(&count))
		return count
	}
	// The janitor's few statements may first run in between.
	if before, after := statementsAfter(20), statementsAfter(100); after > before+30 {
		t.Errorf("100 batches took the statements from %d to %d", before, after)
	}
}

// startRunWithFilesOf limits the size of each of its files, in blocks of 512 bytes, which stands for a small disk.
func (l *ledger) startRunWithFilesOf(blocks int) *product.Process {
	limited := newSummaryctl(l.t, l.URL)
	limited.Path = filepath.Join(limited.Dir, "limited")
	l.succeed(os.WriteFile(limited.Path, fmt.Appendf(nil, "#!/bin/sh\nulimit -f %d\nexec '%s' \"$@\"\n", blocks, l.Path), 0o700))
	return limited.startRun()
}

func TestBatchLargerThanTheDataDirectory(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.summarize("notes", "SELECT count(DISTINCT note) FROM accounts")
	l.startRunWithFilesOf(512)
	l.writeAndSettle()
	l.Exec("UPDATE accounts SET note = repeat(md5(id::text), 500)")
	l.settle()
	l.writeAndSettle()
}

// SIGQUIT ends a Go program as a panic does.
func TestServiceUnitTellsAPanicFromAMistakeInTheSettings(t *testing.T) {
	t.Parallel()
	l, unit := newLedger(t), checkoutText(t, "deploy/summaryctl.service")
	l.Env = append(l.Env, firstGroups(`(?m)^Environment=(.*)`, unit)...)
	run := l.startRun()
	l.untilLogged(run, "producing batches")
	code, err := run.Process.Stop(syscall.SIGQUIT, time.Minute)
	l.succeed(err)
	if final := firstGroups(`(?m)^RestartPreventExitStatus=(.*)`, unit); code == 0 || slices.Contains(final, strconv.Itoa(code)) {
		t.Errorf("a panic ends with status %d, after which the unit does not restart", code)
	}
}

func TestStatusGivesTheFreshViewAndTheFrozenBound(t *testing.T) {
	t.Parallel()
	l, port := newLedger(t), unusedPort(t)
	l.call("create", "closed", "--fresh-view", "closed_now", "--query", ledgerQuery)
	l.startRun("--listen", port)
	l.call("freeze", "closed", "--column", "branch", "--before", "3")
	l.expectValue("(public.closed_now,branch,3)", "SELECT (fresh_view, frozen_column, frozen_before) FROM summaryctl.status WHERE name = 'public.closed'")
	l.expectText(l.call("status"), "public.closed_now", "branch < 3")
	l.expectText(l.call("status", "--json"), `"fresh_view": "public.closed_now"`, `"frozen_column": "branch"`, `"frozen_before": "3"`)
	l.expectText(bodyOnceOK(t, "http://127.0.0.1:"+port+"/"), "Its fresh view is public.closed_now", "Rows whose branch is before 3 are frozen")
}
