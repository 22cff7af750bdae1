package summaries_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/subscriber"
	"github.com/summaryctl/summaryctl/summaries"
)

const (
	usageTable = "CREATE TABLE usage (org int, month int, n int, per int); INSERT INTO usage SELECT NULLIF(g % 4, 0), g % 3, g, 1 FROM generate_series(1, 24) g"
	usageBill  = "SELECT org, month, sum(n / per) AS n FROM usage GROUP BY 1, 2"
)

// watcher resumes a feed from its last cursor each time that it is asked to.
type watcher struct {
	subscriber.Copy
	f      *fixture
	client *summaries.Client
	name   string
	key    *string
	url    string // of the table
	query  string
}

func (f *fixture) watcher(name string) *watcher {
	return &watcher{f: f, client: f.Client, name: name, url: f.AdminURL, query: "TABLE " + name}
}

func (f *fixture) keyWatcher(name, column, key string) *watcher {
	w := f.watcher(name)
	w.key, w.query = &key, fmt.Sprintf("SELECT * FROM %s WHERE %s = '%s'", name, column, key)
	return w
}

func (w *watcher) watch(ctx context.Context, once bool) error {
	return w.client.Watch(ctx, w.name, summaries.WatchOptions{Key: w.key, From: w.Cursor(), Once: once}, func(event summaries.Event) error {
		line, err := event.MarshalJSON()
		w.Take(line)
		return err
	})
}

// expect catches up, and checks the copy and how many resets it has had.
func (w *watcher) expect(resets int) subscriber.State {
	w.f.t.Helper()
	w.f.must(w.watch(w.f.t.Context(), true))
	diff, err := w.Diff(w.f.t.Context(), w.url, w.query)
	if w.f.must(err); diff != "" || w.State().Resets != resets {
		w.f.t.Fatalf("%s: after %d resets, where %d are due, %s", w.query, w.State().Resets, resets, diff)
	}
	return w.State()
}

func (f *fixture) createBill(query string) {
	f.t.Helper()
	_, err := f.Create(f.t.Context(), summaries.Definition{Name: "bill", Query: query, Key: "org", Feed: true, Replace: true})
	f.must(err)
}

func TestEveryWriteToASummaryIsADifferenceInItsFeed(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, usageTable), t.Context()
	f.createBill(usageBill)
	_, err := f.Create(ctx, summaries.Definition{Name: "twice", Query: "SELECT month FROM bill", Feed: true})
	f.must(err)
	watchers := []*watcher{f.watcher("bill"), f.keyWatcher("bill", "org", "01"), f.watcher("twice")}
	live := f.keyWatcher("bill", "org", "2")
	go func() { _ = live.watch(ctx, false) }() // it ends with the test
	f.run()
	for _, step := range []func(){
		func() {},
		func() { f.Exec("UPDATE usage SET org = 1 WHERE org = 2 AND month = 0; DELETE FROM usage WHERE n > 20") },
		func() { f.Exec("INSERT INTO usage SELECT g % 3, g, g, 1 FROM generate_series(1, 9000) g") },
		func() {
			f.Exec("TRUNCATE usage; INSERT INTO usage SELECT g % 3, g % 5, g, 1 FROM generate_series(1, 30) g")
		},
		func() { f.Exec("TRUNCATE bill") },
		func() { f.Exec("UPDATE usage SET n = n + 1; SELECT summaryctl.refresh()") },
		func() { f.Exec("BEGIN; DELETE FROM usage; SELECT summaryctl.refresh(); ROLLBACK") },
		func() { f.createBill("SELECT org, month, sum(n / per) + 1 AS n FROM usage GROUP BY 1, 2") },
		func() {
			f.Exec("CALL summaryctl.freeze('bill', 'month', '2'); DELETE FROM usage WHERE month < 2 AND n > 9")
		},
		func() { f.Exec("CALL summaryctl.thaw('bill', 'org = 1')") },
		func() { f.must(f.Thaw(ctx, "bill")) },
		func() { f.Exec("VACUUM FULL bill") },
	} {
		step()
		f.wait()
		for _, w := range watchers {
			w.expect(1)
		}
	}
	testenv.Eventually(t, "the live subscriber", func() bool {
		diff, err := live.Diff(ctx, live.url, live.query)
		f.must(err)
		return diff == "" && live.State().Resets == 1
	})
	if before := watchers[0].State(); watchers[0].expect(1).Changes != before.Changes {
		t.Error("a subscriber that had caught up got more changes")
	}
}

