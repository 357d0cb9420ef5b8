package catalog

import (
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

// maxPartitions bounds the relations in one partition tree.
const maxPartitions = 10000

// Errors of PartitionTree that describe the table, not the connection.
var (
	ErrTooManyPartitions = fmt.Errorf("the table has more than %d partitions", maxPartitions)
	ErrPartitionNames    = errors.New("a name in the partition tree is not valid UTF-8")
)

// Partition holds the facts about one relation of a partition tree, its root
// included. None of them depends on the role or the settings of the reader.
type Partition struct {
	OID          uint32
	Parent       uint32 // 0 unless the relation is a partition
	Schema, Name string
	Kind         string // pg_class.relkind
	Temporary    bool
	Detaching    bool // DETACH CONCURRENTLY has begun
	Bound        PartitionBound

	// A partitioned relation's own key.
	Strategy string // pg_partitioned_table.partstrat
	Key      []PartitionKey
	Columns  []string // in order; only for a root

	Access      string // digest of the owner and of the table and column grants
	Layout      string // digest of the columns' order, types, defaults and generation
	Rules       bool
	RowSecurity bool
	Triggers    bool // statement or BEFORE ROW, on INSERT or UPDATE
	OwnIdentity bool // an identity column, which before 17 a partition cannot share
	Indexes     []PartitionIndex
}

// Partitioned reports whether the relation has partitions instead of rows.
func (p *Partition) Partitioned() bool { return p.Kind == "p" }

// RoutableKey reports whether a key can be placed among this relation's
// partitions without asking the server.
func (p *Partition) RoutableKey() bool {
	for _, key := range p.Key {
		family := KeyTypeOf(key.Type).Family
		if !key.Standard || family == OtherKey || family == TextKey && p.Strategy == "r" && !key.ByteOrder {
			return false
		}
	}
	return len(p.Key) > 0
}

// PartitionIndex is one index of a Partition.
type PartitionIndex struct {
	OID        uint32
	Parent     uint32 // the index that it is attached to, or 0
	Arbiter    bool   // unique or exclusion
	Valid      bool
	Constraint string // the constraint that it implements, if any
}

// PartitionKey is one column of a partition key.
type PartitionKey struct {
	Column   string // empty for an expression
	Type     uint32
	Modifier int32
	// Standard means the type's built-in operator class, equality of bytes for
	// text, and a little-endian server, whose hashes and datums we can read.
	Standard  bool
	ByteOrder bool // the collation sorts by bytes
}

// PartitionTree returns root and everything below it, parents first. It is
// empty if root no longer exists. It locks none of those relations.
func PartitionTree(q Querier, root uint32) ([]Partition, error) {
	tree, err := readPartitions(q, fmt.Sprintf(`
		WITH RECURSIVE tree(id) AS (
			SELECT '%d'::@oid
			UNION ALL
			SELECT i.inhrelid FROM tree t JOIN @pg_inherits i ON i.inhparent = t.id)
		SELECT id FROM tree LIMIT %d`, root, maxPartitions+1))
	if len(tree) > maxPartitions {
		return nil, ErrTooManyPartitions
	}
	return tree, err
}

// Partitions returns the facts of those of the given relations that exist, in that order.
func Partitions(q Querier, oids []uint32) ([]Partition, error) {
	return readPartitions(q, "SELECT @unnest("+OIDArray(oids)+")")
}

func readPartitions(q Querier, members string) ([]Partition, error) {
	rows, err := q.Query(Qualified(fmt.Sprintf(partitionFactsSQL, members)))
	if err != nil {
		return nil, fmt.Errorf("read partitions: %w", err)
	}
	partitions := make([]Partition, len(rows))
	for i, row := range rows {
		if !utf8.Valid(row[0]) {
			return nil, ErrPartitionNames
		}
		if err := json.Unmarshal(row[0], &partitions[i]); err != nil {
			return nil, fmt.Errorf("read partitions: %w", err)
		}
	}
	return partitions, nil
}

// partitionFactsSQL yields a Partition as JSON for each OID of the subquery %s.
// Bounds and defaults are read as stored node trees, since pg_get_expr locks the
// relation and prints according to the session's settings. Catalog columns that
// only later majors have are read through to_jsonb.
const partitionFactsSQL = `
SELECT @json_build_object(
	'OID', c.oid::@int8, 'Parent', h.inhparent::@int8,
	'Schema', (SELECT nspname FROM @pg_namespace WHERE oid = c.relnamespace),
	'Name', c.relname, 'Kind', c.relkind, 'Temporary', c.relpersistence = 't',
	'Detaching', (@to_jsonb(h) ->> 'inhdetachpending')::@bool,
	'Bound', c.relpartbound::@text, 'Strategy', p.partstrat,
	'Key', (
		SELECT @json_agg(@json_build_object(
			'Column', a.attname, 'Type', a.atttypid::@int8, 'Modifier', a.atttypmod,
			'Standard', o.opcdefault AND o.oid < 16384::@oid AND l.collisdeterministic IS NOT FALSE
				AND (o.opcintype = a.atttypid OR o.opcintype = 25::@oid)
				AND @hashtext('abcd' COLLATE @"C") = @hashint4(1684234849),
			'ByteOrder', CASE WHEN l.collprovider = 'd' THEN (
				SELECT CASE WHEN COALESCE(@to_jsonb(d) ->> 'datlocprovider', 'c') = 'c'
					THEN d.datcollate = 'C' OR d.datcollate = 'POSIX'
					ELSE (@to_jsonb(d) ->> 'datlocprovider') = 'b' END
				FROM @pg_database d WHERE d.datname = @current_database())
				ELSE l.collprovider = 'b' OR l.collprovider = 'c' AND (l.collcollate = 'C' OR l.collcollate = 'POSIX') END
			) ORDER BY k.n)
		FROM ROWS FROM (@unnest(p.partattrs), @unnest(p.partclass), @unnest(p.partcollation))
			WITH ORDINALITY k(attnum, opclass, coll, n)
		JOIN @pg_opclass o ON o.oid = k.opclass
		LEFT JOIN @pg_attribute a ON a.attrelid = c.oid AND a.attnum = k.attnum
		LEFT JOIN @pg_collation l ON l.oid = k.coll
		WHERE c.relkind = 'p'),
	'Columns', CASE WHEN NOT c.relispartition THEN cols.names END,
	'Access', @encode(@sha256(@textsend(@concat_ws(' ', c.relowner, cols.grants, ARRAY(
		SELECT g::@text COLLATE @"C"
		FROM @unnest(COALESCE(c.relacl, @acldefault('r', c.relowner))) g ORDER BY 1)))), 'base64'),
	'Layout', @encode(@sha256(@textsend(cols.layout::@text)), 'base64'),
	'Rules', EXISTS (SELECT FROM @pg_rewrite r WHERE c.relhasrules AND r.ev_class = c.oid),
	'RowSecurity', c.relrowsecurity,
	'Triggers', EXISTS (
		SELECT FROM @pg_trigger g WHERE c.relhastriggers AND g.tgrelid = c.oid AND g.tgenabled <> 'D'
			AND (g.tgtype & 20::@int2) <> 0 AND (g.tgtype & 3::@int2) <> 1),
	'OwnIdentity', cols.identity AND @current_setting('server_version_num')::@int4 < 170000,
	'Indexes', (
		SELECT @json_agg(@json_build_object(
			'OID', x.indexrelid::@int8,
			'Parent', (SELECT inhparent::@int8 FROM @pg_inherits WHERE inhrelid = x.indexrelid),
			'Arbiter', x.indisunique OR x.indisexclusion, 'Valid', x.indisvalid,
			'Constraint', (
				SELECT conname FROM @pg_constraint
				WHERE (x.indisunique OR x.indisexclusion) AND conrelid = c.oid AND conindid = x.indexrelid AND contype <> 'f')
			) ORDER BY x.indexrelid)
		FROM @pg_index x WHERE x.indrelid = c.oid))
FROM @unnest(ARRAY(%s)) WITH ORDINALITY m(id, n)
JOIN @pg_class c ON c.oid = m.id
LEFT JOIN @pg_inherits h ON h.inhrelid = c.oid AND c.relispartition
LEFT JOIN @pg_partitioned_table p ON p.partrelid = c.oid,
LATERAL (
	SELECT @json_agg(a.attname ORDER BY a.attnum) AS names,
		@bool_or(a.attidentity <> '') AS identity,
		@json_agg(ARRAY(
			SELECT g::@text COLLATE @"C" FROM @unnest(a.attacl) g ORDER BY 1) ORDER BY a.attnum) AS grants,
		@json_agg(@json_build_array(a.attname, a.atttypid, a.atttypmod, a.attcollation, a.attgenerated, a.attidentity, (
			SELECT @regexp_replace(d.adbin::@text, ':(location|list_start|list_end) -?[0-9]+', '', 'g')
			FROM @pg_attrdef d WHERE a.atthasdef AND d.adrelid = c.oid AND d.adnum = a.attnum)) ORDER BY a.attnum) AS layout
	FROM @pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped) cols
ORDER BY m.n`
