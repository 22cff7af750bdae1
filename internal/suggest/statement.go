package suggest

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/compile/lift"
	"github.com/summaryctl/summaryctl/internal/compile/printed"
	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/create"
	"github.com/summaryctl/summaryctl/internal/database"
)

// statement is a SELECT, and the summary that it would have to itself.
type statement struct {
	usage
	signature inspect.Signature
	cast      map[int]bool // the parameters that it casts itself
	resolved  *pg.SelectStmt
	summary   *lift.Summary
	read      *lift.Read
	plan      *create.Plan
	size      size
	notes     []string
}

const askForStatement = "; pg_stat_statements hides constants too, so if any parameter is one, give the statement with its constants to --query"

// examine lifts a statement's parameters, or says why no summary is worth it.
func (a *adviser) examine(ctx context.Context, s *statement) error {
	if a.workload != nil && s.Seconds/float64(s.Calls) < 2*readSeconds {
		return fmt.Errorf("it takes %.2f ms, and a read of a summary would be little quicker", 1000*s.Seconds/float64(s.Calls))
	}
	text, err := query.Select(withoutPrepare(s.Query))
	if err != nil {
		return err
	}
	err = a.try(ctx, func() (err error) {
		a.resolve(s, text)
		if !query.ReadsTables(s.resolved) {
			return errors.New("it reads no table")
		} else if a.isLookup(s.resolved) {
			return errors.New("an index would do: it only looks up rows, and computes nothing from several")
		}
		s.summary = &lift.Summary{}
		s.read, err = a.serve(s, s.summary)
		return err
	})
	if _, isStuck := errors.AsType[*lift.Stuck](err); isStuck || inspect.IsRejected(err) && hasParameters(text) {
		return fmt.Errorf("its parameters cannot be lifted: %s%s", database.Reason(err), a.ask())
	} else if err != nil {
		return err
	}
	if s.plan, err = a.ExplainQuery(ctx, create.Definition{Query: s.summary.SQL()}); err != nil {
		return err
	}
	if err := a.checkRowSecurity(ctx, s); err != nil {
		return err
	}
	return a.try(ctx, func() error { return a.measure(ctx, s) })
}

// withoutPrepare returns the statement in a PREPARE, with casts to the types that it declares, and any other as it is.
func withoutPrepare(text string) string {
	statements, err := query.Split(text)
	if err != nil || len(statements) != 1 || statements[0].Syntax.GetPrepareStmt() == nil {
		return text
	}
	prepare := statements[0].Syntax.GetPrepareStmt()
	query.Visit(prepare.Query, func(n *pg.Node) bool {
		number := int(n.GetParamRef().GetNumber())
		if number > 0 && number <= len(prepare.Argtypes) {
			n.Node = &pg.Node_TypeCast{TypeCast: &pg.TypeCast{Arg: &pg.Node{Node: n.Node}, TypeName: prepare.Argtypes[number-1].GetTypeName()}}
		}
		return number == 0
	})
	if inner := prepare.Query.GetSelectStmt(); inner != nil {
		_ = algebra.Try(func() { text = query.Bracketed(inner) }) // or else it is refused as no SELECT
	}
	return text
}

func (a *adviser) ask() string {
	if a.workload == nil {
		return "; write the statement with a constant in that place, or a cast"
	}
	return askForStatement
}

func hasParameters(text string) bool {
	tokens, _ := query.Tokens(text) // it has been parsed
	return slices.ContainsFunc(tokens, func(t *pg.ScanToken) bool { return t.Token == pg.Token_PARAM })
}

// resolve has PostgreSQL say what a statement means. Printing it first turns such things as "interval $1" into SQL.
func (a *adviser) resolve(s *statement, text string) {
	written := query.ParseSelect(text)
	s.cast = map[int]bool{}
	query.Visit(written, func(n *pg.Node) bool {
		s.cast[int(n.GetTypeCast().GetArg().GetParamRef().GetNumber())] = true
		// One parameter may stand for a whole list, and PostgreSQL would make an equality of it.
		if list := n.GetAExpr().GetRexpr().GetList(); n.GetAExpr().GetKind() == pg.A_Expr_Kind_AEXPR_IN && len(list.GetItems()) == 1 && list.Items[0].GetParamRef() != nil {
			list.Items = append(list.Items, list.Items[0])
		}
		return true
	})
	text = query.Bracketed(written)
	s.signature = a.catalog.Signature(text)
	s.resolved = (&printed.Inliner{}).Read(a.catalog.Resolve(text, s.signature.Parameters))
}

// isLookup reports whether a statement only picks and joins the rows of tables.
func (a *adviser) isLookup(q *pg.SelectStmt) bool {
	for table := range query.Tables(q) {
		if a.catalog.Relation(table.GetRangeVar()).Kind == "v" {
			return false
		}
	}
	return !query.Contains(q, func(n *pg.Node) bool { return n.GetSubLink() != nil }) && !slices.ContainsFunc(query.Selects(q), func(own *pg.SelectStmt) bool {
		return a.catalog.Functions().IsGrouped(own) || len(printed.Windows(own)) > 0 || len(own.DistinctClause) > 0 || own.WithClause != nil || own.Larg != nil && (!own.All || own.Op != pg.SetOperation_SETOP_UNION)
	})
}

// serve returns a statement's read of a summary, with the statement's own parameters and columns.
func (a *adviser) serve(s *statement, summary *lift.Summary) (*lift.Read, error) {
	read, err := summary.Serve(a.catalog, s.resolved)
	if err != nil {
		return nil, err
	}
	// A parameter may hide a constant of another type than PostgreSQL infers for it, so casts are the last resort.
	var found inspect.Signature
	cast := make([]bool, len(s.signature.Parameters))
	for try := range 4 {
		err = algebra.Try(func() {
			found = a.catalog.Signature(fmt.Sprintf("WITH summaryctl_rows AS (%s) %s", summary.SQL(), read.SQL("", "summaryctl_rows")))
		})
		if try == 3 || database.IsTransient(err) || err == nil && slices.Equal(found.Parameters, s.signature.Parameters) {
			break
		}
		for i, name := range s.signature.Parameters {
			if !cast[i] && (err == nil && found.Parameters[i] != name || err != nil && (try > 0 || s.cast[i+1])) {
				read.Cast(i+1, name)
				cast[i] = true
			}
		}
	}
	if err == nil && !reflect.DeepEqual(found, s.signature) {
		err = fmt.Errorf("its rewriting would have the parameters and columns %v, where it has %v", found, s.signature)
	}
	return read, err
}

func (s *statement) sources() (tables []uint32) {
	for _, input := range s.plan.Inputs {
		tables = append(tables, input.Table.OID)
	}
	return tables
}

func (a *adviser) checkRowSecurity(ctx context.Context, s *statement) error {
	secured, err := database.Values[string](ctx, a.conn, "SELECT oid::regclass::text FROM pg_class WHERE oid = ANY ($1) AND relrowsecurity ORDER BY 1", s.sources())
	if err != nil || len(secured) == 0 {
		return err
	}
	return fmt.Errorf("%s has row security, and a summary would show every role all its rows; "+
		"make the statement a view WITH (security_invoker), and summaryctl adopt carries the policies over", secured[0])
}
