package catalog

import (
	"slices"
	"strings"
)

// descriptor says what is read from one catalog, and how a change to that is
// noticed. Its watches must cover every row that its facts read, unless that
// row cannot change without one that some watch covers.
//
// In the SQL, {name} is one of the lists that scope.lists supplies.
type descriptor struct {
	catalog string
	joins   []string // the other catalogs that its SQL reads
	facts   []reading
	watches []watch
	unseen  []watch // the same rows, for a snapshot that may hide changes. Without any, such a load is declined.
}

// reading is a query whose rows go to a list in Facts, or, if scalar, an expression for one of its fields.
type reading struct {
	field  string
	sql    string
	scalar bool
	needed func(*scope) bool // nil for always. Planning is most of what a reading costs, even one that can find nothing.
}

func (r reading) when(needed func(*scope) bool) reading {
	r.needed = needed
	return r
}

// watch is one part of the fingerprint: a query with a line of text for each catalog row.
//
// Watches are planned afresh in every bracket, and that is most of its fixed
// cost. So they avoid joins, and each is left out where it could not matter.
type watch struct {
	sql     string
	needed  func(*scope) bool // nil for always
	guarded func(*scope) bool // whether the lock on the target keeps a change from mattering; nil for never
}

func always(*scope) bool { return true }

// versionsOf watches whole rows, so that any change shows.
func versionsOf(rows string) string { return `SELECT @concat(oid, xmin, ctid) FROM ` + rows }

var descriptors = slices.Concat(tableDescriptors, codeDescriptors, referrerDescriptors, []descriptor{managedDescriptor})

// Fingerprint is a scalar subquery over catalog rows, and the value it had when some Facts were read.
type Fingerprint struct {
	SQL   string `json:"-"`
	Value string
	Probe Probe `json:"-"` // above READ COMMITTED, the Value counts only if this finds nothing
}

// fingerprints returns the templates of Facts.Changeable and Facts.Guarded.
func (s *scope) fingerprints() (changeable, guarded string) {
	selects := map[bool][]string{}
	for _, d := range descriptors {
		for _, w := range d.watches {
			if w.needed == nil || w.needed(s) {
				isGuarded := w.guarded != nil && w.guarded(s)
				selects[isGuarded] = append(selects[isGuarded], w.sql)
			}
		}
	}
	return digest(selects[false]), digest(selects[true])
}

// digest is a sum, which does not depend on the order in which a plan finds the rows.
func digest(selects []string) string {
	return Qualified(`(SELECT @sum(@hashtextextended(v COLLATE @"C", 0))::@text FROM (` +
		strings.Join(selects, "\nUNION ALL ") + `) AS catalog_rows(v))`)
}

// factsSQL returns the template of a query for Facts as JSON. That is sent as hex, so that no conversion to the client's encoding can fail.
func (s *scope) factsSQL() string {
	var fields []string
	readings := map[string][]string{}
	members := ""
	for _, d := range descriptors {
		for _, r := range d.facts {
			switch {
			case r.needed != nil && !s.readsAll && !r.needed(s):
				continue
			case r.scalar:
				members += `'` + r.field + `', ` + r.sql + ",\n"
				continue
			case readings[r.field] == nil:
				fields = append(fields, r.field)
			}
			readings[r.field] = append(readings[r.field], r.sql)
		}
	}
	for _, field := range fields {
		members += `'` + field + `', (SELECT @json_agg(r.*) FROM (` + strings.Join(readings[field], "\nUNION ALL ") + ") r),\n"
	}
	return Qualified(`SELECT @encode(@convert_to(@json_build_object(` + members +
		`'changeable', @json_build_object('value', {changeable}), 'guarded', @json_build_object('value', {guarded}))::@text,
		@getdatabaseencoding()), 'hex')`)
}

// consultedCatalogs is every catalog that reading Facts needs.
var consultedCatalogs = func() (names []string) {
	for _, d := range descriptors {
		names = append(append(names, d.catalog), d.joins...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}()