func TestAFeedStartsAgainWhenItsRowsMeanSomethingElse(t *testing.T) {
	t.Parallel()
	f := newFixture(t, usageTable+"; CREATE TYPE mood AS ENUM ('calm'); ALTER TABLE usage ADD mood mood DEFAULT 'calm'")
	f.createBill(usageBill)
	all, one := f.watcher("bill"), f.keyWatcher("bill", "org", "1")
	f.run()
	const wider = "SELECT mood, org, sum(n) AS n FROM usage GROUP BY 1, 2"
	for resets, step := range []func(){
		func() {},
		func() { f.createBill(wider) },
		func() {
			f.Exec("SELECT summaryctl.define('bill', 'SELECT count(*), org, mood FROM usage GROUP BY 2, 3')")
		},
		func() { f.Exec("ALTER TYPE mood RENAME VALUE 'calm' TO 'still'") },
		func() { f.Exec("ALTER TABLE bill RENAME count TO readings") },
		func() {
			f.Exec("ALTER TABLE bill DISABLE TRIGGER USER; DELETE FROM bill; ALTER TABLE bill ENABLE TRIGGER USER; SELECT summaryctl.refresh()")
		},
		func() { f.Exec("DROP TABLE bill CASCADE; SELECT summaryctl.refresh()") },
	} {
		step()
		testenv.Eventually(t, "the triggers to fire in every role", func() bool {
			return f.Value("SELECT bool_and(tgenabled = 'A') FROM pg_trigger WHERE tgname ^@ 'summaryctl_feed'") == "t"
		})
		for range 2 {
			f.Exec("INSERT INTO usage VALUES (1, 1, 1, 1)")
			f.wait()
			all.expect(resets + 1)
			one.expect(resets + 1)
		}
	}
}

func TestAFeedIsAddedAndRemovedWithoutARebuild(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, usageTable), t.Context()
	f.create("bill", usageBill)
	w := f.watcher("bill")
	set := func(feed bool) {
		_, err := f.Create(ctx, summaries.Definition{Name: "bill", Query: usageBill, Strategy: "incremental", Replace: true, Feed: feed, DropFeed: true})
		if f.must(err); f.status("bill").Feed != feed {
			t.Fatalf("status does not say %t", feed)
		}
	}
	f.run()
	for resets := 1; resets <= 2; resets++ {
		if err := w.watch(ctx, true); !errors.Is(err, summaries.ErrNotFound) || !strings.Contains(err.Error(), "has no feed") {
			t.Fatalf("with no feed: %v", err)
		}
		set(true)
		w.expect(resets)
		set(false)
		f.Exec("UPDATE usage SET n = n + 1")
		f.checkWithoutRebuilds()
	}
	if left := f.Value("SELECT (SELECT count(*) FROM summaryctl_private.feeds) + count(*) FROM pg_trigger WHERE tgname ^@ 'summaryctl_feed'"); left != "0" {
		t.Errorf("%s triggers or logs are left", left)
	}
	f.Exec("SELECT summaryctl.define('bill', $1, 'incremental', feed => true)", usageBill)
	w.expect(3)
	shown, err := f.Show(ctx)
	if f.must(err); !strings.Contains(shown[0].Text, "feed=true") {
		t.Errorf("show leaves the feed out:\n%s", shown[0].Text)
	}
	f.checkWithoutRebuilds()
}

