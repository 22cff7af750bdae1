// Chaos runs summaryctl under concurrent writers and random faults, on servers of its own. Start it with
// scripts/chaos.
//
// It fails if a read finds an invariant broken or a summary gone backwards, if a fresh view differs from its query,
// if a summary does not catch up after a fault, if a write, a migration or a dump fails while PostgreSQL is up,
// if a logical subscriber stops, if a feed's subscriber gets a wrong state or a needless reset, or if a summary ends up unequal to its query. One with frozen rows must equal its
// query over all the rows that were ever written.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	var o options
	flag.IntVar(&o.faults, "faults", 50, "how many faults to inject")
	flag.IntVar(&o.count, "summaries", 20, "how many summaries to keep; there are at least 7")
	flag.IntVar(&o.slowdown, "slowdown", 1, "makes the writers and readers pause this many times as long")
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1e6), "decides the faults and each writer's transactions, though not their timing")
	flag.BoolVar(&o.cluster, "cluster", false, "use three nats-server processes, two run processes and a separate target server")
	flag.StringVar(&o.only, "only", "", "inject only the faults whose names match this regular expression")
	flag.DurationVar(&o.patience, "patience", 90*time.Second, "how long a summary may take to catch up after a fault")
	flag.Parse()
	if flag.NArg() > 0 || o.faults < 1 || o.slowdown < 1 {
		flag.Usage()
		os.Exit(2)
	}
	if err := runWithLogs(o); err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func runWithLogs(o options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if o.dir, err = os.MkdirTemp("", "summaryctl-chaos-"); err != nil {
		return err
	}
	o.logf = log.New(os.Stderr, "", log.Ltime).Printf
	result, err := play(ctx, o)
	fmt.Println(result)
	if err != nil {
		return fmt.Errorf("%w\nthe seed was %d, and the logs are in %s", err, o.seed, o.dir)
	}
	return os.RemoveAll(o.dir)
}
