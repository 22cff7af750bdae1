from django.db import migrations, models

RELEASE = "SELECT summaryctl.release('shop_sale')"
REFRESH = "SELECT summaryctl.refresh()"


class Migration(migrations.Migration):
    dependencies = [("shop", "0001_initial")]

    # PostgreSQL retypes no column that a summary reads until its table is released.
    operations = [
        migrations.RunSQL(RELEASE, REFRESH),
        migrations.AlterField("Sale", "amount", models.BigIntegerField()),
        migrations.RunSQL(REFRESH, RELEASE),
    ]
