package summaries

import (
	"context"
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/definitions"
	"github.com/summaryctl/summaryctl/internal/store"
)

// ApplyOptions changes what Apply does.
type ApplyOptions struct {
	// DryRun only says what would be done.
	DryRun bool
	// Prune drops the summaries that have no file.
	Prune bool
	// Target is where a new summary lives if its file does not say.
	Target string
	// TakeOver lets a new summary take the place of a plain table that has rows. An empty one needs no leave.
	TakeOver bool
	// DiscardFrozen lets Prune drop a summary that has frozen rows.
	DiscardFrozen bool
}

// Action is something that Apply did, or would do.
type Action struct {
	// Do is "create", "replace", "update" (its fresh view, indexes, policies, grants or comments) or "drop".
	Do   string `json:"do"`
	Name string `json:"name"`
	// Notes are those of the new Plan.
	Notes []string `json:"notes"`
}

type pendingFile struct {
	definitions.File
	creation creation
	name     tableName
	// action has no Do if the file calls for no work.
	action  Action
	applied []definitions.Extra
	// found is what is to be recorded as applied, where the table has all that the file says without apply's help.
	found []definitions.Extra
}

// Apply makes the summaries what the NAME.sql files in a folder say, in the order of their dependencies. It does
// nothing for a file that, read now, means what is installed, unless that summary is broken. After an error it
// returns what it had done by then.
func (c *Client) Apply(ctx context.Context, folder string, options ApplyOptions) ([]Action, error) {
	actions := []Action{}
	read, err := definitions.ReadFolder(folder)
	if err == nil && !options.DryRun {
		err = c.upgrade(ctx)
	}
	if err != nil {
		return actions, err
	}
	files, err := c.compareFiles(ctx, read, options)
	if err != nil {
		return actions, err
	}
	var unlisted []string
	if options.Prune {
		if unlisted, err = c.unlisted(ctx, files, options.DiscardFrozen); err != nil {
			return actions, err
		}
	}
	// A mistake in the last file is better found before the first is built.
	for i := range files {
		if err := c.rehearseFile(ctx, &files[i], files[:i]); err != nil {
			return actions, fmt.Errorf("%s: %w", files[i].Path, err)
		}
	}
	for i := range files {
		file := &files[i]
		// What its query means may have changed with the columns of a summary that it reads.
		if !options.DryRun && !file.builds() && file.readsBuilt(files[:i]) {
			*file, err = c.compareFile(ctx, file.File, options)
		}
		if !options.DryRun && err == nil {
			err = c.applyOvertaking(ctx, file, append(replaced(files[i+1:]), unlisted...))
		}
		if err != nil {
			return actions, fmt.Errorf("%s: %w", file.Path, err)
		}
		if file.action.Do != "" {
			actions = append(actions, file.action)
		}
	}
	if len(unlisted) > 0 && !options.DryRun {
		unlisted, err = c.Drop(ctx, DropOptions{DiscardFrozen: options.DiscardFrozen}, unlisted...)
	}
	for _, name := range unlisted {
		actions = append(actions, Action{Do: "drop", Name: name, Notes: []string{}})
	}
	return actions, err
}

func (f pendingFile) builds() bool { return f.action.Do == "create" || f.action.Do == "replace" }

func (f pendingFile) readsBuilt(earlier []pendingFile) bool {
	return slices.ContainsFunc(earlier, func(other pendingFile) bool { return other.builds() && f.Reads(other.File) })
}

// replaced names the summaries to which files give a new query.
func replaced(files []pendingFile) (names []string) {
	for _, file := range files {
		if file.action.Do == "replace" {
			names = append(names, file.action.Name)
		}
	}
	return names
}

