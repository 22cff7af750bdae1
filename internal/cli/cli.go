// Package cli is the command line: a file for each command, each a thin layer over package summaries.
package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"runtime/debug"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/config"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/summaries"
)

// version is set by the linker in a release.
var version string

// The exit codes.
const (
	exitFailure    = 1
	exitUsage      = 2
	exitDifference = 3
)

var (
	errDifference  = errors.New("a difference was found")
	errInterrupted = errors.New("interrupted")
)

// usageError is a mistake in the command line or the settings.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// app is one invocation.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	json           bool

	started  bool // the command line was accepted
	logsOnly bool // standard error is read by a program that expects JSON
	settings config.Settings
	log      *slog.Logger
	client   *summaries.Client
	bar      progressBar
}

// Main runs a command line and returns its exit code.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		select {
		case <-signals:
			cancel(errInterrupted)
		case <-ctx.Done():
		}
		signal.Stop(signals) // a second signal ends the process at once
	}()

	a := &app{stdin: stdin, stdout: stdout, stderr: stderr, bar: progressBar{to: stderr}}
	root := a.root()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	command, err := root.ExecuteContextC(ctx)
	a.bar.clear()
	var usage usageError
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errDifference):
		return exitDifference
	case !a.started || errors.As(err, &usage):
		a.say("summaryctl: %s\nRun '%s --help' for usage.", err, command.CommandPath())
		return exitUsage
	case ctx.Err() != nil && !errors.Is(err, errInterrupted):
		a.report(slog.LevelError, "interrupted ("+database.Explain(err)+")")
	default:
		a.report(slog.LevelError, database.Explain(err)+lookalikeHint(err))
	}
	return exitFailure
}

// lookalikeHint points out Unicode spaces and quotes that look like ASCII ones, as in a query pasted from a document.
func lookalikeHint(err error) string {
	mistake, ok := errors.AsType[*query.TextError](err)
	if !ok {
		return ""
	}
	at := strings.IndexAny(mistake.Text, "\u00a0\u202f\u200b\ufeff‘’“”")
	if at < 0 {
		return ""
	}
	found, _ := utf8.DecodeRuneInString(mistake.Text[at:])
	return fmt.Sprintf("\nHINT: Line %d has %U, which SQL does not read as a space or a quote; outside a string, type a plain one.",
		strings.Count(mistake.Text[:at], "\n")+1, found)
}

func (a *app) root() *cobra.Command {
	built := "devel"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		built = info.Main.Version
	}
	root := &cobra.Command{
		Use:   "summaryctl",
		Short: "Keep plain PostgreSQL tables equal to the queries that define them",
		Long: `Keep plain PostgreSQL tables equal to the queries that define them.

Settings come from flags, SUMMARYCTL_* variables and summaryctl.yaml, in that order.
Exit codes: 0 success, 1 failure, 2 wrong usage, 3 a difference found.`,
		Example: `  export DATABASE_URL=postgres://app@localhost/shop
  summaryctl create dept_counts --query 'SELECT deptno, count(*) FROM emp GROUP BY deptno'
  summaryctl run`,
		Version: cmp.Or(version, built), SilenceErrors: true, SilenceUsage: true,
	}
	flags := root.PersistentFlags()
	flags.String("database-url", "", "the database that has the sources (default $DATABASE_URL, then the PG* variables)")
	flags.String("target-url", "", "another database, in which new summaries live")
	flags.String("config", "", "the settings file (default ./summaryctl.yaml)")
	root.AddCommand(
		a.runCommand(), a.createCommand(), a.applyCommand(), a.adoptCommand(), a.waitCommand(), a.statusCommand(), a.verifyCommand(),
		a.explainCommand(), a.rebuildCommand(), a.pauseCommand(), a.resumeCommand(), a.dropCommand(), a.exceptionsCommand(),
		a.suggestCommand(), a.whyCommand(), a.showCommand(), a.freezeCommand(), a.thawCommand(), a.watchCommand(), a.tokenCommand(),
		a.doctorCommand(), a.sqlCommand(), a.streamConfigCommand(), a.uninstallCommand(),
	)
	return root
}

// do wraps a command's action so that the settings are loaded and the client is open when it runs.
func (a *app) do(action func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		if a.settings, err = config.Load(cmd.Flags()); err != nil {
			return err
		}
		options := &slog.HandlerOptions{Level: a.settings.LogLevel}
		if a.log = slog.New(slog.NewTextHandler(a.stderr, options)); a.settings.JSONLogs {
			a.log = slog.New(slog.NewJSONHandler(a.stderr, options))
		}
		a.logsOnly = a.settings.JSONLogs && cmd.Name() == "run"
		for _, name := range a.settings.Unknown {
			a.report(slog.LevelWarn, "the variable "+name+" is not a setting, and is ignored; check its spelling")
		}
		a.client, err = summaries.Open(summaries.Config{DatabaseURL: a.settings.DatabaseURL, Targets: a.settings.Targets, Log: a.log, Progress: a.bar.show})
		if err != nil {
			return err
		}
		defer a.client.Close()
		a.started = true
		return action(cmd.Context(), args)
	}
}

// completeNames offers the names of the summaries to the shell.
func (a *app) completeNames(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	var names []string
	_ = a.do(func(ctx context.Context, _ []string) error { // with no database there is nothing to offer
		status, err := a.client.Status(ctx)
		for _, s := range status.Summaries {
			names = append(names, s.Name)
		}
		return err
	})(cmd, args)
	return names, cobra.ShellCompDirectiveNoFileComp
}

// A message may quote an argument, and a URL may have been typed in the wrong place.
var password = regexp.MustCompile(`(://[^\s:/@]*:)\S*(@)|(\bpassword=)[^\s&"]+`)

func withoutPasswords(text string) string {
	return password.ReplaceAllString(text, "${1}${3}xxxxx${2}")
}

// say writes a message to standard error.
func (a *app) say(format string, args ...any) {
	a.bar.clear()
	_, _ = fmt.Fprintln(a.stderr, withoutPasswords(fmt.Sprintf(format, args...))) // there is nowhere else to report to
}

// report writes a problem to standard error, as a log record if the log format is JSON.
func (a *app) report(level slog.Level, message string) {
	if a.logsOnly {
		a.log.Log(context.Background(), level, withoutPasswords(message))
	} else {
		a.say("summaryctl: %s", message)
	}
}

// print writes a line of the result.
func (a *app) print(format string, args ...any) {
	a.bar.clear()
	_, _ = fmt.Fprintf(a.stdout, format+"\n", args...) // a closed pipe ends the process
}

func (a *app) withJSON(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.json, "json", false, "print the result as JSON")
	return cmd
}

func (a *app) printJSON(value any) error {
	a.bar.clear()
	encoder := json.NewEncoder(a.stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
