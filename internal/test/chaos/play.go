package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/test/testenv/oracle"
)

type options struct {
	faults   int
	count    int // of summaries
	slowdown int // of the load, as a factor
	seed     uint64
	cluster  bool
	only     string
	patience time.Duration
	dir      string
	logf     func(format string, args ...any)
}

type report struct {
	seed                                    uint64
	faults, equal, summaries                int
	commits, excusedWrites, failedWrites    int64
	freshReads, standbyReads                int64
	followers, feedCommits, feedResets      int
	keyReads, heldKeys                      int64
	reads, tornReads                        int64
	rebuilds                                string
	took, slowestRecovery, slowestStatement time.Duration
}

func (r report) String() string {
	return fmt.Sprintf(`seed            %d
faults survived %d in %s; the slowest recovery took %s
transactions    %d committed; the slowest took %s
failed writes   %d, and %d while PostgreSQL was down
reads           %d of tables, %d of fresh views (%d on a standby) and %d of one key, of which %d were wrong
keys            %d held and healed
feeds           %d subscribers equal their tables, after %d commits and %d resets
at the end      %d of %d summaries equal their queries, after %s rebuilds`,
		r.seed, r.faults, r.took.Round(time.Second), r.slowestRecovery.Round(time.Millisecond), r.commits, r.slowestStatement.Round(time.Millisecond),
		r.failedWrites, r.excusedWrites, r.reads, r.freshReads, r.standbyReads, r.keyReads, r.tornReads, r.heldKeys,
		r.followers, r.feedCommits, r.feedResets, r.equal, r.summaries, cmp.Or(r.rebuilds, "uncounted"))
}

// play sets the servers up, injects the faults under load, and compares the summaries with their queries.
func play(ctx context.Context, o options) (r report, err error) {
	w := newWorld(o)
	r.seed, r.summaries = o.seed, len(w.summaries)
	defer func() { err = errors.Join(err, w.close()) }()
	if err := w.open(ctx); err != nil {
		return r, err
	}

	started := time.Now()
	loaded, stop := context.WithCancelCause(ctx)
	var load sync.WaitGroup
	w.startLoad(loaded, &load, stop)
	if err = w.awaitProgress(loaded, w.summaries); err == nil {
		err = w.injectAll(loaded, &r)
	}
	stop(errFinished)
	load.Wait()
	if cause := context.Cause(loaded); !errors.Is(cause, errFinished) {
		err = cause
	}
	r.took = time.Since(started)
	w.tally.fill(&r)
	if err != nil {
		return r, err
	}
	return r, w.compare(ctx, &r)
}

var errFinished = errors.New("finished")

// injectAll deals the faults like cards, so that each kind comes once before any comes twice.
func (w *world) injectAll(ctx context.Context, r *report) error {
	only, err := regexp.Compile(w.only)
	if err != nil {
		return err
	}
	kinds := slices.DeleteFunc(w.repertoire(), func(f fault) bool { return !only.MatchString(f.name) })
	if len(kinds) == 0 {
		return fmt.Errorf("no fault of this mode has %q in its name", w.only)
	}
	var streams []streamKind
	for ; r.faults < w.faults; r.faults++ {
		if r.faults%len(kinds) == 0 {
			w.random.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
			streams = w.dealStreams(kinds)
		}
		f := kinds[r.faults%len(kinds)]
		started := time.Now()
		recovery, err := w.inject(ctx, f, streams[r.faults%len(kinds)] == embeddedStream)
		if err != nil {
			return fmt.Errorf("fault %d (%s): %w", r.faults+1, f.name, err)
		}
		r.slowestRecovery = max(r.slowestRecovery, recovery)
		w.logf("%3d %-48s took %-7s and caught up in %s", r.faults+1, f.name, (time.Since(started) - recovery).Round(time.Millisecond), recovery.Round(time.Millisecond))
	}
	return nil
}

// dealStreams decides on which JetStream the faults that suit either are played. It then brings those of each
// JetStream together, since a change restarts run.
func (w *world) dealStreams(faults []fault) (streams []streamKind) {
	dealt := map[string]streamKind{}
	for _, f := range faults {
		switch {
		case f.needs != anyStream:
			dealt[f.name] = f.needs
		case !w.cluster && w.random.IntN(2) == 0:
			dealt[f.name] = embeddedStream
		default:
			dealt[f.name] = outsideStream
		}
	}
	slices.SortStableFunc(faults, func(a, b fault) int { return cmp.Compare(dealt[b.name], dealt[a.name]) })
	for _, f := range faults {
		streams = append(streams, dealt[f.name])
	}
	return streams
}

// inject returns how long the summaries took to catch up once the fault was over.
func (w *world) inject(ctx context.Context, f fault, embedded bool) (time.Duration, error) {
	if err := w.useStream(ctx, embedded); err != nil {
		return 0, err
	}
	if w.random.IntN(3) == 0 {
		if err := w.moveBadRow(ctx); err != nil {
			return 0, err
		}
	}
	if err := f.inject(ctx); err != nil {
		return 0, err
	}
	over := time.Now()
	err := w.awaitProgress(ctx, w.summaries)
	recovery := time.Since(over)
	if err == nil {
		err = w.checkLots(ctx)
	}
	if err == nil {
		err = w.checkFollowers(ctx, f.name)
	}
	if err = cmp.Or(err, w.checkRuns()); err == nil {
		err = w.subscribe(ctx)
	}
	if err != nil {
		return 0, err
	}
	return recovery, w.checkSubscriber(ctx)
}

// awaitProgress returns once each summary's reader has seen a transaction that committed after the call.
func (w *world) awaitProgress(ctx context.Context, which []summary) error {
	var now int64
	if err := w.queryRow(ctx, "SELECT sum(touches) FROM accounts", &now); err != nil {
		return err
	}
	deadline := time.Now().Add(w.patience)
	for _, s := range which {
		for !s.purged && w.tally.seenBy(s.name) <= now {
			if time.Now().After(deadline) {
				status, _ := w.ctl.Call(ctx, "", "status") // only to explain the failure
				return fmt.Errorf("%s has not caught up after %s:\n%s%s", s.name, w.patience, status.Stdout, status.Stderr)
			}
			if err := sleep(ctx, 10*time.Millisecond); err != nil {
				return err
			}
		}
	}
	return nil
}

// compare checks the summaries from outside, and then with verify.
func (w *world) compare(ctx context.Context, r *report) error {
	if err := execute(ctx, w.source.url(), "UPDATE tolls SET per = 1"); err != nil {
		return err
	}
	if err := w.call(ctx, "wait", "--timeout", w.patience.String()); err != nil {
		return err
	}
	for _, s := range w.summaries {
		got, gotErr := readAll(ctx, w.home(s).url(), "TABLE "+s.name)
		want, wantErr := readAll(ctx, w.source.url(), w.withExtra(s, s.expected()))
		if err := errors.Join(gotErr, wantErr); err != nil {
			return err
		}
		if diff := oracle.Diff(got, want); diff != "" {
			return fmt.Errorf("%s differs from its query: %s", s.name, diff)
		}
		r.equal++
	}
	return errors.Join(w.compareFollowers(ctx, r), w.call(ctx, "verify"), w.queryRow(ctx, "SELECT sum(rebuilds)::text FROM summaryctl.status", &r.rebuilds))
}

func readAll(ctx context.Context, url, query string) (oracle.Result, error) {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return oracle.Result{}, err
	}
	defer conn.Close(ctx)
	return oracle.Read(ctx, conn, query)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
