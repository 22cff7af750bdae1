package e2e

import (
	"context"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/product"
)

// summaryctl is the binary, set up for one database. Its methods fail the test on any error.
type summaryctl struct {
	product.Binary
	t *testing.T
}

// summaryStatus is one summary in the output of status --json.
type summaryStatus struct {
	Name           string  `json:"name"`
	State          string  `json:"state"`
	Maintenance    string  `json:"maintenance"`
	LagSeconds     float64 `json:"lag_seconds"`
	PendingChanges int64   `json:"pending_changes"`
	Rebuilds       int     `json:"rebuilds"`
	Error          string  `json:"error"`
}

func newSummaryctl(t *testing.T, databaseURL string) *summaryctl {
	t.Helper()
	return &summaryctl{t: t, Binary: product.Binary{
		Path: testenv.Binary(t), Dir: t.TempDir(), Env: []string{"SUMMARYCTL_DATABASE_URL=" + databaseURL, "SUMMARYCTL_POLL_INTERVAL=" + testenv.PollInterval.String()},
	}}
}

// startRun starts run, on the same data directory each time. If the process is still up when the test ends,
// it must stop cleanly. Its log is shown if the test has failed.
func (s *summaryctl) startRun(args ...string) *product.Process {
	s.t.Helper()
	run, err := s.Start(append([]string{"run", "--data-dir", filepath.Join(s.Dir, "data")}, args...)...)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() {
		if run.Running() {
			if err := run.Stop(); err != nil {
				s.t.Error(err)
			}
		}
		if s.t.Failed() {
			lines := strings.Split(run.Log(), "\n")
			s.t.Logf("summaryctl run ended with:\n%s", strings.Join(lines[max(0, len(lines)-40):], "\n"))
		}
	})
	return run
}

// attempt runs a command that may fail.
func (s *summaryctl) attempt(stdin string, args ...string) product.Result {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Minute)
	defer cancel()
	result, err := s.Call(ctx, stdin, args...)
	if err != nil {
		s.t.Fatalf("%v\n%s", err, result.Stderr)
	}
	return result
}

// call runs a command that must succeed, and returns its standard output.
func (s *summaryctl) call(args ...string) string {
	s.t.Helper()
	return s.callWithInput("", args...)
}

func (s *summaryctl) callWithInput(stdin string, args ...string) string {
	s.t.Helper()
	result := s.attempt(stdin, args...)
	if result.Code != 0 {
		s.t.Fatalf("summaryctl %s exited %d:\n%s%s", strings.Join(args, " "), result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// create makes an incremental summary, so that no rebuild chosen for cost hides a wrong delta.
func (s *summaryctl) create(name, query string) {
	s.t.Helper()
	s.callWithInput(query, "create", name, "--strategy", "incremental", "--file", "-")
}

func (s *summaryctl) wait(names ...string) {
	s.t.Helper()
	s.call(append([]string{"wait", "--timeout", "30s"}, names...)...)
}

func (s *summaryctl) status() []summaryStatus {
	s.t.Helper()
	var status struct {
		Summaries []summaryStatus `json:"summaries"`
	}
	out := s.call("status", "--json")
	if err := json.Unmarshal([]byte(out), &status); err != nil {
		s.t.Fatalf("status --json: %v\n%s", err, out)
	}
	return status.Summaries
}
