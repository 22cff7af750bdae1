package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/summaryctl/summaryctl/summaries"
)

func (a *app) doctorCommand() *cobra.Command {
	var longTransaction time.Duration
	cmd := &cobra.Command{
		Use:     "doctor",
		Short:   "Check the database, capture and NATS, and say how to fix what is wrong",
		Example: "  summaryctl doctor\n  summaryctl doctor --nats-url nats://localhost:4222",
		Args:    cobra.NoArgs,
		RunE: a.do(func(ctx context.Context, _ []string) (err error) {
			findings := a.client.Doctor(ctx, a.settings.Run.NATS, longTransaction)
			if a.json {
				err = a.printJSON(map[string]any{"findings": findings})
			} else {
				var rows [][]string
				for _, f := range findings {
					rows = append(rows, []string{f.Level, f.Check, f.Detail})
				}
				err = a.printTable(rows)
			}
			if err == nil && slices.ContainsFunc(findings, func(f summaries.Finding) bool { return f.Level == "error" }) {
				err = errors.New("some checks failed")
			}
			return err
		}),
	}
	cmd.Flags().DurationVar(&longTransaction, "long-transaction", 5*time.Minute, "the age from which an open transaction is worth a warning")
	addNATSFlags(cmd)
	return a.withJSON(cmd)
}
