package summaries_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/summaryctl/summaryctl/internal/test/testenv/oracle"
	"github.com/summaryctl/summaryctl/summaries"
)

const tenantTables = `CREATE SCHEMA auth; GRANT USAGE ON SCHEMA auth TO PUBLIC;
	CREATE FUNCTION auth.uid() RETURNS uuid STABLE LANGUAGE sql AS $$ SELECT md5(NULLIF(current_setting('app.org', true), ''))::uuid $$;
	CREATE FUNCTION my_org() RETURNS int LANGUAGE plpgsql AS $$ BEGIN RETURN NULLIF(current_setting('app.org', true), ''); END $$;
	CREATE TABLE orders (id int PRIMARY KEY, org int, buyer uuid, clerk varchar(63), cents int, note varchar(20) COLLATE "C");
	CREATE TABLE items (id int PRIMARY KEY, org bigint, "order" int, n int);
	INSERT INTO orders SELECT i, NULLIF(i % 4, 0), md5((i % 3)::text)::uuid, current_database() || CASE i % 2 WHEN 0 THEN '_ann' ELSE '_bob' END, i * 10, i % 5 FROM generate_series(1, 20) i;
	INSERT INTO items SELECT i, i % 3, i % 17, i FROM generate_series(1, 40) i;
	GRANT SELECT ON orders, items TO PUBLIC;`

const tenantPolicies = `ALTER TABLE orders ENABLE ROW LEVEL SECURITY; ALTER TABLE items ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON orders USING (org = NULLIF(current_setting('app.org', true), '')::int);
	CREATE POLICY own ON items USING (org = NULLIF(current_setting('app.org', true), '')::int);`

func (f *fixture) adopt(view string, fromTable bool) *summaries.Plan {
	f.t.Helper()
	plan, err := f.Adopt(f.t.Context(), summaries.Definition{Name: view, FromTable: fromTable})
	f.must(err)
	return plan
}

// seesAsBefore compares a view with its plain twin, whose name ends in _plain, for several tenants.
func (r *freshReader) seesAsBefore(views ...string) {
	r.f.t.Helper()
	for _, org := range []string{"", "1", "2", "9"} {
		r.f.on(r.Conn, "SET app.org = '"+org+"'")
		for _, view := range views {
			if diff, err := oracle.Compare(r.f.t.Context(), r.Conn, view, "TABLE "+view+"_plain"); err != nil || diff != "" {
				r.f.t.Fatalf("%s, for %s with the org %q: %v %s", view, r.value("current_user"), org, err, diff)
			}
		}
	}
}

func (f *fixture) twins(name, options, query string) {
	f.t.Helper()
	f.Exec(fmt.Sprintf("CREATE VIEW %s %s AS %s; CREATE VIEW %[1]s_plain %[2]s AS %[3]s; GRANT SELECT ON %[1]s, %[1]s_plain TO PUBLIC", name, options, query))
}

func TestAnAdoptedTenantViewShowsEachReaderWhatItDid(t *testing.T) {
	t.Parallel()
	const invoker = "WITH (security_invoker)"
	for name, test := range map[string]struct {
		setup string
		views [][2]string
	}{
		"in its text": {"CREATE VIEW mine AS SELECT * FROM orders WHERE org = my_org()", [][2]string{
			{"", "SELECT note, count(*), avg(cents) FROM orders WHERE org = my_org() GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3"},
			{"", "SELECT count(*) AS n, sum(cents), string_agg(note, '' ORDER BY id) FROM orders WHERE buyer = (SELECT auth.uid())"},
			{"", "SELECT note, max(cents) FROM orders WHERE current_setting('app.org') = org::text GROUP BY 1"},
			{"", "SELECT DISTINCT note FROM orders WHERE clerk::name = current_user UNION ALL SELECT 'all' FROM orders WHERE id < 3 AND clerk::name = current_user"},
			{"WITH (check_option = local)", "SELECT id, note FROM orders WHERE clerk = current_user AND org = my_org()"},
			{invoker, "SELECT id, rank() OVER (ORDER BY note), (SELECT sum(n) FROM items WHERE \"order\" = m.id AND org = my_org()) FROM mine m"},
		}},
		"through policies": {tenantPolicies + "CREATE POLICY live ON items AS RESTRICTIVE USING (n > 3)", [][2]string{
			{invoker, `SELECT o.id, o.note, sum(n) FROM orders o LEFT JOIN items i ON i."order" = o.id GROUP BY o.id`},
			{invoker, `SELECT count(*) FROM orders o WHERE NOT EXISTS (SELECT FROM items WHERE "order" = o.id)`},
			{invoker, `SELECT org, id, n FROM orders LEFT JOIN items USING (id, org)`},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, tenantTables+test.setup+"; GRANT SELECT ON ALL TABLES IN SCHEMA public TO PUBLIC")
			_, ann := f.role("ann", "")
			_, auditor := f.role("auditor", "BYPASSRLS")
			var views []string
			for i, view := range test.views {
				views = append(views, fmt.Sprint("v", i))
				f.twins(views[i], view[0], view[1])
				if plan := f.adopt(views[i], false); plan.Name != "public."+views[i]+"_all" || f.status(views[i]+"_all").Key == "" {
					t.Errorf("%s has the summary %s, with no key", view[1], plan.Name)
				}
			}
			compare := func() {
				t.Helper()
				ann.seesAsBefore(views...)
				auditor.seesAsBefore(views...)
				f.freshReader("SET ROLE " + f.Name).seesAsBefore(views...)
			}
			f.Exec("UPDATE orders SET org = 1, cents = 5 WHERE id < 8; DELETE FROM items WHERE id % 5 = 0")
			compare()
			ann.refused("TABLE v0_all", "permission denied")
			ann.refused("TABLE "+f.Value("SELECT min(oid::regclass::text) FROM pg_class WHERE relname ^@ 'tenant_'"), "permission denied")

			// A drop gives one view its query back, and an uninstall the others.
			_, err := f.Drop(t.Context(), summaries.DropOptions{}, "v0_all")
			f.must(err)
			f.must(f.Uninstall(t.Context()))
			compare()
			for _, view := range views {
				const described = "SELECT pg_get_viewdef(oid) || ARRAY(SELECT replace(o, '=true', '') FROM unnest(reloptions) o)::text FROM pg_class WHERE relname = $1"
				f.expect("SELECT "+strconv.FormatBool(f.Value(described, view) == f.Value(described, view+"_plain")), "t")
			}
		})
	}
}

