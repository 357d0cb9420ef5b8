package generative

import (
	"fmt"
	"slices"

	"pgsluice/e2e/harness"
)

// Default flags leave a small load to Postgres, so a few episodes have theirs padded with good rows.
const (
	mostPaddedEpisodes = 3
	// These are in keys, so a table with more of them takes fewer rows.
	loadPadding, batchPadding = 12_000, 2000
	firstPaddingID            = 1_000_000
)

// padding is the state of a scenario's large loads.
type padding struct {
	episodes int // that have been padded
	left     int // keys, for this episode
	rows     int // that have been made
}

func (g *generator) drawPadding() {
	if g.padding.left = 0; g.minRows == defaultFlags && g.padding.episodes < mostPaddedEpisodes && g.chance("padded", 2) {
		g.padding.episodes, g.padding.left = g.padding.episodes+1, loadPadding
	}
}

// pad puts good rows before or after the batch's own, if the episode has any left.
func (g *generator) pad(b batch, keys int) (_ batch, padded bool) {
	count := g.takePadding(keys)
	if count == 0 {
		return b, false
	}
	var rows []row
	for id := firstPaddingID + g.padding.rows - count; len(rows) < count; id++ {
		rows = append(rows, g.paddingRow(id))
	}
	more := g.batchOf(rows).only(b.columns).rows
	if g.chance("padding first", 2) {
		return batch{b.columns, slices.Concat(more, b.rows)}, true
	}
	return batch{b.columns, slices.Concat(b.rows, more)}, true
}

// drawPaddedSource is drawSource for a large load, of which the planner or the text tells the size.
func (g *generator) drawPaddedSource(b batch) statement {
	source := pick(g, "large source", "series", "series", "literals", "unnest")
	if source != "series" {
		if b, _ = g.pad(b, loadPadding); source == "unnest" && !g.literalsOnly {
			return unnested(b)
		}
		return literalValues(b)
	}
	count, r := g.takePadding(loadPadding), g.paddingRow(firstPaddingID)
	values := list(b.columns, func(c column) string {
		if c.name == "id" {
			return "n"
		}
		return r[c.name].literal() + "::" + c.cast()
	})
	end := firstPaddingID + g.padding.rows
	return statement{sql: fmt.Sprintf("SELECT %s FROM generate_series(%d, %d) n UNION ALL VALUES %s", values, end-count, end-1, b.typedTuples())}
}

func (g *generator) takePadding(keys int) (rows int) {
	if g.padding.left <= 0 {
		return 0
	}
	if g.padding.left == loadPadding {
		g.afterwards = append(g.afterwards, removePadding)
	}
	g.markLoad("default flags, padded")
	rows = keys / len(g.keys)
	g.padding.left, g.padding.rows = g.padding.left-keys, g.padding.rows+rows
	return rows
}

// paddingRow refers to none of the parents that a script deletes.
func (g *generator) paddingRow(id int) row {
	r := row{"id": intCell(id), "note": {text: fmt.Sprint(id), oid: textType.oid}, "up": {null: true}}
	for _, key := range g.keys {
		for _, c := range key.columns {
			r[c.name] = c.key(1 + id%(presentKeys-1))
		}
	}
	return r
}

// removePadding compares the rows by their digest, and keeps later episodes quick.
var removePadding = step{text: "on another connection: the padding is removed", run: func(r *harness.Run) {
	sql := fmt.Sprintf(`SET LOCAL session_replication_role = replica; WITH gone AS (DELETE FROM c WHERE id >= %d RETURNING *)
		SELECT count(*), sum(hashtext((to_jsonb(gone) - 'n')::text)) FROM gone`, firstPaddingID)
	r.Replies = slices.Concat(r.Replies, r.Aside().MustQuery(sql).OfType(harness.DataRow))
}}
