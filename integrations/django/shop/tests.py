from django.core.management import call_command
from django.db import connection, transaction
from django.test import TestCase, TransactionTestCase

from shop.models import FreshRegionTotal, RegionTotal, Sale


def totals(model):
    return dict(model.objects.values_list("region", "total"))


def refresh():
    with connection.cursor() as cursor:
        cursor.execute("SELECT summaryctl.refresh()")


def sell():
    Sale.objects.bulk_create(Sale(region=r, amount=a) for r, a in [("north", 5), ("north", 2**40), ("south", 1)])
    Sale.objects.filter(region="south").update(amount=2)
    return {"north": 5 + 2**40, "south": 2}


class RolledBackTest(TestCase):
    def test_fresh_view_shows_uncommitted_writes(self):
        expected = sell()
        self.assertEqual(totals(FreshRegionTotal), expected)
        self.assertEqual(totals(RegionTotal), {})

    def test_refresh_rolls_back(self):
        with transaction.atomic():
            expected = sell()
            refresh()
            self.assertEqual(totals(RegionTotal), expected)
            transaction.set_rollback(True)
        self.assertEqual(totals(RegionTotal), {})
        self.assertEqual(totals(FreshRegionTotal), {})


class FlushedTest(TransactionTestCase):
    def test_summary_follows_a_flush(self):
        for _ in range(2):
            expected = sell()
            self.assertEqual(totals(FreshRegionTotal), expected)
            refresh()
            self.assertEqual(totals(RegionTotal), expected)

            call_command("flush", interactive=False)
            self.assertEqual(totals(FreshRegionTotal), {})
            refresh()  # a flush leaves out unmanaged tables
            self.assertEqual(totals(RegionTotal), {})
