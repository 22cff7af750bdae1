package e2e

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/subscriber"
)

// watchOnce resumes a copy with the command, and checks it and its count of resets.
func (l *ledger) watchOnce(c *subscriber.Copy, resets int) {
	l.t.Helper()
	l.succeed(c.ReadProgram(l.Command(l.t.Context(), "watch", "bill", "--json", "--once", "--from", c.Cursor())))
	diff, err := c.Diff(l.t.Context(), l.URL, "TABLE bill")
	if l.succeed(err); diff != "" || c.State().Resets != resets {
		l.t.Fatalf("after %d resets, where %d are due, %s", c.State().Resets, resets, diff)
	}
}

func newBill(t *testing.T, db *testenv.DB) *ledger {
	l := emptyLedger(t, db)
	l.Exec(meterSetup)
	l.call("create", "bill", "--key", "org", "--feed", "--query", meterQuery)
	return l
}

const raiseMeter = "UPDATE meter SET n = n + 1; SELECT summaryctl.refresh()"

func TestACursorOutlivesACrashAndNotItsHistory(t *testing.T) {
	t.Parallel()
	// Only a commit that somebody has flushed outlives a crash of this server.
	primary := testenv.Cluster(t, map[string]string{"synchronous_commit": "off", "wal_writer_delay": "10s", "wal_writer_flush_after": "100MB", "bgwriter_delay": "10s"})
	l := newBill(t, testenv.PostgresOn(t, primary))
	var early, late subscriber.Copy
	l.watchOnce(&early, 1)
	l.watchOnce(&late, 1)
	l.Exec(raiseMeter)
	l.watchOnce(&late, 1)
	l.succeed(errors.Join(primary.Crash(), primary.Start()))
	l.watchOnce(&late, 1)

	for _, options := range []string{"--no-owner", "--no-owner --no-privileges --exclude-table-data=summaryctl_private.*"} {
		var stranger subscriber.Copy
		l.watchOnce(&stranger, 1)
		restored := emptyLedger(t, testenv.Postgres(t))
		restored.tool(l.tool(nil, "pg_dump", append(strings.Fields(options), l.URL)...), "psql", "-Xq", "-v", "ON_ERROR_STOP=1", restored.URL)
		for range 2 {
			restored.Exec(raiseMeter)
			restored.watchOnce(&stranger, 2)
		}
		restored.expectValue("t", "SELECT feed FROM summaryctl.status")
	}

	// An older copy of the disk comes to the same place in its log by other commits.
	older, err := primary.BaseBackup()
	l.succeed(err)
	t.Cleanup(func() { l.succeed(older.Close()) })
	l.Exec(raiseMeter)
	l.watchOnce(&late, 1)
	copied := emptyLedger(t, l.On(older))
	copied.Exec("UPDATE meter SET n = n + 2; SELECT summaryctl.refresh()")
	copied.watchOnce(&late, 2)
	copied.watchOnce(&early, 1)
}

// natsFollowers are the example client, on all rows and on some keys.
type natsFollowers struct {
	*ledger
	copies map[string]*subscriber.Copy // by the query that each has to equal
}

func (l *ledger) followByNATS(client, url, stream string, keys ...string) natsFollowers {
	f := natsFollowers{l, map[string]*subscriber.Copy{}}
	for _, key := range keys {
		args, query, c := []string{url, stream + "." + l.Name + ".public.bill"}, "TABLE bill", &subscriber.Copy{}
		if key != "" {
			args, query = append(args, key), "SELECT * FROM bill WHERE org = "+key
		}
		f.copies[query] = c
		go func() { _ = c.ReadProgram(exec.CommandContext(l.t.Context(), client, args...)) }() // it ends with the test
	}
	return f
}

// expect waits for each to equal the table, after so many resets unless that is zero.
func (f natsFollowers) expect(resets int) {
	f.t.Helper()
	f.wait()
	for query, c := range f.copies {
		testenv.Eventually(f.t, "a client to equal "+query, func() bool {
			diff, err := c.Diff(f.t.Context(), f.URL, query)
			f.succeed(err)
			return diff == ""
		})
		if got := c.State().Resets; got != resets && resets != 0 {
			f.t.Fatalf("the client of %s has had %d resets", query, got)
		}
	}
}

