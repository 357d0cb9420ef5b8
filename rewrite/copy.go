package rewrite

import (
	"slices"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/reason"
)

func unknownCopyFormat(p *Plan) *reason.Decline {
	switch {
	case p.Copy == nil:
	case p.Copy.OtherFormat:
		return found("FORMAT")
	case p.Copy.Options.Delimiter == 0:
		return found("DELIMITER, QUOTE or ESCAPE is not one character")
	}
	return nil
}

// Freezes reports a COPY with FREEZE.
func (p *Plan) Freezes() bool { return p.Copy != nil && p.Copy.Freeze }

// AdmitFreeze declines a COPY with FREEZE, which runs with no tripwire, wherever a Sync could commit it.
func (p *Plan) AdmitFreeze(inBlock bool) *reason.Decline {
	if p.Freezes() && !inBlock {
		return reason.CopyOption.Because("FREEZE outside a transaction block")
	}
	return nil
}

// copyNeedsPartitions applies if the stored rows would have to be read back as a rule, which locks every partition.
func copyNeedsPartitions(p *Plan) *reason.Decline {
	if p.Copy != nil && p.Copy.SkipsRows && p.Target.Partitioned() {
		return reason.SkippedRows.Because("")
	}
	return when(p.Copy != nil && p.Uneven)
}

// nameTypes are regclass and its kin, and their arrays.
var nameTypes = []uint32{24, 1008, 2202, 2203, 2204, 2205, 2206, 2207, 2208, 2209, 2210, 2211, 3734, 3735, 3769, 3770, 4089, 4090, 4096, 4097, 4191, 4192}

// copyOfNames applies because the guard's locks on the catalogs would keep the server from noticing an object that is made during the COPY.
func copyOfNames(p *Plan) *reason.Decline {
	isName := func(oid uint32) bool { return slices.Contains(nameTypes, oid) }
	inColumn := func(c catalog.Column) bool {
		return isName(c.Type) && (c.Relation == p.Target.OID || slices.Contains(p.facts.Sources, c.Relation))
	}
	inType := func(t catalog.Type) bool { return isName(t.Base) || slices.ContainsFunc(t.Parts, isName) }
	return when(p.Copy != nil && (slices.ContainsFunc(p.facts.Columns, inColumn) || slices.ContainsFunc(p.facts.Types, inType)))
}

func keyOutsideCopy(p *Plan) *reason.Decline {
	for i, column := range p.Columns {
		if p.Copy != nil && p.facts.Generated(column.Name) {
			return reason.GeneratedCopyKey.Because("column " + column.Name)
		}
		if p.Copy != nil && p.Copy.Fields[i] < 0 {
			return found("column " + column.Name + " is not in the data")
		}
	}
	return nil
}
