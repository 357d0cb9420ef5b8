package catalog

const (
	// A function that the search_path hides counts too: a prepared statement may still mean it.
	// OFFSET keeps the planner from also costing a sequential scan, which could start JIT.
	namedFunction = `p.proname = ANY({calls}) AND (@pg_function_is_visible(p.oid) OR p.pronamespace = ANY({schemas})
		OR EXISTS (SELECT FROM @pg_namespace n WHERE n.oid = p.pronamespace AND ` + onSearchPath + ` OFFSET 0))`

	// A body may run under any search_path, so its names are looked up in every schema but other sessions' temporary ones.
	mentionedRelations = `@pg_class WHERE relname = ANY({bodyTables}) AND relkind <> ALL('{i,I}'::@"char"[])
		AND (relpersistence <> 't' OR relnamespace = @pg_my_temp_schema())`
	namedType = `t.typrelid = 0::@oid AND (t.typname = ANY({bodyNames}) OR t.oid = ANY({keptDomains})
		OR t.typname = ANY({names}) AND (@pg_type_is_visible(t.oid) OR t.typnamespace = ANY({schemas})))`

	// A compiled body can hold a domain that none of its names leads to any more, so any with a check counts.
	checkedDomainsSQL = `ARRAY(SELECT contypid FROM @pg_constraint WHERE contypid >= 16384::@oid)`

	operatorsInScope = `@pg_operator WHERE oid >= 16384::@oid AND (oid = ANY({operators}) OR oprname = ANY({operatorNames}))`

	// Sorting and hashing find a btree or hash family by a value's type. Any other runs only for an index.
	familiesSQL = `SELECT oid, oid >= 16384::@oid AND opfmethod <> ALL('{403,405}'::@oid[]) AS indexonly FROM @pg_opfamily
		WHERE oid < 16384::@oid OR opfmethod = ANY('{403,405}'::@oid[]) OR oid = ANY(ARRAY(SELECT opcfamily FROM @pg_opclass
			WHERE oid = ANY(ARRAY(SELECT @unnest(indclass::@oid[]) FROM @pg_index WHERE indrelid = ANY({code})))))`
	classesSQL = `SELECT CASE WHEN f.indexonly THEN '` + indexClass + `' ELSE '` + typeClass + `' END, ''::@name, 0::@oid, m.l, m.r, m.f, '{}'::@oid[]
		FROM (SELECT amprocfamily, amproclefttype, amprocrighttype, amproc::@oid FROM @pg_amproc WHERE oid >= 16384::@oid
			UNION ALL SELECT a.amopfamily, o.oprleft, o.oprright, o.oprcode::@oid
				FROM @pg_amop a JOIN @pg_operator o ON o.oid = a.amopopr WHERE a.oid >= 16384::@oid
		) m(family, l, r, f) JOIN (` + familiesSQL + `) f ON f.oid = m.family`
)

// userFunctionSQL has the columns of a Function that a built-in one lacks.
var userFunctionSQL = Qualified(`(SELECT l.lanname AS language, p.prosecdef AS definer, ` + extension("pg_proc", "p.oid") + ` AS extension,
		CASE WHEN l.lanname = ANY('{internal,sql,plpgsql}'::@name[]) THEN p.prosrc END AS source,
		{atomic}::@text AS atomic, p.proargdefaults::@text AS defaults, p.proconfig AS settings,
		@array_append(@array_cat(p.proallargtypes, (p.proargtypes::@oid[])[0:]), p.prorettype)::@int8[] AS types,
		@json_build_object('row', @concat(p.xmin, p.ctid), 'rights', p.proacl::@text, 'swept', p.pronamespace = ANY(ARRAY(
				SELECT pronamespace FROM @pg_proc WHERE oid >= 16384::@oid AND prokind <> 'p' GROUP BY 1 HAVING @min(xmin::@text) = @max(xmin::@text))),
			'content', @hashtextextended((@to_jsonb(p.*) OPERATOR(@-) 'proacl'::@text)::@text COLLATE @"C", 0),
			'dependencies', ARRAY(SELECT DISTINCT d.xmin::@text FROM @pg_depend d
				WHERE d.classid = '@pg_proc'::@regclass::@oid AND d.objid = p.oid AND d.deptype = 'n' ORDER BY 1)::@text) AS version
	FROM @pg_language l WHERE l.oid = p.prolang AND p.oid >= 16384::@oid OFFSET 0)`)

