package inspect

import (
	"errors"
	"strings"
	"testing"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/optimizer"
)

// printRule returns the tree before and after the first time that a rule changes it.
func (a *answers) printRule(name string) (sections string) {
	bound, err := a.bind()
	check(a.t, err)
	rules := optimizer.Rules(bound.Out, bound.Builder)
	for i, rule := range rules {
		rules[i].Apply = func(root algebra.Node) algebra.Node {
			before := algebra.Print(root)
			root = rule.Apply(root)
			if after := algebra.Print(root); rule.Name == name && sections == "" && after != before {
				sections = "-- before --\n" + before + "-- after --\n" + after
			}
			return root
		}
	}
	_, err = optimizer.Optimize(bound.Root, bound.Out, bound.Builder, rules)
	if check(a.t, err); sections == "" {
		a.t.Errorf("the rule %s does nothing to this query", name)
	}
	return sections
}

// Each rule has at least one file rules/RULE.CASE.txtar.
func TestGoldenRules(t *testing.T) {
	seen := map[string]bool{}
	for _, rule := range optimizer.Rules(nil, nil) {
		if seen[rule.Name] {
			continue
		}
		seen[rule.Name] = true
		for _, name := range goldenNames(t, "rules/"+rule.Name+".*") {
			t.Run(name, func(t *testing.T) { checkGolden(t, name, func(a *answers) string { return a.printRule(rule.Name) }) })
		}
	}
}

// first returns the lowest operator of a kind.
func first[N algebra.Node](root algebra.Node) (found N) {
	seen := false
	algebra.Walk(root, func(n algebra.Node) {
		if match, ok := n.(N); ok && !seen {
			found, seen = match, true
		}
	})
	return found
}

func TestValidatorCatchesABrokenRule(t *testing.T) {
	for want, mistake := range map[string]func(algebra.Node){
		"lacks the used column": func(root algebra.Node) {
			join := first[*algebra.Join](root)
			join.L = algebra.Where(join.L, join.Conds) // a filter that moved below the columns that it reads
		},
		"a second time": func(root algebra.Node) {
			join := first[*algebra.Join](root)
			join.R = join.L
		},
		"for a boolean": func(root algebra.Node) {
			join := first[*algebra.Join](root)
			join.Conds = join.L.Cols()[:1].Exprs()
		},
		"lacks the result column": func(root algebra.Node) {
			top := root.(*algebra.Project)
			top.Out, top.Exprs = top.Out[1:], top.Exprs[1:]
		},
	} {
		bound, err := storedAnswers(t, "indexed_join").bind()
		check(t, err)
		broken := optimizer.Rule{Name: "broken", Apply: func(root algebra.Node) algebra.Node { mistake(root); return root }}
		_, err = optimizer.Optimize(bound.Root, bound.Out, bound.Builder, append(optimizer.Rules(bound.Out, bound.Builder), broken))
		if _, fault := errors.AsType[*algebra.Fault](err); !fault || !strings.Contains(err.Error(), "after the rule broken") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a fault that names the rule and says %q", err, want)
		}
	}
}