func TestAFeedHasEachValueAsPostgreSQLPrintsIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TYPE pair AS (a text, b int[]); CREATE TABLE odd (k numeric, o text, "n ""x" text, changes timestamptz, was interval, f float8, b bytea, j json, p pair, ok bool)`)
	f.Exec("ALTER DATABASE " + f.Name + " SET DateStyle = German; ALTER DATABASE " + f.Name + " SET TimeZone = 'Asia/Tokyo'; ALTER DATABASE " + f.Name + " SET extra_float_digits = -3")
	_, err := f.Create(t.Context(), summaries.Definition{Name: "copy", Query: "TABLE odd", Key: "k", Feed: true})
	f.must(err)
	all, one := f.watcher("copy"), f.keyWatcher("copy", "k", "2.5000")
	for _, write := range []string{
		"SELECT",
		`INSERT INTO odd SELECT k, '', E'a,"b"\\ (\n<é>', '2026-01-02 03:04:05.678+09', '1 day 2 s', 0.1::float8 + 0.2, '\x00ff', '{"a":  1}', ROW('x y', '{1,NULL}')::pair, true
			FROM unnest('{2.5, 2.50, 2.50, 25, 12345678901234567890.123}'::numeric[]) k; INSERT INTO odd DEFAULT VALUES`,
		"DELETE FROM odd WHERE ctid = '(0,2)'; UPDATE odd SET k = 2.500, o = repeat('long', 50000) WHERE k = 25",
	} {
		f.Exec(write + "; SELECT summaryctl.refresh()")
		all.expect(1)
		one.expect(1)
	}
	f.watcher("copy").expect(1)
	f.keyWatcher("copy", "k", "2.5").expect(1)
	if err := f.keyWatcher("copy", "k", "1'; --").watch(t.Context(), true); !errors.Is(err, summaries.ErrRefused) {
		t.Errorf("a key that is no number: %v", err)
	}
}

func TestASubscriberCanTellWhenItsKeyIsHeld(t *testing.T) {
	t.Parallel()
	f := newFixture(t, usageTable)
	f.createBill(usageBill)
	all, bad, sound := f.watcher("bill"), f.keyWatcher("bill", "org", "1"), f.keyWatcher("bill", "org", "2")
	f.run()
	// Neither holding nor healing changes a row.
	for _, step := range []struct {
		write string
		held  int
	}{{"SELECT", 0}, {"INSERT INTO usage VALUES (1, 1, 0, 0)", 1}, {"UPDATE usage SET per = 1", 0}} {
		f.Exec(step.write)
		testenv.Eventually(t, step.write, func() bool { return f.status("bill").HeldKeys == int64(step.held) })
		for _, w := range []*watcher{all, bad, f.keyWatcher("bill", "org", "1")} {
			if held := w.expect(1).Held; len(held) != step.held || step.held == 1 && *held[0] != "1" {
				t.Errorf("after %s, %s is told of %d held keys", step.write, w.query, len(held))
			}
		}
		if len(sound.expect(1).Held) > 0 {
			t.Error("a subscriber is told of another's key")
		}
	}
}

func TestAFeedsLogKeepsItsBounds(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, usageTable), t.Context()
	f.createBill(usageBill)
	runOnce := func(o summaries.FeedOptions) {
		f.must(f.RunOnce(ctx, summaries.RunOptions{DataDir: t.TempDir(), Feeds: o}))
	}
	runOnce(summaries.FeedOptions{MaxBytes: 20_000})
	absent, present := f.watcher("bill"), f.watcher("bill")
	absent.expect(1)
	// No run is up.
	for range 30 {
		f.Exec("UPDATE usage SET n = n + 1; SELECT summaryctl.refresh()")
		present.expect(1)
	}
	const size = "SELECT COALESCE(sum(pg_column_size(l.*)), 0) FROM summaryctl_private.feed_log l"
	if f.Value("SELECT ("+size+") BETWEEN 5000 AND 20000") != "t" {
		t.Errorf("the log has %s bytes", f.Value(size))
	}
	absent.expect(2)
	f.Exec("INSERT INTO usage SELECT 1, g, g, 1 FROM generate_series(1, 9000) g; SELECT summaryctl.refresh()")
	present.expect(2)
	absent.expect(3)

	f.Exec("DELETE FROM usage WHERE month = 1; SELECT summaryctl.refresh()")
	present.expect(2)
	if runOnce(summaries.FeedOptions{MaxAge: time.Microsecond}); f.Value(size) != "0" {
		t.Errorf("the log has %s bytes that are too old", f.Value(size))
	}
	present.expect(2)
	absent.expect(4)
}

func TestARoleNeedsSelectAndNoPolicyInItsWay(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, usageTable), t.Context()
	f.createBill(usageBill)
	role := f.Name + "_reader"
	f.AdminExec("CREATE ROLE " + role + " LOGIN")
	client, err := summaries.Open(summaries.Config{DatabaseURL: f.Cluster.URL(role, f.Name)})
	f.must(err)
	defer client.Close()
	w := f.keyWatcher("bill", "org", "1")
	w.client = client
	for _, step := range []struct {
		change  string
		allowed bool
	}{
		{"SELECT", false},
		{"GRANT SELECT (org) ON bill TO " + role, false},
		{"GRANT SELECT ON bill TO " + role, true},
		{"ALTER TABLE bill ENABLE ROW LEVEL SECURITY", false},
		{"CREATE POLICY own ON bill USING (org = 1)", false},
		{"ALTER POLICY own ON bill USING (true)", true},
		{"REVOKE SELECT ON bill FROM " + role, false},
	} {
		f.Exec(step.change + "; UPDATE usage SET n = n + 1; SELECT summaryctl.refresh()")
		if before := w.State().Commits; step.allowed {
			w.expect(1)
		} else if err := w.watch(ctx, true); !errors.Is(err, summaries.ErrRefused) || w.State().Commits != before {
			t.Errorf("after %s: %v", step.change, err)
		}
	}
	f.AdminExec("GRANT pg_read_all_data TO " + role)
	f.must(f.RunOnce(ctx, summaries.RunOptions{DataDir: t.TempDir()}))
	conn := f.AdminConnect()
	var parts int
	_, err = conn.Exec(ctx, "SET ROLE "+role)
	if f.must(errors.Join(err, conn.QueryRow(ctx, "SELECT count(*) FROM summaryctl_private.feed_log").Scan(&parts))); parts > 0 {
		t.Error("a member of pg_read_all_data reads the log past the policies")
	}
}

func TestAFeedInATarget(t *testing.T) {
	t.Parallel()
	f, ctx, target := newFixture(t, usageTable), t.Context(), testenv.Postgres(t)
	var err error
	f.Close()
	f.Client, err = summaries.Open(summaries.Config{DatabaseURL: f.URL, Targets: map[string]string{"reports": target.URL}})
	f.must(err)
	direct, err := summaries.Open(summaries.Config{DatabaseURL: target.URL})
	f.must(err)
	defer direct.Close()
	definition := summaries.Definition{Name: "bill", Query: usageBill, Key: "org", Target: "reports", Feed: true, Replace: true}
	_, err = f.Create(ctx, definition)
	f.must(err)
	bySource, byTarget := f.watcher("bill"), f.keyWatcher("bill", "org", "1")
	bySource.url, byTarget.url, byTarget.client = target.URL, target.URL, direct
	f.run()
	follow := func(resets int) {
		for _, write := range []string{"UPDATE usage SET org = 1 WHERE n % 5 = 0", "UPDATE usage SET n = n + 1"} {
			f.Exec(write)
			f.wait()
			bySource.expect(resets)
			byTarget.expect(resets)
		}
	}
	follow(1)
	definition.Query = "SELECT count(*), org FROM usage GROUP BY org"
	_, err = f.Create(ctx, definition)
	f.must(err)
	follow(2)
	f.Exec("SELECT summaryctl.define('bill', $1, feed => false)", definition.Query)
	testenv.Eventually(t, "the feed to go", func() bool { return errors.Is(bySource.watch(ctx, true), summaries.ErrNotFound) })
	_, err = f.Create(ctx, definition)
	f.must(err)
	follow(3)
}
