package database

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/summaryctl/summaryctl/sql"
)

// The catalog uses summaryctl.catalog_version to reject the sessions of an older summaryctl.
var sessionSettings = `SELECT pg_catalog.set_config(name, value, false) FROM (VALUES
('search_path', 'pg_catalog, pg_temp'), ('default_transaction_isolation', 'read committed'), ('default_transaction_read_only', 'off'),
('statement_timeout', '0'), ('lock_timeout', '0'), ('idle_in_transaction_session_timeout', '0'), ('idle_session_timeout', '0'),
('transaction_timeout', '0'), ('row_security', 'off'), ('jit', 'off'), ('standard_conforming_strings', 'on'),
('client_min_messages', 'warning'), ('summaryctl.writing', 'on'), ('summaryctl.catalog_version', '` + strconv.Itoa(sql.Version) + `'), ('work_mem', '32MB'),
('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '3'),
('client_connection_check_interval', CASE WHEN pg_catalog.version() ~* 'linux' THEN '1s' ELSE '0' END)
) s(name, value) WHERE pg_catalog.starts_with(name, 'summaryctl.') OR pg_catalog.current_setting(name, true) IS NOT NULL`

// From PostgreSQL 16 a membership may lack SET. Such a role goes on as itself, with the privileges that it inherits.
const actAsOwner = `SELECT pg_catalog.set_config('role', pg_catalog.pg_get_userbyid(nspowner), false) FROM pg_catalog.pg_namespace
WHERE nspname = 'summaryctl_private' AND pg_catalog.pg_has_role(nspowner, 'USAGE')
AND pg_catalog.pg_has_role(nspowner, CASE WHEN pg_catalog.current_setting('server_version_num')::integer >= 160000 THEN 'SET' ELSE 'MEMBER' END)`

// Connect opens a session that pg_stat_activity shows as "summaryctl <purpose>". It acts as the owner of
// summaryctl's schemas if it may, so that all objects have one owner whoever made them.
func (a Address) Connect(ctx context.Context, purpose string) (*Conn, error) {
	raw, err := a.dial(ctx, purpose)
	if err != nil {
		return nil, err
	}
	conn := &Conn{Conn: raw, Address: a, served: map[string]bool{}, prepared: map[string]string{}}
	if err := conn.setUp(ctx, purpose); err != nil {
		conn.Close()
		return nil, fmt.Errorf("set up a session on %s: %w", a, err)
	}
	return conn, nil
}

func (a Address) dial(ctx context.Context, purpose string) (*pgx.Conn, error) {
	config := a.config.Copy()
	if a.beforeConnect != nil {
		if err := a.beforeConnect(ctx, config); err != nil {
			return nil, &Unreachable{Address: a, Err: fmt.Errorf("BeforeConnect: %w", err)}
		}
	}
	config.RuntimeParams["application_name"] = "summaryctl " + purpose
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, &Unreachable{Address: a, Err: realCause(err)}
	}
	return conn, nil
}

func (c *Conn) setUp(ctx context.Context, purpose string) error {
	const identify = "SELECT pg_catalog.current_schemas(false)::text[], pg_catalog.pg_backend_pid()"
	if err := c.QueryRow(ctx, identify, pgx.QueryExecModeExec).Scan(&c.UserPath, &c.PID); err != nil {
		return err
	}
	if c.PID != c.PgConn().PID() && !c.Address.sessions.Load() {
		if err := c.refuseTransactionPooler(ctx, purpose); err != nil {
			return err
		}
		c.Address.sessions.Store(true)
	}
	if schema := c.Address.schema; schema != "" {
		c.UserPath = []string{schema}
	}
	if err := c.Each(ctx, sessionSettings+";"+actAsOwner); err != nil {
		return err
	}
	// A pooler's session that has ever used a temporary table refuses this, and works with the buffers that it has.
	if err := c.Do(ctx, "SET temp_buffers = '32MB'"); !HasCode(err, pgerrcode.InvalidParameterValue) {
		return err
	}
	return nil
}

// realCause picks the most useful error of pgx's attempts, with and without TLS to each host. A server's error says more
// than a failed handshake, and a pg_hba.conf rejection may concern only the unintended TLS mode.
func realCause(err error) error {
	var joined interface {
		error
		Unwrap() []error
	}
	if !errors.As(err, &joined) {
		return err
	}
	weight := func(attempt error) int {
		answer, ok := errors.AsType[*pgconn.PgError](attempt)
		switch {
		case !ok:
			return 0
		case strings.Contains(answer.Message, "pg_hba.conf"):
			return 1
		}
		return 2
	}
	attempts := slices.Clone(joined.Unwrap())
	slices.Reverse(attempts)
	return slices.MaxFunc(attempts, func(a, b error) int { return weight(a) - weight(b) })
}

// Unreachable is a failure to connect.
type Unreachable struct {
	Address Address
	Err     error
}

func (e *Unreachable) Error() string {
	cause, _, _ := strings.Cut(strings.TrimSpace(e.Err.Error()), "\n")
	advice := "check that the server is up, and its URL"
	if answer, ok := errors.AsType[*pgconn.PgError](e.Err); ok {
		if cause = answer.Message; !pgerrcode.IsOperatorIntervention(answer.Code) && !pgerrcode.IsInsufficientResources(answer.Code) {
			advice = "check the URL"
		}
	}
	return fmt.Sprintf("cannot connect to %s: %s; %s (for the source database: --database-url, DATABASE_URL or the PG* variables)", e.Address, cause, advice)
}

func (e *Unreachable) Unwrap() error { return e.Err }
