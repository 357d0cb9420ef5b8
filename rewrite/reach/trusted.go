package reach

import (
	"slices"
	"strings"

	"pgsluice/internal/catalog"
)

// harmlessVolatile lists the volatile built-ins that neither run SQL nor depend on the bracket.
var harmlessVolatile = []string{
	"nextval", "currval", "lastval", "random", "random_normal", "gen_random_uuid", "uuidv4", "uuidv7",
	"clock_timestamp", "timeofday", "timezone", "array_sample", "array_shuffle", "system", "bernoulli", "pg_sleep", "pg_notify",
	"pg_advisory_xact_lock", "pg_advisory_xact_lock_shared",
}

// outlastingRollback lists those that are harmless too, but not in a function, which may run for rows that Postgres never reaches.
var outlastingRollback = []string{"setval", "setseed", "pg_advisory_lock", "pg_advisory_unlock", "pg_advisory_lock_shared"}

// revealingOrRunning lists the stable built-ins that can see the bracket, run
// a query, or run the checks of a domain that is named only by a value.
var revealingOrRunning = []string{
	"current_setting", "show_config_by_name", "pg_show_all_settings", "show_all_settings", "pg_cursor", "pg_prepared_statement",
	"table_to_xml", "schema_to_xml", "database_to_xml", "query_to_xml", "cursor_to_xml", "ts_stat", "pg_input_",
	"domain_in", "domain_recv", "record_in", "record_recv", "array_in", "array_recv", "range_in", "range_recv", "multirange_in", "multirange_recv",
}

// pureExtensions have no function that runs SQL of the user's.
var pureExtensions = []string{
	"citext", "uuid-ossp", "pgcrypto", "pg_trgm", "btree_gin", "btree_gist", "hstore", "ltree", "intarray", "cube",
	"isn", "unaccent", "fuzzystrmatch", "vector",
}

func revealsOrRuns(name string) bool {
	return slices.ContainsFunc(revealingOrRunning, func(prefix string) bool {
		return strings.HasPrefix(name, prefix) && !strings.Contains(name, "_intersect")
	})
}

func harmlessBuiltin(f *catalog.Function, inFunction bool) bool {
	if f.Volatile {
		return slices.Contains(harmlessVolatile, f.Name) || !inFunction && slices.Contains(outlastingRollback, f.Name)
	}
	return !revealsOrRuns(f.Name)
}

// isPureExtensionCore leaves out functions in SQL and PL/pgSQL: one that is replaced stays in its extension.
func isPureExtensionCore(f *catalog.Function) bool {
	return slices.Contains(pureExtensions, f.Extension) && (f.Compiled() || f.Aggregate)
}

// isPostGISCore reports PostGIS's C code, which reads spatial_ref_sys and, bar one function, writes
// nothing. Its SQL and PL/pgSQL functions, some of which run DDL, are read like anyone's.
func isPostGISCore(f *catalog.Function) bool {
	return f.Extension == "postgis" && (f.Language == "c" || f.Aggregate) && f.Name != "st_fromflatgeobuftotable"
}

// onlyConverts is asked about a function behind a cast, an operator or an index.
// Those that a superuser has installed as C code only compare or convert values.
func onlyConverts(f *catalog.Function) bool {
	return f.Compiled() && !f.Volatile && !revealsOrRuns(f.Alias)
}

// setsFirstArgument reports the C triggers that set the column named by their first argument, and do nothing else.
func setsFirstArgument(f *catalog.Function) bool {
	if f.OID < catalog.FirstUserOID {
		return f.Name == "tsvector_update_trigger" || f.Name == "tsvector_update_trigger_column"
	}
	return f.Extension == "moddatetime" && f.Compiled()
}
