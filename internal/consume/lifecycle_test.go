package consume

import (
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/summaryctl/summaryctl/internal/apply"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
)

var (
	errDivision = &pgconn.PgError{Code: pgerrcode.DivisionByZero}
	errNoTable  = &pgconn.PgError{Code: pgerrcode.UndefinedTable}
	errDiskFull = &pgconn.PgError{Code: pgerrcode.DiskFull}
	errShutdown = &pgconn.PgError{Code: pgerrcode.AdminShutdown}
)

// change is a step that alters the summary's entry or the time, and is no outcome.
type change func(*situation)

func state(name string) change { return func(s *situation) { s.entry.State = name } }

func TestLifecycle(t *testing.T) {
	// A story alternates what happens and the phase that must follow. It starts with a live summary that is following.
	failedTry := []any{failed{cause: errDivision}, rebuilding, failed{cause: errDivision}, recording, done{}, reviewing}
	retry := []any{done{}, waiting, retryDue{}, catchingUp}
	for name, story := range map[string][]any{
		"a changed entry is reviewed": {done{}, reviewing, done{}, following},
		"a gap is filled from the outbox": {
			gap{apply.GapMissedBatch}, catchingUp, done{}, repaired, done{}, reviewing, done{}, following,
		},
		"a gap in the outbox takes a rebuild": {gap{apply.GapDamaged}, catchingUp, gap{apply.GapNoPosition}, rebuilding, done{}, repaired},
		"a lost connection is claimed again, and reads the outbox only if it lost a batch": {
			interrupted{cause: errShutdown}, backingOff, done{}, reviewing, done{}, claiming, done{}, reviewing, done{}, following,
			interrupted{cause: errShutdown, lostBatch: true}, backingOff, done{}, reviewing, done{}, claiming, done{}, reviewing, done{}, catchingUp,
		},
		"a command's lock leaves the claim alone": {interrupted{cause: store.ErrBusy}, yielding, done{}, reviewing, done{}, following},
		"a pause comes before a new query, and that before a failure": {
			change(func(s *situation) { s.entry.Paused, s.entry.Wanted, s.entry.State = true, 2, store.Broken }), done{}, reviewing, done{}, paused,
			change(func(s *situation) { s.entry.Paused = false }), done{}, reviewing, done{}, replacing,
		},
		"an unbuilt summary is built":             {change(func(s *situation) { s.entry.Built = false }), done{}, reviewing, done{}, rebuilding},
		"an outdated plan reads the outbox":       {done{}, reviewing, planOutdated{}, catchingUp},
		"a corrected row heals it":                slices.Concat(failedTry, retry, []any{done{}, repaired, done{}, reviewing, done{}, following}),
		"a command's rebuild heals it":            slices.Concat(failedTry, []any{change(func(s *situation) { s.entry.Rebuilds++ }), done{}, repaired}),
		"a broken summary is rebuilt at each try": {state(store.Broken), done{}, reviewing, done{}, waiting, retryDue{}, rebuilding},
		"a long rebuild that failed is not repeated at once, unless the operator asks": slices.Concat(
			[]any{failed{cause: errDivision}, rebuilding, failed{errDivision, time.Minute}, recording, done{}, reviewing},
			retry, []any{failed{cause: errDivision}, recording, done{}, reviewing, change(func(s *situation) { s.entry.Retries++ })},
			retry, []any{failed{cause: errDivision}, rebuilding}),
		"a rebuild that filled the disk waits nine times as long as it took": {
			failed{cause: errDivision}, rebuilding, interrupted{cause: errDiskFull, took: time.Minute}, backingOff,
			done{}, reviewing, done{}, claiming, done{}, reviewing, done{}, catchingUp, failed{cause: errDivision}, backingOff,
			change(func(s *situation) { s.now = s.now.Add(9 * time.Minute) }),
			done{}, reviewing, done{}, claiming, done{}, reviewing, done{}, catchingUp, failed{cause: errDivision}, rebuilding,
		},
	} {
		t.Run(name, func(t *testing.T) {
			l, s := start()
			for i, step := range story {
				switch step := step.(type) {
				case change:
					step(&s)
				case outcome:
					l = l.next(step, s)
				default:
					if l.phase != step {
						t.Fatalf("at step %d it is %s, want %s", i, l.phase, step)
					}
				}
			}
		})
	}
}

func start() (lifecycle, situation) {
	return lifecycle{phase: following, claimed: true}, situation{entry: store.Summary{Built: true, State: store.Live}, now: time.Now(), mostTries: 3}
}

func TestFailedTriesDecideTheState(t *testing.T) {
	for cause, want := range map[error][]string{
		errDivision:                          {store.Live, store.Live, store.Failing, store.Failing},
		errNoTable:                           {store.Broken},
		&rebuild.RowsFailed{Err: errNoTable}: {store.Live, store.Live, store.Failing},
	} {
		l, s := start()
		for try, state := range want {
			if l = l.to(rebuilding, nil).next(failed{cause: cause}, s); l.failures.state != state {
				t.Errorf("try %d with %v makes it %s, want %s", try+1, cause, l.failures.state, state)
			}
		}
	}
}
