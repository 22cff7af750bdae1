from django.db import models


class Sale(models.Model):
    region: "models.TextField[str, str]" = models.TextField()
    amount: "models.BigIntegerField[int, int]" = models.BigIntegerField()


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
