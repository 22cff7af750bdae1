package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
	"github.com/summaryctl/summaryctl/internal/test/testenv/natsd"
	"github.com/summaryctl/summaryctl/internal/test/testenv/product"
)

// world is the servers and processes of one run. Only the goroutine that injects faults changes it.
type world struct {
	options
	random *rand.Rand
	tally  tally

	badLot    int
	summaries []summary
	widened   map[string]bool // those that a replace has given the column extra

	source, target postgres // the target is for cluster mode
	standby        postgres // follows the source
	subscriber     *cluster.Cluster
	beats          int // the last heartbeat that was sent to it
	nats           natsd.Cluster
	natsProxies    []*proxy
	ctl            product.Binary
	runs           []*product.Process
	embedded       bool
	feeds          feeds
}

func newWorld(o options) *world {
	return &world{
		options: o, random: rand.New(rand.NewPCG(o.seed, 0)), tally: tally{seen: map[string]int64{}},
		summaries: chooseSummaries(o.count), widened: map[string]bool{},
	}
}

func (w *world) open(ctx context.Context) (err error) {
	if w.ctl.Path, err = product.Build(w.dir); err != nil {
		return err
	}
	if err := w.source.open(ctx); err != nil {
		return err
	}
	w.ctl.Dir, w.ctl.Env = w.dir, []string{"SUMMARYCTL_DATABASE_URL=" + w.source.url()}
	servers, runs := 1, 1
	if w.cluster {
		servers, runs = 3, 2
		if err := w.target.open(ctx); err != nil {
			return err
		}
	}
	if err := errors.Join(w.openNATS(servers), w.openFeeds(runs)); err != nil {
		return err
	}
	if err := execute(ctx, w.source.url(), schema+";"+eventsSchema+"; CREATE TABLE heartbeat (beats int PRIMARY KEY); INSERT INTO heartbeat VALUES (0)"); err != nil {
		return err
	}
	for _, s := range w.summaries {
		if err := w.create(ctx, s); err != nil {
			return err
		}
	}
	if err := errors.Join(w.openLots(ctx), w.moveBadRow(ctx)); err != nil {
		return err
	}
	if w.standby.Cluster, err = w.source.BaseBackup("--write-recovery-conf"); err != nil {
		return err
	}
	w.standby.port = w.standby.Port
	w.runs = make([]*product.Process, runs)
	for i := range w.runs {
		if err := w.startRun(i); err != nil {
			return err
		}
	}
	w.follow(allRoutes...)
	return w.subscribe(ctx)
}

func (w *world) create(ctx context.Context, s summary, flags ...string) error {
	args := append([]string{"create", s.name, feedFlag(s.name), "--strategy", s.strategy, "--query", w.withExtra(s, s.query)}, flags...)
	if w.home(s) == &w.source {
		return w.callWithoutTarget(ctx, append(args, "--fresh-view", s.freshView())...)
	}
	return w.call(ctx, args...)
}

// withExtra adds to a query the column that a replace has given the summary, if one has.
func (w *world) withExtra(s summary, query string) string {
	if w.widened[s.name] {
		return "SELECT *, touches + 1 AS extra FROM (" + query + ") narrow"
	}
	return query
}

// local returns the summaries that live beside their sources.
func (w *world) local() []summary {
	return slices.DeleteFunc(slices.Clone(w.summaries), func(s summary) bool { return w.home(s) != &w.source })
}

func (w *world) openNATS(servers int) error {
	program, err := natsd.Build()
	if err != nil {
		return err
	}
	if w.nats, err = natsd.NewCluster(program, w.dir, servers); err != nil {
		return err
	}
	if err := w.nats.Start(); err != nil {
		return err
	}
	for _, server := range w.nats {
		p, err := newProxy(server.Address)
		if err != nil {
			return err
		}
		w.natsProxies = append(w.natsProxies, p)
	}
	return nil
}

// close ends everything, and leaves the logs in the run's folder.
func (w *world) close() (err error) {
	w.unfollow(allRoutes...)
	for _, run := range w.runs {
		if run != nil {
			run.Kill()
		}
	}
	w.nats.Kill()
	for _, p := range w.natsProxies {
		p.Stop()
	}
	err = w.closeSubscriber()
	for name, server := range map[string]*postgres{"source": &w.source, "target": &w.target, "standby": &w.standby} {
		if server.proxy != nil {
			server.proxy.Stop()
		}
		if server.Cluster != nil {
			err = errors.Join(err, os.WriteFile(filepath.Join(w.dir, name+".log"), []byte(server.Log()), 0o600), server.Close())
		}
	}
	return err
}

// home returns the server that holds a summary.
func (w *world) home(s summary) *postgres {
	if w.cluster && s.remote {
		return &w.target
	}
	return &w.source
}

func (w *world) dataDir() string { return filepath.Join(w.dir, "data") }

func (w *world) startRun(i int) (err error) {
	args := []string{"run", "--database-url", w.source.proxiedURL(), "--data-dir", w.dataDir(), "--connections", "3"}
	if w.cluster {
		args = append(args, "--target-url", w.target.proxiedURL())
	}
	if !w.embedded {
		args = append(args, "--nats-url", w.natsURLs(), "--nats-replicas", strconv.Itoa(len(w.nats)), "--nats-max-bytes", "64MiB")
	}
	w.runs[i], err = w.ctl.Start(append(args, w.feedFlags(i)...)...)
	return err
}

func (w *world) natsURLs() string {
	var urls []string
	for _, p := range w.natsProxies {
		urls = append(urls, "nats://"+p.Listen)
	}
	return strings.Join(urls, ",")
}

// planFailed matches what run logs when a plan's SQL fails. The rebuild that follows would hide that from the readers.
var planFailed = regexp.MustCompile(`.*msg=rebuilding .*reason="(SQLSTATE|its table lacks rows).*`)

// checkRuns fails if a process has given up or a plan has failed, which no fault here is a reason for.
func (w *world) checkRuns() error {
	for _, run := range w.runs {
		if !run.Running() {
			return errors.New("summaryctl run has exited:\n" + run.Log())
		}
		if line := planFailed.FindString(run.Log()); line != "" {
			return errors.New("a batch failed: " + line)
		}
	}
	return nil
}

// useStream moves run between the embedded JetStream and the outside one, and returns when it is at work.
func (w *world) useStream(ctx context.Context, embedded bool) error {
	if embedded == w.embedded {
		return nil
	}
	w.embedded = embedded
	if err := errors.Join(w.runs[0].Stop(), w.startRun(0)); err != nil {
		return err
	}
	w.follow("NATS")
	return w.awaitProgress(ctx, w.summaries)
}

// call runs a command that must succeed. It does not go through the proxies.
func (w *world) call(ctx context.Context, args ...string) error {
	return w.callWithoutTarget(ctx, w.withTarget(args...)...)
}

func (w *world) withTarget(args ...string) []string {
	if w.cluster {
		return append(args, "--target-url", w.target.url())
	}
	return args
}

func (w *world) callWithoutTarget(ctx context.Context, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*w.patience)
	defer cancel()
	result, err := w.ctl.Call(ctx, "", args...)
	if err == nil && result.Code != 0 {
		err = fmt.Errorf("summaryctl %s exited %d:\n%s%s", args[0], result.Code, result.Stdout, result.Stderr)
	}
	return err
}

func (w *world) queryRow(ctx context.Context, sql string, into any) error {
	return queryRow(ctx, w.source.url(), sql, into)
}
