package rewrite

import (
	"fmt"

	"pgsluice/internal/catalog"
)

// An enum key is collected and looked up by its label, which another transaction can give to another value meanwhile.

// HasEnumKey reports whether a change to the catalogs could change what a collected key means.
func (p *Plan) HasEnumKey() bool { return len(p.facts.Labels) > 0 }

// followLabels returns false if a label that the load may have used has been renamed since an earlier Plan.
func (p *Plan) followLabels(earlier *Plan) bool {
	p.newLabels = map[string][]uint32{}
	for i := range p.Columns {
		added, renamed := p.facts.LabelsSince(earlier.facts, p.Columns[i].ElementOID())
		if renamed {
			return false
		}
		if len(added) > 1 {
			p.newLabels[p.Columns[i].Name] = added
		}
	}
	return true
}

// unusedNewLabels asks that no row has one of several labels added during its load: they may have been swapped unseen.
func unusedNewLabels(p *Plan) (rights []right) {
	for i := range p.Columns {
		if labels := p.newLabels[p.Columns[i].Name]; labels != nil {
			rights = append(rights, right{test: fmt.Sprintf(unusedLabelsSQL, p.Target.Scope(), catalog.Identifier(p.Columns[i].Name), catalog.OIDArray(labels))})
		}
	}
	return rights
}

var unusedLabelsSQL = catalog.Qualified(`NOT EXISTS (SELECT FROM %s c WHERE (@age(c.xmin) <= 0)
	AND @concat(c.%s) = ANY(ARRAY(SELECT enumlabel::@text FROM @pg_enum WHERE oid = ANY(%s))))`)
