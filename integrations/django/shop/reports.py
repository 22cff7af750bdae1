"""The queries of a dashboard, as they are before anybody has thought of a summary."""

import datetime

from django.db.models import Avg, Count, Max, Sum

from shop.models import Sale


def dashboard(region: str, first: datetime.date, last: datetime.date) -> list[object]:
    sales = Sale.objects.filter(region=region)
    return [
        sales.count(),
        sales.aggregate(total=Sum("amount", default=0), largest=Max("amount")),
        list(sales.values("channel").annotate(total=Sum("amount"), sales=Count("id")).order_by("channel")),
        sales.filter(day__range=(first, last)).aggregate(average=Avg("amount")),
        sales.filter(channel__in=["web", "phone"]).aggregate(total=Sum("amount")),
        list(sales.filter(day__gte=first).values("day").annotate(total=Sum("amount")).order_by("-total", "day")[:5]),
    ]
