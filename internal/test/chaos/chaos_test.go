package main

import (
	"context"
	"strings"
	"testing"
	"time"
)

func testOptions(t *testing.T) options {
	if testing.Short() {
		t.Skip("it is slow, and builds nats-server")
	}
	return options{seed: 1, slowdown: 3, patience: 90 * time.Second, dir: t.TempDir(), logf: t.Logf}
}

func survive(t *testing.T, o options) {
	result, err := play(t.Context(), o)
	t.Log("\n", result)
	if err != nil {
		t.Fatal(err)
	}
	if result.faults != o.faults || result.commits == 0 || result.reads == 0 || result.standbyReads == 0 || result.keyReads == 0 || result.feedCommits == 0 || result.freshReads == result.standbyReads || result.equal != result.summaries {
		t.Error("the run did less than it was asked to")
	}
}

// One fault each of the process, the stream, frozen rows and a copy. scripts/chaos plays them all.
func TestShortRun(t *testing.T) {
	t.Parallel()
	o := testOptions(t)
	o.only, o.faults = "^run killed$|stream deleted|day purged$|lower ids", 4
	survive(t, o)
}

// The names select the loss of the stream's leader, of a consumer, of the target and of a lease.
func TestClusterSurvivesEachLoss(t *testing.T) {
	t.Parallel()
	o := testOptions(t)
	o.cluster, o.only, o.faults = true, " lost", 4
	survive(t, o)
}

// A run that could not fail would prove nothing.
func TestReaderNoticesMoneyThatAppears(t *testing.T) {
	t.Parallel()
	w := newWorld(testOptions(t))
	defer func() {
		if err := w.close(); err != nil {
			t.Error(err)
		}
	}()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	if err := w.open(ctx); err != nil {
		t.Fatal(err)
	}
	if err := execute(ctx, w.source.url(), "UPDATE accounts SET balance = balance + 1 WHERE id = 0"); err != nil {
		t.Fatal(err)
	}
	for _, s := range bankSummaries {
		if err := w.read(ctx, s); err == nil || !strings.Contains(err.Error(), "broke its invariant") {
			t.Errorf("the reader of %s ended with %v", s.name, err)
		}
	}
	if err := execute(ctx, w.source.url(), "INSERT INTO all_events VALUES (0, 0, 0, 0)"); err != nil {
		t.Fatal(err)
	}
	for _, server := range []*postgres{&w.source, &w.standby} {
		if err := w.readFresh(ctx, server); err == nil || !strings.Contains(err.Error(), "differs from its query") {
			t.Errorf("the reader of the fresh views ended with %v", err)
		}
	}
}
