package summaries_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/fuzz"
	"github.com/summaryctl/summaryctl/summaries"
)

var (
	fuzzQueries = flag.Int("queries", 20, "how many random queries of each kind to try")
	fuzzKeys    = flag.Int("keys", 3, "how many random queries of each kind to try with a key")
	fuzzSeed    = flag.Uint64("seed", 1, "the seed of the first random schema")
)

// queriesPerDatabase keeps the system catalog from bloating, and lets a long run use every core.
const queriesPerDatabase = 100

type engine struct {
	*summaries.Client
	status *summaries.Status // as of the last wait
	plans  map[string]*summaries.Plan
}

func (e *engine) Create(ctx context.Context, name, query string) error {
	return e.CreateWithKey(ctx, name, query, "")
}

func (e *engine) PossibleKeys(ctx context.Context, query string) ([]string, error) {
	plan, err := e.ExplainQuery(ctx, summaries.Definition{Query: query})
	if err != nil {
		return nil, err
	}
	return plan.PossibleKeys, nil
}

func (e *engine) CreateWithKey(ctx context.Context, name, query, key string) error {
	e.status = nil
	plan, err := e.Client.Create(ctx, summaries.Definition{Name: name, Query: query, Key: key, Strategy: "incremental", FreshView: name + "_now"})
	if err != nil {
		return err
	}
	if e.plans[name] = plan; strings.HasPrefix(plan.Root.Name, "Run the query") {
		_, err = e.Client.Drop(ctx, summaries.DropOptions{}, name)
		return cmp.Or(err, errors.New("its plan fails, so it runs its query"))
	}
	return nil
}

func (e *engine) FreshView(name string) (view string, mayRunQuery bool) {
	return name + "_now", e.plans[name].Maintenance == "full"
}

func (e *engine) Wait(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	e.status = nil
	return e.Client.Wait(ctx)
}

func (e *engine) Rebuilds(ctx context.Context, name string) (_ int, err error) {
	if e.status == nil {
		if e.status, err = e.Status(ctx); err != nil {
			return 0, err
		}
	}
	for _, s := range e.status.Summaries {
		if s.Name == "public."+name {
			return int(s.Rebuilds), nil
		}
	}
	return 0, fmt.Errorf("status does not list %s", name)
}

func (e *engine) Drop(ctx context.Context, names ...string) error {
	_, err := e.Client.Drop(ctx, summaries.DropOptions{}, names...)
	return err
}

func TestRandomQueriesStayEqual(t *testing.T) { playRandomQueries(t, *fuzzQueries, false) }

func TestRandomKeysAreHeldAndHealed(t *testing.T) { playRandomQueries(t, *fuzzKeys, true) }

func playRandomQueries(t *testing.T, queries int, keys bool) {
	if testing.Short() {
		t.Skip("slow")
	}
	for _, constructs := range fuzz.AllConstructs {
		t.Run(constructs.String(), func(t *testing.T) {
			for done := 0; done < queries; done += queriesPerDatabase {
				seed := *fuzzSeed + uint64(done/10)
				if keys {
					seed = *fuzzSeed + uint64(done) // it draws until enough queries have a key
				}
				t.Run(fmt.Sprint(seed), func(t *testing.T) {
					t.Parallel()
					f := newFixture(t, "")
					readers := []string{f.Name + "_1", f.Name + "_second_2"}
					f.AdminExec(fmt.Sprintf("CREATE ROLE %s ROLE %s; CREATE ROLE %s ROLE %[2]s", readers[0], f.Name, readers[1]))
					if keys {
						f.favourDeltas()
						f.retryDelay = 500 * time.Millisecond // or the tries of held keys would take half of the time
					} else {
						f.poll = 0 // so that a transaction commits while the one before is being applied
					}
					f.run()
					f.must(fuzz.Run(t.Context(), fuzz.Options{
						URL: f.URL, Readers: readers, Engine: &engine{Client: f.Client, plans: map[string]*summaries.Plan{}}, Seed: seed, Queries: min(queriesPerDatabase, queries-done),
						Constructs: constructs, Keys: keys, ShrinkFor: 20 * time.Second, Progress: func(passed int) { t.Logf("%d queries passed", passed) },
					}))
				})
			}
		})
	}
}
