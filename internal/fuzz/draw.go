package fuzz

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// draw returns a seed's scenario. Many random queries select nothing, which tests little, so it generates
// twice as many as it needs and prefers those that have rows at the start, though not too many.
// Every fifth is taken even if it is empty.
func (p player) draw(ctx context.Context, seed uint64, constructs Constructs) (_ scenario, err error) {
	const tooManyRows = 1000
	s := generate(seed, constructs, 2*queriesPerScenario)
	tx, err := p.conn.Begin(ctx)
	if err != nil {
		return s, err
	}
	defer func() { err = errors.Join(err, tx.Rollback(ctx)) }()
	if _, err := tx.Exec(ctx, s.setupScript()); err != nil {
		return s, fmt.Errorf("set up: %w\n%s", err, s.setupScript())
	}

	var preferred, others []definition
	for i, candidate := range s.summaries {
		if len(preferred) == queriesPerScenario {
			break
		}
		result, err := p.answer(ctx, candidate)
		if err != nil {
			return s, err
		}
		if rows := len(result.Rows); rows < tooManyRows && (rows > 0 || i%5 == 0) {
			preferred = append(preferred, candidate)
		} else {
			others = append(others, candidate)
		}
	}
	s.summaries = slices.Concat(preferred, others)[:queriesPerScenario]
	for i := range s.summaries {
		s.summaries[i].name = fmt.Sprintf("s%d", i)
	}
	return s, nil
}
