"""Runs the dashboard under load, applies what summaryctl suggests, and compares each rewriting with its statement."""

import datetime
import json
import os
import re
import subprocess
import tempfile
import threading
import time
import unittest
from pathlib import Path

from django.db import connection
from django.test.utils import CaptureQueriesContext

import django

django.setup()

from shop.models import Sale  # noqa: E402
from shop.reports import dashboard  # noqa: E402

FIRST, LAST = datetime.date(2026, 1, 10), datetime.date(2026, 1, 20)
SUMMARYCTL = [os.environ["SUMMARYCTL"], "--database-url", "postgres:///shop"]


def summaryctl(*arguments):
    return subprocess.run([*SUMMARYCTL, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def result(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return [(column.name, column.type_code) for column in cursor.description], cursor.fetchall()


def constants(normalized, sent):
    """Returns what each $n hides in a statement that the ORM sent, or None if it is another statement."""
    # PostgreSQL 18 shows a whole IN list as one parameter.
    pattern = re.escape(normalized.replace(" /*, ... */", ""))
    found = re.fullmatch(re.sub(r"\\\$(\d+)", r"(?P<p\1>'[^']*'(?:, '[^']*')*?|\\d+)", pattern), sent)
    return found and found.groupdict()


class Writer(threading.Thread):
    stopping = False

    def run(self):
        while not self.stopping:
            sale = Sale.objects.create(region="r1", amount=7, day=FIRST, channel="phone")
            Sale.objects.filter(pk=sale.pk - 1000).update(amount=3, region="r2")
            Sale.objects.filter(pk=sale.pk - 2000).delete()
            time.sleep(0.05)
        connection.close()

    def stop(self):
        self.stopping = True
        self.join()


class SuggestTest(unittest.TestCase):
    def test_each_rewriting_equals_its_statement(self):
        with connection.cursor() as cursor:
            cursor.execute("""INSERT INTO shop_sale (region, amount, day, channel)
                SELECT 'r' || i % 4, i % 997, date '2026-01-01' + i % 31, ('{web,shop,phone}'::text[])[i % 3 + 1]
                FROM generate_series(1, 40000) i; ANALYZE shop_sale""")
        writer = Writer()
        writer.start()
        self.addCleanup(writer.stop)
        for call in range(12):
            dashboard(f"r{call % 4}", FIRST, LAST)

        folder = self.enterContext(tempfile.TemporaryDirectory())
        advice = json.loads(summaryctl("suggest", "--json", "--dir", f"{folder}/summaries"))
        suggestions = [s for s in advice["suggestions"] if '"shop_sale"' in s["query"]]
        summaryctl("apply", f"{folder}/summaries")
        self.addCleanup(summaryctl, "drop", *{s["name"] for s in advice["suggestions"]})
        run = self.enterContext(subprocess.Popen([*SUMMARYCTL, "run", "--data-dir", folder, "--log-level", "warn"]))
        self.addCleanup(run.terminate)
        summaryctl("wait")
        dashboard("r1", FIRST, LAST)
        writer.stop()
        summaryctl("wait")

        with CaptureQueriesContext(connection) as sent:
            for region in ["r1", "r2", "nowhere"]:
                dashboard(region, FIRST, LAST)
        for statement in (query["sql"] for query in sent):
            with self.subTest(statement):
                served = [(s, values) for s in suggestions if (values := constants(s["query"], statement))]
                self.assertEqual(len(served), 1, advice["skipped"])
                suggestion, values = served[0]
                self.assertNotIn("shop_sale ", suggestion["rewritten"])
                rewritten = re.sub(r"\$(\d+)", lambda n, values=values: values["p" + n[1]], suggestion["rewritten"])
                self.assertEqual(result(rewritten), result(statement))
        self.assertLess(len({s["name"] for s in suggestions}), len(suggestions))

        # The benchmark times the statements in this file.
        timed = Path("shop/reports.sql").read_text(encoding="utf-8")
        for statement in (query["sql"] for query in sent):
            self.assertTrue(any(constants(line.split(";")[0], statement) for line in timed.splitlines()), statement)
