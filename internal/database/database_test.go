package database_test

import (
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestFrozenProcessLosesItsTableLocks(t *testing.T) {
	db := testenv.Postgres(t)
	db.Exec("CREATE TABLE orders (id int)")
	address, err := database.Parse(db.URL)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := address.Connect(t.Context(), "test")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	err = conn.WithLockTimeout(t.Context(), time.Second, func() error {
		err := conn.Do(t.Context(), "LOCK TABLE public.orders IN SHARE ROW EXCLUSIVE MODE")
		db.Exec("SET lock_timeout = '30s'; INSERT INTO orders VALUES (1)")
		return err
	})
	if !database.IsTransient(err) {
		t.Fatalf("the commit gave %v, want an error that is worth another try", err)
	}
}
