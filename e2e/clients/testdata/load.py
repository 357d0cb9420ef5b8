"""Loads a CSV file into the table child, or deletes parents: load.py CALL FILE.

The PG* variables name the server. Prints what the driver returned, or the
fields of the server's error.
"""

import asyncio
import csv
import logging
import sys

call, path = sys.argv[1:]
with open(path, newline="") as source:
    ROWS = [(int(id), int(parent) if parent else None, note) for id, parent, note in csv.reader(source)]
COLUMNS = ("id", "parent_id", "note")
DICTS = [dict(zip(COLUMNS, row)) for row in ROWS]
INSERT = "INSERT INTO child (id, parent_id, note) VALUES "
LAST_DELETED = 20000


def with_psycopg2(name):
    import psycopg2.extras as extras
    import psycopg2

    with psycopg2.connect("") as conn, conn.cursor() as cur:
        if name == "copy_expert":
            with open(path) as file:
                cur.copy_expert("COPY child FROM STDIN WITH CSV", file)
        elif name == "execute_values":
            extras.execute_values(cur, INSERT + "%s", ROWS)
        elif name == "execute_values_paged":
            return extras.execute_values(cur, INSERT + "%s RETURNING id", ROWS, page_size=2000, fetch=True)
        elif name == "execute_batch":
            extras.execute_batch(cur, INSERT + "(%s, %s, %s)", ROWS)
        elif name == "executemany":
            cur.executemany(INSERT + "(%s, %s, %s)", ROWS)
        return cur.rowcount, cur.statusmessage


def with_psycopg(name):
    import psycopg

    # Whether it warns of an aborted pipeline depends on when the error arrives.
    logging.getLogger("psycopg").setLevel(logging.ERROR)
    with psycopg.connect("") as conn, conn.cursor() as cur:
        if name == "executemany":
            cur.executemany(INSERT + "(%s, %s, %s)", ROWS)
        else:
            binary = name == "copy_binary"
            with cur.copy("COPY child FROM STDIN" + (" (FORMAT BINARY)" if binary else "")) as copy:
                if binary:
                    copy.set_types(["int8", "int8", "text"])
                for row in ROWS:
                    copy.write_row(row)
        return cur.rowcount, cur.statusmessage


def with_asyncpg(name):
    import asyncpg

    async def load():
        # Returning a connection to the pool resets it with a multi-statement Query.
        async with asyncpg.create_pool(min_size=1, max_size=1) as pool, pool.acquire() as conn:
            if name == "copy_records_to_table":
                return await conn.copy_records_to_table("child", records=ROWS, columns=COLUMNS)
            return await conn.executemany(INSERT + "($1, $2, $3)", ROWS)

    return asyncio.run(load())


def with_sqlalchemy(name):
    import sqlalchemy as sa
    from sqlalchemy import orm

    engine = sa.create_engine("postgresql+psycopg2://")

    class Child(orm.declarative_base()):
        __tablename__ = "child"
        id = sa.Column(sa.BigInteger, primary_key=True)
        parent_id = sa.Column(sa.BigInteger)
        note = sa.Column(sa.Text)

    class Parent(orm.declarative_base()):
        __tablename__ = "parent"
        id = sa.Column(sa.BigInteger, primary_key=True)

    with orm.Session(engine) as session, session.begin():
        if name == "delete":
            return session.execute(sa.delete(Parent.__table__).where(Parent.id <= LAST_DELETED)).rowcount
        if name == "delete_each":
            return len([session.delete(parent) for parent in session.query(Parent).filter(Parent.id <= LAST_DELETED)])
        if name == "core":
            return session.execute(sa.insert(Child.__table__), DICTS).rowcount
        children = [Child(parent_id=parent, note=note) for _, parent, note in ROWS]
        session.add_all(children)
        session.flush()
        return [child.id for child in children]


def with_pandas(name):
    import pandas
    import sqlalchemy

    frame = pandas.read_csv(path, names=COLUMNS, dtype={"parent_id": "Int64"})
    options = {"default": {}, "multi": {"method": "multi"}, "small_chunks": {"chunksize": 100}}[name]
    return frame.to_sql("child", sqlalchemy.create_engine("postgresql+psycopg2://"), if_exists="append", index=False, **options)


def with_django(name):
    import os

    import django
    from django.conf import settings
    from django.db import models

    settings.configure(
        DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}},
        INSTALLED_APPS=["__main__"],  # or a delete would not find the children
        DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
    )
    django.setup()

    class Parent(models.Model):
        class Meta:
            app_label, db_table = "__main__", "parent"

    class Child(models.Model):
        parent = models.ForeignKey(Parent, models.CASCADE, null=True)
        note = models.TextField()

        class Meta:
            app_label, db_table = "__main__", "child"

    if name == "delete":
        return Parent.objects.filter(id__lte=LAST_DELETED).delete()
    if name == "bulk_update":
        return Child.objects.bulk_update([Child(**row) for row in DICTS], ["parent"])
    created = Child.objects.bulk_create(Child(parent_id=parent, note=note) for _, parent, note in ROWS)
    return [child.id for child in created]


def error_fields(error):
    """Finds the driver's error behind any that an ORM wrapped around it."""
    while error is not None:
        if hasattr(error, "diag") and error.diag.sqlstate:
            names = ("sqlstate", "severity", "message_primary", "message_detail", "message_hint", "context",
                     "schema_name", "table_name", "constraint_name")
            return [getattr(error.diag, name) for name in names]
        if hasattr(error, "sqlstate") and hasattr(error, "as_dict"):
            return sorted(error.as_dict().items())
        error = error.__cause__
    return None


driver, name = call.split(".")
try:
    print(globals()["with_" + driver](name))
except Exception as error:
    fields = error_fields(error)
    if fields is None:
        raise
    print(type(error).__name__, fields)
    sys.exit(1)
