package definitions

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/query"
)

// Extra is an index, a policy, a grant, a comment or a switch of row security that comes with a definition.
type Extra struct {
	SQL   string
	Undo  string // the statement to run when it is removed from the file
	Index bool
	// IndexName is empty if PostgreSQL is to choose one.
	IndexName string `json:"-"`
	// Policy says that it cannot be run again unless Undo comes first.
	Policy bool `json:"-"`
	// Security is set for a policy and for a switch of row security, which run before the rest.
	Security bool `json:"-"`
}

// Same reports whether two statements mean the same.
func (e Extra) Same(other Extra) bool { return e.SQL == other.SQL }

// rowSecurity maps each ALTER TABLE that a file may contain to its reverse.
var rowSecurity = map[pg.AlterTableType]pg.AlterTableType{
	pg.AlterTableType_AT_EnableRowSecurity: pg.AlterTableType_AT_DisableRowSecurity,
	pg.AlterTableType_AT_ForceRowSecurity:  pg.AlterTableType_AT_NoForceRowSecurity,
}

func (f *File) addExtra(s query.Statement) error {
	var extra Extra
	var about string
	var undo *pg.Node
	onFreshView := false
	switch n := s.Syntax.Node.(type) {
	case *pg.Node_IndexStmt:
		about, extra.Index, extra.IndexName = n.IndexStmt.Relation.Relname, true, n.IndexStmt.Idxname
		n.IndexStmt.Concurrent, n.IndexStmt.IfNotExists = false, false
	case *pg.Node_GrantStmt:
		about, undo, onFreshView = f.grantSubject(n.GrantStmt), revokeOf(n.GrantStmt), true
	case *pg.Node_CommentStmt:
		about, onFreshView = f.commentSubject(n.CommentStmt), true
		undo = &pg.Node{Node: &pg.Node_CommentStmt{CommentStmt: &pg.CommentStmt{Objtype: n.CommentStmt.Objtype, Object: n.CommentStmt.Object}}}
	case *pg.Node_CreatePolicyStmt:
		about, extra.Policy, extra.Security, undo = n.CreatePolicyStmt.Table.Relname, true, true, dropOf(n.CreatePolicyStmt)
	case *pg.Node_AlterTableStmt:
		if extra.Security, undo = true, reverseOf(n.AlterTableStmt); undo != nil {
			about = n.AlterTableStmt.Relation.Relname
		}
	case *pg.Node_RefreshMatViewStmt:
		return nil
	case *pg.Node_DropStmt:
		if n.DropStmt.RemoveType == pg.ObjectType_OBJECT_MATVIEW {
			return nil // what a migration does before it defines the view again
		}
	}
	if about != f.table && (!onFreshView || !f.isFreshView(about)) {
		return fmt.Errorf("only CREATE INDEX, GRANT, REVOKE and COMMENT on %s, its row security and its policies may follow its definition; move this statement to a migration", f.table)
	}
	var err error
	if extra.SQL, err = query.Print(s.Syntax); err == nil && undo != nil {
		extra.Undo, err = query.Print(undo)
	}
	f.Extras = append(f.Extras, extra)
	return err
}

func (f *File) isFreshView(table string) bool {
	statements, err := query.Split("TABLE " + f.FreshView)
	return err == nil && len(statements) == 1 && slices.Contains(query.Relations(statements[0].Syntax), table)
}

// grantSubject returns the summary's table if a GRANT is about nothing but that and the fresh view.
func (f *File) grantSubject(grant *pg.GrantStmt) string {
	for _, object := range grant.Objects {
		if name := object.GetRangeVar().GetRelname(); name != f.table && !f.isFreshView(name) {
			return ""
		}
	}
	return f.table
}

// commentSubject returns the relation that a COMMENT is about, and rewrites ON MATERIALIZED VIEW to ON TABLE.
func (f *File) commentSubject(comment *pg.CommentStmt) string {
	path := comment.Object.GetList().GetItems()
	switch comment.Objtype {
	case pg.ObjectType_OBJECT_MATVIEW:
		comment.Objtype = pg.ObjectType_OBJECT_TABLE
		fallthrough
	case pg.ObjectType_OBJECT_TABLE, pg.ObjectType_OBJECT_VIEW:
		return path[len(path)-1].GetString_().GetSval()
	case pg.ObjectType_OBJECT_COLUMN:
		return path[max(len(path)-2, 0)].GetString_().GetSval()
	case pg.ObjectType_OBJECT_INDEX:
		return f.table
	default:
		return ""
	}
}

func revokeOf(grant *pg.GrantStmt) *pg.Node {
	if !grant.IsGrant {
		return nil
	}
	return &pg.Node{Node: &pg.Node_GrantStmt{GrantStmt: &pg.GrantStmt{
		Targtype: grant.Targtype, Objtype: grant.Objtype, Objects: grant.Objects, Privileges: grant.Privileges, Grantees: grant.Grantees,
	}}}
}

func dropOf(policy *pg.CreatePolicyStmt) *pg.Node {
	var path []*pg.Node
	for _, part := range []string{policy.Table.Schemaname, policy.Table.Relname, policy.PolicyName} {
		if part != "" {
			path = append(path, pg.MakeStrNode(part))
		}
	}
	return &pg.Node{Node: &pg.Node_DropStmt{DropStmt: &pg.DropStmt{
		RemoveType: pg.ObjectType_OBJECT_POLICY, MissingOk: true, Behavior: pg.DropBehavior_DROP_RESTRICT, Objects: []*pg.Node{pg.MakeListNode(path)},
	}}}
}

// reverseOf returns nil for an ALTER TABLE that does more than turn on row security.
func reverseOf(alter *pg.AlterTableStmt) *pg.Node {
	reverse := &pg.AlterTableStmt{Relation: alter.Relation, Objtype: alter.Objtype}
	for _, command := range alter.Cmds {
		opposite, ok := rowSecurity[command.GetAlterTableCmd().GetSubtype()]
		if !ok {
			return nil
		}
		reverse.Cmds = append(reverse.Cmds, &pg.Node{Node: &pg.Node_AlterTableCmd{AlterTableCmd: &pg.AlterTableCmd{Subtype: opposite, Behavior: pg.DropBehavior_DROP_RESTRICT}}})
	}
	return &pg.Node{Node: &pg.Node_AlterTableStmt{AlterTableStmt: reverse}}
}
