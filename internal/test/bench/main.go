// Command bench measures summaryctl beside its alternatives, and writes the tables of docs/performance.md.
// Run it through scripts/bench.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

// workload is one experiment, and the goals that its figures are held to.
type workload struct {
	name, title string
	run         func(*trial)
	goals       []goal
}

// workloads are in the order in which they run. The last three share their tables, which only grow.
var workloads = []workload{
	idle, twenty, writers, unreadUpdates, bulkInsert, drains, strategy, sevenTables, star, fresh, keys, feeds, suggestions, partitions, orders, targets, accounts, latency, openTransaction, create,
}

type options struct {
	scale  float64
	rounds int
	out    string
	chosen []workload
}

func main() {
	o, err := parseOptions(os.Args[1:])
	if errors.Is(err, pflag.ErrHelp) {
		return
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseOptions(args []string) (options, error) {
	var o options
	var names []string
	for _, w := range workloads {
		names = append(names, w.name)
	}
	flags := pflag.NewFlagSet("scripts/bench", pflag.ContinueOnError)
	flags.Float64Var(&o.scale, "scale", 1, "multiplies sizes and durations; 0.01 makes a smoke run")
	flags.IntVar(&o.rounds, "rounds", 3, "the samples behind each median")
	flags.StringVar(&o.out, "out", "", "the folder of performance.md (default docs, or a temporary one unless --scale is 1)")
	only := flags.StringSlice("only", nil, "run only these workloads, and keep the results of the others:\n"+strings.Join(names, ", "))
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q; name workloads with --only", flags.Arg(0))
	}
	if !(o.scale > 0) || o.rounds < 1 {
		return o, errors.New("--scale and --rounds must be above zero")
	}
	for _, name := range *only {
		if !slices.Contains(names, name) {
			return o, fmt.Errorf("there is no workload %q; the workloads are %s", name, strings.Join(names, ", "))
		}
	}
	o.chosen = slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return len(*only) > 0 && !slices.Contains(*only, w.name) })
	return o, nil
}

// run saves after each workload, so that a failure or an interruption loses only the one in hand.
func run(o options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if o.out == "" && o.scale == 1 {
		o.out = docsDir
	} else if o.out == "" {
		if o.out, err = os.MkdirTemp("", "summaryctl-bench-results-"); err != nil {
			return err
		}
	}
	report, err := openReport(o.out, docsDir)
	if err != nil {
		return err
	}
	lab, err := openLab(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lab.close()) }()

	start := time.Now()
	var failed []string
	for _, w := range o.chosen {
		fmt.Printf("\n== %s: %s\n", w.name, w.title)
		measured, err := lab.measure(w)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		} else if err != nil {
			fmt.Printf("FAILED: %v\n", err)
			failed = append(failed, w.name)
			continue
		}
		fmt.Print(describe(w, measured))
		report.results[w.name] = measured
		if err := report.save(); err != nil {
			return err
		}
	}
	fmt.Printf("\nTook %s. The results are in %s.\n", time.Since(start).Round(time.Second), report.pagePath())
	if len(failed) > 0 {
		return fmt.Errorf("these failed, and keep any earlier results: %s", strings.Join(failed, ", "))
	}
	return nil
}
