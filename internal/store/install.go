// Package store reads and writes what summaryctl keeps in PostgreSQL. No other Go names the catalog's tables.
package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/sql"
)

// The first keys of our advisory locks.
const (
	LockInstall  = sql.LockInstall
	LockLeader   = sql.LockLeader
	LockConsumer = sql.LockConsumer // held by the process that consumes for a summary
	LockApply    = sql.LockApply    // held while a summary's state is changed
	LockClock    = sql.LockClock    // shared by those who wait for a summary's clock
	LockStall    = sql.LockStall    // held in place of a stall's row, while the disk has no room for that
)

// The second keys of LockLeader. A process with an embedded JetStream locks LeaderAll exclusively; others share it.
const (
	LeaderAll      = 0
	LeaderProducer = 1
)

// ErrNotInstalled says that the database has no catalog.
var ErrNotInstalled = errors.New("this database has no summaries yet; make one with summaryctl create")

// Unfit says why this program, or this role, cannot work with the catalog.
type Unfit struct{ Reason string }

func (e *Unfit) Error() string { return e.Reason }

// catalog is what a database has installed.
type catalog struct {
	owner, user string
	allowed     bool
	version     int
	incomplete  bool // some of its rows are gone
}

func (c catalog) upgradeAdvice() string {
	return fmt.Sprintf("as role %s, start summaryctl run, or pass the output of summaryctl sql to psql", c.owner)
}

// readCatalog returns ErrNotInstalled, ErrRestoring or an Unfit unless there is a catalog that this session could upgrade.
func readCatalog(ctx context.Context, conn *database.Conn) (c catalog, err error) {
	var whole, versioned bool
	err = conn.QueryRow(ctx, `SELECT COALESCE(pg_get_userbyid(nspowner)::text, ''), COALESCE(pg_has_role(nspowner, 'USAGE'), false), current_user::text,
		`+restoreIsPastTheData+`, EXISTS (SELECT FROM pg_proc WHERE proname = 'catalog_version' AND pronamespace = n.oid)
		FROM (SELECT) one LEFT JOIN pg_namespace n ON nspname = 'summaryctl_private'
			AND EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = n.oid)`).Scan(&c.owner, &c.allowed, &c.user, &whole, &versioned)
	switch {
	case err != nil:
		return c, err
	case c.owner == "":
		return c, ErrNotInstalled
	case !whole:
		return c, ErrRestoring
	case !c.allowed:
		advice := fmt.Sprintf("role %s may not use summaryctl's catalog; connect as its owner, %s, or GRANT %[2]s TO %[1]s", c.user, c.owner)
		if !versioned {
			advice += ". The catalog also needs an upgrade: " + c.upgradeAdvice()
		}
		return c, &Unfit{advice}
	}
	// The first release has none of these functions.
	version, incomplete, foreign := "1", "false", "true"
	if versioned {
		version, incomplete = "summaryctl_private.catalog_version()", "count(*) = 0 OR summaryctl_private.needs_revival()"
		foreign = "max(identity) IS DISTINCT FROM summaryctl_private.identity()"
	}
	var restoring bool
	err = conn.QueryRow(ctx, fmt.Sprintf("SELECT GREATEST(%s, max(version)), %s, CASE WHEN %s THEN %s ELSE false END FROM summaryctl_private.meta",
		version, incomplete, foreign, restoreIsAtWork)).Scan(&c.version, &c.incomplete, &restoring)
	switch {
	case err != nil:
		return c, err
	case restoring:
		return c, ErrRestoring
	case c.version > sql.Version:
		return c, &Unfit{fmt.Sprintf("the database has catalog version %d and this summaryctl knows version %d; use a newer summaryctl", c.version, sql.Version)}
	}
	return c, nil
}

// Check returns nil if the catalog is there and this session can work with it. It puts back rows that are gone.
func Check(ctx context.Context, conn *database.Conn) error {
	c, err := readCatalog(ctx, conn)
	switch {
	case err != nil:
		return err
	case c.version < sql.Version:
		return &Unfit{fmt.Sprintf("the database has catalog version %d and this summaryctl needs version %d; to upgrade it, %s", c.version, sql.Version, c.upgradeAdvice())}
	case c.incomplete:
		return conn.Do(ctx, "SELECT summaryctl_private.recover() WHERE NOT pg_is_in_recovery()")
	}
	return nil
}

// OwnFunctions reports whether the catalog's functions are this program's, and unchanged.
func OwnFunctions(ctx context.Context, conn *database.Conn) (bool, error) {
	own, err := database.Value[bool](ctx, conn, "SELECT summaryctl_private.script_digest(true) IS NOT DISTINCT FROM $1", sql.Digest)
	if database.HasCode(err, pgerrcode.UndefinedFunction) {
		return false, nil
	}
	return own, err
}

// Upgrade brings the catalog and its functions to this program's version, and then acts like Check. If several processes
// start together, one does the work. Call it outside a transaction.
func Upgrade(ctx context.Context, conn *database.Conn) error {
	c, err := readCatalog(ctx, conn)
	if err != nil {
		return err
	}
	own, err := OwnFunctions(ctx, conn)
	if err != nil {
		return err
	}
	if !own || c.version < sql.Version {
		err = database.RetryLockConflicts(ctx, nil, func(time.Duration) error { return conn.Do(ctx, sql.Install) })
	}
	switch {
	case database.HasCode(err, pgerrcode.InsufficientPrivilege):
		return &Unfit{fmt.Sprintf("role %s may not upgrade summaryctl's catalog (%s); %s", c.user, database.Explain(err), c.upgradeAdvice())}
	case database.HasCode(err, pgerrcode.ReadOnlySQLTransaction):
		return fmt.Errorf("upgrade summaryctl's catalog: %w; connect to the primary", err)
	case err != nil:
		return fmt.Errorf("upgrade summaryctl's catalog: %w", err)
	}
	return Check(ctx, conn)
}

// Install is Upgrade, but installs the catalog where there is none.
func Install(ctx context.Context, conn *database.Conn) error {
	err := Upgrade(ctx, conn)
	if errors.Is(err, ErrNotInstalled) {
		_, err = Ensure(ctx, conn)
	}
	return err
}

// Ensure installs the catalog if it is missing, and reports whether it was. The caller may hold a transaction.
func Ensure(ctx context.Context, conn *database.Conn) (bool, error) {
	if err := Check(ctx, conn); !errors.Is(err, ErrNotInstalled) {
		return false, err
	}
	err := conn.Do(ctx, sql.Install)
	switch {
	case database.HasCode(err, pgerrcode.InsufficientPrivilege):
		err = fmt.Errorf("install summaryctl's schemas: %w; GRANT CREATE ON DATABASE to this role, or have it run the script that summaryctl sql prints", err)
	case database.HasCode(err, pgerrcode.ReadOnlySQLTransaction):
		err = fmt.Errorf("install summaryctl's schemas: %w; connect to the primary", err)
	case err != nil:
		err = fmt.Errorf("install summaryctl's schemas: %w", err)
	}
	return true, err
}

// OwnStream returns a stream name that no other database has.
func OwnStream(ctx context.Context, conn *database.Conn) (string, error) {
	return database.Value[string](ctx, conn, `SELECT 'summaryctl_' || regexp_replace(datname, '[^A-Za-z0-9]', '_', 'g') || '_' ||
		left(md5((pg_control_system()).system_identifier || '/' || oid), 8) FROM pg_database WHERE datname = current_database()`)
}
