package algebra

import (
	"fmt"
	"slices"
	"strings"
)

// Print returns a tree as text, an operator to a line, for people and for the tests of rules.
func Print(root Node) string {
	var out strings.Builder
	shared := SharedUnder(root)
	var print func(n Node, indent string)
	print = func(n Node, indent string) {
		line := operatorName(n) + " " + details(n)
		if ref, ok := n.(*Ref); ok {
			line += fmt.Sprintf(" from #%d", slices.Index(shared, ref.Shared)+1)
		}
		out.WriteString(indent + strings.Join(strings.Fields(strings.ReplaceAll(line, "pg_catalog.", "")), " ") + "\n")
		inputs, _ := n.Parts()
		for _, in := range inputs {
			print(*in, indent+"  ")
		}
	}
	print(root, "")
	for i, subtree := range shared {
		fmt.Fprintf(&out, "Shared #%d\n", i+1)
		print(subtree.Root, "  ")
	}
	return out.String()
}

func operatorName(n Node) string { return strings.TrimPrefix(fmt.Sprintf("%T", n), "*algebra.") }

// clause prints a list after a word, or nothing if it is empty.
func clause[S ~[]T, T any](word string, items S, print func(int, T) string) string {
	if len(items) == 0 {
		return ""
	}
	printed := make([]string, len(items))
	for i, item := range items {
		printed[i] = print(i, item)
	}
	return " " + word + " " + strings.Join(printed, ", ")
}

func colsClause(word string, cols Cols) string {
	return clause(word, cols, func(_ int, col *Col) string { return col.Name })
}

func exprsClause(word string, exprs []*Expr) string {
	return clause(word, exprs, func(_ int, e *Expr) string { return e.String() })
}

func assignments(cols Cols, exprs []*Expr) string {
	return clause("", cols, func(i int, col *Col) string {
		if exprs[i].Col == col {
			return col.Name
		}
		return col.Name + " := " + exprs[i].String()
	})
}

func details(n Node) string {
	switch n := n.(type) {
	case *Scan:
		return n.Table.Name + clause("", n.Out, func(_ int, col *Col) string { return col.Name + " := " + col.Label })
	case *Clock:
		return n.Out.Name
	case *Rows:
		return colsClause("", n.Out) + " := " + n.Select.String()
	case *Filter:
		return exprsClause("", n.Conds)
	case *Project:
		return assignments(n.Out, n.Exprs)
	case *Repeat:
		return n.Times.String()
	case *Union:
		return colsClause("", n.Out) + clause("from", n.From, func(_ int, from Cols) string { return "(" + strings.TrimSpace(colsClause("", from)) + ")" })
	case *Ref:
		return assignments(n.Out, n.From.Exprs())
	case *Join:
		return joinDetails(n)
	case *Aggregate:
		return clause("", n.Calls, func(_ int, call Call) string {
			arg := "*"
			if call.Arg != nil {
				arg = call.Arg.Name
			}
			return fmt.Sprintf("%s := %s(%s)", call.Out.Name, call.Func, arg)
		}) + colsClause("by", n.Keys)
	case *Window:
		return assignments(n.Results(), n.Exprs()) + colsClause("by", n.Partition)
	case *OrderedAggregate:
		return assignments(n.Out, n.Calls) + colsClause("by", n.Keys)
	case *TopN:
		return fmt.Sprintf("limit %d offset %d", n.Limit, n.Offset) + colsClause("by", n.Keys) +
			clause("order", n.Order, func(_ int, key SortKey) string { return key.Col.Name + key.SQL() })
	case *Timed:
		return clause("", n.Tests, func(_ int, test Test) string { return test.Out.Name + " := " + test.Cond.String() })
	case *Opaque:
		return colsClause("", n.Out) + " := " + n.Select.String()
	case *Recursive:
		return n.Name + colsClause("", n.Out) + colsClause("seed", n.FromSeed) + colsClause("step", n.FromStep)
	case *Previous:
		return colsClause("", n.Out)
	}
	return ""
}

func joinDetails(n *Join) string {
	text := []string{"inner", "left", "full", "mark"}[n.Kind]
	if n.Kind == Mark {
		text += " " + n.Mark.Name
	}
	if n.Lateral {
		text += " lateral"
	}
	return text + exprsClause("on", n.Conds) + clause("keys", n.Keys, func(_ int, key JoinKey) string { return key.L.String() + " ~ " + key.R.String() }) +
		clause("ranges", n.Ranges, func(_ int, r JoinRange) string { return r.Low.String() + " <= " + r.High.String() })
}
