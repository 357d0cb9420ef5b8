package generative

import (
	"fmt"
	"slices"
	"strings"

	"pgsluice/e2e/harness"
)

const foreignKeyViolation = "23503"

// difference returns how the replies to a step differ beyond what is allowed, or "".
func difference(s step, direct, proxied harness.Replies) string {
	if s.pipeline && reportsALaterFault(direct, proxied) {
		return harness.Diff(direct.OfType(harness.Ready).Lines(), proxied.OfType(harness.Ready).Lines())
	}
	composed := slices.ContainsFunc(proxied, func(r harness.Reply) bool {
		return r.Type == harness.Error && r.Fields.Code == foreignKeyViolation && r.Fields.Line == 0
	})
	return harness.Diff(transcript(s, direct, composed), transcript(s, proxied, composed))
}

// reportsALaterFault: of two faulty rows in a pipeline, the bad key can go unreported if the later
// row fails for another reason before the keys are checked.
func reportsALaterFault(direct, proxied harness.Replies) bool {
	return slices.Equal(direct.Errors(), []string{foreignKeyViolation}) && len(proxied.Errors()) == 1 &&
		proxied.Errors()[0] != foreignKeyViolation && len(proxied.Tags()) > len(direct.Tags())
}

// skipsPendingChecks: a deferred key that the proxy has proved leaves no pending trigger event, so
// DDL that Postgres would refuse can go ahead. From there on the two sides have different schemas.
func skipsPendingChecks(direct, proxied harness.Replies) bool {
	pending := func(r harness.Reply) bool {
		return r.Type == harness.Error && strings.Contains(r.Fields.Message, "pending trigger events")
	}
	return slices.ContainsFunc(direct, pending) && !slices.ContainsFunc(proxied, pending)
}

// faultsAnOldOrphan: once a script has stored orphans with its keys off, an update that touches
// one, or a COPY that reads it back, fails where Postgres overlooks it. The sides' rows then differ.
func faultsAnOldOrphan(s step, direct, proxied harness.Replies) bool {
	seesOldRows := strings.Contains(s.text, "UPDATE") || strings.Contains(s.text, "COPY")
	return s.load && seesOldRows && slices.Contains(proxied.Errors(), foreignKeyViolation) && len(proxied.Tags()) <= len(direct.Tags())
}

// transcript leaves out what may differ. An error that the proxy composed has no source line.
func transcript(s step, replies harness.Replies, composed bool) []string {
	lines := replies.Lines()
	for i, reply := range replies {
		if reply.Type != harness.Error || reply.Fields.Code != foreignKeyViolation {
			continue
		}
		fields := *reply.Fields
		if composed {
			fields.Line = 0
		}
		if s.anyViolation {
			fields.Message, fields.Detail, fields.TableName, fields.ConstraintName, fields.Line = "", "", "", "", 0
		}
		lines[i] = fmt.Sprintf("%+v", fields)
	}
	isRow := func(line string) bool { return strings.HasPrefix(line, "DataRow") }
	if first := slices.IndexFunc(lines, isRow); s.anyOrder && first >= 0 {
		end := first
		for end < len(lines) && isRow(lines[end]) {
			end++
		}
		slices.Sort(lines[first:end])
	}
	return lines
}
