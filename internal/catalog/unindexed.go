package catalog

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// UnindexedKey is a foreign key on a table that has no index to find a parent's
// rows by. A partitioned table has one for each such leaf. Its names are quoted as SQL needs.
type UnindexedKey struct {
	Name, Table, Parent string
	Columns             []string
	// Only ReadWritten fills these in. Direct says that the Parent's deleted rows are the statement's own.
	Pages, ParentPages int64
	Direct             bool
}

// IndexSQL returns the statement that adds the index without blocking writes.
func (k *UnindexedKey) IndexSQL() string {
	return "CREATE INDEX CONCURRENTLY ON " + k.Table + " (" + strings.Join(k.Columns, ", ") + ");"
}

const (
	// servingIndex is an index i that starts with the columns of key k, in any order, or is unique
	// on some of them. It is no BRIN, has their collations, and leaves out no row but those with a null key.
	servingIndex = `i.indrelid = k.conrelid AND i.indisvalid AND (SELECT relam FROM @pg_class WHERE oid = i.indexrelid) <> 3580::@oid
		AND (@arraycontains((i.indkey::@int2[])[0:@int4mi(LEAST(@cardinality(k.conkey), i.indnkeyatts), 1)], k.conkey)
			OR i.indisunique AND @arraycontains(k.conkey, (i.indkey::@int2[])[0:@int4mi(i.indnkeyatts, 1)]))
		AND (i.indpred IS NULL OR @textregexeq(i.indpred::@text COLLATE @"C",
			@concat('^.NULLTEST :arg .VAR :varno 1 :varattno (', @array_to_string(k.conkey, '|'), ') [^{]*:nulltesttype 1 ')))
		AND NOT EXISTS (SELECT FROM @generate_series(0, @int4mi(LEAST(@cardinality(k.conkey), i.indnkeyatts), 1)) n
			JOIN @pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[n] WHERE a.attcollation <> i.indcollation[n])`

	// unindexedSQL lists the largest tables first. A key that is not enforced has no
	// trigger. One to a partitioned parent has a copy for each partition, on the same table.
	unindexedSQL = `SELECT @quote_ident(k.conname) AS name, @format('%s.%I', c.relnamespace::@regnamespace, c.relname) AS table,
			(SELECT @format('%s.%I', relnamespace::@regnamespace, relname) FROM @pg_class WHERE oid = k.confrelid) AS parent,
			ARRAY(SELECT @quote_ident(attname) FROM @unnest(k.conkey) WITH ORDINALITY u(number, place)
				JOIN @pg_attribute ON attrelid = k.conrelid AND attnum = u.number ORDER BY u.place) AS columns{more}
		FROM @pg_constraint k JOIN @pg_class c ON c.oid = k.conrelid
		WHERE k.contype = 'f' AND c.relkind = 'r' AND {wanted}
			AND EXISTS (SELECT FROM @pg_trigger WHERE tgconstraint = k.oid)
			AND NOT EXISTS (SELECT FROM @pg_constraint o WHERE o.oid = k.conparentid AND o.conrelid = k.conrelid)
			AND NOT EXISTS (SELECT FROM @pg_index i WHERE ` + servingIndex + `)
		ORDER BY c.relpages DESC, 2, 1 LIMIT {limit}`

	// scanSizes takes a partitioned parent for as large as the child. It must not queue for a lock that the client never asked for.
	scanSizes = `, @set_config('lock_timeout', '1', true), @int8div(@pg_relation_size(c.oid), 8192) AS pages,
		k.confrelid = {table}::@oid AND k.conrelid <> k.confrelid AS direct,
		(SELECT @int8div(@pg_relation_size(CASE WHEN relkind = 'p' THEN c.oid ELSE oid END), 8192) FROM @pg_class WHERE oid = k.confrelid) AS parentpages`

	// reachedByDelete holds for a key to a table that loses rows when {table} does.
	reachedByDelete = `k.confrelid = ANY(ARRAY(WITH RECURSIVE reached(oid) AS (
			SELECT {table}::@oid UNION SELECT e.next FROM reached r JOIN (
				SELECT inhparent, inhrelid FROM @pg_inherits
				UNION ALL SELECT confrelid, conrelid FROM @pg_constraint WHERE contype = 'f' AND confdeltype = 'c'
			) e(previous, next) ON e.previous = r.oid)
		SELECT oid FROM reached UNION SELECT relid::@oid FROM reached, @pg_partition_ancestors(oid::@regclass)))`
)

func unindexedKeys(wanted, moreColumns string, limit int) string {
	return `(SELECT @json_agg(r.*) FROM (` + strings.NewReplacer("{wanted}", wanted, "{more}", moreColumns, "{limit}", strconv.Itoa(limit)).Replace(unindexedSQL) + `) r)`
}

// asHex selects a JSON value in a form that no conversion to the client's encoding can fail on.
func asHex(document string) string {
	return Qualified(`SELECT @encode(@convert_to(COALESCE((` + document + `)::@text, 'null'), @getdatabaseencoding()), 'hex')`)
}

func queryJSON(q Querier, sql string, into any) error {
	rows, err := q.Query(sql)
	if err != nil {
		return err
	}
	document, err := hex.AppendDecode(nil, rows[0][0])
	if err == nil {
		err = json.Unmarshal(document, into)
	}
	if err != nil {
		return fmt.Errorf("reading the catalogs: %w", err)
	}
	return nil
}

// UnindexedKeys returns those of the database's permanent tables, up to a limit.
func UnindexedKeys(q Querier, limit int) (keys []UnindexedKey, err error) {
	err = queryJSON(q, asHex(unindexedKeys(`c.relpersistence <> 't'`, "", limit)), &keys)
	return keys, err
}

// Written is a table that a statement wrote to.
type Written struct {
	Name   string                         // as Relation.String has it; "" if there is no such table
	Keys   struct{ All, Partitioned int } // that an inserted row is checked for; All is -1 for a partitioned table before 15, which has no triggers
	Notice bool                           // the connection has set pgsluice.notice
	// Scanned lists the keys whose table is read whole for each deleted row, cascades included.
	Scanned []UnindexedKey
}

// ReadWritten looks up a quoted name on the search_path, with up to maxKeys of its Scanned keys. It locks the tables of those for a moment, and fails if it would have to wait.
func ReadWritten(q Querier, name string, maxKeys int) (table Written, err error) {
	scanned := "NULL"
	if maxKeys > 0 {
		scanned = unindexedKeys(reachedByDelete, scanSizes, maxKeys)
	}
	sql := asHex(`SELECT @json_build_object('name', @concat((SELECT nspname FROM @pg_namespace WHERE oid = t.relnamespace), '.', t.relname), 'scanned', ` + scanned + `,
			'notice', @lower(@current_setting('pgsluice.notice', true)) = ANY('{on,t,true,y,yes,1}'::@text[]),
			'keys', (SELECT @json_build_object('all', CASE WHEN t.relkind = 'p' AND @current_setting('server_version_num')::@int4 < 150000 THEN -1 ELSE @count(*) END,
					'partitioned', @count(*) FILTER (WHERE @pg_partition_root(tgconstrrelid)::@oid = tgconstrrelid))
				FROM @pg_trigger WHERE tgrelid = t.oid AND tgfoid = 1644::@oid AND (tgenabled <> 'D')))
		FROM @pg_class t WHERE t.oid = {table}::@oid`)
	err = queryJSON(q, strings.ReplaceAll(sql, "{table}", "pg_catalog.to_regclass("+Literal(name)+")"), &table)
	return table, err
}
