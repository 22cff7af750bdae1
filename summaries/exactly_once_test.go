package summaries_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"pgregory.net/rapid"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/summaries"
)

const (
	empTable   = "CREATE TABLE emp (id int PRIMARY KEY, dept int, pay numeric); INSERT INTO emp VALUES (1, 1, 10)"
	deptCounts = "SELECT dept, count(*) AS n FROM emp GROUP BY dept"
	deptPay    = "SELECT dept, sum(pay) AS pay, max(pay) AS top FROM emp GROUP BY dept"
)

// open starts a transaction and leaves it open. A statement that has to wait for a lock fails.
func (f *fixture) open(statements string) *pgx.Conn {
	f.t.Helper()
	conn := f.Connect()
	f.on(conn, "BEGIN; SET LOCAL lock_timeout = '1ms'; "+statements)
	return conn
}

func (f *fixture) on(conn *pgx.Conn, statements string) {
	f.t.Helper()
	_, err := conn.Exec(f.t.Context(), statements)
	f.must(err)
}

func (f *fixture) expect(query, want string) {
	f.t.Helper()
	if got := f.Value(query); got != want {
		f.t.Fatalf("%s gives %s, want %s", query, got, want)
	}
}

func TestTwoWritersOfOneNewGroupNeitherWaitNorFail(t *testing.T) {
	t.Parallel()
	f := newFixture(t, empTable)
	f.create("counts", deptCounts)
	f.run()
	first, second := f.open("INSERT INTO emp VALUES (2, 5, 1)"), f.open("INSERT INTO emp VALUES (3, 5, 1)")
	f.on(second, "COMMIT")
	f.on(first, "COMMIT")
	f.checkWithoutRebuilds()
	f.expect("SELECT n FROM counts WHERE dept = 5", "2")
}

func TestLateCommitIsCountedOnceAndHoldsNobodyBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t, empTable)
	f.create("counts", deptCounts)
	f.run()
	late := f.open("SAVEPOINT s; INSERT INTO emp VALUES (2, 5, 1); RELEASE s")
	for id := 3; id < 6; id++ {
		f.Exec("INSERT INTO emp VALUES ($1, 5, 1)", id)
		f.check()
	}
	// The outbox is trimmed past the open transaction's id, and must still keep its row.
	testenv.Eventually(t, "the outbox is trimmed", func() bool { return f.Value("SELECT count(*) FROM summaryctl_private.outbox_1") == "0" })
	f.on(late, "COMMIT")
	f.checkWithoutRebuilds()
	f.expect("SELECT n FROM counts WHERE dept = 5", "4")
}

func TestWriteInFlightDuringCreateIsCountedOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t, empTable)
	f.run()
	// The first two have to wait for the writer, to add triggers and a column. The third needs no lock.
	for i, query := range []string{deptCounts, deptPay, "SELECT sum(pay) FROM emp"} {
		name := fmt.Sprintf("s%d", i)
		writer := f.open(fmt.Sprintf("INSERT INTO emp VALUES (%d, 1, 7)", 10+i))
		created := make(chan error, 1)
		go func() {
			_, err := f.Create(t.Context(), summaries.Definition{Name: name, Query: query})
			created <- err
		}()
		testenv.Eventually(t, "create waits or ends", func() bool {
			return len(created) > 0 || f.Value("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'") != "0"
		})
		f.on(writer, fmt.Sprintf("INSERT INTO emp VALUES (%d, 2, 9); COMMIT", 20+i))
		f.must(<-created)
		f.queries[name] = query
		f.checkWithoutRebuilds()
	}
}

