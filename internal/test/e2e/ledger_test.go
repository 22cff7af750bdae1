package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/product"
)

const (
	ledgerSchema = `CREATE TABLE accounts (id int PRIMARY KEY, branch int NOT NULL, balance int NOT NULL, note text);
		INSERT INTO accounts SELECT i, i % 7, 100 FROM generate_series(1, 100) i`
	ledgerQuery = "SELECT branch, count(*) AS n, sum(balance) AS total FROM accounts GROUP BY branch"
	ledgerTotal = 100 * 100
)

// ledger is a database with summaries, and the binary that keeps them. The tests of faults all start from one.
type ledger struct {
	*testenv.DB
	*summaryctl
	t       *testing.T
	queries map[string]string // what each summary has to equal
	lastID  int
}

func emptyLedger(t *testing.T, db *testenv.DB) *ledger {
	return &ledger{DB: db, summaryctl: newSummaryctl(t, db.URL), t: t, queries: map[string]string{}, lastID: 1000}
}

// newLedger has the table accounts and its summary by_branch.
func newLedger(t *testing.T) *ledger { return ledgerOn(t, testenv.Postgres(t)) }

func ledgerOn(t *testing.T, db *testenv.DB) *ledger {
	t.Helper()
	l := emptyLedger(t, db)
	l.Exec(ledgerSchema)
	l.summarize("by_branch", ledgerQuery)
	return l
}

func (l *ledger) summarize(name, query string) {
	l.t.Helper()
	l.create(name, query)
	l.queries[name] = query
}

// openAccounts adds accounts in one transaction. They are empty, so the total stays, and no two are alike.
func (l *ledger) openAccounts(count int) {
	l.t.Helper()
	l.Exec("INSERT INTO accounts (id, branch, balance) SELECT $1::int + i, i, 0 FROM generate_series(1, $2::int) i", l.lastID, count)
	l.lastID += count
}

// settle waits for the summaries, and compares each with its query.
func (l *ledger) settle() {
	l.t.Helper()
	// The command costs a process and a session. Unlike the procedure, it outwaits a lost connection.
	if l.TryCall("summaryctl.wait(NULL, '20 s')") != nil {
		l.call("wait", "--timeout", "90s")
	}
	for name, query := range l.queries {
		l.AssertEqual(name, query)
	}
}

// writeAndSettle shows that a new change gets through.
func (l *ledger) writeAndSettle() {
	l.t.Helper()
	l.openAccounts(3)
	l.settle()
}

func (l *ledger) statusOf(name string) summaryStatus {
	l.t.Helper()
	all := l.status()
	at := slices.IndexFunc(all, func(s summaryStatus) bool { return strings.HasSuffix(s.Name, "."+name) })
	if at < 0 {
		l.t.Fatalf("status does not list %s: %+v", name, all)
	}
	return all[at]
}

func (l *ledger) rebuilds() string { return l.Value("SELECT sum(rebuilds) FROM summaryctl.status") }

func (l *ledger) expectValue(want, query string, args ...any) {
	l.t.Helper()
	if got := l.Value(query, args...); got != want {
		l.t.Fatalf("got %s, want %s, from: %s", got, want, query)
	}
}

func (l *ledger) expectNoRebuild() {
	l.t.Helper()
	l.expectValue("0", "SELECT sum(rebuilds) FROM summaryctl.status")
}

