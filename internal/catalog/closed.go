package catalog

import "strings"

// calledFunctions are those that the proxy's SQL calls and an administrator might close to a role.
var calledFunctions = []string{
	"current_setting(text)", "current_setting(text, bool)", "pg_backend_pid()", "pg_my_temp_schema()", "getdatabaseencoding()",
	"current_schemas(bool)", "pg_table_is_visible(oid)", "pg_type_is_visible(oid)", "pg_function_is_visible(oid)",
	"has_table_privilege(oid, text)", "has_column_privilege(oid, int2, text)", "has_column_privilege(oid, text, text)",
	"has_any_column_privilege(oid, text)", "has_schema_privilege(oid, text)", "pg_relation_size(regclass)",
	"hashtextextended(text, int8)", "unnest(anyarray)", "age(xid)", "encode(bytea, text)", "convert_to(text, name)",
	"txid_current()", "txid_current_if_assigned()", "txid_status(int8)", "txid_current_snapshot()", "pg_lock_status()",
	"row_security_active(oid)", "pg_relation_filenode(regclass)", "pg_cursor()", "pg_get_replication_slots()", "pg_identify_object(oid, oid, int4)", "current_database()",
	"pg_try_advisory_xact_lock_shared(int4, int4)",
}

// ClosedSQL returns a catalog and a function that are closed to the role, or
// NULLs. It reads no table, and calls nothing but the two functions that tell.
var ClosedSQL = func() string {
	var catalogs, functions strings.Builder
	for _, name := range consultedCatalogs {
		catalogs.WriteString(` WHEN NOT @has_table_privilege('@` + name + `', 'SELECT') THEN '@` + name + `'`)
	}
	qualifyTypes := strings.NewReplacer("()", "()", "(", "(@", ", ", ", @")
	for _, name := range calledFunctions {
		functions.WriteString(` WHEN NOT @has_function_privilege('@` + qualifyTypes.Replace(name) + `', 'EXECUTE') THEN '@` + name + `'`)
	}
	return Qualified("SELECT CASE" + catalogs.String() + " END, CASE" + functions.String() + " END")
}()
