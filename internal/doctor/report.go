package doctor

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"pgsluice/rewrite"
)

// Report is the outcome for one role in one database. Its JSON form is documented in docs/commands.md.
type Report struct {
	Role     string  `json:"role"`
	Database string  `json:"database"`
	Major    int     `json:"server_major"`
	Healthy  bool    `json:"healthy"`
	Tables   []Table `json:"tables"`
}

// Table holds a finding for each way of writing to a table.
type Table struct {
	Name   string   `json:"table"`
	Copy   *Finding `json:"copy"`
	Insert *Finding `json:"insert"`
	Upsert *Finding `json:"upsert,omitempty"`
}

// Finding says whether a kind of statement is accelerated, and what is in the way.
type Finding struct {
	Status    string     `json:"status"`
	Obstacles []Obstacle `json:"obstacles"`
}

// The values of a Finding's Status.
const (
	accelerated   = "accelerated"
	declined      = "declined"
	nothingToGain = "nothing_to_gain"
)

// Obstacle is one reason to decline.
type Obstacle struct {
	Reason      string `json:"reason"`
	Explanation string `json:"explanation"`
	Detail      string `json:"detail,omitempty"`
	Fix         string `json:"fix"`
	SQL         string `json:"sql,omitempty"`
	Risk        string `json:"risk,omitempty"`
}

// finding ignores nil declines.
func (e *examiner) finding(declines ...*rewrite.Decline) *Finding {
	f := &Finding{Status: accelerated, Obstacles: []Obstacle{}}
	for _, d := range declines {
		if d == nil {
			continue
		}
		if f.Status = declined; d.NothingToGain() {
			f.Status = nothingToGain
		}
		obstacle := Obstacle{
			Reason: d.Code, Explanation: d.Explanation, Detail: d.Detail, Fix: d.Fix, SQL: d.SQLFor(e.role), Risk: d.Risk,
		}
		if !slices.Contains(f.Obstacles, obstacle) {
			f.Obstacles = append(f.Obstacles, obstacle)
		}
	}
	return f
}

func (t Table) findings() []*Finding { return []*Finding{t.Copy, t.Insert, t.Upsert} }

func (r *Report) add(table Table) {
	r.Tables = append(r.Tables, table)
	for _, f := range table.findings() {
		r.Healthy = r.Healthy && (f == nil || f.Status != declined)
	}
}

// Text is a table of findings, then each distinct obstacle with its fix.
func (r Report) Text() string {
	var out strings.Builder
	fmt.Fprintf(&out, "Role %s in database %s, PostgreSQL %d\n\n", r.Role, r.Database, r.Major)
	if len(r.Tables) == 0 {
		return out.String() + "The database has no tables.\n"
	}
	var obstacles []Obstacle
	tables := map[Obstacle][]string{}
	grid := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	rows := []string{"TABLE\tCOPY\tINSERT\tUPSERT ROUTING"}
	for _, table := range r.Tables {
		cells := []string{table.Name}
		for _, f := range table.findings() {
			cells = append(cells, f.summary())
			if f == nil || f.Status != declined {
				continue
			}
			for _, o := range f.Obstacles {
				if tables[o] == nil {
					obstacles = append(obstacles, o)
				}
				tables[o] = slices.Compact(append(tables[o], table.Name))
			}
		}
		rows = append(rows, strings.Join(cells, "\t"))
	}
	_, _ = fmt.Fprintln(grid, strings.Join(rows, "\n")) // a Builder cannot fail
	_ = grid.Flush()
	for _, o := range obstacles {
		out.WriteString(o.text(tables[o]))
	}
	return out.String()
}

func (f *Finding) summary() string {
	switch {
	case f == nil:
		return "-"
	case f.Status != declined:
		return strings.ReplaceAll(f.Status, "_", " ")
	}
	var reasons []string
	for _, o := range f.Obstacles {
		reasons = append(reasons, o.Reason)
	}
	return "NO: " + strings.Join(slices.Compact(reasons), ", ")
}

func (o Obstacle) text(tables []string) string {
	const listed = 5
	where := strings.Join(tables[:min(listed, len(tables))], ", ")
	if len(tables) > listed {
		where += fmt.Sprintf(" and %d more", len(tables)-listed)
	}
	text := fmt.Sprintf("\n%s on %s\n  %s\n", o.Reason, where, o.Explanation)
	if o.Detail != "" {
		text += "  Here: " + o.Detail + "\n"
	}
	if o.SQL == "" {
		return text + "  Fix:  " + o.Fix + "\n"
	}
	return text + "  Fix:  " + strings.ReplaceAll(o.SQL, "\n", "\n        ") + "\n  Risk: " + o.Risk + "\n"
}
