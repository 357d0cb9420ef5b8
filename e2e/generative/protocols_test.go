package generative

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"pgsluice/e2e/harness"
)

func query(sql string) step { return step{text: sql, run: harness.Query(sql)} }

// prepare returns the name under which a driver's cache holds sql, and a Parse if it is new.
func (g *generator) prepare(sql string) (string, []harness.Message) {
	if name, cached := g.prepared[sql]; cached {
		return name, nil
	}
	g.lastStatement++
	name := fmt.Sprintf("s%d", g.lastStatement)
	g.prepared[sql] = name
	return name, []harness.Message{harness.Parse(name, sql), harness.DescribeStatement(name)}
}

// drawProtocol sends one statement in one of the ways that drivers do.
func (g *generator) drawProtocol(s statement) step {
	protocols := []string{"unnamed", "cached", "row limit", "flushed", "binary results", "named portal", "unsynced"}
	if s.params == nil {
		protocols = slices.Concat([]string{"simple", "simple", "simple"}, protocols)
	}
	return g.send(pick(g, "protocol", protocols...), s)
}

func (g *generator) send(protocol string, s statement) step {
	parse, bind := harness.Parse("", s.sql), harness.Bind("", s.params...)
	var run harness.Step
	switch protocol {
	case "simple":
		run = harness.Query(s.sql)
	case "unnamed":
		run = harness.Extended(s.sql, s.params...)
	case "cached":
		name, first := g.prepare(s.sql)
		run = func(r *harness.Run) {
			if first == nil || r.Run(harness.Synced(first...)).Errors() == nil {
				harness.Synced(harness.Bind(name, s.params...), harness.Execute())(r)
			}
		}
	case "row limit":
		run = harness.Synced(parse, bind, harness.DescribePortal(), &pgproto3.Execute{MaxRows: 1})
	case "flushed":
		run = harness.Steps(harness.Flushed(harness.CommandComplete, parse, bind, harness.Execute()), harness.Synced())
	case "binary results":
		bind.ResultFormatCodes = []int16{pgproto3.BinaryFormat}
		run = harness.Synced(parse, bind, harness.DescribePortal(), harness.Execute())
	case "unsynced": // the load's transaction goes on, and may yet fail
		next := g.drawBystander()
		protocol += " with " + next
		run = harness.Synced(slices.Concat(harness.Statement(s.sql, s.params...), harness.Statement(next))...)
	case "named portal":
		bind.DestinationPortal = "p"
		run = harness.Synced(parse, bind, &pgproto3.Execute{Portal: "p"}, &pgproto3.Close{ObjectType: 'P', Name: "p"})
	}
	return step{load: true, text: protocol + ": " + s.String(), run: run}
}

// drawRun returns one-row INSERTs, perhaps with other statements among them.
func (g *generator) drawRun(way string, source func(batch) statement) []statement {
	conflict, returning := g.drawConflict(), g.drawReturning()
	g.markLoad(way + " of " + insertShape(conflict))
	var run []statement
	all, _ := g.pad(g.drawBatch(conflict != "", 2), loadPadding)
	for _, b := range all.each() {
		s := source(b)
		s.sql = fmt.Sprintf("INSERT INTO c (%s) %s%s%s", names(b.columns), s.sql, conflict, returning)
		run = append(run, s)
	}
	if g.chance("bystander", 3) {
		run = slices.Insert(run, g.between("position", 0, len(run)), statement{sql: g.drawBystander()})
	}
	if !g.inTransaction && g.chance("own transaction", 5) {
		g.afterwards = slices.Insert(g.afterwards, 0, query("ROLLBACK"))
		run = slices.Concat([]statement{{sql: "BEGIN"}}, run, []statement{{sql: "COMMIT"}})
	}
	return run
}

func (g *generator) drawPipeline() step {
	binary, cached := g.chance("binary", 2), g.chance("cached", 2)
	run := g.drawRun("pipeline", func(b batch) statement { return boundValues(b, binary) })
	flushed := 0
	if g.chance("flush", 3) {
		flushed = g.between("flushed statements", 1, len(run))
	}
	return g.sendPipeline(run, cached, flushed)
}

// sendPipeline waits for the replies to the first flushed statements before it sends the rest.
func (g *generator) sendPipeline(run []statement, cached bool, flushed int) step {
	var messages [][]harness.Message
	for _, s := range run {
		if cached {
			name, first := g.prepare(s.sql)
			messages = append(messages, append(first, harness.Bind(name, s.params...), harness.Execute()))
		} else {
			messages = append(messages, harness.Statement(s.sql, s.params...))
		}
	}
	return step{
		load: true, pipeline: true,
		text: fmt.Sprintf("pipeline, cached=%v, waiting after %d:\n%s", cached, flushed, lines(run)),
		run: func(r *harness.Run) {
			if flushed > 0 {
				r.Send(append(slices.Concat(messages[:flushed]...), &pgproto3.Flush{})...)
			}
			for range flushed {
				if got := r.Await(harness.CommandComplete); got[len(got)-1].Type != harness.CommandComplete {
					break
				}
			}
			harness.Synced(slices.Concat(messages[flushed:]...)...)(r)
		},
	}
}

// drawScript sends a run as one Query, or as a Query each without waiting for replies.
func (g *generator) drawScript() step {
	run := g.drawRun("Queries", literalValues)
	if !g.chance("separate queries", 3) {
		s := query(lines(run))
		s.load, s.pipeline = true, true
		return s
	}
	var messages []harness.Message
	for _, s := range run {
		messages = append(messages, harness.Q(s.sql))
	}
	return step{
		load: true, text: "without waiting:\n" + lines(run),
		run: harness.Steps(harness.Send(messages...), harness.Await(slices.Repeat([]byte{harness.Ready}, len(run))...)),
	}
}

func lines(run []statement) string {
	var parts []string
	for _, s := range run {
		parts = append(parts, s.String())
	}
	return strings.Join(parts, "\n;\n") // a part may end in a comment
}
