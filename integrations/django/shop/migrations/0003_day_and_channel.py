import datetime

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("shop", "0002_widen_amount")]

    # New columns and indexes need no release.
    operations = [
        migrations.AddField("Sale", "day", models.DateField(default=datetime.date.today)),
        migrations.AddField("Sale", "channel", models.CharField(max_length=10, default="web")),
        migrations.AlterField("Sale", "region", models.TextField(db_index=True)),
    ]
