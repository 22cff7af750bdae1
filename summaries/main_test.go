package summaries_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/summaries"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// fixture is a database of its own, owned by a role that is no superuser, and a client for it.
type fixture struct {
	*testenv.DB
	*summaries.Client
	t          *testing.T
	queries    map[string]string
	log        *lockedText
	poll       time.Duration // of run
	budget     float64
	retryDelay time.Duration
	feeds      summaries.FeedOptions
}

type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(data)
}

func (l *lockedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func newFixture(t *testing.T, setup string) *fixture {
	t.Helper()
	return fixtureOn(t, testenv.Postgres(t), setup)
}

func fixtureOn(t *testing.T, db *testenv.DB, setup string) *fixture {
	t.Helper()
	f := &fixture{DB: db, t: t, queries: map[string]string{}, log: &lockedText{}, poll: testenv.PollInterval, retryDelay: 50 * time.Millisecond}
	var err error
	if f.Client, err = summaries.Open(summaries.Config{DatabaseURL: f.URL, Log: slog.New(slog.NewTextHandler(f.log, nil))}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		f.Close()
		if log := f.log.String(); t.Failed() {
			t.Log(log[max(0, len(log)-3000):])
		}
	})
	f.Exec(setup)
	return f
}

// run keeps the summaries current until the returned function is called, or the test ends.
func (f *fixture) run() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	options := summaries.RunOptions{DataDir: f.t.TempDir(), RetryDelay: f.retryDelay, Connections: 1, PollInterval: f.poll, Budget: f.budget, Feeds: f.feeds}
	go func() { done <- f.Run(ctx, options) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			f.t.Error(err)
		}
	})
	f.t.Cleanup(stop)
	return stop
}

// favourDeltas makes a query over a few rows look costly, so that a read of one key answers from the pending changes.
func (f *fixture) favourDeltas() {
	f.AdminExec("ALTER DATABASE " + f.Name + " SET cpu_tuple_cost = 100; ALTER DATABASE " + f.Name + " SET jit = off")
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// create makes an incremental summary, so that no rebuild chosen for cost hides a wrong delta.
func (f *fixture) create(name, query string) *summaries.Plan {
	f.t.Helper()
	plan, err := f.Create(f.t.Context(), summaries.Definition{Name: name, Query: query, Strategy: "incremental"})
	f.must(err)
	f.queries[name] = query
	return plan
}

func (f *fixture) wait() {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	defer cancel()
	f.must(f.Wait(ctx))
}

// check waits, and compares every summary that create made with its query.
func (f *fixture) check() {
	f.t.Helper()
	f.wait()
	for name, query := range f.queries {
		f.AssertEqual(name, query)
	}
}

func (f *fixture) status(name string) summaries.SummaryStatus {
	f.t.Helper()
	status, err := f.Status(f.t.Context())
	f.must(err)
	for _, s := range status.Summaries {
		if s.Name == "public."+name {
			return s
		}
	}
	f.t.Fatalf("status does not list %s", name)
	return summaries.SummaryStatus{}
}

func (f *fixture) checkWithoutRebuilds() {
	f.t.Helper()
	f.check()
	for name := range f.queries {
		if n := f.status(name).Rebuilds; n != 0 {
			f.t.Fatalf("%s was rebuilt %d times", name, n)
		}
	}
}
