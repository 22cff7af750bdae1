package testenv_test

import (
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOwnerIsNotASuperuser(t *testing.T) {
	db := testenv.Postgres(t)
	db.Exec("CREATE SCHEMA mine")
	if got := db.Value("SELECT rolsuper FROM pg_roles WHERE rolname = current_user AND rolname = $1", db.Name); got != "f" {
		t.Errorf("rolsuper is %s", got)
	}
}

func TestClusterKeepsCommitsThroughACrashAndARestart(t *testing.T) {
	server := testenv.Cluster(t, cluster.Settings{"work_mem": "5MB"})
	db := testenv.PostgresOn(t, server)
	db.Exec("CREATE TABLE kept AS SELECT current_setting('work_mem') AS setting")
	must(t, server.Crash())
	must(t, server.Start())
	must(t, server.Restart())
	db.AssertEqual("kept", "SELECT '5MB' AS setting")
	if got := strings.Count(server.Log(), "automatic recovery"); got != 1 {
		t.Errorf("recovered %d times, want once:\n%s", got, server.Log())
	}
}

func TestBaseBackupIsASeparateCopyThatCloseRemoves(t *testing.T) {
	db := testenv.Postgres(t)
	db.Exec("CREATE TABLE kept AS SELECT 1 AS n")
	backup, err := db.Cluster.BaseBackup()
	must(t, err)
	t.Cleanup(func() { must(t, backup.Close()) })
	db.Exec("DELETE FROM kept")

	conn, err := pgx.Connect(t.Context(), backup.URL(db.Name, db.Name))
	must(t, err)
	defer conn.Close(t.Context())
	if tag, err := conn.Exec(t.Context(), "DELETE FROM kept"); err != nil || tag.RowsAffected() != 1 {
		t.Errorf("the copy answered %q, %v; want one row deleted", tag, err)
	}
	must(t, backup.Close())
	if _, err := os.Stat(backup.DataDir()); err == nil || conn.Ping(t.Context()) == nil {
		t.Error("the copy outlived Close")
	}
}

func TestNATSKeepsItsAddressAndStreamsThroughARestart(t *testing.T) {
	server := testenv.NATS(t)
	url := server.URL
	connect := func() jetstream.JetStream {
		conn, err := nats.Connect(url, nats.NoReconnect())
		must(t, err)
		t.Cleanup(conn.Close)
		js, err := jetstream.New(conn)
		must(t, err)
		return js
	}
	_, err := connect().CreateStream(t.Context(), jetstream.StreamConfig{Name: "kept"})
	must(t, err)
	server.Stop()
	server.Start()
	if _, err := connect().Stream(t.Context(), "kept"); err != nil {
		t.Errorf("the stream is gone: %v", err)
	}
}
