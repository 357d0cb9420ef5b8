package verify

import (
	"fmt"
	"strings"

	"pgsluice/internal/printable"
)

const (
	statusClean   = "clean"
	statusOrphans = "orphans"
	statusHidden  = "hidden"
)

// Report is the result of a scan. Its JSON form is a contract, written down in docs/commands.md.
type Report struct {
	Server      string       `json:"server"`
	Database    string       `json:"database"`
	Orphans     int64        `json:"orphans"`
	Complete    bool         `json:"complete"`
	Constraints []Constraint `json:"constraints"`
}

// Constraint is the result for one foreign key.
type Constraint struct {
	Name      string   `json:"name"`
	Table     string   `json:"table"`
	Parent    string   `json:"parent"`
	Validated bool     `json:"validated"`
	Enforced  bool     `json:"enforced"`
	Status    string   `json:"status"`
	Orphans   int64    `json:"orphans"`
	Query     string   `json:"query,omitempty"`
	Hidden    []string `json:"hidden,omitempty"`
}

// Text renders the report for a terminal.
func (r Report) Text() string {
	lines := []string{"Database " + r.Database + " at " + r.Server}
	scanned := 0
	for _, c := range r.Constraints {
		switch c.Status {
		case statusHidden:
			lines = append(lines, "HIDDEN   "+c.title()+": "+strings.Join(c.Hidden, "; "))
			continue
		case statusOrphans:
			lines = append(lines, "ORPHANS  "+c.title()+": "+count(c.Orphans, "row"), "         List them: "+c.Query+";")
		default:
			lines = append(lines, "ok       "+c.title())
		}
		scanned++
	}
	lines = append(lines, fmt.Sprintf("Scanned %d of %s and found %s.",
		scanned, count(int64(len(r.Constraints)), "foreign key"), count(r.Orphans, "orphan")))
	if !r.Complete {
		lines = append(lines, "To scan the rest, use a role that may read both tables' key columns and, under row security, has BYPASSRLS.")
	}
	for i, line := range lines {
		lines[i] = printable.Text(printable.SQL(line))
	}
	return strings.Join(lines, "\n") + "\n"
}

func (c Constraint) title() string {
	title := fmt.Sprintf("%s on %s -> %s", c.Name, c.Table, c.Parent)
	switch {
	case !c.Enforced:
		return title + " (NOT ENFORCED)"
	case !c.Validated:
		return title + " (NOT VALID)"
	}
	return title
}

func count(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
