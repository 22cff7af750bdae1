package e2e

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
	"github.com/summaryctl/summaryctl/internal/test/testenv/product"
)

// onEitherJetStream runs a test twice, and gives it the arguments of run.
func onEitherJetStream(t *testing.T, test func(t *testing.T, args []string)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		test(t, nil)
	})
	t.Run("outside", func(t *testing.T) {
		t.Parallel()
		test(t, []string{"--nats-url", testenv.NATS(t).URL})
	})
}

func (l *ledger) succeed(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func TestRunIsKilledUnderLoad(t *testing.T) {
	onEitherJetStream(t, func(t *testing.T, args []string) {
		l := newLedger(t)
		l.summarize("richest", "SELECT max(total) FROM by_branch")
		load := l.startTransfers()
		for round := range 6 {
			run := l.startRun(args...)
			if round%2 == 0 {
				load.flow()
			}
			load.proceed(rand.IntN(20))
			run.Kill()
		}
		l.startRun(args...)
		load.finish()
		l.expectNoRebuild()
	})
}

func TestRunIsKilledInsideATransaction(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	for _, write := range []string{"UPDATE accounts SET balance = id", "TRUNCATE accounts; INSERT INTO accounts VALUES (1, 1, 1)"} {
		release := l.holdSummary()
		run := l.startRun()
		l.Exec(write)
		l.untilHeld()
		run.Kill()
		release()
		run = l.startRun()
		l.writeAndSettle()
		l.succeed(run.Stop())
	}
}

func TestRebuildCommandIsKilled(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	release := l.holdSummary()
	l.openAccounts(5)
	command, err := l.Start("rebuild", "by_branch")
	l.succeed(err)
	l.untilHeld()
	command.Kill()
	release()
	l.startRun()
	l.writeAndSettle()
	l.untilState("by_branch", "live")
}

func TestPostgreSQLCrashesAndRestartsUnderLoad(t *testing.T) {
	onEitherJetStream(t, func(t *testing.T, args []string) {
		// A crash then loses commits that run has already seen.
		server := testenv.Cluster(t, cluster.Settings{"synchronous_commit": "off", "wal_writer_delay": "10s"})
		l := ledgerOn(t, testenv.PostgresOn(t, server))
		l.AdminExec("CHECKPOINT")
		run := l.startRun(args...)
		load := l.startTransfers()
		load.outage.Store(true)
		for _, stop := range []func() error{server.Crash, server.Stop, server.Crash} {
			load.flow()
			l.succeed(stop())
			l.untilLogged(run, "cannot connect")
			l.succeed(server.Start())
		}
		load.finish()
		l.expectNoRebuild()
	})
}

func TestEachConnectionIsCutUnderLoad(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.startRun()
	load := l.startTransfers()
	for _, purpose := range []string{"consumer", "producer", "janitor", "lease", ""} {
		load.flow()
		l.until(`(SELECT bool_or(pg_terminate_backend(pid)) FROM pg_stat_activity
			WHERE datname = current_database() AND application_name ^@ ('summaryctl ' || $1))`, purpose)
	}
	load.finish()
	l.expectNoRebuild()
	l.until("NOT EXISTS (SELECT FROM " + ledgerOutbox + ")")
}

func TestNATSIsAwayUnderLoad(t *testing.T) {
	t.Parallel()
	l, server := newLedger(t), testenv.NATS(t)
	server.Stop()
	run := l.startRun("--nats-url", server.URL)
	load := l.startTransfers()
	l.untilLogged(run, "NATS cannot be reached")
	server.Start()
	for _, wiped := range []bool{false, true} {
		load.flow()
		server.Stop()
		load.proceed(100)
		if wiped {
			l.succeed(os.RemoveAll(server.StoreDir))
		}
		server.Start()
	}
	load.finish()
	l.expectNoRebuild()
}

func TestStatusSaysThatATargetIsAway(t *testing.T) {
	t.Parallel()
	l, server := newLedger(t), testenv.Cluster(t, nil)
	target := testenv.PostgresOn(t, server)
	l.Env = append(l.Env, "SUMMARYCTL_TARGET_URL="+target.URL)
	l.create("far", ledgerQuery)
	l.startRun()
	l.succeed(server.Crash())
	l.until("EXISTS (SELECT FROM summaryctl.status WHERE error ^@ 'its target is away')")
	l.succeed(server.Start())
	l.until("NOT EXISTS (SELECT FROM summaryctl.status WHERE error IS NOT NULL)")
	l.writeAndSettle()
	l.expectNoRebuild()
}

func TestDataDirectoryIsWiped(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	wipe := func() {
		// A running server may make a file while its folder is being emptied.
		testenv.Eventually(t, "the folder to go", func() bool { return os.RemoveAll(filepath.Join(l.Dir, "data")) == nil })
	}
	run := l.startRun()
	load := l.startTransfers()
	load.flow()
	run.Kill()
	wipe()
	l.startRun()
	load.flow()
	wipe()
	l.openAccounts(5000)
	load.flow()
	load.finish()
	l.expectNoRebuild()
}

func TestStandbyTakesOver(t *testing.T) {
	onEitherJetStream(t, func(t *testing.T, args []string) {
		l := newLedger(t)
		first := l.startRun(args...)
		load := l.startTransfers()
		load.flow()
		standby := l.startRun(append(args, "--data-dir", t.TempDir())...)
		l.untilLogged(standby, "standing by")
		first.Kill()
		killed := time.Now()
		load.flow()
		t.Logf("the standby had caught up after %s", time.Since(killed).Round(time.Millisecond))
		load.finish()
		l.expectNoRebuild()
	})
}

func (l *ledger) freezeRunInARebuild() *product.Process {
	frozen := l.startRun()
	release := l.holdSummary()
	l.Exec("TRUNCATE accounts; INSERT INTO accounts VALUES (1, 1, 1)")
	l.untilHeld()
	l.succeed(frozen.Signal(syscall.SIGSTOP))
	l.t.Cleanup(func() { _ = frozen.Signal(syscall.SIGCONT) })
	release()
	return frozen
}

func TestRunThatFreezesInARebuildIsReplaced(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	frozen := l.freezeRunInARebuild()
	l.startRun("--data-dir", t.TempDir())
	l.writeAndSettle()
	l.Exec("SET lock_timeout = '30s'; ALTER TABLE accounts DROP note")
	l.succeed(frozen.Signal(syscall.SIGCONT))
	l.untilLogged(frozen, "standing by")
	l.writeAndSettle()
}

func TestRunThatFreezesInARebuildLetsGoOfTheSources(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	frozen := l.freezeRunInARebuild()
	l.Exec("SET lock_timeout = '90s'; ALTER TABLE accounts DROP note")
	l.succeed(frozen.Signal(syscall.SIGCONT))
	l.writeAndSettle()
}

func TestBatchIsReadFromTheOutboxIfTheSpoolFolderIsUnusable(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.Env = append(l.Env, "TMPDIR="+filepath.Join(l.Dir, "absent"))
	l.startRun()
	l.openAccounts(30000)
	l.writeAndSettle()
	l.expectNoRebuild()
}

func TestFrozenRunIsReplacedAndCannotCommit(t *testing.T) {
	onEitherJetStream(t, func(t *testing.T, args []string) {
		l := newLedger(t)
		frozen := l.startRun(args...)
		l.writeAndSettle()
		standby := l.startRun(append(args, "--data-dir", t.TempDir())...)
		l.untilLogged(standby, "standing by")

		// It freezes with a batch written and only the commit to go.
		release := l.holdSummary()
		load := l.startTransfers()
		l.untilHeld()
		l.succeed(frozen.Signal(syscall.SIGSTOP))
		t.Cleanup(func() { _ = frozen.Signal(syscall.SIGCONT) })
		release()
		load.flow()

		const holder = "SELECT holder FROM summaryctl_private.positions"
		successor := l.Value(holder)
		l.succeed(frozen.Signal(syscall.SIGCONT))
		l.untilLogged(frozen, "standing by")
		load.flow()
		l.expectValue(successor, holder)
		standby.Kill()
		load.finish()
		l.expectNoRebuild()
	})
}
