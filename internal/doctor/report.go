package doctor

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"pgsluice/internal/printable"
	"pgsluice/rewrite/reason"
)

// Report is the outcome for one role in one database. Its JSON form is documented in docs/commands.md.
type Report struct {
	Server   string  `json:"server"`
	Role     string  `json:"role"`
	Database string  `json:"database"`
	Major    int     `json:"server_major"`
	Healthy  bool    `json:"healthy"`
	Tables   []Table `json:"tables"`
	// Risk is what the suggested grants allow between them.
	Risk string `json:"risk,omitempty"`
	// UnindexedKeys are advice, and do not count against Healthy.
	UnindexedKeys []UnindexedKey `json:"unindexed_keys"`
}

// UnindexedKey is a foreign key that makes deleting a parent slow.
type UnindexedKey struct {
	Constraint string   `json:"constraint"`
	Table      string   `json:"table"`
	Columns    []string `json:"columns"`
	References string   `json:"references"`
	SQL        string   `json:"sql"`
}

const indexAdvice = "No index starts with the columns of these foreign keys, so deleting a parent row reads the whole table.\n" +
	"An index makes each load a little slower. Leave it out if the parent's rows are never deleted."

// Table holds a finding for each way of writing to a table.
type Table struct {
	Name       string   `json:"table"`
	Writable   bool     `json:"writable"`
	Copy       *Finding `json:"copy"`
	Insert     *Finding `json:"insert"`
	Update     *Finding `json:"update,omitempty"`
	OnConflict *Finding `json:"on_conflict,omitempty"`
	Upsert     *Finding `json:"upsert,omitempty"`
	Delete     *Finding `json:"delete,omitempty"`
}

// Finding says whether a kind of statement is accelerated, and what is in the way.
type Finding struct {
	Status    string     `json:"status"`
	Obstacles []Obstacle `json:"obstacles"`

	stuck bool // one of the table's own obstacles is removed by no statement
}

// The values of a Finding's Status.
const (
	accelerated   = "accelerated"
	declined      = "declined"
	nothingToGain = "nothing_to_gain"
)

const switchPrivilege = "switch_privilege"

// Obstacle is one reason to decline.
type Obstacle struct {
	Reason      string `json:"reason"`
	Explanation string `json:"explanation"`
	Detail      string `json:"detail,omitempty"`
	Fix         string `json:"fix"`
	SQL         string `json:"sql,omitempty"`
	Risk        string `json:"risk,omitempty"`
	Alternative string `json:"alternative,omitempty"` // for those who have no superuser

	doubt string // why the script leaves SQL commented out
}

// finding ignores nil declines.
func (e *examiner) finding(declines ...*reason.Decline) *Finding {
	f := &Finding{Status: accelerated, Obstacles: []Obstacle{}}
	for _, d := range declines {
		if d == nil {
			continue
		}
		if f.Status = declined; d.NothingToGain() {
			f.Status = nothingToGain
		}
		obstacle := Obstacle{
			Reason: d.Code, Explanation: d.Explanation, Detail: d.Detail, Fix: d.Fix, SQL: printable.SQL(d.SQLFor(e.role)), Risk: d.Risk,
		}
		switch {
		case d.Guessed:
			obstacle.doubt = "The column is a guess, by its name. Choose one that the role may change, and uncomment this."
		case strings.HasPrefix(d.SQL, "ALTER "):
			obstacle.doubt = "This changes how the table behaves, so it is left for you to uncomment."
		case d.Code == switchPrivilege:
			obstacle.Alternative, obstacle.doubt = e.service.advice(printable.SQL(e.role))
		case d.SQL == "" && !slices.Contains(e.environment, d):
			f.stuck = true
		}
		if !slices.Contains(f.Obstacles, obstacle) {
			f.Obstacles = append(f.Obstacles, obstacle)
		}
	}
	return f
}

func (t Table) findings() []*Finding {
	return []*Finding{t.Copy, t.Insert, t.Update, t.OnConflict, t.Upsert}
}

