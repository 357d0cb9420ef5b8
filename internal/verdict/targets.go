package verdict

import (
	"pgsluice/internal/session"
	"pgsluice/internal/telemetry"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// The account's words on rows that came in no load, and on those whose checks went back to Postgres.
var (
	SmallStatements = Declined(telemetry.Verdict{}, reason.BelowMinRows.Because("these rows came in many small statements"))
	HandedBack      = Declined(telemetry.Verdict{}, reason.HandedBack.Because(""))
)

// Targets lists the tables whose rows the tags of a text will count.
func Targets(sql []byte, standardStrings bool) (targets []telemetry.Target) {
	if !session.MayWrite(sql) && !statement.MayHideWrite(sql) && !statement.IsScript(sql) {
		return nil
	}
	statement.ReadWrites(sql, standardStrings, func(nth int, w statement.Write, _ int) {
		switch last := len(targets) - 1; {
		case w.Nested || w.Table.SQL == "":
		case last >= 0 && targets[last].Last == nth-1 && targets[last].Kind == w.Kind && targets[last].SQL == w.Table.SQL:
			targets[last].Last = nth
		case len(targets) < maxSteps:
			targets = append(targets, telemetry.Target{First: nth, Last: nth, Kind: w.Kind, Table: w.Table.Text, SQL: w.Table.SQL})
		}
	})
	return targets
}