func TestRebuildThatOvertakesBatchesDoublesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, empTable)
	f.create("counts", deptCounts)
	f.run()
	f.check()
	// While the lock is held, batches are published and cannot be applied.
	gate := f.open("SELECT pg_advisory_xact_lock(1935868419, hashtext(uid::text)) FROM summaryctl_private.summaries")
	before := f.Value("SELECT count(*) FROM summaryctl_private.batches")
	f.Exec("INSERT INTO emp SELECT g, g % 3, g FROM generate_series(2, 50) g")
	testenv.Eventually(t, "a batch is cut", func() bool { return f.Value("SELECT count(*) FROM summaryctl_private.batches") != before })
	rebuilt := make(chan error)
	go func() { rebuilt <- f.Rebuild(t.Context(), "counts") }()
	testenv.Eventually(t, "the rebuild is first in line", func() bool {
		return f.Value("SELECT count(*) FROM pg_locks l, pg_database d WHERE d.oid = l.database AND datname = current_database() AND classid = 1935868419 AND NOT granted") == "1"
	})
	f.on(gate, "ROLLBACK")
	f.must(<-rebuilt)
	f.Exec("INSERT INTO emp VALUES (99, 1, 1)")
	f.check()
	if n := f.status("counts").Rebuilds; n != 1 {
		t.Errorf("there were %d rebuilds, want only the one asked for", n)
	}
}

func TestRollbackAndUnreadColumnsLeaveNoTrace(t *testing.T) {
	t.Parallel()
	f := newFixture(t, empTable)
	f.create("counts", deptCounts)
	f.Exec("BEGIN; INSERT INTO emp VALUES (2, 5, 1); TRUNCATE emp; ROLLBACK")
	f.Exec("BEGIN; SAVEPOINT s; DELETE FROM emp; ROLLBACK TO s; UPDATE emp SET pay = 11; COMMIT")
	f.expect("SELECT count(*) FROM summaryctl_private.outbox_1", "0")
	f.checkWithoutRebuilds()
}

func TestStatementsOfEverySizeAreCaptured(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (id int, amount numeric, note text, tags int[])")
	f.create("narrow", "SELECT id % 7 AS k, count(*), sum(amount), sum(length(note)) AS chars FROM t GROUP BY 1")
	f.run()
	for _, rows := range []int{1, 99, 100, 101, 2500} {
		f.Exec("INSERT INTO t SELECT g, NULLIF(g % 5, 0) / 4.0, CASE WHEN g % 9 > 0 THEN repeat('x', g % 50) END, ARRAY[g] FROM generate_series(1, $1::int) g", rows)
		f.check()
	}
	f.Exec("INSERT INTO t SELECT g, 1, repeat(md5(g::text), g) FROM generate_series(1, 300) g; DELETE FROM t WHERE id % 5 = 0")
	f.create("with_arrays", "SELECT count(DISTINCT tags) FROM t")
	f.Exec("DELETE FROM t WHERE id % 3 = 0")
	f.checkWithoutRebuilds()
}

func TestRandomHistoriesEndEqual(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE emp (id serial PRIMARY KEY, writer int, dept int, pay numeric)")
	f.create("counts", deptCounts)
	f.create("pay", deptPay)
	stop := f.run()
	writers := []*pgx.Conn{f.Connect(), f.Connect(), f.Connect()}
	// Each writer has rows of its own, so that transactions overlap without waiting for each other.
	write := rapid.Custom(func(t *rapid.T) string {
		return fmt.Sprintf(rapid.SampledFrom([]string{
			"INSERT INTO emp (writer, dept, pay) SELECT @, NULLIF(%[1]d, 0), %[2]d * 0.25 * g FROM generate_series(1, 3) g",
			"UPDATE emp SET dept = %[1]d, pay = trim_scale(pay + %[2]d) WHERE writer = @ AND id %% 3 = %[1]d",
			"DELETE FROM emp WHERE writer = @ AND (dept = %[1]d OR pay < %[2]d)",
		}).Draw(t, "kind"), rapid.IntRange(0, 3).Draw(t, "dept"), rapid.IntRange(-2, 9).Draw(t, "pay"))
	})
	step := rapid.OneOf(write, write, rapid.SampledFrom([]string{"BEGIN", "BEGIN", "COMMIT", "ROLLBACK"}))
	for seed := range 12 {
		for i, statement := range rapid.SliceOfN(step, 40, 40).Example(seed) {
			writer := (i*i + seed) % len(writers)
			f.on(writers[writer], strings.ReplaceAll(statement, "@", fmt.Sprint(writer)))
			if i%20 == 19 {
				f.check()
			}
		}
		if seed%4 == 3 {
			stop()
			stop = f.run()
		}
	}
	for _, writer := range writers {
		f.on(writer, "COMMIT")
	}
	f.checkWithoutRebuilds()
}

