package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func resultOf(measure string, samples map[string][]float64) result {
	r := result{Setting: setting{Scale: 1}}
	for contender, values := range samples {
		for _, sample := range values {
			r.Full.add(key{measure, contender}, sample)
		}
	}
	return r
}

// saveInto stands for one run of the script, and returns the page that it leaves.
func saveInto(t *testing.T, dir, name string, r result) string {
	t.Helper()
	report, err := openReport(dir, filepath.Join("..", "..", "..", docsDir))
	if err != nil {
		t.Fatal(err)
	}
	report.results[name] = r
	if err := report.save(); err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile(report.pagePath())
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

func TestARunReplacesOnlyItsOwnResults(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	saveInto(t, dir, "bulk", resultOf(statementTime, map[string][]float64{noCapture: {100}, captureAlone: {900}}))
	page := saveInto(t, dir, "writers", resultOf(transactionRate, map[string][]float64{leanOutbox: {1000, 10, 2000}, captureAlone: {700}}))
	if err := os.WriteFile(filepath.Join(dir, pageName), []byte(page+"New prose.\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	page = saveInto(t, dir, "bulk", resultOf(statementTime, map[string][]float64{noCapture: {100}, captureAlone: {150}}))

	for _, want := range []string{
		"| 0.700 | at least 0.95 | **missed** |", "| 1.50 | at most 1.5 | met |", "| - | at least 7 | not measured |", "## Method", "New prose.",
	} {
		if strings.Count(page, want) != 1 {
			t.Errorf("the page should have %q once:\n%s", want, page)
		}
	}
	if strings.Contains(page, "| 900 |") {
		t.Errorf("the page still has the replaced figure:\n%s", page)
	}
}

func TestScaledFiguresAreMarked(t *testing.T) {
	t.Parallel()
	smoke := resultOf(statementTime, map[string][]float64{noCapture: {1}})
	smoke.Setting.Scale = 0.01
	if page := saveInto(t, t.TempDir(), "bulk", smoke); !strings.Contains(page, "measured with `--scale`") {
		t.Errorf("the page has no warning:\n%s", page)
	}
}

func TestAPageWithoutMarkersIsRefusedBeforeMeasuring(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, pageName), []byte("Only prose.\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := openReport(dir, dir); err == nil || !strings.Contains(err.Error(), "lacks the line") {
		t.Errorf("got %v, want the missing marker named", err)
	}
}

func TestWrongOptionsAreRefused(t *testing.T) {
	t.Parallel()
	for _, args := range []string{"--only=writers,nothing", "--scale=0", "--scale=NaN", "--rounds=0", "writers"} {
		if _, err := parseOptions([]string{args}); err == nil {
			t.Errorf("%s was accepted", args)
		}
	}
}

func TestCPUTimeIncludesEndedChildren(t *testing.T) {
	t.Parallel()
	pid, parent, used := parseStat("42 (a) b (c) S 7 42 42 0 -1 4194304 900 800 0 0 1 2 30 40 20 0 1 0 5000")
	if pid != 42 || parent != 7 || used != 730*time.Millisecond {
		t.Errorf("got process %d of %d with %s, want 42 of 7 with 730ms", pid, parent, used)
	}
}
