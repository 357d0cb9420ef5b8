package driver

import "pgsluice/internal/catalog"

// Tripwire names a held cursor that fails when it is run. The server runs it at
// any commit, so while it is open nothing can be kept, whatever the proxy sends.
type Tripwire string

// One stands while a bracket is open, and one while keys are kept.
const (
	Unchecked Tripwire = "pgsluice_unchecked"
	Deferred  Tripwire = "pgsluice_deferred"
)

// The planner does not evaluate a stable function, so this fails only when run.
var tripwireSQL = catalog.Qualified(`SELECT @concat('pgsluice has not checked this transaction''s foreign keys')::@int4`)

// Arm queues the cursor's creation.
func (d *Driver) Arm(t Tripwire) {
	d.Queue(Statement{SQL: "DECLARE " + string(t) + " NO SCROLL CURSOR WITH HOLD FOR " + tripwireSQL})
}

// Disarm needs no waiting: if the server does not get it, the commit fails.
func (d *Driver) Disarm(t Tripwire) { d.link.Server.Discard('P', string(t)) }
