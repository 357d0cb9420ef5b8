// Package reason lists why a statement may be forwarded untouched, each with its code, explanation and fix.
package reason

import (
	"strings"
)

// Reason says why a statement is forwarded untouched. The proxy, doctor and the manual all use these rows.
type Reason struct {
	Code        string // stable across releases
	Explanation string
	Fix         string
}

// Decline is a Reason as it applies to one statement.
type Decline struct {
	*Reason
	Detail string // names the object at fault, never a row value
	SQL    string // a statement that removes the cause, if there is one
	Risk   string // what running SQL gives away
	// Guessed says that SQL names a column which only its name speaks for.
	Guessed bool
}

var reasons []*Reason

// All returns every Reason. The first with a code is its broadest.
func All() []*Reason { return reasons }

// reason adds a row to the table of reasons.
func reason(code, explanation, fix string) *Reason {
	r := &Reason{Code: code, Explanation: explanation, Fix: fix}
	reasons = append(reasons, r)
	return r
}

// Because returns a Decline for this reason.
func (r *Reason) Because(detail string) *Decline { return &Decline{Reason: r, Detail: detail} }

// Sentence is the explanation, followed by the detail if there is one.
func (d *Decline) Sentence() string {
	if d.Detail == "" {
		return d.Explanation
	}
	return d.Explanation + " Here: " + d.Detail + "."
}

// NothingToGain reports whether the statement is already as fast as the proxy could make it.
func (r *Reason) NothingToGain() bool {
	return r == NoForeignKeys || r == KeysDisabled || r == UpsertLittleGain || r == UpsertNoUniqueIndex
}

// Reasons that the caller finds out for itself, from its flags and the state of the connection.
var (
	BelowMinRows = reason("below_min_rows",
		"The statement has fewer rows than --min-rows.",
		"Send more rows per statement, or use COPY.")
	ObserveMode = reason("observe_mode",
		"The statement would be accelerated, but the proxy only observes.",
		"Run with --mode on.")
	ClientOptOut = reason("client_opt_out",
		"The connection has set pgsluice.mode to off.",
		"RESET pgsluice.mode.")
	TableExcluded = reason("table_excluded",
		"--include or --exclude leaves the table out.",
		"Change the patterns.")
	TooLarge = reason("too_large",
		"The message, or its nesting or number of names, is beyond what the proxy inspects.",
		"Send smaller statements, use COPY, or raise --inspect-limit and --memory-budget.")
	StatementShape = reason("statement_shape",
		"The statement is not a form that the proxy can prove safe, or shares its message with a different one.",
		"Send one INSERT, UPDATE, DELETE or COPY FROM STDIN per message.")
	UnsafeEncoding = reason("encoding",
		"The client's encoding hides ASCII bytes inside characters, or keys or names might not survive conversion.",
		"Set client_encoding to UTF8, on a UTF8 database.")
	ProtocolState = reason("protocol_state",
		"The connection is in a failed transaction, or the messages use a named portal, a row limit on RETURNING, or a Query inside an unfinished pipeline.",
		"Bind and execute the unnamed portal together, and fetch all rows.")
	LittleGain = reason("little_gain",
		"Few rows of the statement's last run needed a check: they were not stored, or their keys were null or unchanged.",
		"None needed. The proxy tries again after a while.")
	ManyPartitions = reason("many_partitions",
		"The table has so many partitions that reading their definitions would cost more than a load of this size gains.",
		"Send more rows per statement, or load into the partition.")
	LockWait = reason("lock_wait",
		"The statement waited for a lock that another transaction held.",
		"End that transaction, or run the statement at another time. --monitor names the session at the head of the queue.")
	CatalogChanging = reason("catalog_changing",
		"The table's definition kept changing while the proxy read it.",
		"Load again when the DDL is over.")
)