func (l *ledger) expectText(text string, parts ...string) {
	l.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			l.t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// expectExit runs a command, and returns all that it printed.
func (l *ledger) expectExit(code int, args ...string) string {
	l.t.Helper()
	result := l.attempt("", args...)
	if result.Code != code {
		l.t.Fatalf("summaryctl %s exited %d, want %d:\n%s%s", strings.Join(args, " "), result.Code, code, result.Stdout, result.Stderr)
	}
	return result.Stdout + result.Stderr
}

func (l *ledger) warnings() string {
	l.t.Helper()
	var status struct{ Warnings []string }
	if err := json.Unmarshal([]byte(l.call("status", "--json")), &status); err != nil {
		l.t.Fatal(err)
	}
	return strings.Join(status.Warnings, "\n")
}

// until waits for a SQL condition.
func (l *ledger) until(condition string, args ...any) {
	l.t.Helper()
	conn := l.Connect()
	defer conn.Close(context.Background())
	testenv.Eventually(l.t, condition, func() (holds bool) {
		if err := conn.QueryRow(l.t.Context(), "SELECT COALESCE("+condition+", false)", args...).Scan(&holds); err != nil {
			l.t.Fatalf("%v\n%s", err, condition)
		}
		return holds
	})
}

func (l *ledger) untilState(name, state string) {
	l.t.Helper()
	l.until("(SELECT state = $2 FROM summaryctl.status WHERE name = 'public.' || $1)", name, state)
}

func (l *ledger) untilLogged(run *product.Process, text string) {
	l.t.Helper()
	testenv.Eventually(l.t, "the log to say "+text, func() bool { return strings.Contains(run.Log(), text) })
}

// ledgerSession is a connection that stays open between statements.
type ledgerSession struct {
	*pgx.Conn
	t *testing.T
}

func (l *ledger) session() ledgerSession { return ledgerSession{l.Connect(), l.t} }

func (s ledgerSession) must(sql string) ledgerSession {
	s.t.Helper()
	if _, err := s.Exec(s.t.Context(), sql); err != nil {
		s.t.Fatalf("%v\n%s", err, sql)
	}
	return s
}

// refused returns the message of a statement that has to fail with the SQLSTATE.
func (s ledgerSession) refused(code, sql string) string {
	s.t.Helper()
	_, err := s.Exec(s.t.Context(), sql)
	if err == nil || database.Code(err) != code {
		s.t.Fatalf("got %v, want SQLSTATE %s, from: %s", err, code, sql)
	}
	return database.Explain(err)
}

// holdSummary makes whoever writes by_branch next wait there, in the middle of its transaction.
func (l *ledger) holdSummary() (release func()) {
	holder := l.session().must("BEGIN; LOCK TABLE by_branch IN SHARE MODE")
	return func() { holder.must("ROLLBACK") }
}

func (l *ledger) untilHeld() {
	l.t.Helper()
	l.until(`EXISTS (SELECT FROM pg_locks WHERE relation = 'by_branch'::regclass AND NOT granted
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))`)
}

// transfers moves money between accounts in the background, and checks at every read that none is missing
// from by_branch.
type transfers struct {
	l      *ledger
	done   atomic.Int64
	outage atomic.Bool // PostgreSQL may be down
	stop   func()
}

func (l *ledger) startTransfers() *transfers {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	load := &transfers{l: l, stop: func() { cancel(); running.Wait() }}
	l.t.Cleanup(load.stop)
	for range 2 {
		running.Go(func() { load.repeat(ctx, load.transfer) })
	}
	return load
}

func (load *transfers) repeat(ctx context.Context, work func(*pgx.Conn) error) {
	for ctx.Err() == nil {
		conn, err := pgx.Connect(context.Background(), load.l.URL)
		if err == nil {
			for err == nil && database.Sleep(ctx, 40*time.Millisecond) == nil {
				err = work(conn)
			}
			_ = conn.Close(context.Background())
		}
		if err != nil && (!load.outage.Load() || !database.IsTransient(err)) {
			load.l.t.Errorf("the application failed: %v", err)
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (load *transfers) transfer(conn *pgx.Conn) error {
	// The lower id comes first, so the writers cannot deadlock with each other.
	_, err := conn.Exec(context.Background(), fmt.Sprintf(`UPDATE accounts SET balance = balance - %[1]d WHERE id = %[2]d;
		UPDATE accounts SET balance = balance + %[1]d, branch = %[4]d WHERE id = %[3]d`, 1+rand.IntN(99), 1+rand.IntN(50), 51+rand.IntN(50), rand.IntN(9)))
	if err != nil {
		return err
	}
	load.done.Add(1)
	var total int
	if err = conn.QueryRow(context.Background(), "SELECT sum(total)::int FROM by_branch").Scan(&total); err == nil && total != ledgerTotal {
		err = fmt.Errorf("a torn read: the summary adds up to %d", total)
	}
	return err
}

// proceed returns after some more transfers.
func (load *transfers) proceed(count int) {
	load.l.t.Helper()
	goal := load.done.Load() + int64(count)
	testenv.Eventually(load.l.t, "more transfers", func() bool { return load.done.Load() >= goal })
}

// flow returns once new transfers have reached the summary.
func (load *transfers) flow() {
	load.l.t.Helper()
	load.proceed(5)
	load.l.call("wait", "--timeout", "90s")
}

func (load *transfers) finish() {
	load.l.t.Helper()
	load.proceed(5)
	load.stop()
	load.l.settle()
}
