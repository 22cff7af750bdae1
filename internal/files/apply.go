// Package files keeps summaries and a folder of definition files in step: apply goes one way, and show the other.
package files

import (
	"context"
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/create"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/definitions"
	"github.com/summaryctl/summaryctl/internal/manage"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Syncer carries out apply and show.
type Syncer struct{ *client.Client }

// ApplyOptions is documented as summaries.ApplyOptions.
type ApplyOptions struct {
	DryRun, Prune           bool
	Target                  string
	TakeOver, DiscardFrozen bool
}

// Action is documented as summaries.Action.
type Action struct {
	Do    string
	Name  string
	Notes []string
}

type pendingFile struct {
	definitions.File
	request create.Request
	name    create.TableName
	// action has no Do if the file calls for no work.
	action  Action
	applied []definitions.Extra
	// found is recorded as applied when the table already has everything that the file specifies.
	found []definitions.Extra
}

// Apply makes the summaries what the files in a folder say.
func (c Syncer) Apply(ctx context.Context, folder string, options ApplyOptions) ([]Action, error) {
	actions := []Action{}
	read, err := definitions.ReadFolder(folder)
	if err == nil && !options.DryRun {
		err = c.Upgrade(ctx)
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
			err = c.applyBeforeReaders(ctx, file, append(replaced(files[i+1:]), unlisted...))
		}
		if err != nil {
			return actions, fmt.Errorf("%s: %w", file.Path, err)
		}
		if file.action.Do != "" {
			actions = append(actions, file.action)
		}
	}
	if len(unlisted) > 0 && !options.DryRun {
		unlisted, err = manage.Manager(c).Drop(ctx, manage.DropOptions{DiscardFrozen: options.DiscardFrozen}, unlisted...)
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
func (c Syncer) unlisted(ctx context.Context, files []pendingFile, discardFrozen bool) (names []string, err error) {
	paths := map[string]string{}
	for _, file := range files {
		paths[file.action.Name] = file.Path
	}
	err = c.Each(ctx, nil, func(conn *database.Conn, s store.Summary) error {
		if paths[s.Name] != "" {
			return nil
		}
		names = slices.Insert(names, 0, s.Name)
		bound, err := store.LoadBound(ctx, conn, s.UID)
		if bound != nil && !discardFrozen {
			return client.Errorf(client.Refused, "it has no file, and --prune would lose its frozen rows; give it one with summaryctl show, or add --discard-frozen")
		}
		return err
	})
	if err != nil || len(names) == 0 {
		return nil, err
	}
	return names, c.Session(ctx, func(conn *database.Conn) error {
		dependencies, err := store.Dependencies(ctx, conn)
		for _, d := range dependencies {
			if paths[d.Reader] != "" && paths[d.Read] == "" && !slices.Contains(replaced(files), d.Reader) {
				return client.Errorf(client.Refused, "%s reads %s, which has no file; give it one, or remove both", paths[d.Reader], d.Read)
			}
		}
		return err
	})
}

// rehearseFile checks a file's query, unless it reads a summary that an earlier file would have to change first.
func (c Syncer) rehearseFile(ctx context.Context, file *pendingFile, earlier []pendingFile) error {
	switch {
	case !file.builds():
		return nil
	case !file.readsBuilt(earlier):
		rehearsal := file.request
		rehearsal.Rehearse = true
		plan, err := create.Creator(c).Fulfil(ctx, rehearsal)
		if err == nil {
			file.action.Notes = plan.AllNotes()
		}
		return err
	case file.action.Do == "create":
		return c.Session(ctx, func(conn *database.Conn) error {
			return c.WithTarget(ctx, conn, file.request.Target, func(s store.Sessions) error {
				_, err := create.CheckName(ctx, s.Target, file.name, file.request)
				return err
			})
		})
	}
	return nil
}

// applyBeforeReaders applies a file even if that removes a column read by an outgoing summary, one that is about to be
// replaced or dropped. That summary keeps its contents and is broken until then, or recovers if the file fails.
func (c Syncer) applyBeforeReaders(ctx context.Context, file *pendingFile, outgoing []string) error {
	return c.Session(ctx, func(conn *database.Conn) error {
		var apply func() error
		apply = func() error {
			failure := c.applyFile(ctx, file)
			incompatible, ok := store.IncompatibleDependent(failure)
			if !ok || file.request.Target != "" {
				return failure
			}
			reader, err := store.Load(ctx, conn, incompatible)
			if err != nil || !slices.Contains(outgoing, reader.Name) {
				return failure
			}
			outgoing = slices.DeleteFunc(outgoing, func(name string) bool { return name == reader.Name })
			// The lock keeps run from making the view again.
			return client.LockAll(ctx, conn, []store.Summary{reader}, func() error {
				if err := conn.WithLockRetry(ctx, nil, func() error { return store.ReleaseView(ctx, conn, reader.Definition) }); err != nil {
					return err
				}
				return apply()
			})
		}
		return apply()
	})
}

func (c Syncer) applyFile(ctx context.Context, file *pendingFile) error {
	applied := file.found
	finish := func(ctx context.Context, conn *database.Conn) (err error) {
		applied, err = applyExtras(ctx, conn, file)
		return err
	}
	if file.builds() {
		file.request.Finish = finish
		plan, err := create.Creator(c).Fulfil(ctx, file.request)
		if err != nil {
			return err
		}
		file.action.Notes = plan.AllNotes()
	} else if file.action.Do == "" && applied == nil {
		return nil
	}
	return c.Each(ctx, []string{file.name.String()}, func(conn *database.Conn, summary store.Summary) error {
		if file.action.Do == "update" {
			err := c.WithTarget(ctx, conn, summary.Target, func(s store.Sessions) error {
				return s.Target.WithLockRetry(ctx, c.Waiting(summary.Name, "its readers"), func() error {
					if err := store.NameFreshView(ctx, conn, summary.ID, file.request.FreshView); err != nil {
						return err
					}
					return finish(ctx, s.Target)
				})
			})
			if err == nil {
				err = create.Creator(c).SetFeed(ctx, conn, summary, file.request.Feed)
			}
			if err != nil {
				return err
			}
		}
		return store.SetApplied(ctx, conn, summary.ID, applied)
	})
}