func TestEveryReadOfAJoinShowsTheSameTotal(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE branch (id int PRIMARY KEY, region int); CREATE TABLE account (id int PRIMARY KEY, branch int, balance int);
		INSERT INTO branch SELECT g, g % 3 FROM generate_series(0, 9) g; INSERT INTO account SELECT g, g % 10, 100 FROM generate_series(0, 99) g`)
	f.create("regions", "SELECT b.region, sum(a.balance) AS total FROM account a JOIN branch b ON b.id = a.branch GROUP BY 1")
	f.run()
	ctx, stop := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	var transfers atomic.Int64
	for seed := range uint64(3) {
		conn, random := f.Connect(), rand.New(rand.NewPCG(seed, 0))
		writing.Go(func() {
			for ctx.Err() == nil {
				from := random.IntN(99)
				_, err := conn.Exec(context.WithoutCancel(ctx), fmt.Sprintf(`UPDATE account SET balance = balance - %[1]d, branch = %[4]d WHERE id = %[2]d;
					UPDATE account SET balance = balance + %[1]d WHERE id = %[3]d; UPDATE branch SET region = %[1]d %% 4 WHERE id = %[4]d`,
					random.IntN(50), from, from+1+random.IntN(99-from), random.IntN(10)))
				if err != nil {
					t.Error(err)
					return
				}
				transfers.Add(1)
			}
		})
	}
	reader, seen := f.Connect(), map[string]bool{}
	for len(seen) < 50 && !t.Failed() && transfers.Load() < 500000 {
		var total int
		var contents string
		if err := reader.QueryRow(ctx, "SELECT sum(total), string_agg(total::text, ',' ORDER BY region) FROM regions").Scan(&total, &contents); err != nil || total != 10000 {
			t.Errorf("a read saw the total %d (%s): %v", total, contents, err)
		}
		seen[contents] = true
	}
	stop()
	writing.Wait()
	if len(seen) < 50 {
		t.Errorf("the summary took only %d values while it was read", len(seen))
	}
	f.checkWithoutRebuilds()
}

func TestLargeStatementsKeepEveryType(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TYPE pair AS (a text, m mood); CREATE DOMAIN small AS int NOT NULL CHECK (VALUE > 0);
		CREATE DOMAIN wrapped AS pair; CREATE TABLE t (enqueued small, m mood, p pair, w wrapped, j json, x xml, dot point, r int4range, c char(3), b bit(2), v varchar(5), n name)`)
	f.create("copy", "TABLE t")
	f.run()
	f.Exec(`INSERT INTO t SELECT g, 'sad', CASE WHEN g % 2 = 0 THEN (NULL, 'glad')::pair END, (g, NULL)::pair, '{"a": 1}', '<a/>', point(g, 0.5), int4range(0, g), 'a', '10', g, 'n'
		FROM generate_series(1, 250) g`)
	f.check()
	f.Exec("UPDATE t SET j = '{\"a\":1}' WHERE enqueued < 9; DELETE FROM t WHERE enqueued > 20")
	f.checkWithoutRebuilds()
}

func TestPackedRowsMayLackAColumnOrHoldCompressedValues(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (k int, body text)")
	f.create("keys", "SELECT k, count(*) FROM t GROUP BY 1")
	f.Exec("INSERT INTO t SELECT g % 7, g FROM generate_series(1, 1500) g")
	f.create("bodies", "SELECT k, sum(length(body)) FROM t GROUP BY 1")
	f.Exec("INSERT INTO t SELECT g % 7, repeat('x', 20000 + g) FROM generate_series(1, 300) g")
	f.expect("SELECT max(n) FILTER (WHERE v_text IS NULL) || ' ' || max(n) FILTER (WHERE v_text IS NOT NULL) FROM summaryctl_private.outbox_1", "999 1")
	f.run()
	f.checkWithoutRebuilds()
}
