package reason

// Reasons that only a DELETE can have.
var (
	RowsRefer = reason("rows_refer",
		"Rows refer to the deleted ones by a NO ACTION or RESTRICT key, so the proxy undid its work and left the DELETE to Postgres.",
		"Delete those rows first, or make the key ON DELETE CASCADE.")
	DeleteRefused = RowsRefer.cause(
		"The DELETE or one of its actions failed, so the proxy undid its work and left the statement to Postgres.",
		"Correct what the server's error names, if it gives one.")
	ReferrerPrivilege = reason("referrer_privilege",
		"The role cannot read or change a table that the DELETE reaches. Postgres does that as the table's owner.",
		"Grant SELECT on the table, with DELETE for CASCADE or UPDATE for SET NULL; pgsluice doctor prints the SQL.")
	OwnerCannotDelete = ReferrerPrivilege.cause(
		"The owner of a table that the DELETE reaches has given up its own rights, so Postgres's action could fail.",
		"Grant the owner SELECT, UPDATE and DELETE on the key's two tables, USAGE on their schemas and those of the keys' types, and EXECUTE on the key's equality function.")
	UnsafeDelete = reason("unsafe_delete",
		"The table of a DELETE has inheritance children, which have keys and triggers of their own.",
		"Delete from each child by its own name. The parent's own rows are left to Postgres.")
	SharedNullColumn = UnsafeDelete.cause(
		"SET NULL would change a column that another key or the partitioning uses, so the order of rows could matter.",
		"List only the key's own column, as in ON DELETE SET NULL (column), or update those rows first.")
	SetsDefault = UnsafeDelete.cause(
		"A key is ON DELETE SET DEFAULT. Postgres plans that update as the table's owner, and it can fail even if no row refers.",
		"None: Postgres does these deletes.")
	NullBeforeCascade = UnsafeDelete.cause(
		"SET NULL would update rows of a table from which CASCADE also deletes, and a logical replication slot, a deferrable key, a unique index or a second write of the row could show that. Or two keys would set NULL in a table that has a deferrable key.",
		"Delete or update that table's rows first.")
	OwnersCode = UserCode.cause(
		"SET NULL would run a function in a check, an index, a generated column or a domain as the client's role. Postgres runs it as the table's owner.",
		"Update those rows first.")
	DeleteKeyDisabled = UnsafeDelete.cause(
		"A key's trigger on a table that would lose rows is disabled, or set to ALWAYS or REPLICA.",
		"ALTER TABLE … ENABLE TRIGGER ALL.")
	PublishedChild = UnsafeDelete.cause(
		"The database has a publication, and a table that the DELETE would change has no replica identity, a generated column in it, or a row filter or column list.",
		"Give the table a primary key. With a filter or a list, none: Postgres does these deletes.")
	UnrepeatableDelete = UnsafeDelete.cause(
		"The DELETE calls a volatile function, and the proxy may have to run it twice.",
		"Pick the rows first, and delete them by key.")
	CannotUndo = UnsafeDelete.cause(
		"The proxy may have to undo the DELETE, and can make no savepoint: it follows other statements of a pipeline outside BEGIN, or many other bulk deletes of its transaction.",
		"Send it inside BEGIN or after a Sync, and commit more often.")
	DeleteTrigger = UserTrigger.cause(
		"A trigger fires for the DELETE, or for what it does to a table that refers to its rows.",
		"Delete that table's rows first, or disable the trigger during the purge if its work is not needed.")
	DeleteIsolation = IsolationLevel.cause(
		"A DELETE is above READ COMMITTED, where Postgres also looks for children that the snapshot hides.",
		"Delete under READ COMMITTED.")
	StaleChild = LittleGain.cause(
		"A table that the DELETE reaches was last analysed while it was nearly empty, or is wide and never was, so the proxy's join could be very slow.",
		"ANALYZE or VACUUM that table.")
	PrunedChild = LittleGain.cause(
		"A table that the DELETE reaches is partitioned by a key that has no index. Postgres reads one partition for each row, and the proxy would read them all.",
		"Create an index on the key.")
	DeepCascade = LittleGain.cause(
		"The cascade went through many levels of few rows, which Postgres follows faster.",
		"None needed.")
)
