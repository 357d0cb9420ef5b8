package run

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"pgsluice/internal/printable"
	"pgsluice/internal/telemetry"
	"pgsluice/proxy"
)

const (
	maxTableLines = 30
	maxAdvice     = 5
	maxNames      = 5
)

// accountText gives the totals, then the tables, then the advice that could save most.
func accountText(a proxy.Account, mode proxy.Mode) string {
	var b strings.Builder
	writeTotals(&b, a, mode)
	// A name has its database only where the report spans several.
	several := slices.ContainsFunc(a.Tables, func(t telemetry.Table) bool { return t.Database != a.Tables[0].Database })
	name := func(database, table string) string {
		if table = cmp.Or(table, "(unknown table)"); several && database != "" {
			table += " in " + database
		}
		return printable.Text(table)
	}
	if len(a.Tables) > 0 {
		writeTables(&b, a, name)
	}
	writeAdvice(&b, a.Advice, name)
	return b.String()
}

func writeTotals(b *strings.Builder, a proxy.Account, mode proxy.Mode) {
	switch {
	case len(a.Tables) == 0:
		b.WriteString("pgsluice: the command connected, but no statement reported a written row.\n")
	case a.Rows() == 0:
		b.WriteString("pgsluice: no row was kept.\n")
	case mode == proxy.ModeOn || mode == "":
		fmt.Fprintf(b, "pgsluice: %s written, %s accelerated.\n", counted(a.Rows(), "row"), humanize.Comma(a.Accelerated))
	default:
		fmt.Fprintf(b, "pgsluice: %s written. With --mode %s none is accelerated.\n", counted(a.Rows(), "row"), mode)
	}
	if lost := lostWork(a.Counts); len(lost) > 0 {
		fmt.Fprintf(b, "  Take note: %s.\n", strings.Join(lost, "; "))
	}
	if a.ChecksSpared > 0 {
		fmt.Fprintf(b, "  Estimated time saved: %s, by sparing Postgres %s.\n", roughly(a.SavedMS), counted(a.ChecksSpared, "key check"))
	}
	switch {
	case a.CouldSaveMS < 1:
	case mode == proxy.ModeObserve:
		fmt.Fprintf(b, "  Estimated time that acceleration would save: %s, with the fixes below.\n", roughly(a.CouldSaveMS))
	default:
		fmt.Fprintf(b, "  Estimated time that the fixes below would save: %s.\n", roughly(a.CouldSaveMS))
	}
}

func lostWork(c telemetry.Counts) (lost []string) {
	if c.Failed > 0 {
		lost = append(lost, counted(c.Failed, "statement")+" FAILED")
	}
	if c.RolledBack > 0 {
		lost = append(lost, counted(c.RolledBack, "row")+" ROLLED BACK")
	}
	if doubtful := c.Unknown + c.Uncommitted; doubtful > 0 {
		lost = append(lost, counted(doubtful, "row")+" not known to be committed")
	}
	return lost
}

var columns = []struct {
	title  string
	always bool
	value  func(telemetry.Counts) int64
}{
	{"INSERTED", false, func(c telemetry.Counts) int64 { return c.Inserted }},
	{"UPDATED", false, func(c telemetry.Counts) int64 { return c.Updated }},
	{"DELETED", false, func(c telemetry.Counts) int64 { return c.Deleted }},
	{"MERGED", false, func(c telemetry.Counts) int64 { return c.Merged }},
	{"ACCELERATED", true, func(c telemetry.Counts) int64 { return c.Accelerated }},
	{"CHECKS SPARED", true, func(c telemetry.Counts) int64 { return c.ChecksSpared }},
}

func writeTables(b *strings.Builder, a proxy.Account, name func(database, table string) string) {
	var text strings.Builder
	grid := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(first string, cell func(i int) string, left, notes string) {
		cells := []string{"  " + first}
		for i, column := range columns {
			if a.Rows() > 0 && (column.always || column.value(a.Counts) > 0) {
				cells = append(cells, cell(i))
			}
		}
		if a.Rows() > 0 {
			cells = append(cells, left)
		}
		fmt.Fprintln(grid, strings.Join(append(cells, notes), "\t"))
	}
	row("TABLE", func(i int) string { return columns[i].title }, "CHECKS LEFT", "NOTES")
	for _, t := range a.Tables[:min(len(a.Tables), maxTableLines)] {
		left, notes := "?", lostWork(t.Counts)
		if t.KeysKnown {
			left = humanize.Comma(t.ChecksLeft)
		}
		if t.SQLState+t.Error != "" && len(notes) > 0 {
			notes[0] += " (" + printable.Text(strings.TrimSpace(t.SQLState+" "+t.Error)) + ")"
		}
		row(name(t.Database, t.Table), func(i int) string { return humanize.Comma(columns[i].value(t.Counts)) }, left, strings.Join(append(notes, t.Reasons...), ", "))
	}
	_ = grid.Flush() // a Builder cannot fail
	b.WriteString("\n")
	for line := range strings.Lines(text.String()) {
		b.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	if more := len(a.Tables) - maxTableLines; more > 0 {
		fmt.Fprintf(b, "  and %s, which --json lists\n", counted(int64(more), "more table"))
	}
}

// writeAdvice says each fix once, however many tables it is for.
func writeAdvice(b *strings.Builder, all []telemetry.Advice, name func(database, table string) string) {
	type shared struct {
		telemetry.Advice
		tables []string
	}
	var fixes []shared
	for _, a := range all {
		i := slices.IndexFunc(fixes, func(f shared) bool { return f.Reason == a.Reason && f.Detail == a.Detail && f.Fix == a.Fix })
		if i < 0 {
			i, fixes = len(fixes), append(fixes, shared{Advice: a})
		} else {
			fixes[i].CouldSaveMS += a.CouldSaveMS
		}
		if table := name(a.Database, a.Table); !slices.Contains(fixes[i].tables, table) {
			fixes[i].tables = append(fixes[i].tables, table)
		}
	}
	slices.SortStableFunc(fixes, func(a, b shared) int { return cmp.Compare(b.CouldSaveMS, a.CouldSaveMS) })
	for _, f := range fixes[:min(len(fixes), maxAdvice)] {
		fmt.Fprintf(b, "\n  %s on %s", f.Reason, strings.Join(f.tables[:min(len(f.tables), maxNames)], ", "))
		if more := len(f.tables) - maxNames; more > 0 {
			fmt.Fprintf(b, " and %d more", more)
		}
		if f.CouldSaveMS >= 1 {
			fmt.Fprintf(b, ": could save an estimated %s", roughly(f.CouldSaveMS))
		}
		fmt.Fprintf(b, "\n    Why: %s\n    Fix: %s\n", printable.Text(f.Detail), printable.Text(f.Fix))
	}
	if more := len(fixes) - maxAdvice; more > 0 {
		fmt.Fprintf(b, "\n  and %s with less to save, which --json lists\n", counted(int64(more), "more cause"))
	}
}

func counted(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return humanize.Comma(n) + " " + noun + "s"
}

// roughly keeps two digits, which is more than an estimate is good for.
func roughly(ms float64) string {
	d, unit := time.Duration(ms*float64(time.Millisecond)), time.Millisecond
	for d >= 100*unit {
		unit *= 10
	}
	return d.Round(unit).String()
}
