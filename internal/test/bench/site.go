package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
	"github.com/summaryctl/summaryctl/internal/test/testenv/oracle"
	"github.com/summaryctl/summaryctl/internal/test/testenv/product"
)

// patience bounds every wait for summaryctl.
const patience = 3 * time.Minute

const peakMemory = "Peak memory of run, MB"

// site is one database, and summaryctl set up for it. Each contender has its own, so that none pays for another.
type site struct {
	t      *trial
	name   string
	url    string
	conn   *pgx.Conn
	binary product.Binary
	run    *product.Process
}

func (t *trial) newDatabase() string {
	t.databases++
	name := fmt.Sprintf("bench_%d", t.databases)
	t.administer("CREATE DATABASE " + name)
	return name
}

// newSite makes a database that lasts as long as the trial, and runs the statements in it.
func (t *trial) newSite(statements ...string) *site {
	name := t.newDatabase()
	t.cleanup(func() { t.administer("DROP DATABASE " + name + " WITH (FORCE)") })
	s := t.openSite(t.primary, name)
	s.exec(statements...)
	return s
}

func (t *trial) openSite(server *cluster.Cluster, name string) *site {
	s := &site{t: t, name: name, url: server.URL(cluster.Superuser, name)}
	dir, err := os.MkdirTemp(t.dir, name)
	must(err)
	s.binary = product.Binary{Path: t.binary, Dir: dir, Env: []string{"SUMMARYCTL_DATABASE_URL=" + s.url}}
	s.conn = s.connect()
	t.cleanup(s.stopRun)
	return s
}

func (s *site) connect() *pgx.Conn {
	conn, err := pgx.Connect(s.t.ctx, s.url+"&application_name=bench")
	must(err)
	s.t.cleanup(func() { conn.Close(s.t.ctx) })
	return conn
}

// exec commits each statement by itself.
func (s *site) exec(statements ...string) {
	for _, statement := range statements {
		if _, err := s.conn.Exec(s.t.ctx, statement); err != nil {
			failf("%s: %w", statement, err)
		}
	}
}

func (s *site) number(query string) (value float64) {
	if err := s.conn.QueryRow(s.t.ctx, "SELECT coalesce(("+query+"), 0)::float8").Scan(&value); err != nil {
		failf("%s: %w", query, err)
	}
	return value
}

// call runs a summaryctl command that must succeed.
func (s *site) call(args ...string) string {
	result, err := s.binary.Call(s.t.ctx, "", args...)
	must(err)
	if result.Code != 0 {
		failf("summaryctl %s exited %d: %s%s", strings.Join(args, " "), result.Code, result.Stderr, s.runLog())
	}
	return result.Stdout
}

func (s *site) create(name, query string, flags ...string) {
	s.call(append([]string{"create", name, "--query", query}, flags...)...)
}

func (s *site) wait() { s.call("wait", "--timeout", patience.String()) }

// startRun returns once a first write has come through, so that no sample includes the start.
func (s *site) startRun(firstWrite string, flags ...string) {
	var err error
	s.run, err = s.binary.Start(append([]string{"run", "--data-dir", filepath.Join(s.binary.Dir, "data")}, flags...)...)
	must(err)
	s.exec(firstWrite)
	s.wait()
}

func (s *site) stopRun() {
	if s.run == nil {
		return
	}
	run, log := s.run, s.runLog()
	s.run = nil
	peak, peakErr := peakMegabytes(run.PID())
	if err := run.Stop(); err != nil {
		failf("%w%s", err, log)
	}
	must(peakErr)
	s.t.figures.keepHighest(key{peakMemory, ours}, peak)
}

func (s *site) runLog() string {
	if s.run == nil {
		return ""
	}
	lines := strings.Split(s.run.Log(), "\n")
	return "\nthe log of run ends with:\n" + strings.Join(lines[max(0, len(lines)-10):], "\n")
}

type summaryStatus struct {
	Rebuilds   float64 `json:"rebuilds"`
	StateBytes float64 `json:"state_bytes"`
}

// status is that of the site's only summary.
func (s *site) status() summaryStatus {
	var status struct{ Summaries []summaryStatus }
	must(json.Unmarshal([]byte(s.call("status", "--json")), &status))
	if len(status.Summaries) != 1 {
		failf("status lists %d summaries, not one", len(status.Summaries))
	}
	return status.Summaries[0]
}

const stateSize = "State per source row, bytes"

func (s *site) recordState(contender string, sourceRows int) {
	s.t.record(stateSize, contender, s.status().StateBytes/float64(sourceRows))
}

// check fails the trial unless the table equals the query.
func (s *site) check(table, query string) {
	difference, err := oracle.Compare(s.t.ctx, s.conn, table, query)
	must(err)
	if difference != "" {
		failf("%s differs from its query: %s", table, difference)
	}
}

// checkLarge is check for results too large to fetch: it compares the count and the sum of the rows' hashes.
func (s *site) checkLarge(table, query string) {
	const digest = "SELECT count(*), sum(hash_record_extended(r, 0)) FROM (%s) r"
	s.check("("+fmt.Sprintf(digest, "SELECT * FROM "+table)+") digest", fmt.Sprintf(digest, query))
}

// checkAgainst is check for a query that runs in another database.
func (s *site) checkAgainst(source *site, table, query string) {
	got, err := oracle.Read(s.t.ctx, s.conn, "SELECT * FROM "+table)
	must(err)
	want, err := oracle.Read(s.t.ctx, source.conn, query)
	must(err)
	if difference := oracle.Diff(got, want); difference != "" {
		failf("%s differs from its query: %s", table, difference)
	}
}
