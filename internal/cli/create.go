package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/definitions"
	"github.com/summaryctl/summaryctl/summaries"
)

// definitionFlags are the flags that describe a summary.
type definitionFlags struct {
	summaries.Definition
	file string
}

func (f *definitionFlags) addQuery(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.Query, "query", "q", "", "the SELECT")
	cmd.Flags().StringVarP(&f.file, "file", "f", "", "a file that holds the SELECT; - is standard input")
	cmd.MarkFlagsMutuallyExclusive("query", "file")
	f.addStrategy(cmd)
}

var strategies = []string{"auto", "incremental", "recompute"}

func (f *definitionFlags) addStrategy(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.Strategy, "strategy", "auto", "auto rebuilds when that is quicker than a backlog, incremental never does, recompute runs the query on a schedule")
	cmd.Flags().DurationVar(&f.Every, "every", 0, "how often the clock advances (default 1s, or 1m if every row reads it), or the query is recomputed (default 5m)")
	_ = cmd.RegisterFlagCompletionFunc("strategy", cobra.FixedCompletions(strategies, cobra.ShellCompDirectiveNoFileComp)) // the flag was just added
}

func (f *definitionFlags) addFreshView(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.FreshView, "fresh-view", "", "also make a view of this name, which always equals the query and shows a reader its own writes")
}

func (f *definitionFlags) addKey(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.Key, "key", "", "a column by which the query divides, such as a tenant; a bad row then holds only its own key")
}

func (f *definitionFlags) addFeed(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.Feed, "feed", false, "log every change of the summary, for summaryctl watch, NATS and browsers")
}

// keyFlag adds --key to a command on existing summaries. The result gives its value, or nil.
func keyFlag(cmd *cobra.Command, usage string) func(names []string) (*string, error) {
	value := cmd.Flags().String("key", "", usage)
	return func(names []string) (*string, error) {
		if !cmd.Flags().Changed("key") {
			return nil, nil
		} else if len(names) == 0 {
			return nil, usagef("a key belongs to a summary; name one")
		}
		return value, nil
	}
}

func (f *definitionFlags) hasQuery() bool { return f.Query != "" || f.file != "" }

func (f *definitionFlags) check() error {
	if !slices.Contains(strategies, f.Strategy) {
		return usagef("--strategy takes auto, incremental or recompute, not %q", f.Strategy)
	}
	if f.Every < 0 {
		return usagef("--every cannot be negative")
	}
	return nil
}

// readQueries reads a file, or for - the standard input.
func (a *app) readQueries(file string) (text string, err error) {
	if file == "-" {
		text, err = definitions.ReadText(a.stdin)
	} else {
		text, err = definitions.ReadFile(file)
	}
	if err != nil {
		err = fmt.Errorf("read the query: %w", err)
	}
	return text, err
}

// withDefinition reads the query, and names its file in any mistake that work finds in it.
func (a *app) withDefinition(f *definitionFlags, work func(summaries.Definition) error) (err error) {
	if err := f.check(); err != nil {
		return err
	}
	if f.file != "" {
		if f.Query, err = a.readQueries(f.file); err != nil {
			return err
		}
	}
	err = work(f.Definition)
	if mistake := (*query.TextError)(nil); errors.As(err, &mistake) && f.file != "" && f.file != "-" {
		err = fmt.Errorf("%s: %w", f.file, err)
	}
	return err
}

func (a *app) createCommand() *cobra.Command {
	var f definitionFlags
	var cmd *cobra.Command
	cmd = &cobra.Command{
		Use:   "create NAME (--query SELECT | --file FILE)",
		Short: "Create a summary and fill it",
		Long:  "Create a summary, and return when its table is filled. Writers and readers go on meanwhile.\nsummaryctl run keeps it current.",
		Example: `  summaryctl create dept_counts --query 'SELECT deptno, count(*) FROM emp GROUP BY deptno'
  summaryctl create reports.revenue --file revenue.sql --replace
  summaryctl create lottery --file lottery.sql --strategy recompute --every 5m`,
		Args: cobra.ExactArgs(1),
		RunE: a.do(func(ctx context.Context, args []string) error {
			f.Name, f.Target = args[0], cmp.Or(f.Target, a.settings.Target)
			f.DropFreshView, f.DropKey, f.DropFeed = cmd.Flags().Changed("fresh-view"), cmd.Flags().Changed("key"), cmd.Flags().Changed("feed")
			return a.withDefinition(&f, func(d summaries.Definition) error {
				plan, err := a.client.Create(ctx, d)
				if err == nil {
					a.reportBuilt(ctx, plan)
				}
				return err
			})
		}),
	}
	f.addQuery(cmd)
	f.addFreshView(cmd)
	f.addKey(cmd)
	f.addFeed(cmd)
	cmd.MarkFlagsOneRequired("query", "file")
	cmd.Flags().BoolVar(&f.Replace, "replace", false, "give an existing summary this query; readers see the old result until the new one is ready")
	cmd.Flags().StringVar(&f.Target, "target", "", "the database that holds the summary, by its name under targets in the settings")
	return cmd
}

func (a *app) reportBuilt(ctx context.Context, plan *summaries.Plan) {
	a.print("%s is ready (%s maintenance)", plan.Name, plan.Maintenance)
	a.sayNotes(plan.Notes)
	a.warnIfNoRun(ctx)
}

func (a *app) sayNotes(notes []string) {
	for _, note := range notes {
		a.say("note: %s", note)
	}
}
