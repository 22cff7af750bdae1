package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
)

// owner is the name of the database and of the role that owns it, which is no superuser.
const owner = "bank"

// postgres is a server. The load reaches it directly, and run through the proxy.
type postgres struct {
	*cluster.Cluster
	port  int // stays when another cluster takes its place
	proxy *proxy
	// phase is odd while the server is down on purpose, and never repeats.
	phase atomic.Int64
}

// settings let a standby follow closely, through restarts of its primary.
var settings = cluster.Settings{
	"wal_keep_size": "128MB", "wal_retrieve_retry_interval": "100ms", "max_standby_streaming_delay": "500ms", "hot_standby_feedback": "on",
	"wal_level": "logical", "autovacuum_naptime": "3s", // PostgreSQL 15 scans a subscriber's outbox for each row that it deletes
}

func (p *postgres) open(ctx context.Context) (err error) {
	if p.Cluster, err = cluster.New(settings); err != nil {
		return err
	}
	for _, statement := range []string{"CREATE ROLE " + owner + " LOGIN", "CREATE DATABASE " + owner + " OWNER " + owner} {
		if err := execute(ctx, p.URL(cluster.Superuser, "postgres"), statement); err != nil {
			return err
		}
	}
	p.port = p.Port
	p.proxy, err = newProxy(fmt.Sprintf("127.0.0.1:%d", p.Port))
	return err
}

func (p *postgres) url() string {
	return fmt.Sprintf("postgres://%s@127.0.0.1:%d/%[1]s?sslmode=disable", owner, p.port)
}

func (p *postgres) adminURL() string { return p.URL(cluster.Superuser, owner) }

// down excuses the load's errors until the returned function is called.
func (p *postgres) down() (up func()) {
	p.phase.Add(1)
	return func() { p.phase.Add(1) }
}

// replaceBy removes the server, and gives its address to another.
func (p *postgres) replaceBy(other *cluster.Cluster) error {
	err := errors.Join(p.Close(), other.Stop())
	p.Cluster, other.Port = other, p.port
	return errors.Join(err, other.Start())
}

func (p *postgres) proxiedURL() string {
	return fmt.Sprintf("postgres://%s@%s/%s?sslmode=disable", owner, p.proxy.Listen, owner)
}

// outage stops the server in the given way, and starts it again after meanwhile.
func (p *postgres) outage(stop func() error, meanwhile func() error) error {
	defer p.down()()
	return errors.Join(stop(), meanwhile(), p.Start())
}

func (p *postgres) client(ctx context.Context, program string, args ...string) error {
	if out, err := exec.CommandContext(ctx, p.Program(program), args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return nil
}

func (p *postgres) dump(ctx context.Context, file string, options ...string) error {
	return p.client(ctx, "pg_dump", append(options, "--format=custom", "--compress=0", "--no-sync", "--file", file, p.url())...)
}

// restoreDump dumps the database under load, and puts the restored copy in its place. Later writes are lost.
func (p *postgres) restoreDump(ctx context.Context, dir string, options ...string) error {
	file, admin := filepath.Join(dir, "dump"), p.URL(cluster.Superuser, "postgres")
	if err := errors.Join(p.dump(ctx, file, options...), execute(ctx, admin, "CREATE DATABASE restored OWNER "+owner)); err != nil {
		return err
	}
	if err := p.client(ctx, "pg_restore", "--exit-on-error", "--dbname", p.URL(owner, "restored"), file); err != nil {
		return err
	}
	defer p.down()()
	return errors.Join(execute(ctx, admin, "DROP DATABASE "+owner+" WITH (FORCE)"), execute(ctx, admin, "ALTER DATABASE restored RENAME TO "+owner))
}

// repeat calls work until ctx ends, and returns its first error that no outage explains.
func (p *postgres) repeat(ctx context.Context, pause time.Duration, excused func(), work func(context.Context, *pgx.Conn) error) error {
	for sleep(ctx, pause) == nil {
		phase := p.phase.Load()
		err := p.session(ctx, pause, func(ctx context.Context, conn *pgx.Conn) error {
			before := p.phase.Load()
			err := work(ctx, conn)
			if err == nil && before%2 == 0 {
				phase = before // this session has outlived any earlier outage
			}
			return err
		})
		if _, wrong := errors.AsType[wrongRead](err); err == nil || wrong || phase%2 == 0 && phase == p.phase.Load() {
			return err
		}
		excused()
	}
	return nil
}

// session lets a statement finish when ctx ends, so that every error is a real one.
func (p *postgres) session(ctx context.Context, pause time.Duration, work func(context.Context, *pgx.Conn) error) error {
	lasting := context.WithoutCancel(ctx)
	conn, err := pgx.Connect(lasting, fmt.Sprintf("%s&statement_timeout=%d", p.url(), blockedAfter.Milliseconds()))
	if err != nil {
		return err
	}
	defer conn.Close(lasting)
	for err == nil && sleep(ctx, pause) == nil {
		err = work(lasting, conn)
	}
	return err
}

func execute(ctx context.Context, url, sql string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}

// executeEach gives each statement a transaction of its own.
func executeEach(ctx context.Context, url string, statements ...string) error {
	for _, sql := range statements {
		if err := execute(ctx, url, sql); err != nil {
			return fmt.Errorf("%s: %w", sql, err)
		}
	}
	return nil
}

func queryRow(ctx context.Context, url, sql string, into any) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.QueryRow(ctx, sql).Scan(into)
}
