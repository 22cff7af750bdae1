// Package testenv gives tests real servers in one line: db := testenv.Postgres(t).
// A server that is missing fails the test; nothing is skipped.
package testenv

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
	"github.com/summaryctl/summaryctl/internal/test/testenv/product"
)

// shared is what the tests of one package have in common.
var shared struct {
	dir     string
	cluster *cluster.Cluster
}

var startSharedCluster = sync.OnceValue(func() (err error) {
	shared.cluster, err = cluster.New(cluster.Settings{
		"shared_preload_libraries":  "plpgsql", // or each session would load it
		"max_connections":           "200",
		"jit":                       "off", // an oracle's tables were never analysed, and so look large
		"autovacuum":                "off", // it would analyse every catalog of every short-lived database
		"full_page_writes":          "off",
		"max_prepared_transactions": "10",
		"wal_level":                 "logical",
	})
	return err
})

var buildBinary = sync.OnceValues(func() (string, error) { return product.Build(shared.dir) })

// Main runs a package's tests, removes what they shared, and exits. Call it from TestMain.
func Main(m *testing.M) {
	code, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "testenv:", err)
		code = 1
	}
	os.Exit(code)
}

func runTests(m *testing.M) (code int, err error) {
	if shared.dir, err = os.MkdirTemp("", "summaryctl-test-"); err != nil {
		return 0, err
	}
	code = m.Run()
	if shared.cluster != nil {
		err = shared.cluster.Close()
	}
	return code, errors.Join(err, os.RemoveAll(shared.dir))
}

func requireMain(t testing.TB) {
	t.Helper()
	if shared.dir == "" {
		t.Fatal("this package needs: func TestMain(m *testing.M) { testenv.Main(m) }")
	}
}

// Binary returns the path of summaryctl: $SUMMARYCTL, or else one that is built once for the package.
func Binary(t testing.TB) string {
	t.Helper()
	requireMain(t)
	path, err := buildBinary()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Cluster starts a server that is the test's alone, to crash, restart or configure.
func Cluster(t testing.TB, settings cluster.Settings) *cluster.Cluster {
	t.Helper()
	private, err := cluster.New(settings)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := private.Close(); err != nil {
			t.Error(err)
		}
	})
	return private
}

// PollInterval is that of run in most tests. On a shared server some transaction has always just ended, and at the
// default interval each run would take a tenth of a core to find that it was another test's.
const PollInterval = 30 * time.Millisecond

// Eventually polls until holds returns true, and fails the test after 30 s.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	const patience = 30 * time.Second
	for start := time.Now(); !holds(); time.Sleep(min(10*time.Millisecond+time.Since(start)/10, 200*time.Millisecond)) {
		if time.Since(start) > patience {
			t.Fatalf("waited %s for: %s", patience, what)
		}
	}
}
