package fuzz

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/test/testenv/oracle"
)

// KeyEngine is an Engine whose tables can have a key. The fresh view of a table is then also a function of one key.
type KeyEngine interface {
	FreshEngine
	// PossibleKeys names the columns by which a query divides.
	PossibleKeys(ctx context.Context, query string) ([]string, error)
	CreateWithKey(ctx context.Context, name, query, key string) error
}

const (
	misheld   symptom = "does not hold exactly the key that fails"
	heldMoved symptom = "changed the rows of a held key"
	keyRead   symptom = "gives other rows for one key than its query"
)

// keyed is a summary with a key and one more column, which divides by zero for the key in the table <name>_bad.
type keyed struct {
	name, query, key string
	// last has the table's rows at the last check.
	last string
}

func (k keyed) isBad() string {
	return fmt.Sprintf("EXISTS (SELECT FROM %s_bad WHERE bad IS NOT DISTINCT FROM q.%s)", k.name, k.key)
}

func (k keyed) trapped() string {
	return fmt.Sprintf("SELECT q.*, 1 / COALESCE((SELECT min(zero) FROM %s_bad WHERE bad IS NOT DISTINCT FROM q.%s), 1) AS trap FROM (%s) q", k.name, k.key, k.query)
}

// expected selects the rows that the query would have if none failed.
func (k keyed) expected(cond string) string {
	return fmt.Sprintf("SELECT q.*, 1 AS trap FROM (SELECT * FROM (%s) q OFFSET 0) q WHERE %s", k.query, cond)
}

// plant makes one of the present keys the bad one, or with a limit of zero none.
func (k keyed) plant(turn, limit int) string {
	return fmt.Sprintf(`DELETE FROM %[1]s_bad; INSERT INTO %[1]s_bad SELECT %[2]s, 0 FROM %[1]s ORDER BY md5(concat(%[2]s, '%[3]d')) LIMIT %[4]d`, k.name, k.key, turn, limit)
}

// playKeys is play for the summaries that can have a key, whose number it returns.
func (p player) playKeys(ctx context.Context, s scenario, created *[]definition) (int, error) {
	engine := p.engine.(KeyEngine)
	var all []*keyed
	for _, d := range s.summaries {
		k, err := p.createKeyed(ctx, engine, d)
		if err != nil {
			return 0, err
		} else if k != nil {
			d.summarized = true
			all, *created = append(all, k), append(*created, d)
		}
	}
	// Each of three turns has a third of the writes. A key goes bad; it stays so, or another takes its place; it heals.
	const turns = 3
	for played := range turns {
		statements := slices.Concat(s.transactions[played*len(s.transactions)/turns : (played+1)*len(s.transactions)/turns]...)
		var plants []string
		for i, k := range all {
			if played != 1 || i%2 == 0 {
				plants = append(plants, k.plant(played, min(turns-1-played, 1)))
			}
		}
		if err := p.writeAndReadKeys(ctx, all, script(statements), plants, played); err != nil {
			return 0, err
		}
		for _, k := range all {
			if err := p.checkKeys(ctx, k, played); err != nil {
				return 0, err
			}
		}
	}
	s.summaries, s.dropsIndexes = (*created)[len(s.views):], false
	return len(all), p.checkRebuilds(ctx, s)
}

func (p player) createKeyed(ctx context.Context, engine KeyEngine, d definition) (*keyed, error) {
	if _, err := p.answer(ctx, d); err != nil {
		return nil, err
	}
	k := &keyed{name: d.name, query: render(d.body)}
	columns, err := engine.PossibleKeys(ctx, k.query)
	if err != nil {
		return nil, &fault{refused, d.name, 0, err.Error()}
	} else if len(columns) == 0 {
		return nil, nil
	}
	k.key = pgx.Identifier{columns[int(crc32.ChecksumIEEE([]byte(k.query)))%len(columns)]}.Sanitize()
	_, err = p.conn.Exec(ctx, fmt.Sprintf("DROP TABLE IF EXISTS %s_bad; CREATE TABLE public.%[1]s_bad AS SELECT %s AS bad, 0 AS zero FROM (%s) q LIMIT 0", k.name, k.key, k.query))
	if err != nil {
		return nil, err
	}
	if err := engine.CreateWithKey(ctx, k.name, k.trapped(), k.key); err != nil {
		return nil, &fault{refused, d.name, 0, fmt.Sprintf("with the key %s: %v", k.key, err)}
	}
	return k, p.checkHeldRows(ctx, k, false, 0)
}

