package rewrite

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/checksql"
)

// Only a column's name hints at what changing it could do.
var (
	incidentalName = regexp.MustCompile(`updated|modified|changed|last_?update|note|comment|remark|description`)
	weightyName    = regexp.MustCompile(`id$|key|code|pass|secret|token|hash|role|admin|super|staff|^is_|owner|mail|balance|price|amount|total|status|active|deleted|expir`)
)

// lockRight is the right to lock a parent's rows, which UPDATE on any one
// column gives. It suggests the column that looks least harmful to change.
func lockRight(p *Plan, key *checksql.Key) right {
	const generated, incidental, plain, weighty, referenced = 0, 1, 2, 3, 4
	parent := key.Parent
	harm := func(c *catalog.Column) int {
		switch name := strings.ToLower(c.Name); {
		case slices.ContainsFunc(p.Keys, func(k *checksql.Key) bool { return slices.Contains(k.ParentColumns, c) }):
			return referenced
		case c.Generated:
			return generated
		case c.AlwaysIdentity || slices.Contains(parent.PartitionKey, c.Name) || weightyName.MatchString(name):
			return weighty
		case incidentalName.MatchString(name):
			return incidental
		}
		return plain
	}
	chosen, least := key.ParentColumns[0], referenced
	for i := range p.facts.Columns {
		if c := &p.facts.Columns[i]; c.Relation == parent.OID && harm(c) < least {
			chosen, least = c, harm(c)
		}
	}
	risk := "The role can change that column and lock the table's rows. UPDATE on any other column would do as well."
	switch least {
	case generated:
		risk = "The role can lock the table's rows. The column is generated, so it cannot be given another value."
	case referenced:
		risk = "The role can change the key itself and lock the table's rows. It is safer to add a spare column, and grant UPDATE on that."
	}
	lock := granted(fmt.Sprintf("pg_catalog.has_any_column_privilege(%d::pg_catalog.oid, 'UPDATE')", parent.OID),
		"UPDATE ("+catalog.Identifier(chosen.Name)+") ON "+parent.SQL(), risk)
	lock.lacking.Guessed = least != generated
	return lock
}
