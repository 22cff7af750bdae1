// Package store reads and writes what summaryctl keeps in PostgreSQL. No other Go names the catalog's tables.
package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/sql"
)

// Version is the version of the catalog that this program works with.
const Version = 5

// The first keys of our advisory locks. install.sql uses the same numbers.
const (
	LockInstall  = 1935868416
	LockLeader   = 1935868417
	LockConsumer = 1935868418 // held by the process that consumes for a summary
	LockApply    = 1935868419 // held while a summary's state is changed
	LockClock    = 1935868420 // shared by those who wait for a summary's clock
)

// The second keys of LockLeader. A process with an embedded JetStream holds LeaderAll alone; others share it.
const (
	LeaderAll      = 0
	LeaderProducer = 1
)

// ErrNotInstalled says that the database has no catalog.
var ErrNotInstalled = errors.New("this database has no summaries yet; make one with summaryctl create")

// Unfit says why this program, or this role, cannot work with the catalog.
type Unfit struct{ Reason string }

func (e *Unfit) Error() string { return e.Reason }

// Check returns nil if the catalog is there and this session can work with it.
func Check(ctx context.Context, conn *database.Conn) error {
	var owner *string
	var allowed *bool
	var user string
	err := conn.QueryRow(ctx, `SELECT pg_get_userbyid(nspowner)::text, pg_has_role(nspowner, 'USAGE'), current_user::text
		FROM (SELECT) one LEFT JOIN pg_namespace ON nspname = 'summaryctl_private'`).Scan(&owner, &allowed, &user)
	switch {
	case err != nil:
		return err
	case owner == nil:
		return ErrNotInstalled
	case !*allowed:
		return &Unfit{fmt.Sprintf("role %s may not use summaryctl's catalog; connect as its owner, %s, or GRANT %[2]s TO %[1]s", user, *owner)}
	}
	version, err := database.Value[int](ctx, conn, "SELECT version FROM summaryctl_private.meta")
	if err == nil && version != Version {
		err = &Unfit{fmt.Sprintf("the database has catalog version %d and this summaryctl knows version %d; use a newer summaryctl", version, Version)}
	}
	return err
}

// Ensure installs the catalog if it is missing, and reports whether it was. The caller holds a transaction.
func Ensure(ctx context.Context, conn *database.Conn) (bool, error) {
	if err := Check(ctx, conn); !errors.Is(err, ErrNotInstalled) {
		return false, err
	}
	err := conn.Do(ctx, sql.Install)
	switch {
	case database.HasCode(err, "42501"):
		err = fmt.Errorf("install summaryctl's schemas: %w; GRANT CREATE ON DATABASE to this role, or have it run the script that summaryctl sql prints", err)
	case database.HasCode(err, "25006"):
		err = fmt.Errorf("install summaryctl's schemas: %w; connect to the primary", err)
	case err != nil:
		err = fmt.Errorf("install summaryctl's schemas: %w", err)
	}
	return true, err
}

// Recover starts afresh if the database is a restored copy, and reports whether it is.
func Recover(ctx context.Context, conn *database.Conn) (restored bool, err error) {
	restored, err = database.Value[bool](ctx, conn, "SELECT identity <> summaryctl_private.identity() FROM summaryctl_private.meta")
	if err != nil || !restored {
		return false, err
	}
	return true, conn.Politely(ctx, nil, func() error { return conn.Do(ctx, "SELECT summaryctl_private.recover()") })
}

// Reconcile brings the capture of each source to what its readers need.
func Reconcile(ctx context.Context, conn *database.Conn, sources []int32, waiting func()) error {
	for _, source := range sources {
		err := conn.Politely(ctx, waiting, func() error { return conn.Do(ctx, "SELECT summaryctl_private.reconcile($1)", source) })
		if err != nil {
			return fmt.Errorf("update a source's triggers: %w", err)
		}
	}
	return nil
}

// Untidy lists the sources whose capture is more, or less, than their readers need.
func Untidy(ctx context.Context, conn *database.Conn) ([]int32, error) {
	return database.Values[int32](ctx, conn, `SELECT id FROM summaryctl_private.sources s
		WHERE NOT EXISTS (SELECT FROM summaryctl_private.reads WHERE source = s.id) OR shape IS DISTINCT FROM summaryctl_private.outline(s)
		OR summaryctl_private.slots_differ(s) AND NOT (SELECT suspended FROM summaryctl_private.meta)`)
}

// Tidy reconciles the sources that need it.
func Tidy(ctx context.Context, conn *database.Conn, waiting func()) error {
	sources, err := Untidy(ctx, conn)
	if err != nil {
		return err
	}
	return Reconcile(ctx, conn, sources, waiting)
}

// OwnStream returns a stream name that no other database has.
func OwnStream(ctx context.Context, conn *database.Conn) (string, error) {
	return database.Value[string](ctx, conn, `SELECT 'summaryctl_' || regexp_replace(datname, '[^A-Za-z0-9]', '_', 'g') || '_' ||
		left(md5((pg_control_system()).system_identifier || '/' || oid), 8) FROM pg_database WHERE datname = current_database()`)
}
