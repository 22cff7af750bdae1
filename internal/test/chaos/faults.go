package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"
)

// streamKind is the JetStream on which a fault makes sense.
type streamKind int

const (
	anyStream streamKind = iota
	embeddedStream
	outsideStream
)

// A fault does its harm and takes it back, so that the summaries are free to catch up when inject returns.
type fault struct {
	name   string
	needs  streamKind
	inject func(context.Context) error
}

// repertoire lists the faults of the run's mode.
func (w *world) repertoire() []fault {
	all := slices.Concat(w.processFaults(), w.serverFaults("PostgreSQL", &w.source), w.streamFaults(), w.operatorFaults(),
		w.applicationFaults(), w.rotationFaults(), w.replaceFaults(), w.keyFaults(), w.feedFaults())
	if w.cluster {
		return slices.Concat(all, w.serverFaults("the target", &w.target), w.clusterFaults())
	}
	return append(append(all, w.switchoverFaults()...), fault{"data directory wiped while run is down", embeddedStream, func(context.Context) error {
		w.runs[0].Kill()
		return errors.Join(os.RemoveAll(w.dataDir()), w.startRun(0))
	}}, fault{"data directory wiped under run", embeddedStream, func(context.Context) error {
		// A file may appear in a folder that is being removed.
		if err := os.RemoveAll(w.dataDir()); !errors.Is(err, syscall.ENOTEMPTY) {
			return err
		}
		return nil
	}})
}

// moment returns a wait of up to 0.4 s, which is how long most faults last.
func (w *world) moment(ctx context.Context) func() error {
	d := time.Duration(50+w.random.IntN(350)) * time.Millisecond
	return func() error { return sleep(ctx, d) }
}

func (w *world) anyRun() int { return w.random.IntN(len(w.runs)) }

func (w *world) anySummary() string { return w.summaries[w.random.IntN(len(w.summaries))].name }

func (w *world) killed(i int, meanwhile func() error) error {
	w.runs[i].Kill()
	return errors.Join(meanwhile(), w.startRun(i))
}

func (w *world) frozen(i int, meanwhile func() error) error {
	return errors.Join(w.runs[i].Signal(syscall.SIGSTOP), meanwhile(), w.runs[i].Signal(syscall.SIGCONT))
}

func (w *world) processFaults() []fault {
	return []fault{
		{"run killed", anyStream, func(ctx context.Context) error { return w.killed(w.anyRun(), w.moment(ctx)) }},
		{"run killed again while it recovers", anyStream, func(ctx context.Context) error {
			i := w.anyRun()
			return errors.Join(w.killed(i, w.moment(ctx)), w.moment(ctx)(), w.killed(i, func() error { return nil }))
		}},
		{"run restarted", anyStream, func(context.Context) error {
			i := w.anyRun()
			return errors.Join(w.runs[i].Stop(), w.startRun(i))
		}},
		{"run frozen", anyStream, func(ctx context.Context) error { return w.frozen(w.anyRun(), w.moment(ctx)) }},
		{"run frozen until its lease is lost", anyStream, func(ctx context.Context) error {
			return w.frozen(w.anyRun(), func() error { return sleep(ctx, 4*time.Second) })
		}},
	}
}

func (w *world) serverFaults(name string, server *postgres) []fault {
	return append(w.networkFaults(name, anyStream, server.proxy),
		fault{name + " crashed", anyStream, func(ctx context.Context) error { return server.outage(server.Crash, w.moment(ctx)) }},
		fault{name + " restarted", anyStream, func(ctx context.Context) error { return server.outage(server.Stop, w.moment(ctx)) }},
		fault{name + " ends some of run's sessions", anyStream, func(ctx context.Context) error {
			return execute(ctx, server.url(), fmt.Sprintf(`SELECT pg_terminate_backend(pid) FROM (SELECT pid FROM pg_stat_activity
				WHERE application_name ^@ 'summaryctl ' ORDER BY md5(pid || '%d') LIMIT %d) s`, w.random.Int32(), 1+w.random.IntN(5)))
		}})
}

func (w *world) networkFaults(name string, needs streamKind, proxies ...*proxy) []fault {
	faults := []fault{{"network to " + name + " cut", needs, func(ctx context.Context) error { return severed(proxies, w.moment(ctx)) }}}
	for _, t := range toxics {
		faults = append(faults, fault{"network to " + name + " " + t.name, needs, func(ctx context.Context) error {
			return poisoned(ctx, proxies, t, w.moment(ctx))
		}})
	}
	return faults
}

