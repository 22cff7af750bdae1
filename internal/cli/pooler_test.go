package cli_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/child"
	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
)

// pgbouncer starts one before the user's database, and returns its URLs in transaction mode and in session mode.
func (u *user) pgbouncer() (transaction, session string) {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program = "/usr/sbin/pgbouncer"
	}
	port, err := cluster.FreePort()
	must(u.t, err)
	server := fmt.Sprintf("host=127.0.0.1 port=%d dbname=%s user=%[2]s", u.db.Cluster.Port, u.db.Name)
	settings := fmt.Sprintf(`[databases]
by_transaction = %s pool_mode=transaction pool_size=2
by_session = %[1]s pool_mode=session
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
`, server, port)
	if os.Geteuid() == 0 {
		settings += "user = nobody\n" // it refuses to stay root
	}
	bouncer, err := child.Start(exec.Command(program, filepath.Join(u.Dir, u.write("pgbouncer.ini", settings))), filepath.Join(u.Dir, "pgbouncer.log"), syscall.SIGKILL)
	must(u.t, err)
	u.t.Cleanup(func() {
		if bouncer.Kill(); u.t.Failed() {
			log, _ := os.ReadFile(filepath.Join(u.Dir, "pgbouncer.log")) // only to explain the failure
			u.t.Logf("PgBouncer printed:\n%s", log)
		}
	})
	address := fmt.Sprintf("127.0.0.1:%d", port)
	testenv.Eventually(u.t, "PgBouncer", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	transaction = "postgres://" + u.db.Name + "@" + address + "/by_transaction?sslmode=disable"
	return transaction, strings.Replace(transaction, "by_transaction", "by_session", 1)
}

func TestPgBouncer(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs PgBouncer")
	}
	t.Parallel()
	u := newUser(t)
	pooled, bySession := u.pgbouncer()
	mentions(t, u.exits(1, "doctor", "--database-url", pooled), "a transaction pooler is in the way", "direct address")
	mentions(t, u.exits(1, "create", "counts", "--query", deptCounts, "--database-url", pooled), "transaction pooler")
	mentions(t, u.exits(1, "run", "--data-dir", "data", "--database-url", pooled), "transaction pooler")

	u.exits(0, "create", "counts", "--query", deptCounts, "--database-url", bySession)
	u.start("run", "--data-dir", "data", "--database-url", bySession)

	// Four clients share two sessions, on which the refusals above must have set nothing.
	group, ctx := errgroup.WithContext(t.Context())
	for dept := range 4 {
		group.Go(func() error {
			app, err := pgx.Connect(ctx, pooled+"&default_query_exec_mode=simple_protocol")
			if err != nil {
				return err
			}
			defer app.Close(ctx)
			for want := 1; want <= 5; want++ {
				if _, err := app.Exec(ctx, "INSERT INTO emp (deptno) VALUES ($1)", dept); err != nil {
					return err
				}
				if _, err := app.Exec(ctx, "CALL summaryctl.wait('counts')"); err != nil {
					return err
				}
				var got, locks int
				err := app.QueryRow(ctx, `SELECT n, (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())
					FROM counts WHERE deptno = $1`, dept).Scan(&got, &locks)
				if err != nil {
					return err
				} else if got != want || locks != 0 {
					return fmt.Errorf("after write %d the count is %d, and the session holds %d locks", want, got, locks)
				}
			}
			return nil
		})
	}
	must(t, group.Wait())
	u.db.AssertEqual("counts", deptCounts)
}

func TestDoctorChecksNATSAndOpenTransactions(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs a NATS server")
	}
	t.Parallel()
	u := newUser(t)
	nats := testenv.NATS(t)
	u.hold("SELECT 1")
	mentions(t, u.exits(0, "doctor", "--nats-url", nats.URL, "--long-transaction", "1ms"), "JetStream is reachable", "has had a transaction open for")
	nats.Stop()
	mentions(t, u.exits(1, "doctor", "--nats-url", nats.URL), "check that it is up")
}
