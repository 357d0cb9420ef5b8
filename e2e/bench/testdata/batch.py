"""batch.py MODULE ORDERS. startProgram in drivers.go describes the conversation."""

import importlib
import sys

INSERT = "INSERT INTO orders (customer_id, store_id, note) VALUES "

module = sys.argv[1]
rows = [(i * 7919 % 10_000 + 1, i * 31 % 1000 + 1, f"note on order {i}") for i in range(int(sys.argv[2]))]
driver = importlib.import_module(module)
if module == "psycopg2":
    from psycopg2.extras import execute_values

print("psycopg", driver.__version__.split()[0], flush=True)
for line in sys.stdin:
    host, port = line.strip().split(":")
    conn = driver.connect(host=host, port=port)
    with conn.cursor() as cur:
        if module == "psycopg2":
            execute_values(cur, INSERT + "%s", rows)
        else:
            cur.executemany(INSERT + "(%s, %s, %s)", rows)
    conn.commit()
    conn.close()
    print(flush=True)
