package generative

import (
	"slices"
	"strings"

	"pgsluice/e2e/harness"
)

const serializationFailure = "40001"

// drawBegin opens a transaction at any isolation level.
func (g *generator) drawBegin() string {
	level := pick(g, "isolation", "", "", "", "REPEATABLE READ", "SERIALIZABLE")
	if level == "" {
		return "BEGIN"
	}
	g.mark(level)
	return "BEGIN ISOLATION LEVEL " + level
}

// mayConflict reports a move whose replies may differ above READ COMMITTED: either it fails on both
// sides, and on one for a conflict, or the proxy fails it for DDL that its snapshot hides.
func (sc schedule) mayConflict(at int, direct, proxied harness.Replies) bool {
	sameCodes := slices.Equal(direct.Errors(), proxied.Errors())
	conflicts := slices.Contains(slices.Concat(direct.Errors(), proxied.Errors()), serializationFailure)
	m, earlier := sc.moves[at], sc.moves[:at]
	if conflicts && len(direct.Errors()) > 0 && len(proxied.Errors()) > 0 && (sameCodes && m.pipeline || !sameCodes && m.severalFaults) {
		return true
	}
	rulesChanged := func(r harness.Reply) bool {
		return r.Type == harness.Error && r.Fields.Code == serializationFailure && strings.HasPrefix(r.Fields.Message, "pgsluice:")
	}
	isolates := func(e move) bool { return e.connection == m.connection && strings.Contains(e.text, "ISOLATION LEVEL") }
	return slices.ContainsFunc(proxied, rulesChanged) && slices.ContainsFunc(earlier, isolates) && slices.ContainsFunc(earlier, func(e move) bool { return e.ddl })
}
