package reason

// cause adds a Reason that shares a code with a broader one, because it has a fix of its own.
func (r *Reason) cause(explanation, fix string) *Reason { return reason(r.Code, explanation, fix) }

// Causes that the caller finds out for itself.
var (
	ExpectedSmall = BelowMinRows.cause(
		"The statement was expected to be small, from its plan or its earlier runs.",
		"None needed: its next run will be tried.")
	NotWorth = LittleGain.cause(
		"The statement has too few rows and keys to pay for the proxy's own queries, on this server and at this distance.",
		"Send more rows per statement, or send the statements in one transaction.")
	NotYetWorth = LittleGain.cause(
		"The statement would gain less than it costs to read its table's definition for the first time.",
		"None needed: more such statements will be accelerated.")
	OftenHandedBack = LittleGain.cause(
		"The rows of its last two transactions had to be handed back to Postgres, which costs more than the load gains.",
		"Send SET and DDL on these tables before the load or after the commit, and do not delete its rows and their parents meanwhile.")
	InScript = StatementShape.cause(
		"The statement shares its Query message with others, and the proxy could not run it apart from them.",
		"Send it in a message of its own, as psql -f does.")
	QueryParameter = StatementShape.cause(
		"The statement has a $n parameter, which a simple Query cannot have.",
		"Send it with Parse and Bind.")
	TooManyObjects = TooLarge.cause(
		"The table, with its partitions and all that the statement names, has more catalog entries than the proxy reads.",
		"Load into the partitions one at a time.")
	FailedTransaction = ProtocolState.cause(
		"The transaction had failed, or an earlier COPY had left the connection in a state that the proxy cannot follow.",
		"Roll back. If this verdict comes again, reconnect.")
	QueryInPipeline = ProtocolState.cause(
		"A Query came after an Execute, with no Sync between.",
		"Send a Sync first.")
	UnansweredSync = ProtocolState.cause(
		"The load began before an earlier Sync was answered, and a pooler may be behind the proxy.",
		"Wait for the earlier statements' replies before sending the load.")
	PortalInParts = ProtocolState.cause(
		"The portal is named, is executed twice, or is not executed straight after its Bind.",
		"Send Bind and Execute of the unnamed portal together.")
	RowLimit = ProtocolState.cause(
		"Execute limits the rows of a RETURNING.",
		"Fetch all rows at once: set the driver's fetch size to 0.")
	StalePrepared = ProtocolState.cause(
		"Since the statement was prepared, PREPARE may have reused its name, or a setting that decides how SQL is read has changed.",
		"Prepare it again.")
	UnknownBlock = ProtocolState.cause(
		"A key is deferred, and after AND CHAIN or ROLLBACK TO it is not yet known whether the transaction block is open.",
		"Send a Sync before the load.")
	UnknownConstraintMode = DeferredKey.cause(
		"It is not known whether a key is deferred: SET CONSTRAINTS has named constraints, or ROLLBACK TO may have undone it.",
		"Use SET CONSTRAINTS ALL, or load in a new transaction.")
	HandedBack = DeferredKey.cause(
		"The rows were handed back to Postgres before the commit, so it checked their keys after all.",
		OftenHandedBack.Fix)
	TooManyDeferred = DeferredKey.cause(
		"The transaction has as many loads waiting for COMMIT as the proxy keeps.",
		"Commit more often.")
	CancelledEarly = LockWait.cause(
		"The statement was cancelled or timed out before it could start, which mostly means a wait for its table's lock.",
		"Look for a transaction that holds the table. --monitor names it.")
	Faulty = ProtocolState.cause(
		"The statement failed before it could start, or its Bind does not fit it.",
		"Correct what the server's error names.")
)

