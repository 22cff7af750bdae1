// Package database opens connections that behave the same whatever the server's or the role's defaults are.
package database

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
)

// Address says how to reach a database.
type Address struct {
	config *pgx.ConnConfig
	// sessions is set once the address is known to give each client a session of its own.
	sessions *atomic.Bool
}

// Parse reads a URL or a key=value string. What it leaves out comes from the PG* variables.
func Parse(url string) (Address, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		// The parser's message quotes its input, and cannot always find the password in a malformed one.
		return Address{}, errors.New("the database URL is not valid; write it as postgres://user:password@host:5432/database, " +
			"with special characters percent-encoded, and check the files and options that it names")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 10 * time.Second
	}
	dialer := &net.Dialer{Timeout: config.ConnectTimeout, KeepAliveConfig: net.KeepAliveConfig{
		Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 3,
	}}
	config.DialFunc = dialer.DialContext
	config.RuntimeParams["client_encoding"] = "UTF8"
	// Cancelling a statement keeps the session, and so its locks, until the caller has cleaned up.
	config.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: time.Second}
	}
	return Address{config, &atomic.Bool{}}, nil
}

// String names the database without any password.
func (a Address) String() string {
	return fmt.Sprintf("%s@%s:%d/%s", a.config.User, a.config.Host, a.config.Port, a.config.Database)
}

// Conn is a connection. Unless a transaction says otherwise, only pg_catalog is on its search path.
type Conn struct {
	*pgx.Conn
	Address Address
	// UserPath is the search path that the session started with.
	UserPath []string
	// Scratch remembers, by summary, the temporary tables that this session has made.
	Scratch map[string]*Scratch

	idleSince time.Time
}

// Scratch is one summary's temporary tables in one session.
type Scratch struct {
	Build    int64
	Tables   []string
	DeadRows int64
}

const sessionSetup = `SELECT pg_catalog.set_config(name, value, false) FROM (VALUES
('search_path', 'pg_catalog, pg_temp'), ('default_transaction_isolation', 'read committed'), ('default_transaction_read_only', 'off'),
('statement_timeout', '0'), ('lock_timeout', '0'), ('idle_in_transaction_session_timeout', '0'), ('idle_session_timeout', '0'),
('transaction_timeout', '0'), ('row_security', 'off'), ('jit', 'off'), ('standard_conforming_strings', 'on'),
('client_min_messages', 'warning'), ('summaryctl.writing', 'on'), ('temp_buffers', '32MB'), ('work_mem', '32MB'),
('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '3'),
('client_connection_check_interval', CASE WHEN pg_catalog.version() ~* 'linux' THEN '1s' ELSE '0' END)
) s(name, value) WHERE name = 'summaryctl.writing' OR pg_catalog.current_setting(name, true) IS NOT NULL;
SELECT pg_catalog.set_config('role', pg_catalog.pg_get_userbyid(nspowner), false) FROM pg_catalog.pg_namespace
WHERE nspname = 'summaryctl_private' AND pg_catalog.pg_has_role(nspowner, 'USAGE')`

// Connect opens a session that pg_stat_activity shows as "summaryctl <purpose>". It acts as the owner of
// summaryctl's schemas if it may, so that all objects have one owner whoever made them.
func (a Address) Connect(ctx context.Context, purpose string) (*Conn, error) {
	config := a.config.Copy()
	config.RuntimeParams["application_name"] = "summaryctl " + purpose
	raw, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, &Unreachable{Address: a, Err: err}
	}
	conn := &Conn{Conn: raw, Address: a, Scratch: map[string]*Scratch{}}
	var pid uint32
	err = conn.QueryRow(ctx, "SELECT pg_catalog.current_schemas(false)::text[], pg_catalog.pg_backend_pid()", pgx.QueryExecModeExec).Scan(&conn.UserPath, &pid)
	if err == nil && pid != raw.PgConn().PID() && !a.sessions.Load() {
		err = refuseTransactionPooler(ctx, raw, config)
		a.sessions.Store(err == nil)
	}
	if err == nil {
		_, err = conn.Exec(ctx, sessionSetup)
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("set up a session on %s: %w", a, err)
	}
	return conn, nil
}

