package testenv

import (
	"context"
	"crypto/rand"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
	"github.com/summaryctl/summaryctl/internal/test/testenv/oracle"
)

// DB is a database of one test. Its methods fail the test on any error.
// Each borrows or opens a connection, so they work concurrently and after a restart.
type DB struct {
	// Name is the name of the database and of its owner, who is not a superuser.
	Name string
	// URL connects as the owner, and AdminURL as a superuser.
	URL, AdminURL string
	Cluster       *cluster.Cluster

	t testing.TB
}

// Postgres creates a database on the server that the package's tests share, and drops it when the test ends.
func Postgres(t testing.TB) *DB {
	t.Helper()
	requireMain(t)
	if err := startSharedCluster(); err != nil {
		t.Fatal(err)
	}
	db := PostgresOn(t, shared.cluster)
	t.Cleanup(func() {
		// A prepared transaction or a replication slot prevents this; the database then goes with the server.
		if err := execute(db.maintenanceURL(), "DROP DATABASE "+db.Name+" WITH (FORCE)"); err != nil {
			t.Logf("drop database %s: %v", db.Name, err)
		}
	})
	return db
}

// ExampleURL is Postgres for an example, which has no test to fail. It runs some SQL in the new database.
func ExampleURL(setup string) string {
	name := "example_" + strings.ToLower(rand.Text()[:10])
	err := startSharedCluster()
	if err == nil {
		err = execute(shared.cluster.URL(cluster.Superuser, "postgres"), "CREATE DATABASE "+name)
	}
	if err == nil {
		err = execute(shared.cluster.URL(cluster.Superuser, name), setup)
	}
	if err != nil {
		panic(err)
	}
	return shared.cluster.URL(cluster.Superuser, name)
}

// PostgresOn creates a database on the given server.
func PostgresOn(t testing.TB, server *cluster.Cluster) *DB {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text()[:10])
	db := &DB{Name: name, URL: server.URL(name, name), AdminURL: server.URL(cluster.Superuser, name), Cluster: server, t: t}
	db.exec(db.maintenanceURL(), "CREATE ROLE "+name+" LOGIN")
	db.exec(db.maintenanceURL(), "CREATE DATABASE "+name+" OWNER "+name)
	return db
}

// For returns the same database for the use of a subtest.
func (db *DB) For(t testing.TB) *DB {
	lent := *db
	lent.t = t
	return &lent
}

// On returns the same database on a copy of its server.
func (db *DB) On(server *cluster.Cluster) *DB {
	copied := *db
	copied.Cluster, copied.URL, copied.AdminURL = server, server.URL(db.Name, db.Name), server.URL(cluster.Superuser, db.Name)
	return &copied
}

func (db *DB) maintenanceURL() string { return db.Cluster.URL(cluster.Superuser, "postgres") }

// Exec runs SQL as the owner. Without arguments it may be several statements, which form one transaction.
func (db *DB) Exec(sql string, args ...any) {
	db.t.Helper()
	db.exec(db.URL, sql, args...)
}

// AdminExec is Exec as a superuser.
func (db *DB) AdminExec(sql string, args ...any) {
	db.t.Helper()
	db.exec(db.AdminURL, sql, args...)
}

func (db *DB) exec(url, sql string, args ...any) {
	db.t.Helper()
	if err := execute(url, sql, args...); err != nil {
		db.t.Fatalf("%v\n%s", err, sql)
	}
}

// AdminScript feeds a script to psql as a superuser, and stops at the first error.
func (db *DB) AdminScript(script string) {
	db.t.Helper()
	psql := exec.Command(db.Cluster.Program("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", "-f", "-", db.AdminURL)
	psql.Stdin = strings.NewReader(script)
	if out, err := psql.CombinedOutput(); err != nil {
		db.t.Fatalf("psql: %v\n%s", err, out)
	}
}

// Value returns, as PostgreSQL prints it, the first column of a query's first row. NULL is "NULL".
func (db *DB) Value(sql string, args ...any) string {
	db.t.Helper()
	value := "NULL"
	err := withReader(db.URL, func(ctx context.Context, conn *pgx.Conn) error {
		rows, err := conn.Query(ctx, sql, append([]any{pgx.QueryExecModeSimpleProtocol}, args...)...)
		if err != nil {
			return err
		}
		_, err = pgx.CollectOneRow(rows, func(row pgx.CollectableRow) (struct{}, error) {
			if raw := row.RawValues()[0]; raw != nil {
				value = string(raw)
			}
			return struct{}{}, nil
		})
		return err
	})
	if err != nil {
		db.t.Fatalf("%v\n%s", err, sql)
	}
	return value
}

// TryCall calls a procedure that leaves its session as it was, as the owner, and returns its error.
func (db *DB) TryCall(call string) error {
	return withReader(db.URL, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, "CALL "+call)
		return err
	})
}

// Connect opens a connection as the owner, which is closed when the test ends.
func (db *DB) Connect() *pgx.Conn {
	db.t.Helper()
	return db.connect(db.URL)
}

// AdminConnect is Connect as a superuser.
func (db *DB) AdminConnect() *pgx.Conn {
	db.t.Helper()
	return db.connect(db.AdminURL)
}

func (db *DB) connect(url string) *pgx.Conn {
	db.t.Helper()
	conn, err := pgx.Connect(context.Background(), url)
	if err != nil {
		db.t.Fatal(err)
	}
	db.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// AssertEqual fails the test unless table has the columns and rows of query.
// It reads as a superuser, so it does not matter who owns them.
func (db *DB) AssertEqual(table, query string) {
	db.t.Helper()
	var diff string
	err := withReader(db.AdminURL, func(ctx context.Context, conn *pgx.Conn) (err error) {
		diff, err = oracle.Compare(ctx, conn, table, query)
		return err
	})
	if err != nil {
		db.t.Fatal(err)
	}
	if diff != "" {
		db.t.Fatalf("%s differs from its query: %s", table, diff)
	}
}

func execute(url, sql string, args ...any) error {
	return withConn(url, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql, args...)
		return err
	})
}

// withConn does not use the test's context, which is over by the time cleanups run.
func withConn(url string, use func(context.Context, *pgx.Conn) error) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return use(ctx, conn)
}
