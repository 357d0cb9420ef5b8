package catalog

import "slices"

// Label is a row of pg_enum. An enum's values travel as their labels, in binary too.
type Label struct {
	OID, Type uint32
	Hash      int64  // of its text
	Writer    string // the transaction that last wrote the row
	Order     string
}

func (s *scope) hasEnums() bool { return len(s.Enums) > 0 }

var labelsDescriptor = descriptor{
	catalog: "pg_enum",
	unseen:  []watch{{sql: added("pg_enum", "enumtypid = k", "{enums}", "typid_label", "typid_sortorder"), needed: (*scope).hasEnums}},
	facts: []reading{{field: "labels", needed: (*scope).hasEnums, sql: `SELECT oid::@int8, enumtypid::@int8 AS type, xmin::@text AS writer,
		@hashtextextended(enumlabel::@text COLLATE @"C", 0) AS hash, enumsortorder::@text AS order FROM @pg_enum WHERE enumtypid = ANY({enums})`}},
	watches: []watch{{sql: versionsOf(`@pg_enum WHERE enumtypid = ANY({enums})`), needed: (*scope).hasEnums}},
}

// LabelsSince returns the labels that have been added to a key's enum, and whether an
// older one may have been renamed. The same text counts, since it could have had another in between.
func (f *Facts) LabelsSince(old *Facts, enum uint32) (added []uint32, renamed bool) {
	for _, is := range f.Labels {
		if is.Type != enum {
			continue
		}
		if i := slices.IndexFunc(old.Labels, func(l Label) bool { return l.OID == is.OID }); i < 0 {
			added = append(added, is.OID)
		} else if was := old.Labels[i]; was.Hash != is.Hash || was.Writer != is.Writer && was.Order == is.Order { // adding one may renumber the rest
			renamed = true
		}
	}
	return added, renamed
}

// followEnum adds a key column's type, if under its domains that is an enum.
func (f *Facts) followEnum(s *scope, column *Column) {
	t := f.Type(column.Type)
	for t != nil && t.Kind == "d" {
		t = f.Type(t.Base)
	}
	if t != nil && t.Kind == "e" {
		s.Enums = append(s.Enums, t.OID)
	}
}
