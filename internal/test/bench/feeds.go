package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/summaryctl/summaryctl/internal/feed"
	"github.com/summaryctl/summaryctl/internal/feed/sse"
	"github.com/summaryctl/summaryctl/internal/test/testenv/natsd"
	"github.com/summaryctl/summaryctl/internal/test/testenv/subscriber"
)

const (
	feedSecret = "a secret that only the benchmark has"

	toEvent       = "the table's commit to the event"
	toTable       = "the write's commit to the table"
	feedLag       = "Median lag, ms"
	oneReader     = "1 subscriber"
	manyReaders   = "1,000 subscribers on 1,000 keys"
	stuckMemory   = "1,000 subscribers, a tenth of them not reading"
	largeMemory   = "the first rows of a million"
	largeTime     = "The first rows of a million, ms"
	oneRowBatch   = "A batch that changes one row, ms"
	manyRowsBatch = "A batch that changes 10,000 rows, ms"
	withFeed      = "with a feed"
	withoutFeed   = "without"
)

var feeds = workload{
	name: "feeds", title: "Feeds over HTTP, of a summary with 1,000 keys at 200 writes a second", run: runFeeds,
	goals: []goal{
		{"Feed: median time from the table's commit to an HTTP client, over the table's own lag", ratio(feedLag, toEvent, toTable), atMost(1)},
		{"1,000 subscribers on 1,000 keys: CPU of PostgreSQL over one subscriber", ratio(primaryCores, manyReaders, oneReader), atMost(1.2)},
		{"The same with a tenth of them not reading: peak memory of `run`, MB", value(peakMemory, stuckMemory), atMost(256)},
		{"The first rows of a million-row summary: peak memory of `run`, MB", value(peakMemory, largeMemory), atMost(256)},
		{"A batch that changes one row: time with a feed over without", ratio(oneRowBatch, withFeed, withoutFeed), atMost(1.3)},
		{"The same of 10,000 rows", ratio(manyRowsBatch, withFeed, withoutFeed), atMost(1.3)},
	},
}

// served is a site whose run serves feeds.
type served struct {
	*site
	address string
}

func (s *site) serve(firstWrite string) served {
	address, err := natsd.FreeAddress()
	must(err)
	s.binary.Env = append(s.binary.Env, "SUMMARYCTL_FEED_SECRET="+feedSecret)
	s.startRun(firstWrite, "--feed-listen", address)
	return served{s, address}
}

func (s served) request(ctx context.Context, summary string, key *string) *http.Response {
	token, err := sse.Grant{Summary: "public." + summary, Key: key, All: true, Expires: time.Now().Add(time.Hour)}.Sign(feedSecret)
	must(err)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.address+"/feeds/public."+summary+"?token="+token, nil)
	must(err)
	response, err := subscriber.Client.Do(request)
	must(err)
	return response
}

func (s served) recordMemory(contender string) {
	peak, err := peakMegabytes(s.run.PID())
	must(err)
	s.t.figures.keepHighest(key{peakMemory, contender}, peak)
}

// subscribed runs work while each of the first keys has a subscriber. Those that read have to equal the table afterwards.
func (s served) subscribed(summary, column string, keys int, reads func(key int) bool, work func()) {
	ctx, cancel := context.WithCancel(s.t.ctx)
	var reading sync.WaitGroup
	defer reading.Wait()
	defer cancel()
	copies := make([]subscriber.Copy, keys+1)
	for key := 1; key <= keys; key++ {
		if response := s.request(ctx, summary, new(strconv.Itoa(key))); reads(key) {
			reading.Go(func() { _ = copies[key].ReadResponse(response) }) // a refusal leaves the copy unequal
		}
	}
	work()
	s.wait()
	for key, deadline := 1, time.Now().Add(patience); key <= keys; key += 97 {
		for reads(key) {
			diff, err := copies[key].Diff(ctx, s.url, fmt.Sprintf("SELECT * FROM %s WHERE %s = %d", summary, column, key))
			if must(err); diff == "" {
				break
			} else if time.Now().After(deadline) {
				failf("the subscriber to key %d: %s", key, diff)
			}
			s.t.sleep(100 * time.Millisecond)
		}
	}
}

func runFeeds(t *trial) {
	small := t.newSite(createOrders, t.createCustomers(), t.insertOrders(t.count(100_000)), "CREATE INDEX ON orders (customer_id)", "ANALYZE")
	small.create("totals", regionsQuery, "--key", "region", "--feed")
	small.exec("CREATE INDEX ON totals (region)")
	s := small.serve(probeInsert)
	writes := load{script: orderScript(t.customers(), groups), clients: 4, rate: 200, duration: t.duration(5 * time.Second)}
	t.interleave(func() { s.timeEvents(writes) })
	turn := func(contender string, keys int) func() {
		return func() {
			s.subscribed("totals", "region", keys, func(int) bool { return true }, func() {
				t.settle()
				used, start := serverCPU(t.primary), time.Now()
				s.drive(writes)
				t.record(primaryCores, contender, float64(serverCPU(t.primary)-used)/float64(time.Since(start)))
			})
		}
	}
	t.interleave(turn(oneReader, 1), turn(manyReaders, t.count(groups)))
	s.stopRun()
	stickSubscribers(t)
	readMillion(t)
	compareBatches(t)
}