var (
	MergeStatement = StatementShape.cause(
		"A MERGE is accelerated from PostgreSQL 17, and only if it has no DELETE action.",
		"Send the DELETE by itself. Before 17, use INSERT … ON CONFLICT, or an UPDATE and then an INSERT.")
	ServerSideCopy = StatementShape.cause(
		"The server reads this COPY's data from a file or a program, so the proxy does not see its keys.",
		"Use COPY FROM STDIN, or psql's \\copy.")
	SystemColumn = StatementShape.cause(
		"The statement mentions ctid, cmin or cmax, which the check can change.",
		"Use the primary key instead.")
	OddName = StatementShape.cause(
		"A name is over-long or has Unicode escapes.",
		"Write the name plainly, in at most 63 bytes.")
	Unreadable = StatementShape.cause(
		"The statement has a syntax error, WHERE CURRENT OF, ON CONFLICT DO SELECT, or a database in its table's name.",
		"Pick rows by a condition, and write the table as schema.name.")
	TooIntricate = TooLarge.cause(
		"The statement has over 200 levels of brackets, or over 2,000 distinct names.",
		"Simplify it, or put its rows in a staging table first.")
	Overloaded = AmbiguousName.cause(
		"A prepared statement calls an overloaded function, and may still mean another one than it would now.",
		"Give the function a name of its own, or send the statement unprepared.")
	OtherStorage = NotHeap.cause(
		"The table or a partition is a foreign table, or has another access method than heap.",
		"Load into the heap partitions directly, if there are any.")
	OwnerCannotLock = ParentPrivilege.cause(
		"The owner of a referenced table has given up its own rights, so Postgres's check would fail.",
		"Grant the owner SELECT and UPDATE on that table, and USAGE on its schema.")
	GeneratedCopyKey = CopyColumns.cause(
		"A key column is generated, so it is not in COPY's data.",
		"Use INSERT, perhaps from a staging table.")
	UnevenPartitions = CopyColumns.cause(
		"Only some of the table's partitions have the key, and the data does not say which a row goes to.",
		"Copy into the partition, or declare the key on the root.")
	CopyOfNames = CopyColumns.cause(
		"A column is a regclass or the like. The server would not notice an object that is made during an accelerated COPY.",
		"Use INSERT, perhaps from a staging table.")
	OpaqueSource = UserCode.cause(
		"The statement may read a foreign table, or one with row security, whose code would run while triggers are off.",
		"Put the rows in a plain staging table first.")
	OldSnapshot = IsolationLevel.cause(
		"A catalog may have changed since the transaction's snapshot. Recent DDL, or track_counts off, looks the same.",
		"Load in a new transaction once older ones have ended, or under READ COMMITTED.")
	SerializableRead = IsolationLevel.cause(
		"Under SERIALIZABLE the check could read other rows than Postgres's, and so change which transactions fail.",
		"Use one large INSERT, perhaps from a staging table; or load under REPEATABLE READ.")
	SkippedRows = CopyOption.cause(
		"With ON_ERROR ignore the stored rows may have to be read back, and the table is partitioned or over 8 MB.",
		"Copy into a staging table, and INSERT from that.")
	NotValid = UnsafeUpdate.cause(
		"A key is NOT VALID, so old rows may break it.",
		"ALTER TABLE … VALIDATE CONSTRAINT.")
	DeferredDecoded = DeferredKey.cause(
		"A key is deferrable, and handing rows back to Postgres would show in the database's logical replication slot.",
		"Run the load as one statement outside BEGIN; or make the key NOT DEFERRABLE.")
	DeferredMeaning = DeferredKey.cause(
		"A deferrable key is a date or time in COPY text, whose meaning a setting could change before the commit.",
		"Run the load as one statement outside BEGIN; or make the key NOT DEFERRABLE.")
	DeferredUpdate = DeferredKey.cause(
		"The statement updates rows with several keys, one of them deferrable, and handing them back would also check the unchanged ones.",
		"Run the load as one statement outside BEGIN; or make the key NOT DEFERRABLE.")
	DeferredPartitions = DeferredKey.cause(
		"A key is deferrable and the table is partitioned, so handing rows back to Postgres would reach partitions that the load did not.",
		"Load into the partition; or run the load as one statement outside BEGIN; or make the key NOT DEFERRABLE.")
	DeferredRowVersions = DeferredKey.cause(
		"A key is deferrable, and this connection, a function or a view uses ctid, xmin or a cursor that locks rows. Handing rows back to Postgres would move them.",
		"Run the load as one statement outside BEGIN; or make the key NOT DEFERRABLE.")
	DeferredNotValid = DeferredKey.cause(
		"A key is deferrable, and a key or a CHECK of the table is NOT VALID, so old rows may break it.",
		"ALTER TABLE … VALIDATE CONSTRAINT.")
	DeferredNoUpdate = DeferredKey.cause(
		"A key is deferrable, and the role cannot update the table, which is how a row is handed to Postgres's own check.",
		"Grant UPDATE on the table.")
	DeferredNoHandBack = DeferredKey.cause(
		"A key is deferrable, and an UPDATE trigger, switched triggers, a publication, generated keys, an exclusion constraint, or a CHECK that reads a table, a setting or the clock keep a row from being handed to Postgres's own check.",
		"Run the load as one statement outside BEGIN; or make the key NOT DEFERRABLE.")
	SetsReferenced = UnsafeUpdate.cause(
		"The update sets a column that a foreign key references, so Postgres looks for the referring rows of each changed row, and checks or updates them.",
		"Leave that column out of SET if it does not change. If it does, index the referring columns; pgsluice doctor lists those without.")
	BlindTrigger = BlindUpdate.cause(
		"Before PostgreSQL 18, a BEFORE UPDATE trigger keeps the proxy from telling which keys the update leaves unchanged.",
		"Disable the trigger during the load, and set its columns in the statement; or use PostgreSQL 18 or later.")
	SetsPartitionKey = UnsafeUpdate.cause(
		"The update sets a partition column, so rows could move.",
		"Leave that column out of SET, or name the partition.")
	ComputedPartitionKey = UnsafeUpdate.cause(
		"The table is partitioned by an expression or a generated column, so the proxy cannot tell whether rows move.",
		"Name the partition.")
	GeneratedReferenced = UnsafeUpdate.cause(
		"A foreign key references a generated column, which any update could change.",
		"None: Postgres checks these rows.")
	InheritedUpdate = UnsafeUpdate.cause(
		"The table has inheritance children, which the update could reach.",
		"Update each child by its own name. The parent's own rows are left to Postgres.")
	PartlyEnabled = UnsafeUpdate.cause(
		"Only some of a key's triggers are enabled.",
		"ALTER TABLE … ENABLE TRIGGER ALL.")
	UpsertNoPartitions = UpsertTarget.cause(
		"The table has no partitions yet.",
		"Create them.")
	UpsertOddPartition = UpsertTarget.cause(
		"The table is temporary, or a partition is a foreign table or is being detached.",
		"None: Postgres routes these rows.")
	UpsertRootNotUnique = UpsertIndexes.cause(
		"The root of the partitioned table has no unique index.",
		"Create the unique index on the root, not on its partitions.")
	SqlExecute = StatementShape.cause(
		"The statement was run with EXECUTE, so the proxy does not see its text.",
		"Send the statement itself, or let the driver prepare it.")
)

// Reasons for statements that are never accelerated, and get a verdict only when they are slow.
var (
	OpaqueCall = reason("opaque_call",
		"A DO or CALL was slow. It is opaque: the proxy cannot see, or accelerate, the statements inside it.",
		"Send any large INSERT, UPDATE or COPY in it as a statement of its own. auto_explain.log_nested_statements shows what ran.")
	UnindexedKey = reason("unindexed_key",
		"A DELETE was slow, and a foreign key that it reaches has no index, so Postgres reads that whole table for each deleted row.",
		"Create the index. The verdict gives the statement, as does pgsluice doctor.")
	SlowDelete = reason("slow_delete",
		"A DELETE was slow, and a missing index on a foreign key is not why.",
		"Look for a lock wait, and at the plan and the triggers' times in EXPLAIN ANALYZE, inside a transaction that you roll back.")
	UnexaminedDelete = SlowDelete.cause(
		"A DELETE was slow, and the proxy has not read its table's foreign keys. In a transaction it does so at the end.",
		"Run pgsluice doctor, which lists the foreign keys that have no index.")
)