// unlisted names the summaries that have no file, readers first, or says why one of them cannot be dropped.
func (c *Client) unlisted(ctx context.Context, files []pendingFile, discardFrozen bool) (names []string, err error) {
	paths := map[string]string{}
	for _, file := range files {
		paths[file.action.Name] = file.Path
	}
	err = c.each(ctx, nil, func(conn *database.Conn, s store.Summary) error {
		if paths[s.Name] != "" {
			return nil
		}
		names = slices.Insert(names, 0, s.Name)
		bound, err := store.LoadBound(ctx, conn, s.UID)
		if bound != nil && !discardFrozen {
			return errorf(ErrRefused, "it has no file, and --prune would lose its frozen rows; give it one with summaryctl show, or add --discard-frozen")
		}
		return err
	})
	if err != nil || len(names) == 0 {
		return nil, err
	}
	return names, c.session(ctx, func(conn *database.Conn) error {
		dependencies, err := store.Dependencies(ctx, conn)
		for _, d := range dependencies {
			if paths[d.Reader] != "" && paths[d.Read] == "" && !slices.Contains(replaced(files), d.Reader) {
				return errorf(ErrRefused, "%s reads %s, which has no file; give it one, or remove both", paths[d.Reader], d.Read)
			}
		}
		return err
	})
}

// rehearseFile checks a file's query, unless it reads a summary that an earlier file would have to change first.
func (c *Client) rehearseFile(ctx context.Context, file *pendingFile, earlier []pendingFile) error {
	switch {
	case !file.builds():
		return nil
	case !file.readsBuilt(earlier):
		rehearsal := file.creation
		rehearsal.rehearse = true
		plan, err := c.create(ctx, rehearsal)
		if err == nil {
			file.action.Notes = plan.Notes
		}
		return err
	case file.action.Do == "create":
		return c.session(ctx, func(conn *database.Conn) error {
			return c.withTarget(ctx, conn, file.creation.Target, func(s store.Sessions) error {
				_, err := checkName(ctx, s.Target, file.name, file.creation)
				return err
			})
		})
	}
	return nil
}

// applyOvertaking applies a file even if that takes a column from one of the outgoing summaries, which are about to
// be replaced or dropped. Such a one keeps its contents and is broken until then, or heals if the file fails.
func (c *Client) applyOvertaking(ctx context.Context, file *pendingFile, outgoing []string) error {
	return c.session(ctx, func(conn *database.Conn) error {
		var apply func() error
		apply = func() error {
			failure := c.applyFile(ctx, file)
			misfit, ok := store.Misfit(failure)
			if !ok || file.creation.Target != "" {
				return failure
			}
			reader, err := store.Load(ctx, conn, misfit)
			if err != nil || !slices.Contains(outgoing, reader.Name) {
				return failure
			}
			outgoing = slices.DeleteFunc(outgoing, func(name string) bool { return name == reader.Name })
			// The lock keeps run from making the view again.
			return lockAll(ctx, conn, []store.Summary{reader}, func() error {
				if err := conn.WithLockRetry(ctx, nil, func() error { return store.ReleaseView(ctx, conn, reader.Definition) }); err != nil {
					return err
				}
				return apply()
			})
		}
		return apply()
	})
}

func (c *Client) applyFile(ctx context.Context, file *pendingFile) error {
	applied := file.found
	finish := func(ctx context.Context, conn *database.Conn) (err error) {
		applied, err = applyExtras(ctx, conn, file)
		return err
	}
	if file.builds() {
		file.creation.finish = finish
		plan, err := c.create(ctx, file.creation)
		if err != nil {
			return err
		}
		file.action.Notes = plan.Notes
	} else if file.action.Do == "" && applied == nil {
		return nil
	}
	return c.each(ctx, []string{file.name.String()}, func(conn *database.Conn, summary store.Summary) error {
		if file.action.Do == "update" {
			err := c.withTarget(ctx, conn, summary.Target, func(s store.Sessions) error {
				return s.Target.WithLockRetry(ctx, c.waiting(summary.Name, "its readers"), func() error {
					if err := store.NameFreshView(ctx, conn, summary.ID, file.creation.freshView()); err != nil {
						return err
					}
					return finish(ctx, s.Target)
				})
			})
			if err != nil {
				return err
			}
		}
		return store.SetApplied(ctx, conn, summary.ID, applied)
	})
}
