package catalog

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	maxRounds   = 32
	maxFactRows = 100_000
)

// ErrTooComplex reports a schema that nests too deeply or is too large to follow.
var ErrTooComplex = errors.New("the statement reaches too many catalog objects")

// scope is the objects that a round of ReadFacts asks about. The lists are sorted.
type scope struct {
	lookup Lookup
	// readsAll keeps the readings that the scope does not need, so that one plan serves many tables.
	readsAll bool

	Tree, Ancestors, Parents, Sources, Reached            []uint32
	WithColumns, Scanned, Indexed                         []uint32
	Types, Functions, Operators                           []uint32
	BodyNames, BodyTables, BodyCalls, BodyOperators       []string
	Registries                                            []string
	Publishes, HasDefaults, MayHaveRules, MayHaveChildren bool
	HasHidden, HasClasses, KeepsTypes                     bool
	HasPartitioned, HasUserCode                           bool
}

// alone reports whether the target is the only table that the load writes or reads.
func (s *scope) alone() bool { return len(s.Tree) == 1 && len(s.Sources) == 0 }

func (s *scope) hasTarget() bool { return len(s.Tree) > 0 }

// ReadFacts follows a Lookup through the catalogs. Each round reads all that
// the last one found, until one finds nothing new; so the result comes from
// one statement and matches its fingerprint.
func ReadFacts(q Querier, lookup Lookup, common *Common) (*Facts, error) {
	known := common.scope(lookup)
	if err := known.guess(q); err != nil {
		return nil, err
	}
	return known.complete(q, common)
}

func (s *scope) complete(q Querier, common *Common) (*Facts, error) {
	known := s
	for range maxRounds {
		facts, err := known.readFacts(q)
		if err != nil {
			return nil, err
		}
		if facts.Rows() > maxFactRows {
			break
		}
		next := facts.follow(s.lookup)
		next.readsAll, next.Functions = s.readsAll, union(next.Functions, s.builtIns()...)
		next.HasPartitioned = next.HasPartitioned || known.HasPartitioned
		if next.sameQuestions(known) {
			facts.Tree, facts.Sources, facts.Ancestors = next.Tree, next.Sources, next.Ancestors
			if facts.Target != nil {
				common.learn(next)
			}
			return facts, nil
		}
		known = next
	}
	return nil, ErrTooComplex
}

// sameQuestions reports whether another round would read and watch just what the last one did.
func (s *scope) sameQuestions(other *scope) bool {
	differs := func(test func(*scope) bool) bool { return test != nil && test(s) != test(other) }
	return slices.Equal(s.lists(), other.lists()) && (s.readsAll || !slices.ContainsFunc(descriptors, func(d descriptor) bool {
		return slices.ContainsFunc(d.facts, func(r reading) bool { return differs(r.needed) }) ||
			slices.ContainsFunc(d.watches, func(w watch) bool { return differs(w.needed) || differs(w.guarded) })
	}))
}

