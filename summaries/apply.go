package summaries

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/catalog"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/definitions"
	"github.com/summaryctl/summaryctl/internal/query"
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
	for i, file := range pending {
		if options.DryRun {
			err = c.rehearseFile(ctx, &file, pending[:i])
		} else {
			err = c.applyFile(ctx, &file)
		}
		if err != nil {
			return actions, fmt.Errorf("%s: %w", file.Path, err)
		}
		actions = append(actions, file.action)
	}
	if !options.Prune || len(unlisted) == 0 {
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
	err = c.each(ctx, nil, func(_ *database.Conn, s catalog.Summary) error {
		if paths[tableName{s.Schema, s.Table}] == "" {
			unlisted = slices.Insert(unlisted, 0, s.Name)
		}
		return nil
	})
	return pending, unlisted, err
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
	stored, err := catalog.LoadDefinition(ctx, conn, existing.Definition)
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
	case !slices.EqualFunc(p.applied, file.Extras, func(a, b definitions.Extra) bool { return a.SQL == b.SQL }):
		p.action.Do = "update"
	}
	return p, nil
}

// rehearseFile checks a file's query, unless it reads a summary that an earlier file would have to change first.
func (c *Client) rehearseFile(ctx context.Context, file *pendingFile, earlier []pendingFile) error {
	if file.action.Do == "update" || slices.ContainsFunc(earlier, func(other pendingFile) bool { return file.Reads(other.File) }) {
		return nil
	}
	plan, err := c.ExplainQuery(ctx, file.definition)
	if err == nil {
		file.action.Notes = plan.Notes
	}
	return err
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
	return c.each(ctx, []string{file.name.String()}, func(conn *database.Conn, summary catalog.Summary) error {
		if file.action.Do == "update" {
			err := c.withTarget(ctx, conn, summary.Target, func(s catalog.Sessions) error {
				return s.Target.Politely(ctx, nil, func() error { return finish(ctx, s.Target) })
			})
			if err != nil {
				return err
			}
		}
		return conn.Do(ctx, "UPDATE summaryctl_private.controls SET applied = $2 WHERE summary = $1", summary.ID, applied)
	})
}

// applyExtras takes back the indexes and grants that left the file and runs those that it has, inside the
// caller's transaction. It returns them, each with what undoes it.
func applyExtras(ctx context.Context, conn *database.Conn, file *pendingFile) ([]definitions.Extra, error) {
	if err := conn.Do(ctx, "SELECT set_config('search_path', $1, true)", strings.TrimSuffix(database.Quote(file.name.schema)+", "+userPath(conn), ", ")); err != nil {
		return nil, err
	}
	for _, old := range file.applied {
		if old.Undo == "" || slices.ContainsFunc(file.Extras, func(e definitions.Extra) bool { return e.SQL == old.SQL }) {
			continue
		}
		// The role or the column that it names may be gone, and the grant with it.
		if err := conn.Each(ctx, "SAVEPOINT undo", old.Undo); database.HasCode(err, "42704", "42703") {
			err = conn.Do(ctx, "ROLLBACK TO undo")
			if err != nil {
				return nil, err
			}
		} else if err != nil {
			return nil, err
		}
	}
	indexes := func() ([]string, error) {
		return database.Values[string](ctx, conn, `SELECT pg_catalog.format('DROP INDEX IF EXISTS %I.%I', $1::text, c.relname) FROM pg_catalog.pg_index i
			JOIN pg_catalog.pg_class c ON c.oid = i.indexrelid WHERE i.indrelid = pg_catalog.to_regclass($2)`, file.name.schema, file.name.String())
	}
	applied := slices.Clone(file.Extras)
	for i, extra := range applied {
		before, err := indexes()
		if err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(file.applied, func(old definitions.Extra) bool { return old.SQL == extra.SQL }); at >= 0 && slices.Contains(before, file.applied[at].Undo) {
			applied[i] = file.applied[at]
			continue
		}
		if err := conn.Do(ctx, extra.SQL); err != nil {
			return nil, fmt.Errorf("%s: %w", extra.SQL, err)
		}
		after, err := indexes()
		if err != nil {
			return nil, err
		}
		if made := slices.DeleteFunc(after, func(index string) bool { return slices.Contains(before, index) }); extra.Index && len(made) == 1 {
			applied[i].Undo = made[0]
		}
	}
	return applied, nil
}