// ownedView has a view v of a role from which the policies hide rows, and a reader with the org 1.
func ownedView(t *testing.T, fromTable bool) (f *fixture, owner string, ann *freshReader) {
	f = newFixture(t, tenantTables+tenantPolicies+"REVOKE ALL ON orders FROM PUBLIC")
	owner, _ = f.role("api", "ROLE "+f.Name)
	_, ann = f.role("ann", "")
	f.twins("v", "", "SELECT id AS k, sum(note::int) AS total FROM orders WHERE id < 10 GROUP BY 1")
	f.AdminExec(fmt.Sprintf("GRANT SELECT ON orders TO %s; ALTER VIEW v OWNER TO %[1]s; ALTER VIEW v_plain OWNER TO %[1]s", owner))
	f.adopt("v", fromTable)
	f.on(ann.Conn, "SET app.org = 1")
	return f, owner, ann
}

func TestATenantViewFailsUntilItIsAdoptedAgain(t *testing.T) {
	t.Parallel()
	f, owner, ann := ownedView(t, true)
	f.Exec("CREATE POLICY staff ON orders TO pg_monitor USING (true); CREATE POLICY adding ON orders FOR INSERT WITH CHECK (false); ALTER TABLE orders RENAME note TO remark")
	ann.sees("v", "1 5 9")
	for _, change := range []string{"CREATE POLICY small ON orders AS RESTRICTIVE USING (cents < 60)", "ALTER POLICY own ON orders USING (buyer = auth.uid())"} {
		f.Exec(change)
		ann.refused("SELECT count(*) FROM v", "have changed since the view public.v was adopted")
		f.adopt("v", true)
		ann.seesAsBefore("v")
	}
	f.Exec("REVOKE SELECT ON orders FROM " + owner)
	ann.refused("TABLE v", "have changed")
	if _, err := f.Adopt(t.Context(), summaries.Definition{Name: "v"}); !errors.Is(err, summaries.ErrRefused) || !strings.Contains(err.Error(), "may not select") {
		t.Errorf("adopting it again gives %v", err)
	}
	if _, err := f.Create(t.Context(), summaries.Definition{Name: "v_all", Query: "SELECT 1", Replace: true}); !errors.Is(err, summaries.ErrRefused) {
		t.Errorf("a replace of its summary gives %v", err)
	}
	f.Exec("GRANT SELECT ON orders TO " + owner)
	f.on(ann.Conn, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	f.Exec("ALTER POLICY own ON orders USING (false)")
	ann.refused("TABLE v", "have changed")
}

func TestAViewThatRunsAsItsReaderKeepsToEachRolesPoliciesAndGrants(t *testing.T) {
	t.Parallel()
	f := newFixture(t, tenantTables+"ALTER TABLE orders ENABLE ROW LEVEL SECURITY")
	members, ann := f.role("ann", "")
	staff, bob := f.role("bob", "")
	_, stranger := f.role("stranger", "")
	f.Exec(fmt.Sprintf("CREATE POLICY own ON orders TO %s USING (org = current_setting('app.org')::int); CREATE POLICY every ON orders TO %s USING (true)", members, staff))
	f.twins("v", "WITH (security_invoker)", "SELECT count(*) AS k FROM orders")
	f.adopt("v", true)
	bob.sees("v", "20")
	stranger.sees("v", "0")
	f.on(ann.Conn, "SET app.org = 1")
	f.Exec("DELETE FROM orders WHERE id = 1")
	ann.sees("v", "5") // from the table, which no run has brought forward
	f.Exec("REVOKE SELECT ON orders FROM PUBLIC")
	ann.refused("TABLE v", "permission denied for table orders")
}

func TestNothingOfAnotherTenantReachesAReader(t *testing.T) {
	t.Parallel()
	f, _, ann := ownedView(t, false)
	f.Exec("UPDATE orders SET note = 77 WHERE org <> 1; SELECT summaryctl.refresh(); ANALYZE v_all; UPDATE orders SET note = 78 WHERE org <> 1")
	f.on(ann.Conn, `CREATE FUNCTION pg_temp.less(bigint, bigint) RETURNS bool LANGUAGE plpgsql IMMUTABLE STRICT COST 0.001 AS $$
			BEGIN ASSERT $1 < 70, 'saw ' || $1; RETURN $1 < $2; END $$;
		CREATE OPERATOR pg_temp.<<< (FUNCTION = pg_temp.less, LEFTARG = bigint, RIGHTARG = bigint, RESTRICT = scalarltsel)`)
	ann.sees("v WHERE total OPERATOR(pg_temp.<<<) 99", "1 5 9")

	// Another tenant's bad row is neither an error nor a notice, and one prepared statement serves each tenant.
	f.Exec("UPDATE orders SET note = 'secret' WHERE id = 2")
	ann.sees("v", "1 5 9")
	f.on(ann.Conn, "SET app.org = 3")
	ann.sees("v", "3 7")
	if strings.Contains(ann.said, "secret") {
		t.Errorf("the reader was told: %s", ann.said)
	}

	_, analyst := f.role("analyst", "IN ROLE pg_read_all_data")
	relations := analyst.value(`SELECT string_agg(oid::regclass::text, ' ') FROM pg_class
		WHERE relnamespace::regnamespace::text ^@ 'summaryctl' AND relkind IN ('r', 'v') AND relname ~ '^(outbox|state|summary|token|tenant|original)'`)
	for _, relation := range append(strings.Fields(relations), "v_all") {
		if analyst.value("SELECT count(*) FROM "+relation) != "0" {
			t.Errorf("%s shows the analyst rows", relation)
		}
	}
}

func TestAnyOtherDependenceOnTheReaderIsRefusedByName(t *testing.T) {
	t.Parallel()
	f := newFixture(t, tenantTables+`CREATE FUNCTION items_of(int) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT count(*) FROM items WHERE "order" = $1'`)
	for query, mention := range map[string]string{
		"SELECT id FROM orders WHERE org = my_org() OR current_user = 'admin'":                    "my_org()",
		"SELECT id FROM orders WHERE org = my_org() AND pg_has_role('pg_monitor', 'USAGE')":       "pg_has_role",
		"SELECT id FROM orders WHERE id IN (SELECT \"order\" FROM items WHERE org = my_org())":    "my_org()",
		"SELECT sum(cents * current_setting('app.rate')::int) FROM orders WHERE org = my_org()":   "app.rate",
		"SELECT id, items_of(id) FROM orders WHERE org = my_org()":                                "reads public.items",
		"SELECT id FROM orders WHERE org = my_org() AND note = current_schema AND random() < 0.5": "current_schema",
	} {
		f.Exec("DROP VIEW IF EXISTS v; CREATE VIEW v AS " + query)
		if _, err := f.Adopt(t.Context(), summaries.Definition{Name: "v"}); !errors.Is(err, summaries.ErrRefused) || !strings.Contains(err.Error(), mention) {
			t.Errorf("adopting %s gives %v; want %q", query, err, mention)
		}
	}
	f.expect("SELECT count(*) FROM pg_namespace WHERE nspname ^@ 'summaryctl'", "0")
}

func TestATenantViewOverASummaryFollowsItsReplace(t *testing.T) {
	t.Parallel()
	f := newFixture(t, tenantTables)
	const byNote = "SELECT org, note, sum(cents) AS cents%s FROM orders GROUP BY 1, 2"
	f.create("by_note", fmt.Sprintf(byNote, ""))
	f.Exec("ALTER TABLE by_note ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON by_note USING (org = my_org()); GRANT SELECT ON by_note TO PUBLIC")
	f.twins("v", "WITH (security_invoker)", "SELECT max(cents) FROM by_note")
	f.adopt("v", false)
	_, ann := f.role("ann", "")
	f.run()
	_, err := f.Create(t.Context(), summaries.Definition{Name: "by_note", Query: "SELECT 0 AS first, * FROM (" + fmt.Sprintf(byNote, ", count(*)") + ") q", Replace: true})
	f.must(err)
	f.Exec("UPDATE orders SET cents = 999 WHERE id = 1")
	f.must(f.Rebuild(t.Context(), "v"))
	f.wait()
	ann.seesAsBefore("v")
}