func (r *Report) add(table Table) {
	r.Tables = append(r.Tables, table)
	for _, f := range table.findings() {
		// Many tables are never updated in bulk, so there only an obstacle that a statement removes counts.
		advisory := f != nil && (f == table.Update || f == table.OnConflict) && !slices.ContainsFunc(f.Obstacles, func(o Obstacle) bool { return o.SQL != "" })
		r.Healthy = r.Healthy && (f == nil || f.Status != declined || advisory)
	}
}

// obstacles returns each distinct obstacle to a gain, and the tables that have it.
func (r Report) obstacles() ([]Obstacle, map[Obstacle][]string) { return r.obstaclesOf(Table.findings) }

func (r Report) obstaclesOf(findings func(Table) []*Finding) (all []Obstacle, tables map[Obstacle][]string) {
	tables = map[Obstacle][]string{}
	for _, table := range r.Tables {
		for _, f := range findings(table) {
			if f == nil || f.Status == nothingToGain {
				continue
			}
			for _, o := range f.Obstacles {
				if tables[o] == nil {
					all = append(all, o)
				}
				tables[o] = slices.Compact(append(tables[o], printable.SQL(table.Name)))
			}
		}
	}
	return all, tables
}

func (r Report) subject() string {
	return printable.Text(printable.SQL(r.Role) + " in database " + r.Database + " at " + r.Server)
}

// Text is a table of findings, then each distinct obstacle with its fix, then the advice.
func (r Report) Text() string {
	var out strings.Builder
	fmt.Fprintf(&out, "Role %s, PostgreSQL %d\n\n", r.subject(), r.Major)
	if len(r.Tables) == 0 {
		return out.String() + "The database has no tables.\n"
	}
	rows := []string{"TABLE\tCOPY\tINSERT\tUPDATE\tON CONFLICT\tUPSERT ROUTING"}
	for _, table := range r.Tables {
		cells := []string{printable.SQL(table.Name)}
		for _, f := range table.findings() {
			if f != nil && !table.Writable {
				cells = append(cells, "may not write")
			} else {
				cells = append(cells, f.summary())
			}
		}
		rows = append(rows, strings.Join(cells, "\t"))
	}
	writeGrid(&out, rows)
	obstacles, tables := r.obstacles()
	for _, o := range obstacles {
		out.WriteString(o.text(tables[o]))
	}
	if r.Risk != "" {
		out.WriteString("\n" + r.Risk + "\n")
	}
	out.WriteString(r.deleteText())
	if len(r.UnindexedKeys) > 0 {
		out.WriteString("\nAdvice: " + indexAdvice + "\n")
	}
	for _, key := range r.UnindexedKeys {
		fmt.Fprintf(&out, "  %s  -- %s, to %s\n", key.SQL, printable.SQL(key.Constraint), printable.SQL(key.References))
	}
	return out.String()
}

func writeGrid(out *strings.Builder, rows []string) {
	grid := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(grid, strings.Join(rows, "\n")) // a Builder cannot fail
	_ = grid.Flush()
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

func abridged(names []string) string {
	const listed = 5
	text := strings.Join(names[:min(listed, len(names))], ", ")
	if len(names) > listed {
		text += fmt.Sprintf(" and %d more", len(names)-listed)
	}
	return text
}

func (o Obstacle) here() string {
	if o.Detail == "" {
		return ""
	}
	return "Here: " + printable.Text(o.Detail)
}

func (o Obstacle) text(tables []string) string {
	text := fmt.Sprintf("\n%s on %s\n  %s\n", o.Reason, abridged(tables), o.Explanation)
	if o.Detail != "" {
		text += "  " + o.here() + "\n"
	}
	if o.SQL == "" {
		return text + "  Fix:  " + o.Fix + "\n"
	}
	text += "  Fix:  " + strings.ReplaceAll(o.SQL, "\n", "\n        ") + "\n  Risk: " + o.Risk + "\n"
	if o.Alternative != "" {
		text += "  Or:   " + o.Alternative + "\n"
	}
	return text
}
