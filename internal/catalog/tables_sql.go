package catalog

// schemasSQL lists the schemas that an identifier of the statement could name.
const schemasSQL = `ARRAY(SELECT oid FROM @pg_namespace WHERE nspname = ANY({qualifiers})
	OR oid = @pg_my_temp_schema() AND 'pg_temp'::@name = ANY({qualifiers}))`

const (
	namedRelation = `c.relname = ANY({tableNames}) AND (@pg_table_is_visible(c.oid) OR c.relnamespace = ANY({schemas}))`

	// onSearchPath errs towards yes where asking would create the temporary schema.
	onSearchPath = `CASE WHEN @pg_my_temp_schema() = 0::@oid AND (@strpos(@lower(@current_setting('search_path')), 'pg_temp') > 0) THEN true
		ELSE n.nspname = ANY(@current_schemas(true)) END`

	hiddenSQL = `SELECT name::@text FROM (
			SELECT relname, relnamespace FROM @pg_class WHERE relname = ANY({unqualified}) AND NOT @pg_table_is_visible(oid)
			UNION ALL SELECT typname, typnamespace FROM @pg_type WHERE typname = ANY({names}) AND NOT @pg_type_is_visible(oid) OFFSET 0
		) o(name, schema) WHERE (SELECT ` + onSearchPath + ` FROM @pg_namespace n WHERE n.oid = o.schema)`
)

// These have subqueries where a join would do, since a join takes several times as long to plan.

func columnNames(relation, numbers string) string {
	return `ARRAY(SELECT COALESCE((SELECT attname FROM @pg_attribute WHERE attrelid = ` + relation + ` AND attnum = k.number), '')
		FROM @unnest(` + numbers + `) WITH ORDINALITY k(number, place) ORDER BY k.place)`
}

func operators(oids string) string {
	return `ARRAY(SELECT (SELECT @json_build_object('schemaoid', oprnamespace::@int8, 'schema', (SELECT nspname FROM @pg_namespace WHERE oid = oprnamespace),
			'name', oprname, 'left', oprleft::@int8, 'right', oprright::@int8) FROM @pg_operator WHERE oid = k.oid)
		FROM @unnest(` + oids + `) WITH ORDINALITY k(oid, place) ORDER BY k.place)`
}

// The columns of a Relation that few need.
var (
	hasRulesSQL = Qualified(`, EXISTS (SELECT FROM @pg_rewrite WHERE ev_class = c.oid) AS hasrules`)
	identitySQL = Qualified(`, c.relreplident = 'f' OR EXISTS (SELECT FROM @pg_index WHERE indrelid = c.oid AND indisvalid AND indimmediate
		AND (c.relreplident = 'd' AND indisprimary OR c.relreplident = 'i' AND indisreplident)) AS replicaidentity`)
	partitioningSQL = Qualified(`, (SELECT ` + columnNames("c.oid", "partattrs::@int2[]") + ` FROM @pg_partitioned_table WHERE partrelid = c.oid) AS partitionkey,
		(SELECT partstrat FROM @pg_partitioned_table WHERE partrelid = c.oid) AS strategy,
		CASE WHEN c.oid = ANY({parents}) THEN (SELECT @count(*) FROM @pg_inherits WHERE inhparent = c.oid) END AS partitions,
		CASE WHEN c.oid = ANY({parents}) THEN ` + twoLevelsSQL("c.oid") + ` END AS subpartitions`)
)

func (s *scope) hasPartitioned() bool { return s.HasPartitioned }
func (s *scope) wantsIndexes() bool   { return len(s.Indexed) > 0 && !s.deletes() }
func (s *scope) stores() bool         { return s.hasTarget() && !s.deletes() }
func (s *scope) publishes() bool      { return s.Publishes }

