package engine

import (
	"fmt"
	"slices"
)

// phase is how far a Bracket has come.
type phase string

const (
	guarding phase = "guarding" // nothing has changed but locks
	admitted phase = "admitted" // the plan holds, and the target is locked
	storing  phase = "storing"  // the tripwire is armed, and triggers are off
	checking phase = "checking" // rows are stored, and their obligations are open
	released phase = "released" // the gate has the transaction again
	undone   phase = "undone"   // a DELETE has been rolled back, to be run by Postgres
	failed   phase = "failed"   // the transaction has failed
)

var successors = map[phase][]phase{
	guarding: {admitted, failed},
	admitted: {storing, failed},
	storing:  {checking, undone, failed},
	checking: {released, undone, failed},
	released: {failed}, // the keys could not be settled, or the replies kept
}

// enter panics on a step out of order, which ends the connection and so the transaction.
func (p *phase) enter(next phase) {
	if !slices.Contains(successors[*p], next) {
		panic(fmt.Sprintf("a bracket cannot go from %s to %s", *p, next))
	}
	*p = next
}