// Reasons that follow from the server, the role, the statement and its tables.
var (
	ServerVersion = reason("server_version",
		"The server's major version is not 12 to 19.",
		"Use a supported major version.")
	ReadOnly = reason("read_only",
		"The server is a standby, or the transaction is read-only.",
		"Load on the primary, in a read-write transaction.")
	IsolationLevel = reason("isolation_level",
		"Above READ COMMITTED, the proxy cannot check this kind of load as Postgres would.",
		"Load under READ COMMITTED.")
	PlannerSettings = reason("planner_settings",
		"Before PostgreSQL 18, with enable_seqscan, enable_nestloop or enable_sort off, JIT would spend seconds on the proxy's catalog queries.",
		"SET jit = off, or turn that setting on for the load.")
	AlreadyReplica = reason("already_replica",
		"session_replication_role is already replica, so Postgres checks no keys.",
		"RESET session_replication_role to have keys checked.")
	CatalogPrivilege = reason("catalog_privilege",
		"The role cannot read a system catalog, or call a built-in function, that the proxy uses.",
		"Grant SELECT on the catalog, or EXECUTE on the function, again.")
	SwitchPrivilege = reason("switch_privilege",
		"The role may not set session_replication_role, by a grant or by a managed service's hook.",
		"GRANT SET ON PARAMETER session_replication_role (15 and later), or install the switch function; pgsluice doctor prints the SQL.")
	ChildPrivilege = reason("child_privilege",
		"The role cannot read the keys that it loads.",
		"Grant SELECT on the table.")
	ParentPrivilege = reason("parent_privilege",
		"The role cannot lock rows of a referenced table.",
		"Grant SELECT, and UPDATE on any one column, of the referenced table, and USAGE on its schema.")
	RowSecurity = reason("row_security",
		"Row security applies to the role on the table, on a partition, or on a table that it references.",
		"Load as a role with BYPASSRLS, or as the owner of tables without FORCE ROW LEVEL SECURITY. Policies could hide rows from the check.")
	ModifyingCTE = reason("modifying_cte",
		"The statement contains another that modifies data, whose triggers would be silenced too.",
		"Send the two as separate statements.")
	UserCode = reason("user_code",
		"A function that might write, run other SQL or read the proxy's settings is reachable while triggers are off.",
		"Compute the values beforehand, or name the function in --vouch if it does none of these.")
	UnknownTable = reason("unknown_table",
		"The table does not exist, or the role cannot see it.",
		"Check the name and search_path.")
	NotHeap = reason("not_heap_table",
		"The target is a view or a foreign table, or has such a partition or another access method.",
		"Load into the underlying table.")
	ExtensionTable = reason("extension_table",
		"An extension manages the table or one that it references, and stores or checks rows in its own way.",
		"None: the extension checks these keys.")
	TableRule = reason("table_rule",
		"The table has a rewrite rule.",
		"Drop the rule if it is no longer needed.")
	UserTrigger = reason("user_trigger",
		"A trigger fires for this statement that is not ENABLE ALWAYS, or that might write.",
		"Make a trigger that cannot write ENABLE ALWAYS; pgsluice doctor says which qualify. Disable any other during the load, if its work is not needed.")
	DeferrableUnique = reason("deferrable_unique",
		"A deferrable unique or exclusion constraint is enforced by a trigger.",
		"Recreate the constraint as NOT DEFERRABLE.")
	NoForeignKeys = reason("no_foreign_keys",
		"The statement causes no foreign-key checks, so there is nothing to gain.",
		"None needed.")
	KeysDisabled = reason("keys_disabled",
		"The table's foreign-key triggers are disabled, as by --disable-triggers, so nothing checks its keys and orphans can be stored.",
		"ALTER TABLE … ENABLE TRIGGER ALL, or restore without that option. pgsluice verify finds the orphans.")
	UnsupportedKey = reason("key_type",
		"A key has a type that the proxy does not check, such as an enum, is temporal, or has a nondeterministic collation on one side only.",
		"None: Postgres checks it row by row.")
	DeferredKey = reason("deferred_key",
		"A key is deferrable, and its rows could not be handed back to Postgres before the commit.",
		"Grant UPDATE on the table. It also needs no UPDATE trigger, and a replica identity if it is published.")
	TempFileLimit = reason("temp_file_limit",
		"The server keeps the keys of a large INSERT or UPDATE in a temporary file, which could exceed temp_file_limit.",
		"Use COPY, or set temp_file_limit to -1 for the loading role.")
	UnsafeUpdate = reason("unsafe_update",
		"The update could change a referenced column, move rows or reach inheritance children, or a key is NOT VALID.",
		"Leave referenced and partition columns out of SET, and validate the keys.")
	BlindUpdate = reason("unchanged_keys",
		"The proxy could not tell which keys the update leaves unchanged, and Postgres does not lock their parents.",
		"Use PostgreSQL 18 or later; or give the table a primary key that SET leaves alone; or name the partition.")
	PipelineOrder = reason("pipeline_order",
		"Statements that load a self-referencing table cannot share one check.",
		"Send the rows as one statement.")
	AmbiguousName = reason("ambiguous_name",
		"A name in a prepared statement fits several objects on the search_path, and the statement may still mean the one that is now hidden.",
		"Qualify the name with its schema.")
	FreshKey = reason("fresh_key",
		"This transaction added a NOT VALID key, and its earlier rows could be checked along with the COPY's.",
		"Commit the key before loading.")
	CopyOption = reason("copy_option",
		"COPY uses an option that the proxy does not model.",
		"Leave the option out.")
	CopyColumns = reason("copy_columns",
		"COPY's data does not show every key: a key column is generated or not listed, or only some partitions have the key.",
		"List the key columns, or copy into the partition.")
)

// Grantee stands for the role in a Decline's SQL. No name can contain it.
const Grantee = "\x00"

// SQLFor returns the statement that removes the cause for a role, given as a quoted name.
func (d *Decline) SQLFor(role string) string { return strings.ReplaceAll(d.SQL, Grantee, role) }
