package summaries

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/definitions"
	"github.com/summaryctl/summaryctl/internal/rebuild"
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
}

// Action is something that Apply did, or would do.
type Action struct {
	// Do is "create", "replace", "update" (its indexes, grants or comments) or "drop".
	Do   string `json:"do"`
	Name string `json:"name"`
	// Notes are those of the new Plan.
	Notes []string `json:"notes"`
}

type pendingFile struct {
	definitions.File
	definition Definition
	name       tableName
	action     Action
	applied    []definitions.Extra
}

// Apply makes the summaries what the NAME.sql files in a folder say, in the order of their dependencies. It
// does nothing for a file whose meaning has not changed. After an error it returns what it had done by then.
func (c *Client) Apply(ctx context.Context, folder string, options ApplyOptions) ([]Action, error) {
	actions := []Action{}
	files, err := definitions.ReadFolder(folder)
	if err != nil {
		return actions, err
	}
	pending, unlisted, err := c.compareFiles(ctx, files, options)
	if err != nil {
		return actions, err
	}
	if !options.Prune {
		unlisted = nil
	}
	// A mistake in the last file is better found before the first is built.
	for i := range pending {
		if err := c.rehearseFile(ctx, &pending[i], pending[:i]); err != nil {
			return actions, fmt.Errorf("%s: %w", pending[i].Path, err)
		}
	}
	for i, file := range pending {
		if !options.DryRun {
			if err := c.applyOvertaking(ctx, &file, append(replaced(pending[i+1:]), unlisted...)); err != nil {
				return actions, fmt.Errorf("%s: %w", file.Path, err)
			}
		}
		actions = append(actions, file.action)
	}
	if len(unlisted) == 0 {
		return actions, nil
	}
	if !options.DryRun {
		unlisted, err = c.Drop(ctx, DropOptions{}, unlisted...)
	}
	for _, name := range unlisted {
		actions = append(actions, Action{Do: "drop", Name: name, Notes: []string{}})
	}
	return actions, err
}

