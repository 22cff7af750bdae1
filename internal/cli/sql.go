package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/summaryctl/summaryctl/sql"
	"github.com/summaryctl/summaryctl/summaries"
)

func (a *app) sqlCommand() *cobra.Command {
	var f definitionFlags
	var uninstall bool
	cmd := &cobra.Command{
		Use:   "sql [--uninstall | --query SELECT | --file FILE]",
		Short: "Print the install script, or the capture DDL for a query",
		Long: `Print the install script, which needs no database. With a query, print instead the outbox, function and
triggers that create would put on its sources, for review.`,
		Example: "  summaryctl sql > install.sql\n  summaryctl sql --file revenue.sql",
		Args:    cobra.NoArgs,
		RunE: a.do(func(ctx context.Context, _ []string) error {
			if !f.hasQuery() {
				_, err := io.WriteString(a.stdout, map[bool]string{false: sql.Install, true: sql.Uninstall}[uninstall])
				return err
			}
			return a.withDefinition(&f, func(d summaries.Definition) error {
				statements, err := a.client.CaptureSQL(ctx, d)
				if err == nil && len(statements) == 0 {
					a.say("this query needs no capture beyond what is there")
				} else if err == nil {
					a.printStatements("-- For review. summaryctl create runs statements like these itself, with other numbers in the names.", statements)
				}
				return err
			})
		}),
	}
	f.addQuery(cmd)
	cmd.Flags().BoolVar(&uninstall, "uninstall", false, "print the uninstall script")
	cmd.MarkFlagsMutuallyExclusive("uninstall", "query", "file")
	return cmd
}