// tableDescriptors cover the tables of a load and their keys. They watch pg_class
// and pg_attribute by value, so that GRANT, TRUNCATE and ANALYZE do not disturb them.
var tableDescriptors = []descriptor{{
	catalog: "pg_class", joins: []string{"pg_namespace", "pg_type", "pg_rewrite", "pg_index", "pg_partitioned_table"},
	unseen: unseenRelations,
	facts: []reading{{field: "relations", sql: `SELECT c.oid::@int8, n.oid::@int8 AS schemaoid, n.nspname AS schema, n.xmin::@text AS schemaversion, c.relname AS name,
			c.relkind AS kind, c.relowner::@int8 AS owner, c.reltype::@int8 AS rowtype,
			(SELECT typarray::@int8 FROM @pg_type WHERE oid = c.reltype) AS arraytype,
			c.relam = 2::@oid AS heap, c.relrowsecurity AS rowsecurity, c.relispartition AS ispartition,
			c.relhasrules AS mayhaverules, c.relhassubclass AS mayhavechildren,
			@pg_table_is_visible(c.oid) AS visible, n.oid = @pg_my_temp_schema() AS temporary, ` + namedRelation + ` AS named
			{hasRules} {identity} {partitioning}
		FROM @pg_class c JOIN @pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = ANY({relations}) OR ` + namedRelation,
	}, {
		field: "hidden", scalar: true, sql: `ARRAY(` + hiddenSQL + ` LIMIT 1)`,
	}},
	watches: []watch{
		// No lock keeps a schema from lending its name to another while a step runs, and then taking it back.
		{sql: `SELECT @concat_ws(' ', oid, relname, relnamespace::@regnamespace, relkind, relam, relrowsecurity, relreplident,
			relowner, relispartition, relhasrules, relhassubclass, @pg_table_is_visible(oid),
			(SELECT n.xmin FROM @pg_namespace n WHERE n.oid = relnamespace)) FROM @pg_class WHERE oid = ANY({relations})`},
		{
			sql: `SELECT @concat_ws(' ', 'named', oid) FROM @pg_class c WHERE ` + namedRelation,
			// A target that was found is covered above: another table of its name would hide it.
			needed: func(s *scope) bool { return len(s.lookup.Names) > 0 || len(s.Tree) == 0 },
		},
		// A name comes to be hidden only when another object takes it, which the other watches see.
		{sql: hiddenSQL, needed: func(s *scope) bool { return s.HasHidden }, guarded: always},
	},
}, {
	catalog: "pg_attribute", joins: []string{"pg_collation"},
	unseen: unseenColumns,
	facts: []reading{{field: "columns", needed: (*scope).hasTarget, sql: `SELECT attrelid::@int8 AS relation, attnum AS number, attname AS name, atttypid::@int8 AS type,
			atttypmod AS modifier, attgenerated <> '' AS generated, attidentity = 'a' AS alwaysidentity,
			attcollation::@int8 AS collation, CASE WHEN attcollation <> 0::@oid THEN ARRAY(SELECT oid::@int8 FROM @pg_collation WHERE NOT collisdeterministic
				AND oid = ANY(ARRAY[attcollation, (SELECT typcollation FROM @pg_type WHERE oid = atttypid)])) END AS nondeterministic
		FROM @pg_attribute WHERE attrelid = ANY({withColumns}) AND attnum > 0::@int2 AND NOT attisdropped ORDER BY attrelid, attnum`}},
	watches: []watch{{sql: `SELECT @concat_ws(' ', attrelid, attnum, attname, atttypid, atttypmod, attcollation, attidentity, attgenerated, atthasdef)
		FROM @pg_attribute WHERE attrelid = ANY({withColumns}) AND attnum > 0::@int2`}},
}, {
	catalog: "pg_inherits",
	unseen: []watch{
		{sql: added("pg_inherits", "inhparent = k", "{code}", "parent"), guarded: (*scope).onlyAdds},
		{sql: added("pg_inherits", "inhrelid = k", "{lineage}", "relid_seqno"), guarded: always},
	},
	facts: []reading{{field: "inheritance", needed: (*scope).hasTarget, sql: `SELECT inhparent::@int8 AS parent, inhrelid::@int8 AS child FROM @pg_inherits
		WHERE inhparent = ANY({code}) OR inhrelid = ANY({lineage})`}},
	watches: []watch{{
		sql:    `SELECT @concat_ws(' ', inhparent, inhrelid) FROM @pg_inherits WHERE inhparent = ANY({code})`,
		needed: func(s *scope) bool { return s.MayHaveChildren },
	}, {
		sql:    `SELECT @concat_ws(' ', 'up', inhparent, inhrelid) FROM @pg_inherits WHERE inhrelid = ANY({lineage})`,
		needed: func(s *scope) bool { return len(s.Ancestors) > 0 },
	}},
}, {
	catalog: "pg_constraint", joins: []string{"pg_trigger", "pg_operator"},
	unseen: []watch{{sql: added("pg_constraint", "conrelid = k", "{code}", "conrelid_contypid_conname"), guarded: (*scope).alone}},
	facts: []reading{{field: "foreignkeys", needed: (*scope).stores, sql: `SELECT oid::@int8, conname AS name, conrelid::@int8 AS child, confrelid::@int8 AS parent,
			` + columnNames("conrelid", "conkey") + ` AS columns, ` + columnNames("confrelid", "confkey") + ` AS parentcolumns,
			` + operators("conpfeqop") + ` AS operators, ` + operators("conffeqop") + ` AS ownoperators,
			confmatchtype = 'f' AS matchfull, convalidated AS validated, condeferrable AS deferrable, condeferred AS deferred,
			{temporal} AS temporal
		FROM @pg_constraint WHERE contype = 'f' AND oid = ANY(ARRAY(SELECT tgconstraint FROM @pg_trigger WHERE tgrelid = ANY({tree})))`,
	}, {
		field: "hasunvalidatedcheck", scalar: true, needed: (*scope).stores,
		sql: `EXISTS (SELECT FROM @pg_constraint WHERE conrelid = ANY({tree}) AND NOT convalidated AND (contype <> 'f'))`,
	}, {
		field: "hasexclusion", scalar: true, needed: (*scope).stores,
		sql: `EXISTS (SELECT FROM @pg_index WHERE indrelid = ANY({tree}) AND indisexclusion)`,
	}, expressions(`SELECT 'check', conname, conrelid, conbin FROM @pg_constraint WHERE conrelid = ANY({code}) AND conbin IS NOT NULL`).when((*scope).hasTarget)},
	watches: []watch{{sql: versionsOf(`@pg_constraint WHERE conrelid = ANY({code})`), guarded: (*scope).alone}},
}, {
	catalog: "pg_index", joins: []string{"pg_opclass"},
	unseen: []watch{{sql: added("pg_index", "indrelid = k", "{code}", "indrelid"), guarded: (*scope).alone}},
	facts: []reading{
		expressions(`SELECT 'index', (SELECT relname FROM @pg_class WHERE oid = indexrelid), indrelid, @concat(indexprs, indpred)
			FROM @pg_index WHERE indrelid = ANY({code}) AND (indexprs IS NOT NULL OR indpred IS NOT NULL)`).when((*scope).hasTarget),
		{field: "indexes", needed: (*scope).wantsIndexes, sql: `SELECT indrelid::@int8 AS relation, ` + columnNames("indrelid", "(indkey::@int2[])[0:indnkeyatts OPERATOR(@-) 1]") + ` AS columns,
				indisunique AND indimmediate AND indpred IS NULL AND indexprs IS NULL AND NOT EXISTS (
					SELECT FROM @generate_series(0, indnkeyatts OPERATOR(@-) 1) k WHERE indoption[k] <> 0::@int2
						OR NOT (SELECT opcdefault FROM @pg_opclass WHERE oid = indclass[k])
						OR indcollation[k] <> (SELECT attcollation FROM @pg_attribute WHERE attrelid = indrelid AND attnum = indkey[k])) AS "unique"
			FROM @pg_index WHERE indrelid = ANY({indexed}) AND indisvalid ORDER BY indisprimary DESC, indexrelid`},
	},
	watches: []watch{{
		sql: `SELECT @concat(indexrelid, indisprimary, indisreplident) FROM @pg_index
			WHERE indrelid = ANY({code}) AND (indisprimary OR indisreplident OR indexprs IS NOT NULL OR indpred IS NOT NULL)`,
		guarded: (*scope).alone,
	}, {
		// An index of a parent's can only make a lookup slower or faster.
		sql:    `SELECT @concat('valid', indexrelid) FROM @pg_index WHERE indrelid = ANY({indexed}) AND indisvalid`,
		needed: (*scope).wantsIndexes, guarded: always,
	}},
}, {
	// A new publication can only make a hand-back fail, so these count as guarded.
	catalog: "pg_publication",
	unseen:  []watch{{sql: userRowsAdded("pg_publication"), guarded: always}},
	facts:   []reading{{field: "publishes", scalar: true, sql: `EXISTS (SELECT FROM @pg_publication WHERE pubupdate)`}},
	// The condition lets an index serve. With enable_seqscan off, a sequential scan would be costed high enough for JIT.
	watches: []watch{{sql: versionsOf(`@pg_publication WHERE oid >= 16384::@oid`), guarded: always}},
}, {
	catalog: "pg_publication_rel",
	unseen:  []watch{{sql: added("pg_publication_rel", "prrelid = k", "{lineage}", "prrelid_prpubid"), needed: (*scope).publishes, guarded: always}},
	facts: []reading{{field: "publishespartial", scalar: true, needed: (*scope).publishes,
		sql: `EXISTS (SELECT FROM @pg_publication_rel WHERE prrelid = ANY({lineage}) AND {partial})`}},
	watches: []watch{{
		sql:    versionsOf(`@pg_publication_rel WHERE prrelid = ANY({lineage})`),
		needed: (*scope).publishes, guarded: always,
	}},
}}
