package driver

import (
	"pgsluice/internal/catalog"
	"pgsluice/rewrite"
)

// Replica is the value of session_replication_role that switches triggers off.
const Replica = "replica"

// Switch sets session_replication_role to Replica, or back to the connection's own value. It
// fails the load unless the server confirms that triggers are on again.
func (d *Driver) Switch(e *catalog.Environment, value string) {
	confirmed := false
	for _, sql := range rewrite.SwitchStatements(e, value) {
		d.Queue(Statement{SQL: sql, OnRow: func(row [][]byte) { confirmed = string(row[0]) == value }})
	}
	if value == Replica {
		return // if that did not take, Postgres checks the keys as well
	}
	d.Then(func() error {
		if !confirmed {
			return d.FailWith(ErrNotSwitched)
		}
		return nil
	})
}