// userRowsOf watches a catalog whose rows are added and removed, but never changed. An extension adds hundreds.
func userRowsOf(catalog string) string {
	return `SELECT @concat('` + catalog + `', @sum(oid::@int8), ' ', @count(*)) FROM @` + catalog + ` WHERE oid >= 16384::@oid`
}

func extension(class, oid string) string {
	return `(SELECT e.extname FROM @pg_depend d JOIN @pg_extension e ON e.oid = d.refobjid
		WHERE d.classid = '@` + class + `'::@regclass::@oid AND d.objid = ` + oid + ` AND d.deptype = 'e')`
}

// expressions reads Expressions from a query for their kind, name, owner and tree.
func expressions(query string) reading {
	return reading{field: "expressions", sql: `SELECT kind::@text, name, owner::@int8, tree::@text FROM (` + query + `) e(kind, name, owner, tree)`}
}

// hooks reads Hooks from a query for their kind, name, OID, two types, function and partners.
func hooks(query string) reading {
	return reading{field: "hooks", sql: `SELECT DISTINCT kind::@text, name, oid::@int8, l::@int8 AS left, r::@int8 AS right,
		f::@int8 AS function, partners::@int8[] FROM (` + query + `) h(kind, name, oid, l, r, f, partners)`}
}

func (s *scope) scans() bool          { return len(s.Scanned) > 0 }
func (s *scope) mayHaveRules() bool   { return s.MayHaveRules }
func (s *scope) hasTypes() bool       { return len(s.Types) > 0 }
func (s *scope) mentionsTables() bool { return len(s.BodyTables) > 0 }
func (s *scope) hasClasses() bool     { return s.HasClasses }
func (s *scope) namesTypes() bool {
	return len(s.Types)+len(s.lookup.Names)+len(s.BodyNames) > 0 || s.KeepsTypes
}
func (s *scope) hasOperators() bool {
	return len(s.Operators)+len(s.lookup.Operators)+len(s.BodyOperators) > 0
}
func (s *scope) usesCasts() bool    { return s.lookup.Casts || len(s.Types)+len(s.userFunctions()) > 0 }
func (s *scope) hasFunctions() bool { return len(s.Functions)+len(s.lookup.Calls)+len(s.BodyCalls) > 0 }

