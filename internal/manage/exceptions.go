package manage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/summaryctl/summaryctl/internal/apply"
	"github.com/summaryctl/summaryctl/internal/builds"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Exception is documented as summaries.Exception.
type Exception struct {
	ID       int64
	Summary  string
	SQLState string
	Error    string
	Tries    int
	FailedAt time.Time
	TriedAt  time.Time
	Held     bool
	Key      *string
}

// Change is documented as summaries.Change.
type Change struct {
	Source string
	Row    map[string]*string
}

// Exceptions lists the exception queue.
func (c Manager) Exceptions(ctx context.Context) ([]Exception, error) {
	found := []Exception{}
	err := c.IfInstalled(ctx, func(conn *database.Conn) (err error) {
		found, err = database.Structs[Exception](ctx, conn, "SELECT id, summary, sqlstate, error, tries, failed_at, tried_at, held, key FROM summaryctl.exceptions ORDER BY id")
		return err
	})
	return found, err
}

// Exception returns one exception and the changes that cause it.
func (c Manager) Exception(ctx context.Context, idOrSummary string) (Exception, []Change, error) {
	exception, err := c.findException(ctx, idOrSummary)
	if err != nil {
		return exception, nil, err
	}
	offending := []Change{}
	if exception.Held {
		return exception, offending, nil // its changes have left the outbox
	}
	err = c.Each(ctx, []string{exception.Summary}, func(conn *database.Conn, summary store.Summary) error {
		return c.Locked(ctx, conn, summary, func(job rebuild.Job) error {
			definition, err := store.LoadDefinition(ctx, conn, job.Summary.Definition)
			if err != nil {
				return err
			}
			return rebuild.Pinned(ctx, job.Sessions, definition.View(), func(ctx context.Context, _ rebuild.Moment) (err error) {
				offending, err = culprits(ctx, job)
				return err
			})
		})
	})
	return exception, offending, err
}

func (c Manager) findException(ctx context.Context, idOrSummary string) (Exception, error) {
	all, err := c.Exceptions(ctx)
	if err != nil {
		return Exception{}, err
	}
	id, notNumber := strconv.ParseInt(idOrSummary, 10, 64)
	name := ""
	if notNumber != nil {
		if err := c.Each(ctx, []string{idOrSummary}, func(_ *database.Conn, s store.Summary) error { name = s.Name; return nil }); err != nil {
			return Exception{}, err
		}
	}
	// The failure of a whole summary comes before its held keys.
	if at := slices.IndexFunc(all, func(e Exception) bool { return e.Summary == name && !e.Held }); at >= 0 {
		return all[at], nil
	}
	if at := slices.IndexFunc(all, func(e Exception) bool { return e.ID == id || e.Summary == name }); at >= 0 {
		return all[at], nil
	}
	return Exception{}, fmt.Errorf("there is no exception for %s; summaryctl exceptions lists those that are open", idOrSummary)
}

func culprits(ctx context.Context, job rebuild.Job) ([]Change, error) {
	changes := []Change{}
	found, err := apply.Culprits(ctx, job.Sessions, job.Summary)
	if _, anywhere := errors.AsType[*apply.NeedsRebuild](err); anywhere {
		return changes, nil // the cause may be anywhere in the sources
	} else if err != nil {
		return nil, err
	}
	for _, culprit := range found {
		names, err := database.Values[string](ctx, job.Source, `SELECT attname::text FROM unnest($2::int2[]) WITH ORDINALITY n
			JOIN pg_attribute ON attrelid = $1 AND attnum = n ORDER BY ordinality`, culprit.Input.Table.OID, builds.CapturedColumns(culprit.Input))
		if err != nil {
			return nil, err
		}
		change := Change{Source: culprit.Input.Table.Name, Row: map[string]*string{}}
		for i, name := range names {
			change.Row[name] = culprit.Values[i]
		}
		changes = append(changes, change)
	}
	return changes, nil
}

// Retry asks run to try some exceptions again at once.
func (c Manager) Retry(ctx context.Context, idsOrSummaries ...string) error {
	var names []string
	for _, which := range idsOrSummaries {
		exception, err := c.findException(ctx, which)
		if err != nil {
			return err
		}
		names = append(names, exception.Summary)
	}
	return c.Each(ctx, names, func(conn *database.Conn, summary store.Summary) error {
		return store.AskForRetry(ctx, conn, summary.ID)
	})
}
