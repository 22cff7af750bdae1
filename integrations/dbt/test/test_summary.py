"""Runs dbt on small projects, each in a database of its own. scripts/test-integrations provides the server."""

import json
import os
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import psycopg2
from dbt.cli.main import dbtRunner

PACKAGE = Path(__file__).resolve().parent.parent
SUMMARYCTL = os.environ["SUMMARYCTL"]
BY_DAY = "SELECT day, sum(amount) AS total FROM {{ source('shop', 'sales') }} GROUP BY day"
SUMS_MATCH = "SELECT 1 FROM {{ ref('overall') }} WHERE total <> (SELECT sum(amount) FROM public.sales)"


class SummaryTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        """The tests share a folder and a database's name, so that dbt parses its own macros only once."""
        cls.project = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))

    def setUp(self):
        for folder in ["models", "tests", "data"]:
            shutil.rmtree(self.project / folder, ignore_errors=True)
        database = "dbt"
        subprocess.run(["createdb", database], check=True)
        self.addCleanup(subprocess.run, ["dropdb", "--force", database], check=True)
        self.url = f"postgres:///{database}"
        self.connection = psycopg2.connect(self.url)
        self.connection.autocommit = True
        self.addCleanup(self.connection.close)
        self.sql(subprocess.check_output([SUMMARYCTL, "sql"], text=True))
        self.sql("CREATE TABLE sales (day int, amount int); INSERT INTO sales VALUES (1, 10), (1, 5), (2, 7)")

        target = {"type": "postgres", "dbname": database, "schema": "Marts", "threads": 2, "password": ""}
        target |= {"host": os.environ["PGHOST"], "port": int(os.environ["PGPORT"]), "user": os.environ["PGUSER"]}
        self.write("profiles.yml", json.dumps({"shop": {"target": "test", "outputs": {"test": target}}}))
        self.write("dbt_project.yml", "{name: shop, profile: shop, vars: {summary_timeout: 1 minute}}")
        self.write("packages.yml", f"packages: [{{local: {PACKAGE}}}]")
        self.write("models/sources.yml", "sources: [{name: shop, schema: public, tables: [{name: sales}]}]")
        if not (self.project / "dbt_packages").exists():
            self.dbt("deps")
        self.sql('SET search_path = "Marts", public')

    def start_run(self):
        command = [SUMMARYCTL, "run", "--database-url", self.url, "--data-dir", self.project / "data"]
        process = subprocess.Popen([*command, "--listen", "127.0.0.1:0", "--log-level", "error"])
        self.addCleanup(process.wait)
        self.addCleanup(process.terminate)
        while self.sql("SELECT summaryctl.running()") != [(True,)]:
            self.assertIsNone(process.poll())
            time.sleep(0.05)

    def sql(self, statement):
        with self.connection.cursor() as cursor:
            cursor.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def rows(self, relation):
        return self.sql(f"SELECT * FROM {relation} ORDER BY 1")

    def write(self, name, text):
        (self.project / name).parent.mkdir(exist_ok=True)
        (self.project / name).write_text(text)

    def model(self, name, query, materialized="summary", **config):
        self.write(f"models/{name}.sql", f"{{{{ config({ {'materialized': materialized} | config }) }}}}\n{query}")

    def dbt(self, *arguments, fails_with=None):
        folders = ["--project-dir", str(self.project), "--profiles-dir", str(self.project)]
        result = dbtRunner().invoke([*arguments, *folders, "--log-level", "none"])
        messages = str(result.exception or [node.message for node in result.result or []])
        self.assertEqual(result.success, fails_with is None, messages)
        self.assertIn(fails_with or "", messages)

    def rebuilds(self):
        return self.sql("SELECT sum(rebuilds) FROM summaryctl.status")[0][0]

    def indexes(self):
        return self.sql("""SELECT indexname, substring(indexdef FROM 'USING (.*)') FROM pg_indexes
            WHERE tablename = 'daily' AND indexname NOT LIKE 'summaryctl%' ORDER BY 2""")

    def readable(self, *relations):
        return [self.sql(f"SELECT has_table_privilege('reporting', '{name}', 'SELECT')")[0][0] for name in relations]

    def test_one_run_drops_a_column_and_a_grant(self):
        self.start_run()
        counted = "SELECT day, count(*) AS n, sum(amount) AS total FROM {{ source('shop', 'sales') }} GROUP BY day"
        self.model("daily", counted, grants={"select": ["reporting", "public"]})
        self.model("shown", "SELECT * FROM {{ ref('daily') }}", materialized="view")
        self.model("overall", "SELECT sum(n) AS n, sum(total) AS total FROM {{ ref('daily') }}")
        self.dbt("run")
        self.model("daily", BY_DAY, grants={"insert": []})
        self.model("overall", "SELECT sum(total) AS total FROM {{ ref('daily') }}")
        self.dbt("run", "--exclude", "overall", fails_with="does not fit")
        self.assertEqual(self.rows("shown"), [(1, 2, 15), (2, 1, 7)])
        self.dbt("run")
        self.assertEqual((self.rows("shown"), self.rows("overall")), ([(1, 15), (2, 7)], [(22,)]))
        self.assertEqual(self.readable("daily"), [False])

    def test_failing_model_takes_back_its_pre_hook(self):
        self.model("daily", "SELECT missing", pre_hook="DELETE FROM public.sales")
        self.dbt("run", fails_with="missing")
        self.assertEqual(self.sql("SELECT count(*) FROM sales"), [(3,)])

    def test_options_follow_the_config(self):
        self.start_run()
        options = {"fresh_view": "daily_now", "grants": {"select": ["reporting"]}, "strategy": "incremental"}
        options |= {"key": "day", "feed": True}
        self.model("daily", BY_DAY, indexes=[{"columns": ["day"], "unique": True}], **options)
        self.model("odd", r"SELECT 'it''s 5% $$ \d' AS text, random() -- note", strategy="recompute", every="1 hour")
        self.dbt("run")
        self.assertEqual(self.sql("SELECT strategy FROM summaryctl.status"), [("incremental",), ("recompute",)])
        self.assertEqual(self.sql("SELECT feed FROM summaryctl.status"), [(True,), (False,)])
        self.assertEqual(self.sql("SELECT text FROM odd"), [(r"it's 5% $$ \d",)])
        self.assertEqual(self.readable("daily", "daily_now"), [True, True])
        self.sql("INSERT INTO sales VALUES (2, 1); CREATE INDEX own ON daily (total)")
        self.assertEqual(self.rows("daily_now"), [(1, 15), (2, 8)])
        self.assertEqual(self.sql("SELECT * FROM daily_now(2)"), [(2, 8)])

        before = self.rebuilds(), self.indexes()
        self.dbt("run")
        self.assertEqual((self.rebuilds(), self.indexes()), before)
        self.assertEqual([columns for _, columns in self.indexes()], ["btree (day)", "btree (total)"])
        self.assertEqual(self.rows("daily"), [(1, 15), (2, 8)])

        options = {"grants": {"select": []}, "strategy": "incremental", "key": "day"}
        self.model("daily", BY_DAY, indexes=[{"columns": ["day"], "type": "hash"}], **options)
        self.dbt("run")
        self.assertEqual([columns for _, columns in self.indexes()], ["btree (total)", "hash (day)"])
        self.assertEqual(self.readable("daily"), [False])
        self.assertEqual(self.sql("SELECT to_regclass('daily_now')"), [(None,)])
        self.assertEqual(self.rebuilds(), before[0])

        self.dbt("run", "--full-refresh", "--select", "daily")
        self.assertGreater(self.rebuilds(), before[0])

    def test_changed_model_is_replaced_online(self):
        self.start_run()
        self.model("daily", "SELECT day, amount::bigint AS total FROM public.sales")
        self.dbt("run")
        self.model("daily", BY_DAY, indexes=[{"columns": ["day"], "unique": True}])
        self.sql("BEGIN; SELECT FROM daily")  # a reader, whom an exclusive lock would wait for
        self.dbt("run")
        self.sql("COMMIT")
        self.assertEqual(self.rows("daily"), [(1, 15), (2, 7)])

        self.model("daily", BY_DAY + " HAVING random() < 2", strategy="incremental")
        self.dbt("run", fails_with="random")
        self.sql("INSERT INTO sales VALUES (3, 1)")
        self.sql("CALL summaryctl.wait()")
        self.assertEqual(self.rows("daily"), [(1, 15), (2, 7), (3, 1)])

        self.model("daily", BY_DAY.replace("total", "total, count(*) AS n"), indexes=[{"columns": ["n"]}])
        self.model("refused", "SELECT random() FROM public.sales", strategy="incremental")
        self.dbt("run", fails_with="refused is broken")
        self.assertEqual(self.rows("daily"), [(1, 15, 2), (2, 7, 1), (3, 1, 1)])
        self.assertEqual([columns for _, columns in self.indexes()], ["btree (n)"])

    def test_other_materializations_convert(self):
        self.start_run()
        kinds = ["table", "view", "materialized_view"]
        for kind in kinds:
            self.model(f"was_{kind}", BY_DAY, kind)
        self.model("reader", "SELECT * FROM {{ ref('was_table') }}", "view")
        self.dbt("run")
        self.model("was_table", "SELECT missing")
        self.dbt("run", "--select", "was_table", fails_with="missing")
        self.assertEqual(self.rows("reader"), [(1, 15), (2, 7)])

        for kind in kinds:
            self.model(f"was_{kind}", BY_DAY)
        self.dbt("run")
        self.sql("DELETE FROM sales WHERE day = 1")
        self.sql("CALL summaryctl.wait()")
        for name in ["reader", *(f"was_{kind}" for kind in kinds)]:
            self.assertEqual(self.rows(name), [(2, 7)])

    def test_stack_survives_its_upstream_table(self):
        self.start_run()
        self.model("staged", "SELECT * FROM public.sales", "table")
        self.model("daily", "SELECT day, sum(amount) AS total FROM {{ ref('staged') }} GROUP BY day", fresh_view="now")
        self.model("overall", "SELECT sum(total) AS total FROM {{ ref('daily') }}")
        self.write("tests/sums_match.sql", SUMS_MATCH)
        self.dbt("build")
        self.sql("INSERT INTO sales VALUES (3, 100)")
        self.dbt("build")
        self.assertEqual(self.rows("overall"), [(122,)])

        self.sql("INSERT INTO sales VALUES (3, 100)")
        self.dbt("run", "--select", "staged")
        self.dbt("test")
        self.sql("DELETE FROM staged WHERE day < 3")
        self.assertEqual(self.rows("now"), [(3, 200)])
        self.dbt("test", fails_with="Got 1 result")

    def test_tests_see_current_rows_with_no_run(self):
        self.model("daily", BY_DAY)
        self.model("between_them", "SELECT * FROM {{ ref('daily') }}", "view")
        self.model("overall", "SELECT sum(total) AS total FROM {{ ref('between_them') }}")
        self.write("tests/sums_match.sql", SUMS_MATCH)
        self.dbt("build")
        for command, total in [(["test"], 23), (["run", "--select", "between_them+"], 24), (["build"], 25)]:
            self.sql("INSERT INTO sales VALUES (3, 1)")
            self.dbt(*command)
            self.assertEqual(self.rows("overall"), [(total,)])

    def test_full_refresh_keeps_frozen_rows(self):
        self.start_run()
        self.model("daily", BY_DAY)
        self.dbt("run")
        self.sql("CALL summaryctl.freeze('daily', 'day', '2'); DELETE FROM sales WHERE day < 2")
        self.dbt("run", "--full-refresh", "--vars", "discard_frozen: [another]")
        self.dbt("run", "--vars", "discard_frozen: [daily]")
        self.dbt("run", "--full-refresh", "--vars", "discard_frozen: true", fails_with="takes a list of models")
        self.model("daily", BY_DAY, "table")
        self.dbt("run", "--full-refresh", fails_with="""summaryctl.drop('"Marts"."daily"')""")
        self.model("daily", BY_DAY)
        self.assertEqual(self.rows("daily"), [(1, 15), (2, 7)])
        self.dbt("run", "--full-refresh", "--vars", "discard_frozen: [daily]")
        self.assertEqual(self.rows("daily"), [(2, 7)])

    def test_missing_install_is_named(self):
        self.sql("DROP SCHEMA summaryctl, summaryctl_private CASCADE")
        self.model("daily", BY_DAY)
        self.dbt("run", fails_with="summaryctl is not installed")