// writeAndReadKeys reads some keys before it commits. SERIALIZABLE has the function answer in another way.
func (p player) writeAndReadKeys(ctx context.Context, all []*keyed, writes string, plants []string, played int) error {
	options := pgx.TxOptions{}
	if played == 2 {
		options.IsoLevel = pgx.Serializable
	}
	return pgx.BeginTxFunc(ctx, p.conn, options, func(tx pgx.Tx) error {
		for _, sql := range append(plants, writes) {
			if _, err := tx.Exec(ctx, sql); err != nil {
				return fmt.Errorf("write: %w\n%s", err, sql)
			}
		}
		for _, k := range all {
			// The table has the keys that have just gone, and the query those that have just come.
			values, err := oracle.Read(ctx, p.conn, fmt.Sprintf(`SELECT quote_nullable(%[1]s), %[2]s AND max(trap) = 1 FROM (SELECT %[1]s, 0 AS trap FROM %[3]s
				UNION ALL SELECT %[1]s, 1 FROM (%[4]s) q) q GROUP BY %[1]s ORDER BY md5(concat(%[1]s, '%[5]d')) LIMIT 2`, k.key, k.isBad(), k.name, k.query, played))
			if err != nil {
				return err
			}
			for _, value := range values.Rows {
				if err := p.readKey(ctx, tx, k, *value[0], *value[1] == "t", played); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (p player) readKey(ctx context.Context, tx pgx.Tx, k *keyed, literal string, bad bool, played int) error {
	want, err := oracle.Read(ctx, p.conn, k.expected(fmt.Sprintf("q.%s IS NOT DISTINCT FROM %s", k.key, literal)))
	if err != nil {
		return err
	}
	view, _ := p.engine.(KeyEngine).FreshView(k.name)
	var got oracle.Result
	err = pgx.BeginFunc(ctx, tx, func(pgx.Tx) (err error) {
		got, err = oracle.Read(ctx, p.conn, fmt.Sprintf("SELECT * FROM %s(%s)", view, literal))
		return err
	})
	switch {
	case bad && database.HasCode(err, pgerrcode.DivisionByZero):
		return nil
	case bad && err == nil:
		err = errors.New("it did not fail")
	case err == nil && oracle.Diff(got, want) != "":
		err = errors.New(oracle.Diff(got, want))
	case err == nil:
		return nil
	}
	return &fault{keyRead, k.name, played, fmt.Sprintf("%s = %s: %v", k.key, literal, err)}
}

func (p player) checkKeys(ctx context.Context, k *keyed, played int) error {
	var fails bool
	if err := p.conn.QueryRow(ctx, "SELECT EXISTS ("+k.expected(k.isBad())+")", pgx.QueryExecModeExec).Scan(&fails); err != nil {
		return err
	}
	cond := "true"
	if fails {
		cond = "NOT " + k.isBad()
	}
	want, err := oracle.Read(ctx, p.conn, k.expected(cond))
	if err != nil {
		return err
	}
	// A key heals a moment after the batch that corrects it.
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		if err := p.waitForOthers(ctx, k.name); err != nil {
			return &fault{stuck, k.name, played, err.Error()}
		}
		var right bool
		err = p.conn.QueryRow(ctx, fmt.Sprintf(`SELECT count(*) = $1 AND count(*) FILTER (WHERE EXISTS (SELECT FROM %s_bad
			WHERE bad IS NOT DISTINCT FROM (jsonb_populate_record(NULL::%[1]s_bad, jsonb_build_object('bad', key))).bad OR pg_typeof(bad) = 'jsonb'::regtype)) = $1
			FROM summaryctl.exceptions WHERE summary = 'public.%[1]s' AND held`, k.name), pgx.QueryExecModeExec, map[bool]int{true: 1}[fails]).Scan(&right)
		if err != nil {
			return err
		} else if right {
			break
		} else if time.Now().After(deadline) {
			return &fault{misheld, k.name, played, "with the key " + k.key}
		}
	}
	got, err := oracle.Read(ctx, p.conn, fmt.Sprintf("SELECT * FROM %s q WHERE %s", k.name, cond))
	if err != nil {
		return &fault{broke, k.name, played, err.Error()}
	} else if diff := oracle.Diff(got, want); diff != "" {
		return &fault{differs, k.name, played, fmt.Sprintf("with the key %s: %s", k.key, diff)}
	}
	return p.checkHeldRows(ctx, k, fails, played)
}

// checkHeldRows compares a held key's rows with those that it had at the last check.
func (p player) checkHeldRows(ctx context.Context, k *keyed, fails bool, played int) error {
	var same bool
	rows := func(from string) string {
		return fmt.Sprintf("ARRAY(SELECT ROW(q.*)::text FROM %s q WHERE %s ORDER BY 1)", from, k.isBad())
	}
	err := p.conn.QueryRow(ctx, fmt.Sprintf("SELECT %s = %s, ARRAY(SELECT ROW(q.*)::%s FROM %[3]s q)::text", rows(k.name), rows("unnest(NULLIF($1, '')::"+k.name+"[])"), k.name),
		pgx.QueryExecModeExec, k.last).Scan(&same, &k.last)
	if err == nil && fails && !same {
		return &fault{heldMoved, k.name, played, "with the key " + k.key}
	}
	return err
}

// waitForOthers waits for a table apart from its held keys. No public call does that without naming a key that is not held.
func (p player) waitForOthers(ctx context.Context, name string) error {
	var holdups *string
	err := p.conn.QueryRow(ctx, `SELECT holdups FROM summaryctl_private.continue_wait(
		summaryctl_private.begin_wait(ARRAY[$1], '{public}', NULL) || '{"keys": {}}', '50 s')`, name).Scan(&holdups)
	if holdups != nil {
		return errors.New(*holdups)
	}
	return err
}
