package database_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/test/testenv"
)

func connect(t *testing.T, url string) (*database.Conn, error) {
	address, err := database.Parse(url)
	if err != nil {
		return nil, err
	}
	conn, err := address.Connect(t.Context(), "test")
	if err == nil {
		t.Cleanup(conn.Close)
	}
	return conn, err
}

func TestFailedConnectionNamesItsCause(t *testing.T) {
	db := testenv.Postgres(t)
	preferTLS := func(url string) string { return strings.Replace(url, "sslmode=disable", "sslmode=prefer", 1) }
	for url, cause := range map[string]string{
		preferTLS(db.Cluster.URL(db.Name, "absent")):      `database "absent" does not exist`,
		preferTLS(db.Cluster.URL("nobody_such", db.Name)): `role "nobody_such" does not exist`,
		strings.Replace(db.URL, "disable", "require", 1):  "server refused TLS",
		db.URL + "&gssencmode=require":                    "option gssencmode",
		db.URL + "&sslcrl=revoked.pem":                    "option sslcrl",
		db.URL + "&hostaddr=localhost":                    "one IP address for each host",
		db.URL + "&no_such_setting=1":                     `"no_such_setting"`,
	} {
		if _, err := connect(t, url); err == nil || !strings.Contains(database.Explain(err), cause) {
			t.Errorf("%s gave %v, want %s", url, err, cause)
		}
	}
}

func TestURLsOfPsqlAndPrisma(t *testing.T) {
	db := testenv.Postgres(t)
	for url, schema := range map[string]string{
		db.URL + "&keepalives=1&keepalives_idle=30&tcp_user_timeout=9000&gssencmode=disable&ssl_min_protocol_version=TLSv1.2": "public",
		strings.Replace(db.URL, "127.0.0.1", "localhost", 1) + "&hostaddr=127.0.0.1":                                          "public",
		db.URL + "&schema=Shop&connection_limit=5&pool_timeout=2&pgbouncer=true":                                              "Shop",
	} {
		if conn, err := connect(t, url); err != nil {
			t.Errorf("%s: %v", url, err)
		} else if !slices.Equal(conn.UserPath, []string{schema}) {
			t.Errorf("%s has the search path %q, want %s", url, conn.UserPath, schema)
		}
	}
}

func TestHookRunsBeforeEachConnection(t *testing.T) {
	db := testenv.Postgres(t)
	config, err := pgx.ParseConfig(db.Cluster.URL("expired", db.Name))
	if err != nil {
		t.Fatal(err)
	}
	errNoToken, calls := errors.New("no token"), 0
	address, err := database.FromConfig(config, func(_ context.Context, c *pgx.ConnConfig) error {
		if calls++; calls > 1 {
			return errNoToken
		}
		c.User = db.Name
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	conn, err := address.Connect(t.Context(), "test")
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
	if _, err := address.Connect(t.Context(), "test"); !errors.Is(err, errNoToken) || !database.IsTransient(err) {
		t.Errorf("the second connection gave %v, want the hook's error, as one that is worth another try", err)
	}
	if config.User != "expired" || len(config.RuntimeParams) > 0 {
		t.Errorf("the caller's configuration was changed: %s, %v", config.User, config.RuntimeParams)
	}
}

// A session-mode pooler hands out such sessions.
func TestSessionThatHasUsedATemporaryTable(t *testing.T) {
	db := testenv.Postgres(t)
	config, err := pgx.ParseConfig(db.URL)
	if err != nil {
		t.Fatal(err)
	}
	config.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		return errors.Join(conn.Exec(ctx, "CREATE TEMP TABLE used AS SELECT 1").Close(), conn.Exec(ctx, "DISCARD ALL").Close())
	}
	address, err := database.FromConfig(config, nil)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := address.Connect(t.Context(), "test")
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
}

func TestOneStatementIsPreparedForEachListOfParameters(t *testing.T) {
	conn, err := connect(t, testenv.Postgres(t).URL)
	if err != nil {
		t.Fatal(err)
	}
	types, values := []uint32{pgtype.TextOID, pgtype.TextOID}, [][]byte{[]byte("used"), []byte("spare")}
	for _, count := range []int{1, 2, 1} {
		row, err := conn.Prepared(t.Context(), "SELECT $1", types[:count], values[:count], nil)
		if err != nil || string(row[0]) != "used" {
			t.Errorf("with %d parameters: %q, %v", count, row, err)
		}
	}
}