// Unreachable is a failure to connect.
type Unreachable struct {
	Address Address
	Err     error
}

func (e *Unreachable) Error() string {
	cause := e.Err
	if inner := errors.Unwrap(cause); inner != nil {
		cause = inner
	}
	first, _, _ := strings.Cut(strings.TrimSpace(cause.Error()), "\n")
	return fmt.Sprintf("cannot connect to %s: %s; check that the server is up, and its URL (for the source database: --database-url, DATABASE_URL or the PG* variables)", e.Address, first)
}

func (e *Unreachable) Unwrap() error { return e.Err }

// Briefly returns a context for cleaning up, which outlives ctx but not for long.
func Briefly(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
}

// Close ends the session.
func (c *Conn) Close() {
	ctx, cancel := Briefly(context.Background())
	defer cancel()
	_ = c.Conn.Close(ctx) // the server ends the session either way
}

// Rollback ends any open transaction, or else the session.
func (c *Conn) Rollback() {
	if c.IsClosed() || c.PgConn().TxStatus() == 'I' {
		return
	}
	ctx, cancel := Briefly(context.Background())
	defer cancel()
	if _, err := c.Exec(ctx, "ROLLBACK"); err != nil {
		c.Close()
	}
}

// Do runs a statement for its effect.
func (c *Conn) Do(ctx context.Context, sql string, args ...any) error {
	_, err := c.Exec(ctx, sql, args...)
	return err
}

// Each runs statements one by one, and stops at the first error.
func (c *Conn) Each(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if err := c.Do(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// Transact runs work in a READ COMMITTED transaction.
func (c *Conn) Transact(ctx context.Context, work func() error) error {
	defer c.Rollback()
	if err := c.Do(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED"); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	return c.Do(ctx, "COMMIT")
}

// Politely runs a transaction that locks the application's tables. It waits only briefly for each lock, so
// that writers never queue behind it for long, and tries again until ctx ends.
func (c *Conn) Politely(ctx context.Context, waiting func(), work func() error) error {
	for patience := 50 * time.Millisecond; ; patience = min(patience*3/2, 500*time.Millisecond) {
		err := c.Within(ctx, patience, work)
		if !Contended(err) {
			return err
		}
		if waiting != nil {
			waiting()
		}
		if err := Sleep(ctx, 3*patience); err != nil {
			return fmt.Errorf("a long transaction holds a lock on a table: %w", err)
		}
	}
}

// frozenAfter is how long PostgreSQL lets a silent process keep the locks that it took in Within.
const frozenAfter = 5 * time.Second

// Within runs a transaction that fails if it has to wait longer than patience for a lock. The application may be
// queued behind the locks that it gets, so its session ends if this process freezes.
func (c *Conn) Within(ctx context.Context, patience time.Duration, work func() error) error {
	return c.Transact(ctx, func() error {
		if err := c.Do(ctx, fmt.Sprintf("SET LOCAL lock_timeout = %d; SET LOCAL idle_in_transaction_session_timeout = %d",
			patience.Milliseconds(), frozenAfter.Milliseconds())); err != nil {
			return err
		}
		return work()
	})
}

// Value returns the only column of the only row.
func Value[T any](ctx context.Context, c *Conn, sql string, args ...any) (T, error) {
	var value T
	err := c.QueryRow(ctx, sql, args...).Scan(&value)
	return value, err
}

// Values returns the only column of each row.
func Values[T any](ctx context.Context, c *Conn, sql string, args ...any) ([]T, error) {
	rows, _ := c.Query(ctx, sql, args...) // the error comes with the rows
	return pgx.CollectRows(rows, pgx.RowTo[T])
}

// Structs returns each row as a struct whose fields are in the order of the columns.
func Structs[T any](ctx context.Context, c *Conn, sql string, args ...any) ([]T, error) {
	rows, _ := c.Query(ctx, sql, args...) // the error comes with the rows
	return pgx.CollectRows(rows, pgx.RowToStructByPos[T])
}

// Quote returns a SQL name for the parts of an identifier.
func Quote(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

// Sleep waits, unless ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-timer.C:
		return nil
	}
}

// Literal quotes text for a statement that takes no parameters.
func Literal(text string) string {
	return "E'" + strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(text) + "'"
}
