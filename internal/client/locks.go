package client

import (
	"context"
	"errors"
	"time"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Begin runs work in a transaction that it leaves open. Parsing a query locks its tables one by one, so after a short lock
// timeout it rolls back and retries. A migration is therefore never the one that a deadlock aborts.
func Begin(ctx context.Context, conn *database.Conn, waiting func(), work func() error) error {
	return database.RetryLockConflicts(ctx, waiting, func(timeout time.Duration) error {
		err := conn.Do(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED")
		if err == nil {
			err = conn.Do(ctx, "SELECT set_config('lock_timeout', $1::bigint::text, true)", timeout.Milliseconds())
		}
		if err == nil {
			err = work()
		}
		if err != nil {
			conn.Rollback()
		}
		return err
	})
}

// Upgrade brings an earlier catalog up to date, if there is one.
func (c *Client) Upgrade(ctx context.Context) error {
	return c.Session(ctx, func(conn *database.Conn) error {
		if err := store.Upgrade(ctx, conn); !errors.Is(err, store.ErrNotInstalled) {
			return err
		}
		return nil
	})
}

// LockAll runs work under the summaries' apply locks in the source database.
func LockAll(ctx context.Context, conn *database.Conn, summaries []store.Summary, work func() error) error {
	if len(summaries) == 0 {
		return work()
	}
	return store.Sessions{Source: conn, Target: conn}.Locked(ctx, summaries[0].UID, true, func() error { return LockAll(ctx, conn, summaries[1:], work) })
}

// InstallTarget makes sure that a summary's target has a catalog.
func InstallTarget(ctx context.Context, s store.Sessions) error {
	if !s.Remote() {
		return nil
	}
	return store.Install(ctx, s.Target)
}

// Rebuild runs a job, in a target that may lack its catalog.
func Rebuild(ctx context.Context, job rebuild.Job) error {
	if err := InstallTarget(ctx, job.Sessions); err != nil {
		return err
	}
	_, err := job.Run(ctx)
	return err
}

// RebuildKey builds one key again, or else the whole summary. In that case it returns the reason.
func RebuildKey(ctx context.Context, job rebuild.Job, key store.Keys) (wholeBecause string, err error) {
	if job.Summary.Building || !job.Summary.Built {
		return "it was not built", Rebuild(ctx, job)
	}
	err = job.Key(ctx, key)
	if _, held := errors.AsType[*rebuild.KeyIsHeld](err); held || err == nil || database.IsTransient(err) {
		return "", err
	}
	return database.Explain(err), Rebuild(ctx, job)
}
