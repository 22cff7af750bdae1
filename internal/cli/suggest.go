package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/summaryctl/summaryctl/summaries"
)

func (a *app) suggestCommand() *cobra.Command {
	var scripts []string
	var file, dir string
	cmd := &cobra.Command{
		Use:   "suggest",
		Short: "Find the slow statements that a summary would pay for, and rewrite them",
		Long:  "Find the statements in pg_stat_statements that a summary would pay for, and rewrite each to read it.\nIt changes nothing in the database.",
		Example: `  summaryctl suggest --dir db/summaries
  summaryctl suggest --query 'SELECT sum(cents) FROM usage WHERE org = $1'`,
		Args: cobra.NoArgs,
		RunE: a.do(func(ctx context.Context, _ []string) error {
			if file != "" {
				text, err := a.readQueries(file)
				if scripts = append(scripts, text); err != nil {
					return err
				}
			}
			advice, err := a.client.Suggest(ctx, scripts...)
			if err == nil && dir != "" {
				err = a.writeSuggestions(dir, advice.Suggestions)
			}
			if err != nil {
				return err
			} else if a.json {
				return a.printJSON(advice)
			}
			a.printAdvice(advice, dir)
			return nil
		}),
	}
	cmd.Flags().StringArrayVarP(&scripts, "query", "q", nil, "a statement to look at, in place of pg_stat_statements; may be repeated")
	cmd.Flags().StringVarP(&file, "file", "f", "", "a file of such statements; - is standard input")
	cmd.Flags().StringVar(&dir, "dir", "", "write the definitions into this folder, for summaryctl apply")
	return a.withJSON(cmd)
}

// writeSuggestions writes all the files or none, and never over one that the user may have edited.
func (a *app) writeSuggestions(dir string, suggestions []summaries.Suggestion) error {
	for _, s := range suggestions {
		path := filepath.Join(dir, s.FileName)
		if present, err := os.ReadFile(path); err == nil && string(present) != s.Definition {
			return fmt.Errorf("%s already exists and differs from the suggestion; move it away, or give --dir another folder", path)
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fmt.Errorf("%w; give --dir a folder that you may write to", err)
	}
	for _, s := range suggestions {
		if err := os.WriteFile(filepath.Join(dir, s.FileName), []byte(s.Definition), 0o666); err != nil {
			return err
		}
	}
	return nil
}

func indented(text string) string {
	return "    " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n    ")
}

func (a *app) printAdvice(advice *summaries.Advice, dir string) {
	var shown []string
	for i, s := range advice.Suggestions {
		e := s.Estimates
		a.print("%d. %s: about %s rows for %s, %s on disk", i+1, s.Name, humanize.Comma(e.SummaryRows), humanize.Comma(e.SourceRows), humanize.IBytes(uint64(e.DiskBytes)))
		if e.Calls > 0 {
			a.print("  Saves %.2f s of the %.2f s that %s calls took, for %.2f s of upkeep and capture", e.SavedSeconds, e.Seconds, humanize.Comma(e.Calls), e.UpkeepSeconds+e.CaptureSeconds)
		}
		a.print("  In place of\n%s\n  use\n%s", indented(s.Query), indented(s.Rewritten))
		if dir == "" && !slices.Contains(shown, s.Name) {
			a.print("  with\n%s", indented(s.Definition))
		}
		for _, note := range s.Notes {
			a.print("  Note: %s", note)
		}
		shown = append(shown, s.Name)
		a.print("")
	}
	for _, view := range advice.Adopt {
		a.print("%s was refreshed %d times, in %.2f s; use summaryctl adopt %[1]s\n", view.Name, view.Refreshes, view.Seconds)
	}
	for _, s := range advice.Skipped {
		a.print("No suggestion for\n%s\n  %s\n", indented(s.Query), oneLine(s.Reason))
	}
	a.sayNotes(advice.Notes)
	switch {
	case len(shown) == 0:
		a.say("no statement would gain from a summary")
	case dir == "":
		a.say("next: summaryctl suggest --dir DIR writes these definitions for summaryctl apply")
	default:
		a.say("next: summaryctl apply %s, then summaryctl run", dir)
	}
}