// lists returns each placeholder of the descriptors, followed by its SQL.
func (s *scope) lists() []string {
	lookup := s.lookup
	since := func(major int, sql, otherwise string) string {
		if lookup.Major >= major {
			return Qualified(sql)
		}
		return otherwise
	}
	schemas := OIDArray(nil)
	if len(lookup.Qualifiers) > 0 {
		schemas = strings.ReplaceAll(Qualified(schemasSQL), "{qualifiers}", nameArray(lookup.Qualifiers))
	}
	keptDomains := OIDArray(nil)
	if s.KeepsTypes {
		keptDomains = Qualified(checkedDomainsSQL)
	}
	unqualified := lookup.Names
	if lookup.Schema == "" {
		unqualified = append([]string{lookup.Table}, unqualified...)
	}
	lists := []string{
		"{unqualified}", nameArray(unqualified),
		"{names}", nameArray(lookup.Names),
		"{tableNames}", nameArray(append([]string{lookup.Table}, lookup.Tables...)),
		"{calls}", nameArray(lookup.Calls),
		"{bodyNames}", nameArray(s.BodyNames),
		"{keptDomains}", keptDomains,
		"{bodyTables}", nameArray(s.BodyTables),
		"{bodyCalls}", nameArray(s.BodyCalls),
		"{operatorNames}", nameArray(slices.Concat(lookup.Operators, s.BodyOperators)),
		"{operators}", OIDArray(s.Operators),
		"{events}", strconv.Itoa(lookup.Events),
		"{atomic}", since(14, "p.prosqlbody", "NULL"),
		"{schemas}", schemas,
		"{tree}", OIDArray(s.Tree),
		"{lineage}", OIDArray(slices.Concat(s.Tree, s.Ancestors)),
		"{code}", OIDArray(slices.Concat(s.Tree, s.Sources)),
		"{relations}", OIDArray(slices.Concat(s.Tree, s.Ancestors, s.Parents, s.Sources, s.Reached, []uint32{lookup.Target})),
		"{parents}", OIDArray(s.Parents),
		"{indexed}", OIDArray(s.Indexed),
		"{withColumns}", OIDArray(s.WithColumns),
		"{scanned}", OIDArray(s.Scanned),
		"{statistics}", since(14, "stxexprs", "NULL"),
		"{types}", OIDArray(s.Types),
		"{functions}", OIDArray(s.userFunctions()),
		"{allFunctions}", OIDArray(s.Functions),
		"{multirange}", since(14, "OR g.rngmultitypid = t.oid", ""),
		"{partial}", since(15, "(prqual IS NOT NULL OR prattrs IS NOT NULL)", "false"),
		"{temporal}", since(18, "conperiod", "false"),
	}
	lists = append(lists, s.referrerLists()...)
	fill := strings.NewReplacer(lists...).Replace
	only := func(needed bool, sql, otherwise string) string {
		if needed || s.readsAll {
			return fill(sql)
		}
		return otherwise
	}
	return append(lists,
		"{managed}", fill(Qualified(managedSQL(s.Registries))),
		"{hasRules}", only(s.MayHaveRules, hasRulesSQL, ""),
		"{identity}", only(s.Publishes, identitySQL, ""),
		"{partitioning}", only(s.HasPartitioned, partitioningSQL, ""),
		"{userFunction}", only(s.HasUserCode, userFunctionSQL, "(SELECT)"),
	)
}

func (s *scope) readFacts(q Querier) (*Facts, error) {
	facts, lists := &Facts{Unseen: sync.OnceValue(s.unseen)}, s.lists()
	changeable, guarded := s.fingerprints()
	fill := strings.NewReplacer(lists...).Replace
	facts.Changeable.SQL, facts.Guarded.SQL = fill(changeable), fill(guarded)
	rows, err := q.Query(strings.NewReplacer(append(lists, "{changeable}", facts.Changeable.SQL, "{guarded}", facts.Guarded.SQL)...).Replace(s.factsSQL()))
	if err != nil {
		return nil, err
	}
	document, err := hex.AppendDecode(nil, rows[0][0])
	if err == nil {
		err = json.Unmarshal(document, facts)
	}
	if err != nil {
		return nil, fmt.Errorf("reading catalog facts: %w", err)
	}
	facts.index(s.lookup)
	return facts, nil
}

func (f *Facts) index(lookup Lookup) {
	f.indexReferrers()
	f.relations, f.types, f.functions = map[uint32]*Relation{}, map[uint32]*Type{}, map[uint32]*Function{}
	for i := range f.Relations {
		r := &f.Relations[i]
		f.relations[r.OID] = r
		inSchema := r.Schema == lookup.Schema || lookup.Schema == "" && r.Visible || lookup.Schema == "pg_temp" && r.Temporary
		if r.OID == lookup.Target || lookup.Target == 0 && r.Name == lookup.Table && inSchema {
			f.Target = r
		}
	}
	for i := range f.Types {
		f.types[f.Types[i].OID] = &f.Types[i]
	}
	for i := range f.Functions {
		f.functions[f.Functions[i].OID] = &f.Functions[i]
		f.Functions[i].read(lookup.Vouched)
		f.keepsTypes = f.keepsTypes || f.Functions[i].Body.KeepsTypes
	}
	for i := range f.Expressions {
		f.Expressions[i].readTree()
	}
}

