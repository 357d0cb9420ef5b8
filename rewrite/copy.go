package rewrite

import "pgsluice/rewrite/reason"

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
