package apply

import (
	"context"
	"fmt"
	"time"

	"github.com/summaryctl/summaryctl/internal/builds"
	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// program is a build with its plan recompiled, so that existing summaries get the fixes of a new release.
type program struct {
	*builds.Build
	compiled    *inspect.Compiled
	fingerprint string
	fills       int64
	compiledAt  time.Time
	readers     []builds.Reader
	// batches caches the steps, by which inputs changed and how their changes arrive.
	batches   map[string]plan.Batch
	held      store.Keys // those that they leave out
	used      bool
	indexesAt time.Time
}

// indexesEvery is how often a batch checks that the indexes that it reads through still exist. They only affect speed.
const indexesEvery = time.Second

// keyCostsLast is how long a fresh read of one key goes by the same estimate of what its query costs.
const keyCostsLast = 2 * time.Minute

func (p *program) serves(position store.Position) bool {
	return p.Plan.Build == position.Build && p.fills == position.Fills && p.fingerprint == position.Fingerprint &&
		(p.compiled.Keyed == nil || time.Since(p.compiledAt) < keyCostsLast)
}

func loadBuild(ctx context.Context, conn *database.Conn, position store.Position) (*builds.Build, error) {
	build, err := builds.Load(ctx, conn, position.Build)
	switch {
	case err != nil:
		return nil, fmt.Errorf("load the plan: %w", err)
	case build == nil:
		return nil, &NeedsRebuild{"its state was made by another version of summaryctl"}
	}
	return build, nil
}

// Compile has the plan ready for OpenBacklog, which would otherwise compile it each time.
func (a *Applier) Compile(ctx context.Context, s store.Sessions) error {
	if a.program != nil && a.program.serves(a.position) {
		return nil
	}
	return a.load(ctx, s)
}

// stillResolves reports whether the names in a program mean what they did, and sets the summary's settings as compiling does.
func (p *program) stillResolves(ctx context.Context, source *database.Conn, position store.Position) (bool, error) {
	if err := source.Do(ctx, store.UseSettings, p.compiled.RunsWith); err != nil {
		return false, err
	}
	found, err := store.SurveyOutbox(ctx, source, position.Definition, store.TopUp{Since: position.Snapshot, Tables: builds.Tables(p.readers)})
	if err != nil || found.Renamed {
		return false, err
	}
	if err = source.Do(ctx, "SAVEPOINT names; "+p.compiled.KeyQuery(store.Keys{}.Has)+" LIMIT 0; RELEASE names"); inspect.IsRejected(err) {
		return false, source.Do(ctx, "ROLLBACK TO names; RELEASE names")
	}
	return err == nil, err
}

// Recompile has the next batch compile the plan again.
func (a *Applier) Recompile() { a.program = nil }

// load reads the position, and compiles its plan in a transaction of its own.
func (a *Applier) load(ctx context.Context, s store.Sessions) (err error) {
	a.program = nil
	if a.position, err = store.LoadPosition(ctx, s.Target, a.Summary.UID); err != nil {
		return err
	}
	if a.position.Snapshot.IsZero() || a.position.Fingerprint == "" {
		return GapNoPosition
	}
	var loaded *program
	err = s.Source.WithLockTimeout(ctx, store.BatchLockTimeout, func() (err error) {
		if loaded, err = newProgram(ctx, s, a.position); err != nil {
			return err
		}
		if err := builds.NoteKeys(ctx, s.Source, loaded.compiled); err != nil || s.Remote() {
			return err
		}
		return builds.StoreFresh(ctx, s.Source, a.Summary.ID, loaded.compiled, loaded.readers)
	})
	if err == nil {
		a.program = loaded
	}
	return err
}

// newProgram compiles a position's plan, in the source's open transaction.
func newProgram(ctx context.Context, s store.Sessions, position store.Position) (*program, error) {
	build, err := loadBuild(ctx, s.Target, position)
	if err != nil {
		return nil, err
	}
	if build.RunsQuery {
		return nil, &NeedsRebuild{"it runs its query for each change"}
	}
	if err := checkFingerprint(ctx, s.Source, position); err != nil {
		return nil, err
	}
	definition, err := store.LoadDefinition(ctx, s.Source, position.Definition)
	if err != nil {
		return nil, err
	}
	// Compiling would take the same locks one by one, and wait for each.
	if err := s.Source.Do(ctx, "LOCK TABLE "+definition.View()+" IN ACCESS SHARE MODE NOWAIT"); err != nil {
		return nil, err
	}
	p := &program{Build: build, fingerprint: position.Fingerprint, fills: position.Fills, batches: map[string]plan.Batch{}, indexesAt: time.Now()}
	p.compiledAt = p.indexesAt
	if p.compiled, err = inspect.Recompile(ctx, s.Source, definition, position.Build, build.Statistics); err != nil {
		return nil, err
	}
	if p.compiled.Plan.Layout() != build.Plan.Layout() || p.compiled.Frozen != build.Frozen {
		return nil, &NeedsRebuild{"its plan needs other state, as after an upgrade or when an index that it used was dropped"}
	}
	p.compiled.Plan.View = build.Plan.View
	p.Plan = p.compiled.Plan
	if p.readers, err = builds.Readers(ctx, s.Source, p.Plan.Inputs, build.Sources); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *program) checkIndexes(ctx context.Context, conn *database.Conn) error {
	if time.Since(p.indexesAt) < indexesEvery {
		return nil
	}
	for _, reader := range p.readers {
		if has, err := reader.HasIndexes(ctx, conn); err != nil {
			return err
		} else if !has {
			return &NeedsRebuild{"an index of " + reader.Relation + " that it used was dropped"}
		}
	}
	p.indexesAt = time.Now()
	return nil
}

// checkDigest notices a function that was replaced after the batch was cut, and has just been evaluated in its new form.
func checkDigest(ctx context.Context, conn *database.Conn, build *builds.Build) error {
	digest, err := store.BuildDigest(ctx, conn, build.Watch)
	if err == nil && digest != build.Digest {
		err = &NeedsRebuild{"a function, type or view that it uses was changed, or the database that holds it was restored"}
	}
	return err
}

// IsCompiled reports whether the next batch is expected to find its plan ready.
func (a *Applier) IsCompiled() bool { return a.program != nil }
