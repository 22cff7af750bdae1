package query

import (
	"cmp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// Uses is what the syntax of a statement shows that it depends on. Its names are as written.
type Uses struct {
	Tables    []string
	Calls     []Call
	Operators []string
	Types     []string // that something is cast to
	Clock     bool
	Session   string   // the first value such as current_user
	Settings  []string // in lower case; empty for one whose name is computed
	Writes    bool     // or locks rows
	// ClockWords counts the literals such as 'now'. One that is gone once the statement is resolved was read as a time.
	ClockWords int
}

// Call is a call of a function by name.
type Call struct {
	Schema, Name string
	Arguments    int
}

// SessionValue is the refusal of something that differs between sessions, and so also for --strategy recompute.
func SessionValue(name string) *Unsupported {
	return &Unsupported{
		Reason: name + " depends on the session, not on any table",
		Advice: "write the value that you mean in its place, or make it a column that readers filter on",
	}
}

// ReadUses parses one statement.
func ReadUses(sql string) (u Uses, err error) {
	tree, err := parse(plainCycleMarks(sql))
	if err != nil {
		return u, err
	}
	for table := range Tables(tree) {
		u.Tables = append(u.Tables, table.GetRangeVar().Relname)
	}
	last := func(path []*pg.Node) string { return path[len(path)-1].GetString_().GetSval() }
	Visit(tree, func(n *pg.Node) bool {
		switch node := n.Node.(type) {
		case *pg.Node_FuncCall:
			u.call(n)
		case *pg.Node_AExpr:
			u.Operators = append(u.Operators, last(node.AExpr.Name))
		case *pg.Node_TypeCast:
			u.Types, u.Clock = append(u.Types, last(node.TypeCast.TypeName.Names)), u.Clock || clockText(n) != ""
		case *pg.Node_SqlvalueFunction:
			if name := valueName(node.SqlvalueFunction); clockValues[name] != "" {
				u.Clock = true
			} else {
				u.Session = cmp.Or(u.Session, strings.ToLower(name))
			}
		case *pg.Node_AConst:
			if hasClockWord.MatchString(node.AConst.GetSval().GetSval()) {
				u.ClockWords++
			}
		case *pg.Node_LockingClause, *pg.Node_InsertStmt, *pg.Node_UpdateStmt, *pg.Node_DeleteStmt, *pg.Node_MergeStmt:
			u.Writes = true
		}
		return true
	})
	return u, nil
}

func (u *Uses) call(n *pg.Node) {
	call := n.GetFuncCall()
	path, name := Names(call.Funcname), Builtin(call.Funcname)
	u.Calls = append(u.Calls, Call{Schema: strings.Join(path[:len(path)-1], "."), Name: path[len(path)-1], Arguments: len(call.Args)})
	u.Clock = u.Clock || isAge(call) || len(call.Args) == 0 && slices.Contains(clockFunctions, name)
	if name == "current_setting" {
		u.Settings = append(u.Settings, settingRead(n))
	}
}

func valueName(value *pg.SQLValueFunction) string {
	return strings.TrimSuffix(strings.TrimPrefix(value.Op.String(), "SVFOP_"), "_N")
}
