package catalog

import (
	"slices"
	"strings"
)

// Managed is a table whose rows an extension stores, or checks, in its own way.
type Managed struct {
	Relation  uint32
	Extension string
}

// The extensions that manage tables.
const (
	TimescaleDB = "TimescaleDB"
	Citus       = "Citus"
)

// registries are the tables in which extensions list what they manage. Nothing
// else tells: a hypertable has no trigger, and may have no chunk yet.
var registries = []struct{ extension, schema, table, members string }{
	{TimescaleDB, "_timescaledb_catalog", "hypertable", `SELECT c.oid FROM @pg_class c WHERE c.oid = ANY({relations}) AND EXISTS (
		SELECT FROM @pg_class t JOIN @pg_namespace n ON n.oid = t.relnamespace
			JOIN _timescaledb_catalog.hypertable h ON h.schema_name = n.nspname AND (h.table_name = t.relname)
		WHERE t.oid = ANY(@array_append(ARRAY(SELECT inhparent FROM @pg_inherits WHERE inhrelid = c.oid), c.oid)))`},
	{Citus, "pg_catalog", "pg_dist_partition", `SELECT logicalrelid::@oid FROM @pg_dist_partition WHERE logicalrelid::@oid = ANY({relations})`},
}

var registryNames = func() string {
	var tables []string
	for _, r := range registries {
		tables = append(tables, r.table)
	}
	return `'{` + strings.Join(tables, ",") + `}'::@name[]`
}()

// registriesSQL lists the registries that this database has, as schema.table.
var registriesSQL = `SELECT @concat(relnamespace::@regnamespace, '.', relname) FROM @pg_class WHERE relname = ANY(` + registryNames + `)`

var managedDescriptor = descriptor{
	catalog: "pg_class",
	unseen: []watch{
		{sql: added("pg_class", "relname = k", registryNames, "relname_nsp"), guarded: always},
		{sql: unprobed, needed: func(s *scope) bool { return len(s.Registries) > 0 }},
	},
	facts: []reading{
		{field: "registries", scalar: true, sql: `ARRAY(` + registriesSQL + ` ORDER BY 1)`},
		{field: "managed", sql: `{managed}`},
	},
	watches: []watch{
		{sql: registriesSQL, guarded: always},
		{sql: `SELECT @concat(relation, extension) FROM ({managed}) AS managed`, needed: func(s *scope) bool { return len(s.Registries) > 0 }},
	},
}

// managedSQL lists the managed tables in play, according to those registries.
func managedSQL(present []string) string {
	selects := []string{`SELECT 0::@int8 AS relation, '' AS extension WHERE false`}
	for _, r := range registries {
		if slices.ContainsFunc(present, func(name string) bool { return strings.ReplaceAll(name, `"`, "") == r.schema+"."+r.table }) {
			selects = append(selects, `SELECT oid::@int8, '`+r.extension+`' FROM (`+r.members+`) AS members(oid)`)
		}
	}
	return strings.Join(selects, " UNION ALL ")
}
