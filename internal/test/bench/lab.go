package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
	"github.com/summaryctl/summaryctl/internal/test/testenv/product"
)

// durable is how every server is set up. No checkpoint comes by itself, since one precedes each timed part.
var durable = cluster.Settings{
	"fsync": "on", "synchronous_commit": "on", "full_page_writes": "on",
	"shared_buffers": "2GB", "max_wal_size": "16GB", "checkpoint_timeout": "30min", "maintenance_work_mem": "256MB",
}

// lab is what all workloads share.
type lab struct {
	options
	ctx       context.Context
	dir       string
	binary    string
	primary   *cluster.Cluster
	admin     *pgx.Conn
	setting   setting
	databases int
	// shop names the database that outlives a workload.
	shop string
}

func openLab(ctx context.Context, o options) (_ *lab, err error) {
	l := &lab{options: o, ctx: ctx, setting: setting{Scale: o.scale, Rounds: o.rounds}}
	if l.setting.Hardware, err = describeHardware(); err != nil {
		return nil, fmt.Errorf("the benchmark needs Linux's /proc: %w", err)
	}
	if l.dir, err = os.MkdirTemp("", "summaryctl-bench-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, l.close())
		}
	}()
	if l.binary, err = product.Build(l.dir); err != nil {
		return nil, err
	}
	if l.primary, err = cluster.New(durable); err != nil {
		return nil, err
	}
	if l.admin, err = pgx.Connect(ctx, l.primary.URL(cluster.Superuser, "postgres")); err != nil {
		return nil, err
	}
	return l, l.admin.QueryRow(ctx, `SELECT split_part(current_setting('server_version'), ' ', 1),
		coalesce((SELECT default_version FROM pg_available_extensions WHERE name = 'pg_ivm'), '')`).Scan(&l.setting.Postgres, &l.setting.PgIvm)
}

func (l *lab) close() error {
	var err error
	if l.admin != nil {
		l.admin.Close(context.Background())
	}
	if l.primary != nil {
		err = l.primary.Close()
	}
	return errors.Join(err, os.RemoveAll(l.dir))
}

func (l *lab) measure(w workload) (r result, err error) {
	start := time.Now()
	r = result{Date: start.UTC().Format(time.DateOnly), Setting: l.setting}
	r.Full, err = l.attempt(w)
	r.Seconds = math.Round(time.Since(start).Seconds())
	return r, err
}

// trial is one run of a workload. As in a test, an error ends it at once.
type trial struct {
	*lab
	figures  figures
	cleanups []func()
}

type failure struct{ error }

func must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func failf(format string, args ...any) { must(fmt.Errorf(format, args...)) }

// catch returns the failure that ended work, if one did.
func catch(work func()) (err error) {
	defer func() {
		if thrown := recover(); thrown != nil {
			failed, ours := thrown.(failure)
			if !ours {
				panic(thrown)
			}
			err = failed.error
		}
	}()
	work()
	return nil
}

func (l *lab) attempt(w workload) (figures, error) {
	t := &trial{lab: l}
	err := catch(func() { w.run(t) })
	for _, cleanup := range slices.Backward(t.cleanups) {
		err = errors.Join(err, catch(cleanup))
	}
	return t.figures, err
}

func (t *trial) cleanup(work func()) { t.cleanups = append(t.cleanups, work) }

// count scales a number of rows or the like.
func (t *trial) count(full int) int { return max(1, int(math.Round(float64(full)*t.scale))) }

// duration scales a time to whole seconds, which is what pgbench takes.
func (t *trial) duration(full time.Duration) time.Duration {
	return max(time.Second, time.Duration(float64(full)*t.scale).Round(time.Second))
}

// sampleTime is the length of one sample of a steady load.
func (t *trial) sampleTime() time.Duration { return t.duration(3 * time.Second) }

// interleave gives each contender one turn a round, and lets another one go first each time.
func (t *trial) interleave(turns ...func()) {
	for round := range t.rounds {
		for i := range turns {
			turns[(round+i)%len(turns)]()
		}
	}
}

func (t *trial) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.ctx.Done():
		must(t.ctx.Err())
	}
}

// settle keeps one turn from paying for the one before: it lets any vacuum or trimming end, then checkpoints.
func (t *trial) settle() {
	for deadline, busy := time.Now().Add(5*time.Second), true; busy && time.Now().Before(deadline); {
		t.sleep(30 * time.Millisecond)
		must(t.admin.QueryRow(t.ctx, `SELECT EXISTS (SELECT FROM pg_stat_activity
			WHERE state = 'active' AND query_start < now() - interval '20 ms')`).Scan(&busy))
	}
	t.administer("CHECKPOINT")
}

func (t *trial) administer(statement string) {
	_, err := t.admin.Exec(t.ctx, statement)
	must(err)
}

// walBytes returns all the WAL that the primary has written.
func (t *trial) walBytes() (bytes float64) {
	must(t.admin.QueryRow(t.ctx, "SELECT (pg_current_wal_insert_lsn() - '0/0')::float8").Scan(&bytes))
	return bytes
}

func (t *trial) record(measure, contender string, sample float64) {
	t.figures.add(key{measure, contender}, sample)
}

func timed(work func()) float64 {
	start := time.Now()
	work()
	return milliseconds(time.Since(start))
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
