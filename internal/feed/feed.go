package feed

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Pools has the connections to each target by its name, and to the source database by the empty one.
type Pools map[string]*database.Pool

// NewPools returns at most size connections to each of a client's databases.
func NewPools(c *client.Client, size int) Pools {
	pools := Pools{"": database.NewPool(c.Source.Address, "feed", size)}
	for name, pool := range c.Targets {
		pools[name] = database.NewPool(pool.Address, "feed", size)
	}
	return pools
}

// Close closes the connections. The pools can still open new ones.
func (p Pools) Close() {
	for _, pool := range p {
		pool.Close()
	}
}

// Expire closes the connections that have been idle for long.
func (p Pools) Expire() {
	for _, pool := range p {
		pool.Expire(nil)
	}
}

// Feed is one summary's feed, in the database that holds its table.
type Feed struct {
	Name   string // quoted and qualified
	Target string
	Pool   *database.Pool
}

// Open finds a feed and describes it. If searchPath is set, the name need not have its schema.
func (p Pools) Open(ctx context.Context, name string, searchPath bool) (f Feed, page Page, err error) {
	f.Pool = p[""]
	err = f.Pool.With(ctx, "", func(conn *database.Conn) (err error) {
		var path []string
		if searchPath {
			path = append([]string{}, conn.UserPath...)
		}
		page.FeedPage, err = store.ReadFeed(ctx, conn, name, path, store.FeedPlace{})
		return err
	})
	if f.Name, f.Target = page.Name, page.Target; err != nil || f.Target == "" {
		return f, page, err
	}
	if f.Pool = p[f.Target]; f.Pool == nil {
		return f, page, fmt.Errorf("%s lives in the target %q; give its URL in the settings, or connect to that database", f.Name, f.Target)
	}
	page, err = f.Read(ctx, Cursor{})
	return f, page, err
}

// Read returns some of the parts that follow a cursor.
func (f Feed) Read(ctx context.Context, from Cursor) (page Page, err error) {
	err = f.Pool.With(ctx, "", func(conn *database.Conn) (err error) {
		page, err = f.readOn(ctx, conn, from)
		return err
	})
	return page, err
}

func (f Feed) readOn(ctx context.Context, conn *database.Conn, from Cursor) (Page, error) {
	page, err := store.ReadFeed(ctx, conn, f.Name, nil, store.FeedPlace(from))
	if page.Target != "" {
		err = client.Errorf(client.NotFound, "%s has moved to the target %q; subscribe again", f.Name, page.Target)
	}
	// A part is missing if another session is in the middle of trimming the log.
	for i := 1; i < len(page.Parts); i++ {
		if page.Parts[i].Place != page.Parts[i-1].Place+1 {
			page.Parts = page.Parts[:i]
		}
	}
	return Page{page}, err
}

// A process that freezes in the middle of a reading must not keep its lock on the table.
const beginReading = `BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL row_security = on; SET LOCAL idle_in_transaction_session_timeout = '10s';
	SET LOCAL tcp_user_timeout = '10s'; LOCK TABLE ONLY %s IN ACCESS SHARE MODE`

// inSnapshot runs work on the table as it is at the end of the page that it returns.
func (f Feed) inSnapshot(ctx context.Context, work func(*database.Conn, Page) error) (page Page, err error) {
	err = f.Pool.With(ctx, "", func(conn *database.Conn) (err error) {
		if err = conn.Do(ctx, fmt.Sprintf(beginReading, f.Name)); err == nil {
			page, err = f.readOn(ctx, conn, Cursor{})
		}
		if err == nil {
			err = store.UseFeedSettings(ctx, conn)
		}
		if err == nil {
			err = work(conn, page)
		}
		if err != nil {
			return err
		}
		return conn.Do(ctx, "COMMIT")
	})
	return page, err
}

func (p Page) keyColumn() string { return "t." + database.Quote(p.Columns[p.KeyPlace-1]) }

// readKey reads a value as the key's column would. It does not name the type, whose schema the role may be denied.
func (p Page) readKey(ctx context.Context, conn *database.Conn, value string) (scope Scope, err error) {
	if p.KeyPlace == 0 {
		return scope, client.Errorf(client.Refused, "%s has no key; leave out the key, or give the summary one with summaryctl create --replace --key", p.Name)
	}
	read := conn.PgConn().ExecParams(ctx, fmt.Sprintf("SELECT concat(COALESCE((SELECT %s FROM ONLY %s t LIMIT 0), $1))", p.keyColumn(), p.Name),
		[][]byte{[]byte(value)}, nil, nil, nil).Read()
	if err := read.Err; database.InClass(err, pgerrcode.IsDataException) {
		return scope, client.Errorf(client.Refused, "that is no value of the key of %s: %s", p.Name, database.Explain(err))
	} else if err != nil {
		return scope, err
	}
	return p.keyOf(new(string(read.Rows[0][0]))), nil
}

// Rows are those of a table at one commit. They are held in a temporary file, so that a slow subscriber keeps no
// transaction open.
type Rows struct {
	Page
	scope Scope
	spool changes.Spool
}

// Rows reads the rows of one value of the key, or with nil all. If byKey is set, each key's rows come together.
func (f Feed) Rows(ctx context.Context, value *string, byKey bool) (rows *Rows, err error) {
	rows = &Rows{}
	rows.Page, err = f.inSnapshot(ctx, func(conn *database.Conn, p Page) (err error) {
		query := fmt.Sprintf("SELECT concat(ROW(t.*)) FROM ONLY %s t", p.Name)
		var args [][]byte
		if value != nil {
			if rows.scope, err = p.readKey(ctx, conn, *value); err != nil {
				return err
			}
			// The equality of any other type may be outside the search path.
			if p.KeyType != "" {
				query, args = query+" WHERE "+p.keyColumn()+" = $1", [][]byte{[]byte(rows.scope.Key)}
			}
		} else if byKey && p.hasSpellings() {
			query += " ORDER BY " + p.keyColumn()
		} else if byKey && p.KeyPlace > 0 {
			query += fmt.Sprintf(` ORDER BY num_nulls(%s), concat(%[1]s) COLLATE "C"`, p.keyColumn())
		}
		result := conn.PgConn().ExecParams(ctx, query, args, nil, nil, nil)
		for err == nil && result.NextRow() {
			if _, err = rows.spool.Write(result.Values()[0]); err == nil {
				_, err = rows.spool.Write([]byte{0}) // no text has one
			}
		}
		_, failure := result.Close()
		return errors.Join(err, failure)
	})
	if err != nil {
		rows.Close()
	}
	return rows, err
}

// Each passes on each row as a change, with its key.
func (r *Rows) Each(each func(Scope, Event) error) error {
	records := bufio.NewReader(r.spool.Reader())
	for {
		record, err := records.ReadString(0)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		row, key, err := r.row(new(record[:len(record)-1]))
		if err == nil && (!r.scope.Keyed || key == r.scope) {
			err = each(key, Event{Type: Change, Columns: r.Columns, New: row})
		}
		if err != nil {
			return err
		}
	}
}

// Close frees the rows.
func (r *Rows) Close() { r.spool.Close() }