// follow returns the scope that these facts refer to.
func (f *Facts) follow(lookup Lookup) *scope {
	s := &scope{lookup: lookup, Types: slices.Concat(lookup.Types, f.NamedTypes), Publishes: f.Publishes || f.PublishesChanges, Registries: f.Registries, HasHidden: len(f.Hidden) > 0}
	if f.Target == nil {
		return &scope{lookup: lookup, Types: lookup.Types}
	}
	f.followInheritance(s)
	s.WithColumns = append(s.WithColumns, f.Target.OID)
	if lookup.Queries {
		s.Indexed = append(s.Indexed, f.Target.OID)
	}
	for _, r := range f.Relations {
		if r.Named && r.OID != f.Target.OID {
			s.read(r.OID)
		}
		s.MayHaveRules = s.MayHaveRules || r.MayHaveRules
		s.HasPartitioned = s.HasPartitioned || r.Partitioned()
		s.MayHaveChildren = s.MayHaveChildren || r.MayHaveChildren
	}
	for _, e := range f.Expressions {
		s.HasDefaults = s.HasDefaults || e.Kind == "default" || e.Kind == "generated column"
		s.evaluate(&e)
	}
	f.followCode(s)
	for _, t := range f.Types {
		s.read(t.Relation)
		s.Types = append(append(s.Types, t.OID, t.Base), t.Parts...)
		s.Functions = append(s.Functions, t.Supports...)
	}
	for _, c := range f.Columns {
		if slices.Contains(s.WithColumns, c.Relation) {
			s.Types = append(s.Types, c.Type)
		}
	}
	if s.deletes() {
		f.followReferrers(s)
	} else {
		f.followKeys(s)
	}
	if s.Scanned = slices.Clone(s.Sources); lookup.Queries {
		s.Scanned = append(s.Scanned, s.Tree...)
	}

	s.Types = slices.DeleteFunc(s.Types, func(oid uint32) bool { return oid < FirstUserOID })
	s.Operators = slices.DeleteFunc(s.Operators, func(oid uint32) bool { return oid < FirstUserOID })
	for _, list := range []*[]string{&s.BodyNames, &s.BodyTables, &s.BodyCalls, &s.BodyOperators} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	for _, list := range []*[]uint32{&s.Operators, &s.Tree, &s.Ancestors, &s.Parents, &s.Sources, &s.WithColumns, &s.Scanned, &s.Indexed, &s.Types, &s.Functions} {
		slices.Sort(*list)
		*list = slices.DeleteFunc(slices.Compact(*list), func(oid uint32) bool { return oid == 0 })
	}
	s.HasUserCode = len(s.userFunctions()) > 0 || slices.ContainsFunc(f.Functions, func(function Function) bool { return function.OID >= FirstUserOID })
	return s
}

func (s *scope) userFunctions() []uint32 {
	return slices.DeleteFunc(slices.Clone(s.Functions), func(oid uint32) bool { return oid < FirstUserOID })
}

// read adds relations whose rows, or row type, the statement might use.
func (s *scope) read(relations ...uint32) {
	s.Sources = append(s.Sources, relations...)
	s.WithColumns = append(s.WithColumns, relations...)
}

func (f *Facts) followInheritance(s *scope) {
	children, parents := map[uint32][]uint32{}, map[uint32]uint32{}
	for _, edge := range f.Inheritance {
		children[edge.Parent] = append(children[edge.Parent], edge.Child)
		parents[edge.Child] = edge.Parent
	}
	s.Tree = []uint32{f.Target.OID}
	for i := 0; i < len(s.Tree) && f.Target.Partitioned(); i++ {
		s.Tree = append(s.Tree, children[s.Tree[i]]...)
	}
	for oid := parents[f.Target.OID]; oid != 0 && f.Target.IsPartition; oid = parents[oid] {
		s.Ancestors = append(s.Ancestors, oid)
	}
	known := map[uint32]bool{}
	for _, oid := range slices.Concat(s.Tree, s.Ancestors) {
		known[oid] = true
	}
	for _, edge := range f.Inheritance {
		if !known[edge.Child] {
			s.Sources = append(s.Sources, edge.Child)
		}
	}
}

// followKeys adds the referenced tables. Only their key columns' types matter.
func (f *Facts) followKeys(s *scope) {
	for _, key := range f.ForeignKeys {
		if !slices.Contains(s.Tree, key.Child) {
			continue
		}
		s.Parents = append(s.Parents, key.Parent)
		s.WithColumns = append(s.WithColumns, key.Parent)
		if len(key.Columns) > 1 {
			s.Indexed = append(s.Indexed, key.Parent)
		}
		for _, name := range key.ParentColumns {
			if column := f.Column(key.Parent, name); column != nil {
				s.Types = append(s.Types, column.Type)
			}
		}
		for _, operator := range key.Operators {
			s.Types = append(s.Types, operator.Left, operator.Right)
		}
	}
}
