package reason

// Reasons not to route an upsert that the caller finds out for itself.
var (
	UpsertPooled = reason("upsert_pooled",
		"A pooler stands between the proxy and the server, so statements prepared on the server may not stay with this client.",
		"Connect the proxy straight to the server.")
	UpsertPipelined = reason("upsert_pipelined",
		"The upsert shares its round trip with other statements, uses a named portal, or has over 16 kB of parameters.",
		"Send Bind, Execute and Sync for one upsert at a time.")
	UpsertKeyValue = reason("upsert_key_value",
		"The partition keys sent belong to no partition, would be rounded or cut, or are spelt in a way that depends on server settings.",
		"Send keys in binary, or as plain integers and ISO dates and times with an offset.")
	UpsertUnstable = reason("upsert_unstable",
		"Preparing statements for the partitions failed: DDL held a lock, or the role may not use a partition's schema.",
		"None for a lock, since the proxy tries again. Otherwise grant USAGE on the schema.")
	UpsertTreeSize = reason("upsert_tree_size",
		"The table has more than 10,000 partitions.",
		"None.")
	UpsertEncoding = reason("upsert_encoding",
		"The client's encoding is not the database's, or a name in the partition tree is not valid UTF-8.",
		"Set client_encoding to the database's encoding.")
	UpsertDistributed = reason("upsert_distributed",
		"Citus manages the table, and routes its rows itself.",
		"None.")
	UpsertAmbiguousName = reason("upsert_ambiguous_name",
		"A name in the upsert is in more than one schema on the search_path, or is an overloaded function, so it could resolve otherwise than when the upsert was prepared.",
		"Qualify the name with its schema, or give the function a name of its own.")
)

// Reasons not to route an upsert that follow from the statement and its table.
var (
	UpsertShape = reason("upsert_shape",
		"The upsert has a subquery, a whole-row or system column, or something else that a partition could treat differently.",
		"Refer to plain columns and parameters only.")
	UpsertKeyExpression = reason("upsert_key_expression",
		"A partition key is left to its default, computed, or converted from another type.",
		"Pass the key as a parameter of the column's own type.")
	UpsertLittleGain = reason("upsert_little_gain",
		"The partitions have too few indexes and levels, or the upsert has no conflict target, so routing would save less than it costs.",
		"None needed.")
	UpsertTarget = reason("upsert_target",
		"The target is not the root of a permanent partition tree, or a partition is a foreign table or is being detached.",
		"Upsert into the root table.")
	UpsertPartitionKey = reason("upsert_partition_key",
		"The table is partitioned by an expression, by an unsupported type or operator class, or by text ranges outside the C collation.",
		"None: Postgres routes these rows.")
	UpsertDefaultPartition = reason("upsert_default_partition",
		"The rows belong to a default partition.",
		"Create partitions for these keys.")
	UpsertHooks = reason("upsert_hooks",
		"The table or a partition has a statement or BEFORE ROW trigger, a rule or row security.",
		"None: they could act differently on the partition.")
	UpsertGrants = reason("upsert_grants",
		"A partition's owner or grants differ from the root's.",
		"Give the partitions the same owner and grants as the root.")
	UpsertColumns = reason("upsert_columns",
		"A partition's column order, defaults, generated or identity columns differ from the root's.",
		"Give the partitions the root's defaults. Identity columns need PostgreSQL 17.")
	UpsertNoUniqueIndex = reason("upsert_no_unique_index",
		"The partitioned table has no unique index, so no upsert can name a conflict target and there is nothing to route. Only doctor says this.",
		"None needed.")
	UpsertIndexes = reason("upsert_indexes",
		"The unique indexes of the root and a partition do not match one to one, or one is invalid.",
		"Create unique indexes on the root only, and drop those left by a failed REINDEX.")
)