func TestFeedsOnTheEmbeddedNATS(t *testing.T) {
	t.Parallel()
	l, port := newBill(t, testenv.Postgres(t)), unusedPort(t)
	client, err := subscriber.BuildExample(t.TempDir(), "nats_feed")
	l.succeed(err)
	l.expectText(l.expectExit(2, "run", "--feed-nats-listen", port), "feed.nats_token")
	l.Env = append(l.Env, "SUMMARYCTL_FEED_NATS_TOKEN=reader", "SUMMARYCTL_FEED_NATS_LISTEN="+port)
	run, url := l.startRun(), "nats://reader@127.0.0.1:"+port
	clients := l.followByNATS(client, url, "summaryctl_feeds", "", "1", "7")
	clients.expect(1)
	l.Exec("UPDATE meter SET org = 7 WHERE n = 1; INSERT INTO meter SELECT g % 2, g, g, 1 FROM generate_series(1, 6000) g")
	clients.expect(1)

	if _, err := nats.Connect("nats://wrong@127.0.0.1:" + port); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("a wrong token: %v", err)
	}
	conn, err := nats.Connect(url, nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	l.succeed(err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	l.succeed(err)
	for name := range js.StreamNames(t.Context()).Name() {
		if name != "summaryctl_feeds" {
			t.Errorf("a client sees the stream %s", name)
		}
	}
	for _, subject := range []string{"summaryctl_feeds." + l.Name + ".public.bill.all", "$JS.API.STREAM.PURGE.summaryctl_feeds"} {
		if l.succeed(errors.Join(conn.Publish(subject, nil), conn.Flush())); conn.LastError() == nil || !strings.Contains(conn.LastError().Error(), subject) {
			t.Errorf("a client may publish to %s", subject)
		}
	}

	run.Kill()
	l.Exec("DELETE FROM meter WHERE org = 7 OR month > 1; " + raiseMeter)
	l.startRun()
	clients.expect(1)
	l.followByNATS(client, url, "summaryctl_feeds", "", "2", "7").expect(1)
	l.Exec("INSERT INTO meter VALUES (7, 1, 1, 1)")
	clients.expect(1)
	l.call("create", "bill", "--replace", "--query", "SELECT count(*), org FROM meter WHERE org <> 7 GROUP BY org")
	clients.expect(2)
}

func TestFeedsOnAnOutsideNATSThatDiscardsAndLosesMessages(t *testing.T) {
	t.Parallel()
	l, server := newBill(t, testenv.Postgres(t)), testenv.NATS(t)
	client, err := subscriber.BuildExample(t.TempDir(), "nats_feed")
	l.succeed(err)
	conn, err := nats.Connect(server.URL)
	l.succeed(err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	l.succeed(err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	_, err = conn.Request("$JS.API.STREAM.CREATE.shop_feeds", []byte(l.call("stream-config", "--feeds", "--nats-stream", "shop", "--nats-max-bytes", "20kB")), time.Minute)
	l.succeed(err)
	stream, err := js.Stream(ctx, "shop_feeds")
	l.succeed(err)

	l.startRun("--nats-url", server.URL, "--nats-stream", "shop")
	clients := l.followByNATS(client, server.URL, "shop_feeds", "", "1", "7")
	clients.expect(1)
	for range 30 {
		l.Exec("UPDATE meter SET n = n + 1 WHERE org <> 2")
		l.succeed(l.TryCall("summaryctl.wait()"))
	}
	clients.expect(1)
	l.followByNATS(client, server.URL, "shop_feeds", "2", "8").expect(1)

	l.succeed(stream.Purge(ctx))
	l.Exec("UPDATE meter SET org = 7 WHERE org = 1")
	clients.expect(0)
	l.succeed(js.DeleteStream(ctx, "shop_feeds"))
	l.Exec("UPDATE meter SET org = 1 WHERE org = 7")
	clients.expect(0)
	l.call("drop", "bill")
	testenv.Eventually(t, "the messages to go", func() bool {
		stream, err := js.Stream(ctx, "shop_feeds")
		return err == nil && stream.CachedInfo().State.Msgs == 0
	})
}
