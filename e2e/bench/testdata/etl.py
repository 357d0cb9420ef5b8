"""etl.py ORM ORDERS. startProgram in drivers.go describes the conversation.

Each chunk of records becomes orders, then four lines for each, in one transaction.
"""

import itertools
import os
import sys
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

CHUNK = 500
START = datetime(2026, 1, 1, tzinfo=UTC)

type Fields = dict[str, Any]
type Job = Callable[[str, int], None]


def chunks() -> Iterator[tuple[int, ...]]:
    return itertools.batched(range(int(sys.argv[2])), CHUNK)


def order(i: int) -> Fields:
    details = {"source": "web", "reference": f"A-{i}", "tags": ["gift", "express"][: i % 3]}
    return {"customer_id": i * 7919 % 10_000 + 1, "placed": START + timedelta(seconds=37 * i), "details": details}


def lines(orders: list[Any]) -> Iterator[Fields]:
    for o, n in itertools.product(orders, range(4)):
        price = Decimal(o.id * (n + 3) % 9973) / 100
        yield {"order_id": o.id, "store_id": (o.id * 31 + n) % 1000 + 1, "price": price, "shipped": o.placed + timedelta(days=n)}


def with_django() -> tuple[str, Job]:
    import django
    from django.conf import settings
    from django.db import connection, models, transaction

    settings.configure(
        DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}},
        DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
        TIME_ZONE="UTC",
    )
    django.setup()

    class Order(models.Model):
        customer_id = models.IntegerField()
        placed = models.DateTimeField()
        details = models.JSONField()

        class Meta:
            app_label, db_table = "shop", "orders"

    class Line(models.Model):
        order = models.ForeignKey(Order, models.CASCADE)
        store_id = models.IntegerField()
        price = models.DecimalField(max_digits=12, decimal_places=2)
        shipped = models.DateTimeField()

        class Meta:
            app_label, db_table = "shop", "lines"

    def job(host: str, port: int) -> None:
        connection.settings_dict.update(HOST=host, PORT=port)
        for chunk in chunks():
            with transaction.atomic():
                orders = Order.objects.bulk_create(Order(**order(i)) for i in chunk)
                Line.objects.bulk_create(Line(**fields) for fields in lines(orders))
        connection.close()

    return f"Django {django.__version__}", job


def with_sqlalchemy() -> tuple[str, Job]:
    import sqlalchemy as sa
    from sqlalchemy.dialects.postgresql import JSONB
    from sqlalchemy.orm import DeclarativeBase, Session, mapped_column

    class Base(DeclarativeBase):
        id = mapped_column(sa.BigInteger, primary_key=True)

    class Order(Base):
        __tablename__ = "orders"
        customer_id = mapped_column(sa.Integer)
        placed = mapped_column(sa.DateTime(timezone=True))
        details = mapped_column(JSONB)

    class Line(Base):
        __tablename__ = "lines"
        order_id = mapped_column(sa.ForeignKey(Order.id))
        store_id = mapped_column(sa.Integer)
        price = mapped_column(sa.Numeric(12, 2))
        shipped = mapped_column(sa.DateTime(timezone=True))

    def job(host: str, port: int) -> None:
        engine = sa.create_engine(sa.URL.create("postgresql+psycopg", host=host, port=port))
        for chunk in chunks():
            with Session(engine) as session, session.begin():
                orders = [Order(**order(i)) for i in chunk]
                session.add_all(orders)
                session.flush()
                session.add_all(Line(**fields) for fields in lines(orders))
        engine.dispose()

    return f"SQLAlchemy {sa.__version__}", job


version, run = {"django": with_django, "sqlalchemy": with_sqlalchemy}[sys.argv[1]]()
print(version, flush=True)
for line in sys.stdin:
    host, port = line.strip().split(":")
    run(host, int(port))
    print(flush=True)
