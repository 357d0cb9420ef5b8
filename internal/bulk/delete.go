package bulk

import "pgsluice/rewrite/statement"

func (l *load) deletes() bool { return l.outline.Verb == statement.Delete }

// passesOver reports a statement that is no load, or a DELETE that is not to be tried.
func (c *connection) passesOver(o *statement.Outline) bool {
	return o.Verb == statement.NotALoad || o.Verb == statement.Delete && c.config.MinRows > 1
}
