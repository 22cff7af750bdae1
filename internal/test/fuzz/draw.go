package fuzz

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

const tooManyRows = 2000

// draw returns a seed's scenario. It generates twice as many queries as it needs and tries them before the first
// write and after the last. The rare one that outgrows its estimate is dropped. One that selects nothing tests
// little, so only every fifth keeps its place.
func (p player) draw(ctx context.Context, seed uint64, constructs Constructs) (_ scenario, err error) {
	s := generate(seed, constructs, 2*queriesPerScenario)
	tx, err := p.conn.Begin(ctx)
	if err != nil {
		return s, err
	}
	defer func() { err = errors.Join(err, tx.Rollback(ctx)) }()
	before, err := p.sizesAfter(ctx, s.setupScript(), s.summaries)
	if err != nil {
		return s, err
	}
	after, err := p.sizesAfter(ctx, script(slices.Concat(s.transactions...)), s.summaries)
	if err != nil {
		return s, err
	}

	var preferred, empty []definition
	for i, candidate := range s.summaries {
		switch rows := max(before[i], after[i]); {
		case rows >= tooManyRows:
		case rows > 0 || i%5 == 0:
			preferred = append(preferred, candidate)
		default:
			empty = append(empty, candidate)
		}
	}
	s.summaries = slices.Concat(preferred, empty)
	s.summaries = s.summaries[:min(len(s.summaries), queriesPerScenario)]
	for i := range s.summaries {
		s.summaries[i].name = fmt.Sprintf("s%d", i)
	}
	return s, nil
}

// sizesAfter runs a script and then counts each query's rows, up to tooManyRows.
func (p player) sizesAfter(ctx context.Context, script string, queries []definition) ([]int, error) {
	if _, err := p.conn.Exec(ctx, script); err != nil {
		return nil, fmt.Errorf("write: %w\n%s", err, script)
	}
	sizes := make([]int, len(queries))
	for i, query := range queries {
		result, err := p.answer(ctx, definition{body: fmt.Sprintf("SELECT FROM (%s) q LIMIT %d", query.body, tooManyRows)})
		if err != nil {
			return nil, err
		}
		sizes[i] = len(result.Rows)
	}
	return sizes, nil
}
