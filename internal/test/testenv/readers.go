package testenv

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

// readerLingers is how long a connection waits for the next read. A new session costs the server far more than a read
// does, and PostgreSQL waits longer than this for a database's sessions to end before it copies or drops it.
const readerLingers = 2 * time.Second

// idleReaders has, by URL, a connection that has only read, and is not in use.
var idleReaders sync.Map

// withReader is withConn for work that changes nothing in its session, and that may be repeated.
func withReader(url string, use func(context.Context, *pgx.Conn) error) error {
	ctx := context.Background()
	if idle, ok := idleReaders.LoadAndDelete(url); ok {
		if err := read(ctx, url, idle.(*reader).Conn, use); err == nil {
			return nil
		}
		// The server may have been restarted, or a prepared statement may no longer fit.
	}
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	return read(ctx, url, conn, use)
}

// reader is one spell of idleness of a connection.
type reader struct{ *pgx.Conn }

func read(ctx context.Context, url string, conn *pgx.Conn, use func(context.Context, *pgx.Conn) error) error {
	err, idle := use(ctx, conn), &reader{conn}
	if err == nil {
		if _, taken := idleReaders.LoadOrStore(url, idle); !taken {
			time.AfterFunc(readerLingers, func() {
				if idleReaders.CompareAndDelete(url, idle) {
					_ = conn.Close(ctx)
				}
			})
			return nil
		}
	}
	_ = conn.Close(ctx)
	return err
}