func (w *world) streamFaults() []fault {
	faults := append(w.networkFaults("NATS", outsideStream, w.natsProxies...),
		fault{"NATS away", outsideStream, func(ctx context.Context) error {
			w.nats.Kill()
			return errors.Join(w.moment(ctx)(), w.nats.Start())
		}},
		fault{"stream deleted", outsideStream, func(ctx context.Context) error { return w.nats.DeleteStream(ctx, streamName) }},
		fault{"stream's consumers deleted", outsideStream, func(ctx context.Context) error {
			return errors.Join(w.nats.DeleteConsumers(ctx, streamName), w.nats.DeleteConsumers(ctx, feedsStream))
		}},
		fault{"stream purged again and again", outsideStream, func(ctx context.Context) (err error) {
			for range 10 {
				err = errors.Join(err, w.nats.PurgeStream(ctx, streamName), sleep(ctx, 20*time.Millisecond))
			}
			return err
		}})
	return append(faults, fault{"NATS back with an empty store", outsideStream, func(context.Context) (err error) {
		w.nats.Kill()
		for _, server := range w.nats {
			err = errors.Join(err, os.RemoveAll(server.StoreDir()))
		}
		return errors.Join(err, w.nats.Start())
	}})
}

// All but the last can run in a transaction.
var harmlessDDL = []string{
	"ALTER TABLE %s ADD COLUMN extra int DEFAULT 7; ALTER TABLE %[1]s DROP COLUMN extra",
	"ALTER TABLE %s ALTER remark TYPE varchar(99) USING left(remark, 9)",
	"ALTER TABLE %s RENAME remark TO aside; ALTER TABLE %[1]s RENAME aside TO remark",
	"CREATE INDEX passing ON %s (remark); DROP INDEX passing",
	"VACUUM FULL %s",
}

func (w *world) operatorFaults() []fault {
	anyTable := func() string { return []string{"accounts", "branches", "ledger"}[w.random.IntN(3)] }
	return []fault{
		{"rebuild", anyStream, func(ctx context.Context) error { return w.call(ctx, "rebuild", w.anySummary()) }},
		{"rebuild killed", anyStream, func(ctx context.Context) error {
			rebuild, err := w.ctl.Start(w.withTarget("rebuild")...)
			if err != nil {
				return err
			}
			defer rebuild.Kill()
			return w.moment(ctx)()
		}},
		{"verify", anyStream, func(ctx context.Context) error { return w.call(ctx, "verify", w.anySummary()) }},
		{"pause and resume", anyStream, func(ctx context.Context) error {
			name := w.anySummary()
			return errors.Join(w.call(ctx, "pause", name), w.moment(ctx)(), w.call(ctx, "resume", name))
		}},
		{"harmless DDL", anyStream, func(ctx context.Context) error {
			return execute(ctx, w.source.url(), fmt.Sprintf(harmlessDDL[w.random.IntN(len(harmlessDDL))], anyTable()))
		}},
		{"ledger truncated and carried forward", anyStream, func(ctx context.Context) error {
			// Every writer starts with accounts, so this lock comes in their order.
			return execute(ctx, w.source.url(), fmt.Sprintf(`LOCK accounts IN SHARE MODE; TRUNCATE ledger;
				INSERT INTO ledger (account, amount) SELECT id, balance - %d FROM accounts`, opening))
		}},
	}
}

// clusterFaults last until the rest of the deployment has been seen to work without the part that is lost.
func (w *world) clusterFaults() []fault {
	progress := func(ctx context.Context) func() error {
		return func() error { return w.awaitProgress(ctx, w.summaries) }
	}
	// Once the summaries have advanced without one process, the other is known to do all the work.
	loseConsumer := func(lose func(int, func() error) error) func(context.Context) error {
		return func(ctx context.Context) error {
			i := w.anyRun()
			if err := w.killed(1-i, progress(ctx)); err != nil {
				return err
			}
			return lose(i, progress(ctx))
		}
	}
	return []fault{
		{"consumer lost", anyStream, loseConsumer(w.killed)},
		{"consumer frozen until it is replaced", anyStream, loseConsumer(w.frozen)},
		{"stream's leader lost", anyStream, func(ctx context.Context) error {
			leader, err := w.nats.Leader(ctx, streamName)
			if err != nil {
				return err
			}
			leader.Kill()
			return errors.Join(progress(ctx)(), leader.Start())
		}},
		{"target lost", anyStream, func(ctx context.Context) error {
			return w.target.outage(w.target.Crash, func() error { return errors.Join(w.moment(ctx)(), w.awaitProgress(ctx, w.local())) })
		}},
	}
}
