from pathlib import Path

from django.db import migrations, models

# Written by: summaryctl sql > shop/migrations/summaryctl.sql
INSTALL = Path(__file__).with_name("summaryctl.sql").read_text(encoding="utf-8")

DEFINE = """
SELECT summaryctl.define('region_totals',
  $$SELECT region, sum(amount)::bigint AS total FROM shop_sale GROUP BY region$$, fresh_view => 'region_totals_now');
CREATE UNIQUE INDEX ON region_totals (region);
"""


class Migration(migrations.Migration):
    operations = [
        migrations.CreateModel(
            "Sale",
            [
                ("id", models.BigAutoField(primary_key=True)),
                ("region", models.TextField()),
                ("amount", models.IntegerField()),
            ],
        ),
        migrations.RunSQL(INSTALL, migrations.RunSQL.noop),
        migrations.RunSQL(DEFINE, "SELECT summaryctl.drop('region_totals')"),
    ]
