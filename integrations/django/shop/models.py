import datetime

from django.db import models


class Sale(models.Model):
    region: "models.TextField[str, str]" = models.TextField(db_index=True)
    amount: "models.BigIntegerField[int, int]" = models.BigIntegerField()
    day: "models.DateField[datetime.date, datetime.date]" = models.DateField(default=datetime.date.today)
    channel: "models.CharField[str, str]" = models.CharField(max_length=10, default="web")


class Total(models.Model):
    region: "models.TextField[str, str]" = models.TextField(primary_key=True)
    total: "models.BigIntegerField[int, int]" = models.BigIntegerField()

    class Meta:
        abstract = True


class RegionTotal(Total):
    """The summary."""

    class Meta:
        managed = False
        db_table = "region_totals"


class FreshRegionTotal(Total):
    """Its fresh view."""

    class Meta:
        managed = False
        db_table = "region_totals_now"
