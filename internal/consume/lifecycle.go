package consume

import (
	"errors"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/apply"
	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// phase is what a worker does next. docs/architecture.md draws them.
type phase string

const (
	reviewing  phase = "reviewing"   // reads the summary's entry
	paused     phase = "paused"      // waits for that entry to change
	claiming   phase = "claiming"    // fences off the process that had the summary before
	replacing  phase = "replacing"   // builds a new query
	following  phase = "following"   // applies batches from the stream
	catchingUp phase = "catching up" // applies what the outbox has
	rebuilding phase = "rebuilding"  // computes the summary from its sources
	repaired   phase = "repaired"    // announces that the summary is current again
	recording  phase = "recording"   // notes a failure of the query in the catalog
	waiting    phase = "waiting"     // waits until a failed query is due for another try
	yielding   phase = "yielding"    // leaves the summary for a moment to a command that has locked it
	backingOff phase = "backing off" // waits after an error that says nothing about the query
)

// outcome is how a phase ended.
//
//sumtype:decl
type outcome interface{ outcome() }

type (
	// done says that the phase did its work.
	done struct{}
	// planOutdated says that a review found a plan which has to be compiled again.
	planOutdated struct{}
	// retryDue says that a failed query is to be tried on the changes up to a snapshot.
	retryDue struct{ upTo changes.Snapshot }
	// gap says that the stream cannot bring the summary forward.
	gap struct{ why apply.Gap }
	// failed says that deltas are not enough, or that the query raised an error.
	failed struct {
		cause error
		took  time.Duration
	}
	// interrupted says that the same work may succeed later. It may have lost a batch on the way.
	interrupted struct {
		cause     error
		took      time.Duration
		lostBatch bool
	}
)

func (done) outcome()         {}
func (planOutdated) outcome() {}
func (retryDue) outcome()     {}
func (gap) outcome()          {}
func (failed) outcome()       {}
func (interrupted) outcome()  {}

// lifecycle is the state of a worker's state machine.
type lifecycle struct {
	phase phase
	// cause is why it is rebuilding, recording, yielding or backing off.
	cause   error
	claimed bool
	// behind is set while the outbox may have changes that the stream will not bring.
	behind bool
	// keysBeneath are the entry's as of when it last caught up.
	keysBeneath store.Keys
	failures    failures
}

// failures lasts from the first failed try until the summary is current again.
type failures struct {
	tries int
	// state is the summary's state after the last try. recorded is set once the catalog has it as failing or broken.
	state    string
	recorded bool
	// These are as of the last try.
	triedAt   time.Time
	triedUpTo changes.Snapshot
	took      time.Duration // its batch, before that failed
	retries   int32         // how many retries the user has requested
	rebuilds  int64         // the summary's rebuild count

	// rebuildError is returned instead of rebuilding again before rebuildAt.
	rebuildError error
	rebuildAt    time.Time
}

// situation is what a transition depends on, beside the outcome.
type situation struct {
	entry store.Summary
	now   time.Time
	// mostTries is how often a query is tried before it goes to the exception queue.
	mostTries int
}

var (
	errUnbuilt = errors.New("it is not built yet")
	errBroken  = errors.New("it was broken")
)

// next is the one transition function. It does no work and reads no clock.
func (l lifecycle) next(o outcome, s situation) lifecycle {
	switch o := o.(type) {
	case planOutdated:
		l.behind = true
		return l.review(s)
	case retryDue:
		if s.entry.Retries != l.failures.retries {
			l.failures.rebuildAt = time.Time{}
		}
		if l.failures.retries, l.failures.triedUpTo = s.entry.Retries, o.upTo; s.entry.State == store.Broken {
			return l.rebuild(errBroken, s)
		}
		return l.to(catchingUp, nil)
	case gap:
		if l.behind = true; l.phase == following {
			return l.to(catchingUp, nil)
		} else if o.why == apply.GapHeldKeys {
			return l.to(reviewing, nil) // a summary beneath it has just held a key
		}
		return l.rebuild(o.why, s)
	case failed:
		if l.phase == rebuilding {
			l.failures.postponeRebuild(o.cause, o.took, s.now)
			return l.fail(o.cause, s)
		}
		if l.phase == following && s.entry.HasKey {
			l.behind = true
			return l.to(catchingUp, nil) // which looks for the keys that fail
		}
		// A data error gets a rebuild too, since a delta can pair rows that never existed together.
		l.behind, l.failures.took = l.behind || l.phase == following, o.took
		return l.rebuild(o.cause, s)
	case interrupted:
		if l.phase == rebuilding && database.InClass(o.cause, pgerrcode.IsInsufficientResources) {
			l.failures.postponeRebuild(o.cause, o.took, s.now)
		}
		l.behind = l.behind || o.lostBatch
		return l.interrupt(o.cause)
	case done:
	}
	switch l.phase {
	case reviewing:
		return l.review(s)
	case catchingUp, rebuilding:
		l.behind = false
		return l.to(repaired, nil)
	case claiming:
		l.claimed = true
	case repaired:
		l.failures = failures{}
	case recording:
		l.failures.recorded = l.failures.recorded || l.failures.state != store.Live
	}
	return l.to(reviewing, nil)
}

func (l lifecycle) to(p phase, cause error) lifecycle {
	l.phase, l.cause = p, cause
	return l
}

// review chooses what the summary's entry calls for.
func (l lifecycle) review(s situation) lifecycle {
	entry, f := s.entry, l.failures
	switch {
	case entry.Paused:
		return l.to(paused, nil)
	case !l.claimed:
		return l.to(claiming, nil)
	case entry.Wanted != 0:
		return l.to(replacing, nil)
	case entry.Stalled && entry.Built && !entry.Building:
		l.behind = true
		return l.to(paused, nil)
	case entry.State == store.Live && f.tries > 0 && (f.recorded || entry.Rebuilds != f.rebuilds):
		return l.to(repaired, nil) // a command has rebuilt it
	case entry.State != store.Live || f.tries > 0:
		return l.to(waiting, nil)
	case entry.Building || !entry.Built:
		return l.rebuild(errUnbuilt, s)
	case l.behind || !l.keysBeneath.Equal(store.Keys{Values: entry.KeysBeneath}):
		l.keysBeneath.Values = entry.KeysBeneath
		return l.to(catchingUp, nil)
	}
	return l.to(following, nil)
}

func (l lifecycle) rebuild(cause error, s situation) lifecycle {
	switch earlier := l.failures.rebuildError; {
	case !s.now.Before(l.failures.rebuildAt):
		return l.to(rebuilding, cause)
	case isTransient(earlier):
		return l.interrupt(earlier)
	default:
		return l.fail(earlier, s)
	}
}

// postponeRebuild keeps a query that fails late in a long rebuild from taking more than a tenth of the time.
func (f *failures) postponeRebuild(cause error, took time.Duration, now time.Time) {
	f.rebuildError, f.rebuildAt = cause, now.Add(9*took)
}

// fail counts a failed try. After the last one, or one that ran into a limit, the summary goes to the exception queue.
func (l lifecycle) fail(cause error, s situation) lifecycle {
	f := &l.failures
	if f.tries == 0 {
		f.retries = s.entry.Retries // earlier requests were about other failures
	}
	f.tries, f.triedAt, f.rebuilds, f.state = f.tries+1, s.now, s.entry.Rebuilds, store.Live
	if cannotRun(cause) {
		f.state = store.Broken
	} else if f.tries >= s.mostTries || s.entry.State == store.Failing || passedLimit(cause) {
		f.state = store.Failing
	}
	return l.to(recording, cause)
}

func (l lifecycle) interrupt(cause error) lifecycle {
	// A command has the lock: either it is building the summary, or it is dropping it and this worker will soon stop.
	if errors.Is(cause, store.ErrBusy) || errors.Is(cause, store.ErrGone) {
		return l.to(yielding, cause)
	}
	// The position may name another holder after a restore of the target, or a late commit by the previous process.
	l.claimed = false
	return l.to(backingOff, cause)
}
