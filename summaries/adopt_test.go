package summaries_test

import (
	"strings"
	"testing"

	"github.com/summaryctl/summaryctl/summaries"
)

func TestAdoptRefusesWhatDependsOnARoleAndItsDryRunAgrees(t *testing.T) {
	t.Parallel()
	f := newFixture(t, labelledSetup+`CREATE TABLE forced (k int); ALTER TABLE forced ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
		CREATE TABLE secured (k int); ALTER TABLE secured ENABLE ROW LEVEL SECURITY;
		CREATE FUNCTION secured_rows() RETURNS bigint STABLE LANGUAGE sql AS 'SELECT count(*) FROM secured';
		CREATE FUNCTION tenant() RETURNS text STABLE LANGUAGE sql AS $$ SELECT current_setting('app.tenant', true) $$;
		CREATE VIEW as_reader WITH (security_invoker) AS TABLE secured;
		CREATE VIEW over_forced AS TABLE forced; CREATE MATERIALIZED VIEW kept_forced AS TABLE over_forced;
		CREATE VIEW over_invoker AS TABLE as_reader; CREATE VIEW through_function AS SELECT secured_rows();
		CREATE VIEW by_setting AS SELECT k FROM t WHERE v > tenant(); CREATE VIEW by_user AS SELECT k, current_user FROM t WHERE v = current_user;
		CREATE MATERIALIZED VIEW stored AS SELECT k FROM t; CREATE TABLE archive (old stored);
		CREATE VIEW as_owner AS TABLE secured; CREATE MATERIALIZED VIEW kept_as_owner AS SELECT secured_rows();
		SET search_path = public, ext; CREATE VIEW off_the_path AS SELECT k FROM t WHERE label IS DISTINCT FROM 'hidden'`)
	// Now summaryctl could read all rows, which the owner of the views cannot.
	f.AdminExec("CREATE ROLE " + f.Name + "_own LOGIN BYPASSRLS IN ROLE " + f.Name)
	client, err := summaries.Open(summaries.Config{DatabaseURL: f.Cluster.URL(f.Name+"_own", f.Name)})
	f.must(err)
	defer client.Close()
	_, err = client.Create(t.Context(), summaries.Definition{Name: "first", Query: "SELECT count(*) FROM t"})
	f.must(err)
	for view, mention := range map[string]string{
		"over_forced": "table public.forced", "kept_forced": "table public.forced", "as_reader": "table public.secured",
		"over_invoker": "table public.secured", "through_function": "table public.secured", "by_setting": "current_setting", "by_user": "current_user",
		"stored": "table public.archive depends", "off_the_path": "schema ext", "as_owner": "", "kept_as_owner": "",
	} {
		for _, strategy := range []string{"recompute", "incremental"} {
			found, err := client.Candidates(t.Context(), summaries.Definition{Name: view, Strategy: strategy})
			f.must(err)
			if refusal := found[0].Refusal; !strings.Contains(refusal, mention) || (refusal == "") != (mention == "") {
				t.Errorf("the dry run of %s, %s, says %q; want %q", view, strategy, refusal, mention)
			}
		}
		if _, err := client.Adopt(t.Context(), summaries.Definition{Name: view}); (err == nil) != (mention == "") || err != nil && !strings.Contains(err.Error(), mention) {
			t.Errorf("adopting %s gives %v; want %q", view, err, mention)
		}
	}
}

func TestAdoptAndReplaceKeepTheFunctionsThatUseARowType(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE books (shelf int); CREATE MATERIALIZED VIEW shelves AS SELECT shelf, count(*) AS n FROM books GROUP BY 1;
		CREATE FUNCTION find(w int) RETURNS SETOF shelves STABLE SECURITY DEFINER LANGUAGE sql AS 'SELECT * FROM shelves WHERE shelf = w';
		CREATE FUNCTION doubled(s shelves) RETURNS bigint RETURN s.n * 2;
		CREATE FUNCTION how_many(s shelves[]) RETURNS int RETURN cardinality(s);
		CREATE VIEW fourth AS SELECT doubled(s) FROM find(4) s;
		REVOKE ALL ON FUNCTION find FROM PUBLIC; GRANT EXECUTE ON FUNCTION find TO pg_monitor; COMMENT ON FUNCTION find IS 'searches'`)
	const described = `SELECT string_agg(concat_ws(' ', proname, prosecdef, has_function_privilege('public', oid, 'EXECUTE'),
		has_function_privilege('pg_monitor', oid, 'EXECUTE'), obj_description(oid)), '; ' ORDER BY proname) FROM pg_proc WHERE pronamespace = 'public'::regnamespace AND proname <> 'latest'`
	before := f.Value(described)
	_, err := f.Adopt(t.Context(), summaries.Definition{Name: "shelves", FreshView: "shelves_now"})
	f.must(err)
	f.Exec("CREATE FUNCTION latest() RETURNS SETOF shelves_now STABLE LANGUAGE sql AS 'TABLE shelves_now'; INSERT INTO books VALUES (4)")
	_, err = f.Create(t.Context(), summaries.Definition{Name: "shelves", Query: "SELECT shelf, count(*)::int AS n, 1 AS more FROM books GROUP BY 1", Replace: true})
	f.must(err)
	if after, got := f.Value(described), f.Value("SELECT doubled + more FROM fourth, latest()"); after != before || got != "3" {
		t.Errorf("the functions give %s, and are now\n%s\nwhere they were\n%s", got, after, before)
	}
}
