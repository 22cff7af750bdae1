// Package tenant divides a view whose rows depend on its reader into one summary for all readers, and a read of it.
package tenant

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/lift"
	"github.com/summaryctl/summaryctl/internal/compile/printed"
	"github.com/summaryctl/summaryctl/internal/compile/query"
)

// Everybody stands for a role that only has the policies for PUBLIC.
const Everybody = "public"

// ErrSameForAll says that a view uses no value of the session.
var ErrSameForAll = errors.New("the view uses no value of the session")

// Access is what a role gets from a table or a view.
type Access struct {
	Granted bool
	// Restricted is set if row security applies to the role. The conditions of its policies are then as PostgreSQL prints them.
	Restricted              bool
	Permissive, Restrictive []string
	// Roles are those that any of the table's policies names.
	Roles []string
	// Text is the SELECT of a view.
	Text             string
	Digest, Portable string
}

// Catalog also knows about policies.
type Catalog interface {
	printed.Catalog
	Access(relation uint32, role string) Access
}

// Source is a table or a view whose policies, grants and query have to stay as they are.
type Source struct {
	Relation uint32 `json:"relation"`
	// Via is the view as whose owner it is read, or zero if it is read as the reader.
	Via      uint32 `json:"via"`
	Digest   string `json:"digest"`
	Portable string `json:"portable"`
}

// Division is a view as a summary and a read.
type Division struct {
	Summary *lift.Summary
	Read    *lift.Read
	Sources []Source
	// Usual is the role for whose policies it holds, where the view runs as its reader.
	Usual string
}

type inliner struct {
	printed.Inliner
	catalog Catalog
	usual   string
	invoker bool // of the outermost view
	sources []Source
	roles   []string
}

// Divide divides a view. Its Text, Owner and Invoker are those that it had before any adoption.
func Divide(catalog Catalog, view *printed.Relation) (*Division, error) {
	refusal, roles := ErrSameForAll, []string{Everybody}
	for i := 0; i < len(roles); i++ {
		in := &inliner{catalog: catalog, usual: roles[i], invoker: view.Invoker}
		d, err := in.divide(view)
		if err == nil {
			return d, nil
		} else if errors.Is(refusal, ErrSameForAll) {
			refusal = err
		}
		if i == 0 {
			roles = append(roles, slices.Compact(slices.Sorted(slices.Values(in.roles)))...)
		}
	}
	return nil, refusal
}

func (in *inliner) divide(view *printed.Relation) (d *Division, err error) {
	var q *pg.SelectStmt
	var functions printed.Functions
	if err := algebra.Try(func() { q, functions = in.view(view, view.Text), in.catalog.Functions() }); err != nil {
		return nil, err
	} else if !query.Contains(q, functions.ReadsSession) {
		return nil, ErrSameForAll
	}
	d = &Division{Summary: &lift.Summary{}, Sources: in.sources, Usual: in.usual}
	if d.Read, err = d.Summary.Serve(in.catalog, q); err != nil {
		return nil, err
	}
	if err := d.Read.OnlyKeys(functions); err != nil || len(d.Read.Keys) == 0 {
		return nil, cmp.Or(err, ErrSameForAll)
	}
	return d, nil
}

func refuse(reason string) {
	algebra.Abort(&query.Unsupported{Reason: reason, Advice: "make a summary of all rows under another name, and give it a policy"})
}

// view returns a view's SELECT, with the views under it and the policies of its tables written out.
func (in *inliner) view(view *printed.Relation, text string) *pg.SelectStmt {
	q := in.Read(text)
	if !view.Invoker {
		in.expand(q, view, nil)
	} else if in.invoker {
		in.expand(q, nil, nil)
	} else {
		refuse(view.Name + " runs as its reader, under a view that runs as its owner")
	}
	return q
}

// expand writes out what a SELECT reads, as the owner of a view or else as the usual reader. It leaves one FROM item alone.
func (in *inliner) expand(q *pg.SelectStmt, via *printed.Relation, except *pg.Node) {
	tables := slices.Collect(query.Tables(q))
	for _, own := range query.Selects(q) {
		for _, item := range printed.Items(own) {
			if item.Node != except && slices.Contains(tables, item.Node) {
				in.expandItem(own, item, via)
			}
		}
	}
}

func (in *inliner) expandItem(q *pg.SelectStmt, item printed.Item, via *printed.Relation) {
	r, source, role := in.catalog.Relation(item.GetRangeVar()), Source{}, in.usual
	if via != nil {
		source.Via, role = via.OID, via.Owner
	}
	access := in.catalog.Access(r.OID, role)
	if source.Relation, source.Digest, source.Portable = r.OID, access.Digest, access.Portable; !slices.Contains(in.sources, source) {
		in.sources = append(in.sources, source)
	}
	if via == nil {
		in.roles = append(in.roles, access.Roles...)
	}
	switch schema := item.GetRangeVar().Schemaname; {
	case schema == "summaryctl" || schema == "summaryctl_private":
		refuse("it reads a fresh view, or a view that was adopted for its tenants")
	case via != nil && !access.Granted:
		refuse("role " + role + ", which owns " + via.Name + ", may not select from all of " + r.Name)
	case r.Kind == "v":
		printed.Replace(item.Node, in.view(r, access.Text), r.Columns, false)
	case access.Restricted:
		cond := in.policies(item.GetRangeVar(), access, via)
		printed.Rename(query.List(cond.WhereClause), map[string]string{printed.Alias(cond.FromClause[0]): printed.Alias(item.Node)})
		if len(item.GetRangeVar().GetAlias().GetColnames()) > 0 || !item.Filter(q, cond.WhereClause) {
			printed.Wrap(item.Node, r.Columns).WhereClause = cond.WhereClause
		}
	}
}

// policies returns a SELECT from a table whose WHERE is what its policies let a role see.
func (in *inliner) policies(table *pg.RangeVar, access Access, via *printed.Relation) *pg.SelectStmt {
	permissive := access.Permissive
	if slices.Contains(permissive, "true") {
		permissive = []string{"true"}
	}
	tests := append([]string{cmp.Or(strings.Join(slices.Compact(permissive), " OR "), "false")}, access.Restrictive...)
	q := in.Read("SELECT FROM " + query.Quote(table.Schemaname) + "." + query.Quote(table.Relname) + " WHERE (" + strings.Join(tests, ") AND (") + ")")
	in.expand(q, via, q.FromClause[0])
	return q
}
