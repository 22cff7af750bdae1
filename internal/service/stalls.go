package service

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/lease"
	"github.com/summaryctl/summaryctl/internal/store"
	"github.com/summaryctl/summaryctl/internal/stream"
)

// stallAfter is how long tries have to keep failing for that to be a stall.
const stallAfter = 2 * time.Second

// Stalls records in the database why this process's producer or summaries do not advance. It writes through the lease's
// session, which is available even when the others are not. The zero value is ready to use.
type Stalls struct {
	mu      sync.Mutex
	tracked map[int32]*Progress
}

// Progress is what one worker says of its work.
type Progress struct {
	mu            sync.Mutex
	failure, step delayed
	advanced      bool // since the last report

	// Only Stalls.Report touches these.
	reported   *store.Stall
	reportedAt time.Time
}

// delayed is a stall that is reported only from a given time.
type delayed struct {
	store.Stall
	from time.Time
}

func (d delayed) due() bool { return d.Cause != "" && !time.Now().Before(d.from) }

// Track returns the progress of a summary, or of store.Producer, which is reported until ctx ends.
func (s *Stalls) Track(ctx context.Context, id int32) *Progress {
	p := &Progress{}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tracked == nil {
		s.tracked = map[int32]*Progress{}
	}
	s.tracked[id] = p
	context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.tracked[id] == p {
			delete(s.tracked, id)
		}
	})
	return p
}

// Failed notes a try that failed. It is a stall unless Advanced follows soon; a failed query is one at once.
func (p *Progress) Failed(stall store.Stall) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if stall.Cause == store.StallQuery {
		p.failure.from = time.Now()
	} else if p.failure.Cause == "" {
		p.failure.from = time.Now().Add(stallAfter)
	}
	p.failure.Stall = stall
}

// Advanced notes that the work goes on, or that there is none to do.
func (p *Progress) Advanced() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failure, p.advanced = delayed{}, true
}

// Step notes the start of something that is a stall if it lasts longer than limit. It ends the step before it.
func (p *Progress) Step(limit time.Duration, stall store.Stall) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.step = delayed{stall, time.Now().Add(limit)}
}

// EndStep notes that the step is over.
func (p *Progress) EndStep() { p.Step(0, store.Stall{}) }

func (p *Progress) current() (stall store.Stall, advanced bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	advanced, p.advanced = p.advanced, false
	switch {
	case p.step.due():
		return p.step.Stall, advanced
	case p.failure.due():
		return p.failure.Stall, advanced
	}
	return store.Stall{}, advanced
}

// Report records each change of a stall, until ctx ends. It runs no statement while all is well.
func (s *Stalls) Report(ctx context.Context, l *lease.Lease) {
	for database.Sleep(ctx, UntilBeat(200*time.Millisecond)) == nil {
		s.mu.Lock()
		tracked := maps.Clone(s.tracked)
		s.mu.Unlock()
		for id, p := range tracked {
			stall, advanced := p.current()
			// Write it again: a stall's row expires when the position moves, and a lock may pass to another session.
			outdated := stall.Cause != "" && (advanced || time.Since(p.reportedAt) > 5*time.Second)
			if p.reported != nil && *p.reported == stall && !outdated {
				continue
			}
			// If it cannot be written, the next round tries again; the log has the failure itself.
			if l.Use(ctx, func(ctx context.Context, conn *database.Conn) error { return record(ctx, conn, id, stall) }) == nil {
				p.reported, p.reportedAt = &stall, time.Now()
			}
		}
	}
}

// ReportProducerFailure records at once an error that ends the lease's work.
func ReportProducerFailure(ctx context.Context, l *lease.Lease, cause error) {
	_ = l.Use(ctx, func(ctx context.Context, conn *database.Conn) error {
		return record(ctx, conn, store.Producer, StallOf(cause))
	}) // the log has it too
}

func record(ctx context.Context, conn *database.Conn, id int32, stall store.Stall) error {
	if stall.Cause == store.StallLock {
		if holders, err := store.LockHolders(ctx, conn, id); err == nil && len(holders) > 0 {
			stall.Detail += "; " + strings.Join(holders, ", and ")
		}
	}
	return store.SetStall(ctx, conn, id, stall)
}

// StallOf describes the error of a try that will be repeated.
func StallOf(err error) store.Stall {
	stall := store.Stall{Cause: store.StallDatabase, Detail: database.Explain(err)}
	var failure *stream.Failure
	switch {
	case errors.As(err, &failure):
		stall.Cause = store.StallNATS
	case database.HasCode(err, pgerrcode.LockNotAvailable):
		stall = store.Stall{Cause: store.StallLock, Detail: "it cannot get a lock"}
	case database.IsLockConflict(err), errors.Is(err, store.ErrBusy):
		stall.Cause = store.StallLock
	case database.HasCode(err, pgerrcode.TooManyConnections):
		stall.Cause = store.StallConnections
	case database.InClass(err, pgerrcode.IsInsufficientResources):
		stall.Cause = store.StallResources
	}
	return stall
}
