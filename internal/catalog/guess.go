package catalog

import (
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A round of ReadFacts costs some milliseconds, mostly in planning. Starting
// from a good guess at the scope, one round is enough for most tables.

// maxCommonBuiltIns bounds the functions that every round asks about.
const maxCommonBuiltIns = 128

// Common is what the tables of one database have needed so far, and the next may too. It is safe for concurrent use.
type Common struct {
	mu                    sync.Mutex
	builtIns              []uint32
	registries            []string
	publishes, hasClasses bool
}

// usualBuiltIns are nextval, now, gen_random_uuid, and the casts between int4 and int8.
var usualBuiltIns = []uint32{480, 481, 1299, 1574, 3432}

func (c *Common) scope(lookup Lookup) *scope {
	c.mu.Lock()
	defer c.mu.Unlock()
	return &scope{
		lookup: lookup, Types: lookup.Types, Functions: union(c.builtIns, usualBuiltIns...),
		Registries: c.registries, Publishes: c.publishes, HasClasses: c.hasClasses,
	}
}

func (c *Common) learn(s *scope) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if builtIns := s.builtIns(); len(builtIns) <= maxCommonBuiltIns {
		c.builtIns = builtIns
	}
	c.registries, c.publishes, c.hasClasses = s.Registries, s.Publishes, s.HasClasses
}

func (s *scope) builtIns() []uint32 {
	return slices.DeleteFunc(slices.Clone(s.Functions), func(oid uint32) bool { return oid >= FirstUserOID })
}

var guessSQL = Qualified(`SELECT {table}::@oid, ARRAY(SELECT confrelid FROM @pg_constraint WHERE conrelid = {table}::@oid AND contype = 'f' AND conparentid = 0::@oid),
	` + guessedRestSQL)

const guessedRestSQL = `ARRAY(SELECT @to_regclass(@quote_ident(n))::@oid FROM @unnest({tables}) n),
	EXISTS (SELECT FROM @pg_attrdef WHERE adrelid = {table}::@oid), EXISTS (SELECT FROM @pg_partitioned_table)`

// A round names the registries, so it would fail on one that has been dropped.
var sameRegistriesSQL = Qualified(`, ARRAY(` + registriesSQL + ` ORDER BY 1)::@name[] = {registries}`)

// SameRegistriesSQL is a further column, which is false if the fingerprint would name a table that is gone.
func (f *Facts) SameRegistriesSQL() string {
	if len(f.Registries) == 0 {
		return ", true"
	}
	return strings.ReplaceAll(sameRegistriesSQL, "{registries}", nameArray(f.Registries))
}

// guess asks for the target, its parents or what a DELETE reaches, and the tables that the statement names.
func (s *scope) guess(q Querier) error {
	sql := guessSQL
	if s.deletes() {
		sql = guessReachSQL
	}
	if len(s.Registries) > 0 {
		sql += sameRegistriesSQL
	}
	rows, err := q.Query(strings.NewReplacer("{table}", s.lookup.regclass(), "{tables}", nameArray(s.lookup.Tables), "{registries}", nameArray(s.Registries)).Replace(sql))
	if err != nil {
		return err
	}
	if len(s.Registries) > 0 && string(rows[0][5]) != "t" {
		s.Registries = nil
	}
	if rows[0][0] == nil {
		return nil
	}
	tree, parents := oidsIn(rows[0][0]), oidsIn(rows[0][1])
	if s.deletes() {
		s.Reached, parents = union(parents), nil
	}
	s.assume(tree[0], parents, slices.DeleteFunc(oidsIn(rows[0][2]), func(oid uint32) bool { return oid == tree[0] }))
	s.HasDefaults, s.HasPartitioned = string(rows[0][3]) == "t", string(rows[0][4]) == "t"
	return nil
}

func (s *scope) assume(target uint32, parents, sources []uint32) {
	s.Tree, s.Parents, s.Sources = []uint32{target}, union(parents), union(sources)
	s.WithColumns, s.Scanned = union(slices.Concat(parents, sources), target), s.Sources
	if s.lookup.Queries {
		s.Indexed, s.Scanned = s.Tree, union(sources, target)
	}
}

func oidsIn(list []byte) (oids []uint32) {
	for field := range strings.FieldsFuncSeq(string(list), func(r rune) bool { return r < '0' || r > '9' }) {
		oid, _ := strconv.ParseUint(field, 10, 32)
		oids = append(oids, uint32(oid))
	}
	return oids
}

func union(oids []uint32, more ...uint32) []uint32 {
	all := slices.Concat(oids, more)
	slices.Sort(all)
	return slices.Compact(all)
}
