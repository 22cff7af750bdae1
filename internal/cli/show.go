package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/summaryctl/summaryctl/summaries"
)

func (a *app) showCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:     "show [NAME...]",
		Short:   "Print definitions as files that apply takes unchanged",
		Example: "  summaryctl show dept_counts\n  summaryctl show --dir db/summaries",
		RunE: a.do(func(ctx context.Context, names []string) error {
			files, err := a.client.Show(ctx, names...)
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(map[string]any{"files": files})
			case dir != "":
				return a.writeFiles(dir, files)
			case len(files) == 0:
				a.say("there are no summaries; make one with summaryctl create")
				return nil
			}
			var texts []string
			for _, file := range files {
				texts = append(texts, strings.TrimSuffix(file.Text, "\n"))
			}
			a.print("%s", strings.Join(texts, "\n\n"))
			return nil
		}),
		ValidArgsFunction: a.completeNames,
	}
	cmd.Flags().StringVar(&dir, "dir", "", "write a file for each summary into this folder, over any of the same name")
	a.withJSON(cmd).MarkFlagsMutuallyExclusive("dir", "json")
	return cmd
}

func (a *app) writeFiles(dir string, files []summaries.File) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fmt.Errorf("%w; give --dir a folder that you may write to", err)
	}
	for _, file := range files {
		path := filepath.Join(dir, file.FileName)
		if err := os.WriteFile(path, []byte(file.Text), 0o666); err != nil {
			return err
		}
		a.print("%s", path)
	}
	return nil
}
