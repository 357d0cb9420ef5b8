package doctor

import (
	"slices"
	"strings"

	"pgsluice/internal/printable"
	"pgsluice/rewrite"
	"pgsluice/rewrite/reason"
)

// Findings on deletes are advice. They do not count against Healthy, and the script grants nothing for them by itself.

// conditional is the Status of a DELETE that is accelerated unless its rows lead to one of the obstacles.
const conditional = "conditional"

const deleteAdvice = "A conditional DELETE is accelerated unless its rows lead to the obstacle. Then Postgres runs it."

func (e *examiner) delete(table uint32, name string) (*Finding, error) {
	t, err := e.try(table, "DELETE FROM "+name)
	if t.plan == nil {
		return e.finding(t.declines...), err
	}
	limits := t.plan.Referrers.Permit(t.terms.ReferrerRights, e.settings.LogicalSlot, rewrite.TableFilter{}.Allows)
	certain := append(t.declines, rewrite.AdmitDelete(t.load, e.settings), t.plan.Referrers.Hopeless(limits))
	all := slices.Clone(certain)
	for _, limit := range limits {
		if limit.Why != nil && limit.Why.Reason != reason.RowsRefer { // that is the key doing its job
			all = append(all, limit.Why)
		}
	}
	f := e.finding(all...)
	if f.Status == declined && e.finding(certain...).Status == accelerated {
		f.Status = conditional
	}
	return f, nil
}

func (r Report) deleteObstacles() ([]Obstacle, map[Obstacle][]string) {
	return r.obstaclesOf(func(t Table) []*Finding { return []*Finding{t.Delete} })
}

func (r Report) deleteText() string {
	var rows []string
	for _, table := range r.Tables {
		if f := table.Delete; f != nil {
			rows = append(rows, printable.SQL(table.Name)+"\t"+f.summary())
		}
	}
	if rows == nil {
		return ""
	}
	var out strings.Builder
	writeGrid(&out, append([]string{"\nREFERENCED TABLE\tDELETE"}, rows...))
	if slices.ContainsFunc(r.Tables, func(t Table) bool { return t.Delete != nil && t.Delete.Status == conditional }) {
		out.WriteString("\n" + deleteAdvice + "\n")
	}
	obstacles, tables := r.deleteObstacles()
	for _, o := range obstacles {
		out.WriteString(o.text(tables[o]))
	}
	return out.String()
}

// deleteScript is the text of a comment, with the statements that only deletes need.
func (r Report) deleteScript() (text string) {
	forLoads, _ := r.obstacles()
	obstacles, tables := r.deleteObstacles()
	for _, o := range obstacles {
		if o.SQL != "" && !slices.Contains(forLoads, o) {
			text += "\nFor deletes from " + abridged(tables[o]) + ". Risk: " + o.Risk + "\n" + o.SQL
		}
	}
	return strings.TrimPrefix(text, "\n")
}