// compareFiles returns the files that call for work, and the summaries that have no file.
func (c *Client) compareFiles(ctx context.Context, files []definitions.File, options ApplyOptions) (pending []pendingFile, unlisted []string, err error) {
	paths := map[tableName]string{}
	err = c.session(ctx, func(conn *database.Conn) error {
		for _, file := range files {
			p, err := compareFile(ctx, conn, file, options)
			if err != nil {
				return fmt.Errorf("%s: %w", file.Path, err)
			}
			if other := paths[p.name]; other != "" {
				return fmt.Errorf("%s and %s both define %s; remove one", other, file.Path, p.action.Name)
			}
			if paths[p.name] = file.Path; p.action.Do != "" {
				pending = append(pending, p)
			}
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	err = c.each(ctx, nil, func(conn *database.Conn, s store.Summary) error {
		path := paths[tableName{s.Schema, s.Table}]
		if path == "" {
			unlisted = slices.Insert(unlisted, 0, s.Name)
		}
		if path == "" || !options.Prune || slices.Contains(replaced(pending), s.Name) {
			return nil
		}
		needed, err := database.Values[string](ctx, conn, `SELECT n.name FROM summaryctl_private.dependencies d
			JOIN summaryctl_private.named n ON n.id = d.upstream WHERE d.summary = $1 AND n.name = ANY ($2)`, s.ID, unlisted)
		if len(needed) > 0 {
			return fmt.Errorf("%s reads %s, which has no file; give it one, or remove both", path, needed[0])
		}
		return err
	})
	return pending, unlisted, err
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

func compareFile(ctx context.Context, conn *database.Conn, file definitions.File, options ApplyOptions) (p pendingFile, err error) {
	p = pendingFile{File: file, action: Action{Notes: []string{}}}
	p.definition = Definition{Name: file.Name, Query: file.Query, Strategy: file.Strategy, Every: file.Every, Target: cmp.Or(file.Target, options.Target), Replace: true}
	if err := p.definition.check(); err != nil {
		return p, err
	}
	if p.name, err = splitName(ctx, conn, file.Name); err != nil {
		return p, err
	}
	if p.action.Name, err = database.Value[string](ctx, conn, "SELECT format('%I.%I', $1::text, $2::text)", p.name.schema, p.name.table); err != nil {
		return p, err
	}
	existing, err := findExactly(ctx, conn, p.name)
	if err != nil || existing == nil {
		p.action.Do = "create"
		return p, err
	}
	p.definition.Target = cmp.Or(file.Target, existing.Target)
	stored, err := store.LoadDefinition(ctx, conn, existing.Definition)
	if err != nil {
		return p, err
	}
	if p.applied, err = database.Value[[]definitions.Extra](ctx, conn, "SELECT COALESCE(applied, 'null') FROM summaryctl_private.controls WHERE summary = $1", existing.ID); err != nil {
		return p, err
	}
	switch {
	case query.Normal(stored.Query) != query.Normal(p.definition.Query), stored.Strategy != p.definition.Strategy,
		stored.Every != file.Every, p.definition.Target != existing.Target:
		p.action.Do = "replace"
	case !slices.EqualFunc(p.applied, file.Extras, definitions.Extra.Same):
		p.action.Do = "update"
	}
	return p, nil
}

// rehearseFile checks a file's query, unless it reads a summary that an earlier file would have to change first.
func (c *Client) rehearseFile(ctx context.Context, file *pendingFile, earlier []pendingFile) error {
	if file.action.Do == "create" {
		err := c.session(ctx, func(conn *database.Conn) error {
			return c.withTarget(ctx, conn, file.definition.Target, func(s store.Sessions) error { return checkName(ctx, s.Target, file.name, 0) })
		})
		if err != nil {
			return err
		}
	}
	if file.action.Do == "update" || slices.ContainsFunc(earlier, func(other pendingFile) bool { return file.Reads(other.File) }) {
		return nil
	}
	plan, err := c.ExplainQuery(ctx, file.definition)
	if err == nil {
		file.action.Notes = plan.Notes
	}
	return err
}

// applyOvertaking applies a file even if that takes a column from one of the outgoing summaries, which are about to
// be replaced or dropped. Such a one keeps its contents and is broken until then, or heals if the file fails.
func (c *Client) applyOvertaking(ctx context.Context, file *pendingFile, outgoing []string) error {
	return c.session(ctx, func(conn *database.Conn) error {
		var apply func() error
		apply = func() error {
			failure := c.applyFile(ctx, file)
			misfit, ok := errors.AsType[*rebuild.Misfit](failure)
			if !ok || misfit.Summary == 0 || file.definition.Target != "" {
				return failure
			}
			reader, err := store.Load(ctx, conn, misfit.Summary)
			if err != nil || !slices.Contains(outgoing, reader.Name) {
				return failure
			}
			outgoing = slices.DeleteFunc(outgoing, func(name string) bool { return name == reader.Name })
			// The lock keeps run from making the view again.
			return store.Sessions{Source: conn, Target: conn}.Locked(ctx, reader.UID, true, func() error {
				release := fmt.Sprintf("SELECT summaryctl_private.note_renames(%d); DROP VIEW IF EXISTS %s", reader.Definition, store.Definition{ID: reader.Definition}.View())
				if err := conn.Do(ctx, release); err != nil {
					return err
				}
				return apply()
			})
		}
		return apply()
	})
}

func (c *Client) applyFile(ctx context.Context, file *pendingFile) error {
	var applied []definitions.Extra
	finish := func(ctx context.Context, conn *database.Conn) (err error) {
		applied, err = applyExtras(ctx, conn, file)
		return err
	}
	if file.action.Do != "update" {
		plan, err := c.create(ctx, creation{Definition: file.definition, finish: finish})
		if err != nil {
			return err
		}
		file.action.Notes = plan.Notes
	}
	return c.each(ctx, []string{file.name.String()}, func(conn *database.Conn, summary store.Summary) error {
		if file.action.Do == "update" {
			err := c.withTarget(ctx, conn, summary.Target, func(s store.Sessions) error {
				return s.Target.Politely(ctx, nil, func() error { return finish(ctx, s.Target) })
			})
			if err != nil {
				return err
			}
		}
		return conn.Do(ctx, "UPDATE summaryctl_private.controls SET applied = $2 WHERE summary = $1", summary.ID, applied)
	})
}
