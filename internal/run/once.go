package run

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/manage"
	"github.com/summaryctl/summaryctl/internal/produce"
	"github.com/summaryctl/summaryctl/internal/service"
	"github.com/summaryctl/summaryctl/internal/store"
)

// RunOnce brings the summaries up to date, and returns.
func (c Runner) RunOnce(ctx context.Context, o Options) error {
	if err := c.Upgrade(ctx); err != nil {
		return err
	}
	names := o.Summaries
	o.once = true
	if len(names) == 0 {
		var err error
		if names, err = c.unaffected(ctx, nil, func(s store.Summary) bool { return s.Paused }); err != nil || len(names) == 0 {
			return err
		}
	}
	working, stop := context.WithCancel(ctx)
	defer stop()
	group, working := errgroup.WithContext(working)
	group.Go(func() error { return c.Run(working, o) })
	group.Go(func() error {
		defer stop()
		failure := c.waitForHealthy(working, names, o.WithDefaults().RetryDelay)
		if working.Err() != nil {
			return failure
		}
		// With no run up in between, this is the only chance to empty the outbox.
		return cmp.Or(failure, c.Session(working, func(conn *database.Conn) error {
			err := database.RetryLockConflicts(working, nil, func(time.Duration) error { return produce.FollowRowSecurity(working, conn) })
			return cmp.Or(err, produce.TidyOnce(working, conn, c.trimming(o.OutboxMaxBytes)))
		}), c.trimFeeds(working, names, o.WithDefaults()))
	})
	return group.Wait()
}

func (c Runner) trimFeeds(ctx context.Context, names []string, bounds service.Settings) error {
	return c.Each(ctx, names, func(conn *database.Conn, summary store.Summary) error {
		if !summary.Feed {
			return nil
		}
		return c.WithTarget(ctx, conn, summary.Target, func(s store.Sessions) error {
			return store.TrimFeed(ctx, s.Target, summary.UID, bounds.FeedMaxBytes, bounds.FeedMaxAge)
		})
	})
}

// unaffected returns those of the named summaries, or of all, that neither have some trouble nor read one that has.
func (c Runner) unaffected(ctx context.Context, names []string, troubled func(store.Summary) bool) (found []string, err error) {
	err = c.IfInstalled(ctx, func(conn *database.Conn) error {
		all, err := client.Named(ctx, conn, nil)
		if err != nil {
			return err
		}
		dependencies, err := store.Dependencies(ctx, conn)
		if err != nil {
			return err
		}
		affected := map[string]bool{}
		for _, s := range all {
			affected[s.Name] = troubled(s) || slices.ContainsFunc(dependencies, func(d store.Dependency) bool { return d.Reader == s.Name && affected[d.Read] })
		}
		chosen, err := client.Named(ctx, conn, names)
		for _, s := range chosen {
			if !affected[s.Name] {
				found = append(found, s.Name)
			}
		}
		return err
	})
	return found, err
}

// waitForHealthy is Wait, but gives up on the summaries that fail, and then returns the first one's error.
func (c Runner) waitForHealthy(ctx context.Context, names []string, retryDelay time.Duration) (failure error) {
	var failed []store.Failure
	var upTo changes.Snapshot
	_ = c.Session(ctx, func(conn *database.Conn) (err error) { // Wait reports an unreachable database
		upTo, err = store.CurrentSnapshot(ctx, conn)
		return err
	})
	for len(names) > 0 {
		waiting, stop := context.WithCancel(ctx)
		more := make(chan []store.Failure, 1)
		go func() {
			defer stop()
			more <- c.awaitFailures(waiting, retryDelay, upTo, failed)
		}()
		err := manage.Manager(c).Wait(waiting, names...)
		stop()
		found := <-more
		if err == nil || len(found) == 0 {
			return cmp.Or(err, failure)
		}
		failed, failure = append(failed, found...), cmp.Or(failure, errors.New(found[0].Text))
		names, err = c.unfinished(ctx, names, failed)
		if err != nil {
			return err
		}
	}
	return failure
}

// unfinished returns those of the named summaries that can still advance. One that reads a summary with held keys can, if
// it has the same key.
func (c Runner) unfinished(ctx context.Context, names []string, failed []store.Failure) ([]string, error) {
	var degraded []string
	names, err := c.unaffected(ctx, names, func(s store.Summary) bool {
		at := slices.IndexFunc(failed, func(f store.Failure) bool { return f.Summary == s.ID })
		if at >= 0 && failed[at].Degraded {
			degraded = append(degraded, s.Name)
		}
		return s.Stalled || at >= 0 && !failed[at].Degraded
	})
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(degraded, name) }), err
}

// awaitFailures returns the summaries, other than the known ones, that stay degraded, failing or broken although they
// had time for a new try. It returns none once ctx has ended.
func (c Runner) awaitFailures(ctx context.Context, retryDelay time.Duration, upTo changes.Snapshot, known []store.Failure) (found []store.Failure) {
	for len(found) == 0 && database.Sleep(ctx, 2*retryDelay) == nil {
		_ = c.Session(ctx, func(conn *database.Conn) (err error) { // Wait reports an unreachable database
			found, err = store.Failures(ctx, conn, changes.Later(upTo, changes.Snapshot{Xmax: 1}))
			return err
		})
		found = slices.DeleteFunc(found, func(f store.Failure) bool {
			return slices.ContainsFunc(known, func(k store.Failure) bool { return k.Summary == f.Summary })
		})
	}
	return found
}

func (c Runner) trimming(outboxMaxBytes int64) service.Env {
	return service.Env{Log: c.Log, Settings: service.Settings{OutboxMaxBytes: outboxMaxBytes}.WithDefaults()}
}

// Trim deletes, once, the changes that every summary has applied.
func (c Runner) Trim(ctx context.Context, outboxMaxBytes int64) error {
	return c.IfInstalled(ctx, func(conn *database.Conn) error { return produce.Trim(ctx, conn, c.trimming(outboxMaxBytes)) })
}
