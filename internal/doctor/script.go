package doctor

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"
)

// Script is the fixes for psql, which can run it twice. What takes a decision, or is no statement, is a comment.
func (r Report) Script(indexes bool) string {
	var out strings.Builder
	comment := func(text string) {
		if text != "" {
			out.WriteString("-- " + strings.ReplaceAll(text, "\n", "\n-- ") + "\n")
		}
	}
	comment("Fixes for role " + r.subject() + ", for the tables that it can write.\nRead them, then run them with psql as a superuser.")
	obstacles, tables := r.obstacles()
	if len(obstacles) == 0 {
		comment("Nothing stands in the way of acceleration.")
	}
	comment(r.Risk)
	for _, o := range obstacles {
		out.WriteString("\n")
		comment(o.Reason + " on " + abridged(tables[o]))
		if o.SQL == "" {
			comment(strings.TrimSpace(o.Explanation+" "+o.here()) + "\nFix: " + o.Fix)
			continue
		}
		comment("Risk: " + o.Risk)
		comment(o.Alternative)
		if o.doubt == "" && r.gainsFromFixing(o) {
			out.WriteString(o.SQL + "\n")
		} else {
			comment(cmp.Or(o.doubt, "This gains nothing until another obstacle on these tables is gone.") + "\n" + o.SQL)
		}
	}
	comment(r.deleteScript())
	if len(r.UnindexedKeys) == 0 {
		return out.String()
	}
	out.WriteString("\n")
	if !indexes {
		comment("Some foreign keys have no index, which slows deletes. Add --indexes for those statements.")
		return out.String()
	}
	comment(indexAdvice + "\nThese cannot run inside a transaction. If one fails, drop its invalid index before you try again.")
	written := map[string]bool{}
	for _, key := range r.UnindexedKeys {
		if !written[key.SQL] {
			written[key.SQL] = true
			out.WriteString(strings.Replace(key.SQL, " ON ", " IF NOT EXISTS "+key.indexName()+" ON ", 1) + "\n")
		}
	}
	return out.String()
}

func (r Report) gainsFromFixing(o Obstacle) bool {
	return slices.ContainsFunc(r.Tables, func(table Table) bool {
		return slices.ContainsFunc(table.findings(), func(f *Finding) bool { return f != nil && !f.stuck && slices.Contains(f.Obstacles, o) })
	})
}

var notWord = regexp.MustCompile(`\W+`)

// indexName is the same on every run, needs no quotes, and is no other index's.
func (k UnindexedKey) indexName() string {
	return fmt.Sprintf("ix_%.50s_%08x", strings.ToLower(notWord.ReplaceAllString(k.Constraint, "")), crc32.ChecksumIEEE([]byte(k.SQL)))
}

// jointRisk says what the suggested grants allow between them, which is more than each does alone.
func jointRisk(obstacles []Obstacle) string {
	var reads, writes []string
	switches := false
	for _, o := range obstacles {
		switches = switches || o.Reason == switchPrivilege
		if i := strings.LastIndex(o.SQL, " TO "); i >= 0 {
			if what, ok := strings.CutPrefix(o.SQL[:i], "GRANT SELECT "); ok {
				reads = append(reads, strings.TrimPrefix(what, "ON "))
			} else if what, ok := strings.CutPrefix(o.SQL[:i], "GRANT UPDATE "); ok {
				writes = append(writes, what)
			}
		}
	}
	var powers []string
	if len(reads) > 0 {
		powers = append(powers, "read "+abridged(distinct(reads)))
	}
	if len(writes) > 0 {
		powers = append(powers, "update "+abridged(distinct(writes))+", and lock any row there")
	}
	if len(powers) == 0 && !switches {
		return ""
	}
	powers = append(powers, "switch off triggers and key checks for any write, which then skips audit triggers and can leave orphans")
	return "With these grants together, anyone who logs in as the role can, without the proxy:\n  - " + strings.Join(powers, ";\n  - ") +
		".\nGive them to a role that only loads."
}

func distinct(list []string) []string {
	slices.Sort(list)
	return slices.Compact(list)
}
