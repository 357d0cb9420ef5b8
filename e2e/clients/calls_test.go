//go:build clients

package clients

import (
	"gorm.io/gorm/clause"
)

const (
	djangoKeys = "ALTER TABLE child ALTER CONSTRAINT child_parent_id_fkey DEFERRABLE INITIALLY DEFERRED;"
	oldRows    = "INSERT INTO child SELECT i + 1, NULL, 'it''s_' || i FROM generate_series(0, 999) i;"
)

// calls is the table in docs/clients.md.
var calls = []call{
	{client: "psql", name: "`\\copy`", load: psqlCopy, accelerated: yes},
	{client: "psql", name: "`INSERT … SELECT` from a staging table", load: psqlStaging, accelerated: yes},

	{client: "pg_dump", name: "`--data-only`, loaded by psql", load: plainDump(), accelerated: yes},
	{client: "pg_dump", name: "`--rows-per-insert=2000`", load: plainDump("--rows-per-insert=2000"), accelerated: yes, inParts: true},
	{
		client: "pg_dump", name: "`--inserts`", load: plainDump("--inserts"), rows: fewRows,
		accelerated: no, lowered: batched, advice: "Leave it out, or use `--rows-per-insert=2000`",
	},
	{client: "pg_restore", name: "`--data-only`", load: restore("--data-only"), accelerated: yes},
	{
		client: "pg_restore", name: "Schema and data", load: restore("--clean"),
		accelerated: no, advice: "Nothing to gain: it adds the keys after the data",
	},

	{client: "pgx", name: "`CopyFrom`", load: withPgx("", pgxCopy), accelerated: yes},
	{client: "pgx", name: "`SendBatch`", load: withPgx("", pgxBatch), accelerated: yes, pipelined: true},
	{client: "pgx", name: "`SendBatch` in `exec` mode", load: withPgx("&default_query_exec_mode=exec", pgxBatch), accelerated: yes, pipelined: true},
	{
		client: "pgx", name: "`SendBatch` in `simple_protocol` mode", load: withPgx("&default_query_exec_mode=simple_protocol", pgxBatch),
		rows: fewRows, accelerated: no, lowered: equalOnly, advice: "The default mode, or `CopyFrom`",
	},
	{client: "lib/pq", name: "A prepared `COPY`", load: withPq("COPY child (id, parent_id, note) FROM STDIN", true), accelerated: yes},
	{
		client: "lib/pq", name: "`Exec` in a loop", load: withPq(insertOne, false), rows: fewRows,
		accelerated: no, lowered: batched, advice: "A prepared `COPY`",
	},
	{client: "GORM", name: "`CreateInBatches` of 2,000", load: withGorm(2000), accelerated: yes},
	{
		client: "GORM", name: "`CreateInBatches` of 100", load: withGorm(100),
		accelerated: onceStanding, lowered: batched,
	},
	{client: "GORM", name: "`OnConflict{UpdateAll: true}`", load: withGorm(2000, clause.OnConflict{UpdateAll: true}), setup: oldRows, accelerated: yes},

	{client: "psycopg2", name: "`copy_expert`", load: python("psycopg2.copy_expert"), accelerated: yes},
	{client: "psycopg2", name: "`execute_values(page_size=2000)`", load: python("psycopg2.execute_values_paged"), accelerated: yes},
	{
		client: "psycopg2", name: "`execute_values`", load: python("psycopg2.execute_values"),
		accelerated: onceStanding, lowered: batched,
	},
	{
		client: "psycopg2", name: "`execute_batch`", load: python("psycopg2.execute_batch"), rows: fewRows,
		accelerated: no, lowered: equalOnly, advice: "`execute_values`",
	},
	{
		client: "psycopg2", name: "`executemany`", load: python("psycopg2.executemany"), rows: fewRows,
		accelerated: no, lowered: batched, advice: "`execute_values`",
	},
	{client: "psycopg 3", name: "`copy`", load: python("psycopg.copy"), accelerated: yes},
	{client: "psycopg 3", name: "`copy` in binary", load: python("psycopg.copy_binary"), accelerated: yes},
	{client: "psycopg 3", name: "`executemany`", load: python("psycopg.executemany"), accelerated: yes, pipelined: true, lowered: equalOnly},
	{client: "asyncpg", name: "`copy_records_to_table`", load: python("asyncpg.copy_records_to_table"), accelerated: yes},
	{client: "asyncpg", name: "`executemany`", load: python("asyncpg.executemany"), accelerated: yes, pipelined: true},
	{client: "SQLAlchemy", name: "`execute(insert(table), rows)`", load: python("sqlalchemy.core"), accelerated: yes, inParts: true},
	{client: "SQLAlchemy", name: "`Session.add_all`", load: python("sqlalchemy.orm"), accelerated: yes, inParts: true},
	{client: "pandas", name: "`to_sql`", load: python("pandas.default"), accelerated: yes, inParts: true},
	{client: "pandas", name: "`to_sql(method=\"multi\")`", load: python("pandas.multi"), accelerated: yes},
	{
		client: "pandas", name: "`to_sql(chunksize=100)`", load: python("pandas.small_chunks"),
		accelerated: onceStanding, lowered: batched,
	},
	{client: "Django", name: "`bulk_create`", load: python("django.bulk_create"), setup: djangoKeys, accelerated: yes},
	{
		client: "Django", name: "`bulk_update` of a key", load: python("django.bulk_update"), rows: 1000, setup: djangoKeys + oldRows,
		accelerated: no, lowered: batched, advice: "Nothing: it gains only from thousands of rows, and by then its CASE takes the time.",
	},

	{client: "Rails", name: "`insert_all!`", load: rails("insert_all!"), accelerated: yes},
	{client: "Rails", name: "`insert_all`", load: rails("insert_all"), accelerated: yes},
	{client: "Rails", name: "`upsert_all`", load: rails("upsert_all"), setup: oldRows, accelerated: yes},
	{client: "Rails", name: "`create!` of an array", load: rails("create!"), rows: fewRows, accelerated: no, lowered: batched, advice: "`insert_all!`"},

	{client: "JDBC", name: "`CopyManager.copyIn`", load: jdbc("copy"), accelerated: yes},
	{
		client: "JDBC", name: "`executeBatch`", load: jdbc("batch"),
		accelerated: onceStanding, lowered: batched,
	},
	{client: "JDBC", name: "`executeBatch` with `reWriteBatchedInserts=true`", load: jdbc("rewrite"), accelerated: yes, pipelined: true},
	{
		client: "JDBC", name: "`executeBatch` with `RETURN_GENERATED_KEYS`", load: jdbc("keys"), rows: fewRows,
		accelerated: no, lowered: batched, advice: "Choose the keys beforehand",
	},

	{client: "node-postgres", name: "pg-copy-streams", load: node("copy"), accelerated: yes},
	{client: "node-postgres", name: "`query` with one long `VALUES`", load: node("values"), accelerated: yes},
	{client: "node-postgres", name: "`query` with `unnest` of arrays", load: node("unnest"), accelerated: yes},
	{
		client: "node-postgres", name: "`query` in a loop", load: node("loop"), rows: fewRows,
		accelerated: no, lowered: batched, advice: "`unnest` of arrays",
	},
	{client: "Prisma", name: "`createMany`", load: prisma("createMany"), accelerated: yes},
	{client: "Prisma", name: "`createMany` with `skipDuplicates`", load: prisma("skipDuplicates"), accelerated: yes},
	{client: "Prisma", name: "`createManyAndReturn`", load: prisma("createManyAndReturn"), accelerated: yes},
	{
		client: "Prisma", name: "`$transaction` of `create` calls", load: prisma("create"), rows: fewRows,
		accelerated: no, lowered: batched, advice: "`createMany`",
	},
}