// timeEvents counts from when a commit's last part was logged, which is a little before that commit.
func (s served) timeEvents(writes load) {
	ctx, cancel := context.WithCancel(s.t.ctx)
	var places []int64
	var arrivals []time.Time
	var reading sync.WaitGroup
	response := s.request(ctx, "totals", nil)
	reading.Go(func() {
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			if id, is := bytes.CutPrefix(lines.Bytes(), []byte("id: ")); is {
				cursor, _ := feed.ParseCursor(string(id)) // one that is wrong finds no part of the log
				places, arrivals = append(places, cursor.Place), append(arrivals, time.Now())
			}
		}
	})
	s.t.settle()
	writes.rate /= 2 // the probes are the other half
	lags, _ := probe{s.site, s.connect()}.lagsUnder(writes)
	cancel()
	reading.Wait()
	var lag float64
	must(s.conn.QueryRow(s.t.ctx, `SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY extract(epoch FROM arrived - logged_at) * 1000)
		FROM unnest($1::bigint[], $2::timestamptz[]) a(place, arrived) JOIN summaryctl_private.feed_log USING (place)`, places, arrivals).Scan(&lag))
	s.t.record(feedLag, toTable, median(lags))
	s.t.record(feedLag, toEvent, lag)
}

// stickSubscribers sends each subscriber that does not read more than its connection can buffer.
func stickSubscribers(t *trial) {
	keys := t.count(groups)
	site := t.newSite(fmt.Sprintf("CREATE TABLE notes AS SELECT g AS owner, 0 AS version FROM generate_series(1, %d) g", keys))
	site.create("texts", "SELECT owner, version, repeat('x', CASE owner % 10 WHEN 0 THEN 50000 ELSE 10 END) AS text FROM notes", "--key", "owner", "--feed")
	const write = "UPDATE notes SET version = version + 1"
	s := site.serve(write)
	s.subscribed("texts", "owner", keys, func(key int) bool { return key%10 != 0 }, func() {
		for range t.count(60) {
			s.exec(write, "CALL summaryctl.wait()")
		}
	})
	s.recordMemory(stuckMemory)
	s.stopRun()
}

func readMillion(t *trial) {
	rows := t.count(1_000_000)
	site := t.newSite(createOrders, t.insertOrders(rows))
	site.create("large", "SELECT id, customer_id, cents, placed_at FROM orders", "--feed")
	s := site.serve("SELECT")
	t.interleave(func() {
		started := time.Now()
		response := s.request(t.ctx, "large", nil)
		defer response.Body.Close()
		t.record(largeTime, "until the first", milliseconds(time.Since(started)))
		events := 0
		for lines := bufio.NewScanner(response.Body); lines.Scan() && !bytes.HasPrefix(lines.Bytes(), []byte("id: ")); {
			events += bytes.Count(lines.Bytes(), []byte(`"type":"change"`))
		}
		if t.record(largeTime, "until the last", milliseconds(time.Since(started))); events != rows {
			failf("a subscriber got %d of %d rows", events, rows)
		}
	})
	s.recordMemory(largeMemory)
	s.stopRun()
}

// compareBatches goes by the time that status reports, which is that of a batch's statements.
func compareBatches(t *trial) {
	var turns []func()
	for _, contender := range []string{withFeed, withoutFeed} {
		s := t.newSite(createOrders, t.insertOrders(t.count(100_000)), "ANALYZE")
		s.create("totals", "SELECT customer_id, count(*) AS orders, sum(cents) AS cents FROM orders GROUP BY 1",
			"--strategy", "incremental", "--feed="+strconv.FormatBool(contender == withFeed))
		batches := func(count, rows int) float64 {
			const busy = "SELECT busy_seconds FROM summaryctl.status"
			before := s.number(busy)
			for range count {
				s.exec(t.insertOrders(rows), "CALL summaryctl.wait()")
			}
			return (s.number(busy) - before) * 1000 / float64(count)
		}
		turns = append(turns, func() {
			s.startRun(insertOrder)
			batches(10, 1)
			t.settle()
			t.record(oneRowBatch, contender, batches(t.count(200), 1))
			t.record(manyRowsBatch, contender, batches(5, t.count(10_000)))
			s.stopRun()
		})
	}
	t.interleave(turns...)
}