// codeDescriptors cover all that can run during a load. The planner evaluates parts of
// the checks, indexes and statistics of a table that is only read, so those count too.
var codeDescriptors = []descriptor{{
	catalog: "pg_trigger", joins: []string{"pg_proc"},
	unseen: []watch{{sql: added("pg_trigger", "tgrelid = k", "{tree}", "tgrelid_tgname"), guarded: (*scope).alone}},
	facts: []reading{{field: "triggers", needed: (*scope).stores, sql: `SELECT tgrelid::@int8 AS relation, tgname AS name, tgtype AS type, tgenabled AS enabled,
			tgconstraint::@int8 AS constraint, tgfoid::@int8 AS function, @encode(tgargs, 'hex') AS arguments,
			(SELECT proname FROM @pg_proc WHERE oid = tgfoid AND tgisinternal AND tgconstraint <> 0::@oid AND oid < 16384::@oid) AS internal
		FROM @pg_trigger WHERE tgrelid = ANY({tree}) ORDER BY tgrelid, tgname`},
		expressions(`SELECT 'trigger', tgname, tgrelid, tgqual FROM @pg_trigger
			WHERE tgrelid = ANY({tree}) AND tgqual IS NOT NULL AND tgenabled <> 'D' AND (tgtype::@int4 & {events}) <> 0`).when((*scope).hasTarget)},
	watches: []watch{{sql: versionsOf(`@pg_trigger WHERE tgrelid = ANY({tree})`), guarded: (*scope).alone}},
}, {
	catalog: "pg_attrdef",
	unseen:  []watch{{sql: added("pg_attrdef", "adrelid = k", "{tree}", "adrelid_adnum"), guarded: (*scope).alone}},
	facts: []reading{expressions(`SELECT CASE WHEN ` + isGenerated + ` THEN 'generated column' ELSE 'default' END,
		(SELECT attname FROM @pg_attribute WHERE attrelid = adrelid AND attnum = adnum), adrelid, adbin FROM @pg_attrdef WHERE adrelid = ANY({tree})`).when((*scope).hasTarget)},
	watches: []watch{{
		sql:    versionsOf(`@pg_attrdef WHERE adrelid = ANY({tree})`),
		needed: func(s *scope) bool { return s.HasDefaults || len(s.Tree) > 1 }, guarded: (*scope).alone,
	}},
}, {
	// A table's partition key never changes.
	catalog: "pg_partitioned_table",
	facts: []reading{expressions(`SELECT 'partition key', c.relname, c.oid, partexprs FROM @pg_partitioned_table JOIN @pg_class c ON c.oid = partrelid
		WHERE partexprs IS NOT NULL AND (partrelid = ANY({lineage}) OR partrelid = ANY({code}))`).when((*scope).hasPartitioned)},
}, {
	catalog: "pg_statistic_ext",
	unseen:  []watch{{sql: added("pg_statistic_ext", "stxrelid = k", "{scanned}", "relid"), needed: (*scope).scans}},
	facts:   []reading{expressions(`SELECT 'statistics', stxname, stxrelid, {statistics} FROM @pg_statistic_ext WHERE stxrelid = ANY({scanned})`).when((*scope).scans)},
	watches: []watch{{
		sql:    versionsOf(`@pg_statistic_ext WHERE stxrelid = ANY({scanned})`),
		needed: (*scope).scans,
	}},
}, {
	catalog: "pg_rewrite",
	unseen:  []watch{{sql: added("pg_rewrite", "ev_class = k", "{code}", "rel_rulename"), needed: (*scope).mayHaveRules, guarded: (*scope).alone}},
	facts: []reading{expressions(`SELECT 'view', c.relname, c.oid, ev_action FROM @pg_rewrite JOIN @pg_class c ON c.oid = ev_class
		WHERE ev_class = ANY({code}) AND c.relkind = 'v' AND ev_type = '1'`).when((*scope).mayHaveRules)},
	watches: []watch{{
		sql:    versionsOf(`@pg_rewrite WHERE ev_class = ANY({code})`),
		needed: (*scope).mayHaveRules, guarded: (*scope).alone,
	}},
}, {
	catalog: "pg_type", joins: []string{"pg_range", "pg_constraint", "pg_depend", "pg_extension"},
	unseen: unseenTypes,
	facts: []reading{
		{field: "namedtypes", scalar: true, needed: (*scope).namesTypes, sql: `ARRAY(SELECT t.oid::@int8 FROM @pg_type t WHERE t.oid >= 16384::@oid AND ` + namedType + `)`},
		{field: "types", needed: (*scope).hasTypes, sql: `SELECT t.oid::@int8, n.oid::@int8 AS schemaoid, n.nspname AS schema, t.typname AS name, t.typtype AS kind,
				t.typbasetype::@int8 AS base, t.typtypmod AS modifier, t.typrelid::@int8 AS relation,
				ARRAY[t.typelem, t.typarray, g.rngtypid, g.rngsubtype]::@int8[] AS parts,
				ARRAY[g.rngcanonical::@oid, g.rngsubdiff::@oid]::@int8[] AS supports, ` + extension("pg_type", "t.oid") + ` AS extension
			FROM @pg_type t JOIN @pg_namespace n ON n.oid = t.typnamespace LEFT JOIN @pg_range g ON g.rngtypid = t.oid {multirange}
			WHERE t.oid = ANY({types})`},
		expressions(`SELECT 'domain', conname, contypid, conbin FROM @pg_constraint WHERE contypid = ANY({types}) AND conbin IS NOT NULL`).when((*scope).hasTypes),
		expressions(`SELECT 'domain', typname, oid, typdefaultbin FROM @pg_type WHERE oid = ANY({types}) AND typdefaultbin IS NOT NULL`).when((*scope).hasTypes),
	},
	watches: []watch{{
		sql:    `SELECT @concat(oid, xmin, ctid, typnamespace::@regnamespace) FROM @pg_type t WHERE oid = ANY({types}) OR ` + namedType,
		needed: (*scope).namesTypes,
	}, {
		sql:    versionsOf(`@pg_constraint WHERE contypid = ANY({types})`),
		needed: (*scope).hasTypes,
	}},
}, {
	catalog: "pg_proc", joins: []string{"pg_language"},
	unseen: []watch{
		{sql: changed("pg_proc", "oid = ANY({functions})"), needed: (*scope).hasFunctions},
		{sql: added("pg_proc", "proname = k", "@array_cat({calls}, {bodyCalls})", "proname_args_nsp"), needed: (*scope).hasFunctions},
	},
	facts: []reading{{field: "functions", needed: (*scope).hasFunctions, sql: `SELECT p.oid::@int8, p.proname AS name, p.provolatile = 'v' AS volatile, p.provolatile = 'i' AS immutable,
			(SELECT nspname FROM @pg_namespace WHERE oid = p.pronamespace) AS schema, p.prokind = 'a' AS aggregate,
			p.prorettype = '@trigger'::@regtype::@oid AS trigger, ` + namedFunction + ` AND p.prorettype <> '@trigger'::@regtype::@oid AS named, u.*
		FROM @pg_proc p LEFT JOIN LATERAL {userFunction} u ON true
		WHERE p.oid = ANY({allFunctions}) OR p.proname = ANY({bodyCalls}) OR ` + namedFunction}},
	watches: []watch{{
		sql:    versionsOf(`@pg_proc p WHERE oid = ANY({functions}) OR proname = ANY({bodyCalls}) OR ` + namedFunction),
		needed: func(s *scope) bool { return len(s.userFunctions())+len(s.lookup.Calls) > 0 },
	}},
}, {
	// It has no probe, which every other session's temporary table of the same name would set off.
	catalog: "pg_class",
	facts:   []reading{{field: "mentioned", scalar: true, needed: (*scope).mentionsTables, sql: `ARRAY(SELECT oid::@int8 FROM ` + mentionedRelations + `)`}},
	watches: []watch{{
		sql:    `SELECT @concat('mentioned', oid) FROM ` + mentionedRelations,
		needed: (*scope).mentionsTables,
	}},
}, {
	catalog: "pg_cast",
	unseen:  []watch{{sql: userRowsAdded("pg_cast"), needed: (*scope).usesCasts}},
	facts: []reading{hooks(`SELECT CASE WHEN castfunc = 0::@oid THEN '` + relabelling + `' ELSE '` + Cast + `' END, ''::@name, 0::@oid,
			castsource, casttarget, castfunc, '{}'::@oid[]
		FROM @pg_cast WHERE oid >= 16384::@oid AND (castfunc <> 0::@oid OR castmethod = 'b' AND castcontext = 'i')`)},
	watches: []watch{{
		sql:    userRowsOf("pg_cast"),
		needed: (*scope).usesCasts,
	}},
}, {
	catalog: "pg_operator",
	unseen: []watch{
		{sql: changed("pg_operator", "oid = ANY({operators})"), needed: (*scope).hasOperators},
		{sql: added("pg_operator", "oprname = k", "{operatorNames}", "oprname_l_r_n"), needed: (*scope).hasOperators},
	},
	facts: []reading{hooks(`SELECT '` + UserOperator + `', oprname, oid, oprleft, oprright, oprcode::@oid, ARRAY[oprcom, oprnegate]
		FROM ` + operatorsInScope).when((*scope).hasOperators)},
	watches: []watch{{
		sql:    versionsOf(operatorsInScope),
		needed: (*scope).hasOperators,
	}},
}, {
	catalog: "pg_amproc", joins: []string{"pg_amop", "pg_opclass", "pg_opfamily", "pg_index"},
	unseen: []watch{{sql: userRowsAdded("pg_amproc"), guarded: (*scope).onlyAdds}},
	facts: []reading{
		hooks(classesSQL).when((*scope).hasClasses),
		{field: "hasclasses", scalar: true, sql: `EXISTS (SELECT FROM @pg_amproc WHERE oid >= 16384::@oid) OR EXISTS (SELECT FROM @pg_amop WHERE oid >= 16384::@oid)`},
	},
	watches: []watch{{
		sql: userRowsOf("pg_amproc"),
		// A new operator class reaches a statement that runs no query only through a new index.
		guarded: func(s *scope) bool { return s.alone() && !s.lookup.Queries },
	}, {
		sql:    `SELECT @concat('class', indexrelid) FROM @pg_index WHERE indrelid = ANY({code}) AND 16384::@oid <= ANY(indclass::@oid[])`,
		needed: (*scope).hasClasses, guarded: (*scope).alone,
	}},
}}
