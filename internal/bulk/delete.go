package bulk

import (
	"errors"
	"fmt"
	"strings"

	"pgsluice/internal/catalog"
	"pgsluice/internal/engine"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/worth"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// maxTablesNamed keeps a verdict to one line. The account has them all.
const maxTablesNamed = 12

func (l *load) deletes() bool { return l.outline.Verb == statement.Delete }

// offerDelete tries a DELETE if that pays. Any other is left to the verdicts' watch, which explains it if it proves slow.
func (c *connection) offerDelete(l *load) (handled bool, err error) {
	c.describe(l)
	// Finding that out by waiting would cost each DELETE of a pipeline a round trip.
	state := c.session.Server.State()
	l.worth.NoQuestions = !l.whole || state.Bound && !state.InBlock && !c.gate.classifier.begun
	for {
		l.step = c.account.JudgeDelete(&l.worth)
		switch l.tooSmall = l.worth.Obstacle; {
		case l.step == worth.Try, l.tooSmall != nil && !l.worth.NoQuestions: // the latter only for its verdict
			tried := *l // which outlasts the message
			return true, c.try(&tried)
		case l.step == worth.Pass:
			c.endQuestions(l)
			return false, nil
		}
		if c.examine(l); l.decline != nil {
			l.worth.NoQuestions = true
		} else if err := c.inquire(l, c.answerDelete); err != nil {
			return true, err
		} else if l.locked {
			return c.follow(l)
		}
	}
}

func (c *connection) answerDelete(l *load, q *engine.Inquiry) error {
	if l.step == worth.Explain {
		return c.answer(l, q)
	}
	sketch, err := q.Reach(l.read.Lookup)
	if errors.Is(err, engine.ErrLocked) {
		return err
	}
	reach := worth.Reach{Tables: len(sketch.Tables), Rows: sketch.Rows(sketch.Target)}
	sketch.Walk(func(key catalog.SketchedKey, parents float64) {
		referrer := worth.Referrer{Parents: parents, Queries: 1, Refuses: key.Refuses}
		if key.NoAction {
			referrer.Queries = 2
		}
		if !key.HasIndex {
			referrer.ScannedRows = sketch.Rows(key.Child)
		}
		reach.Keys = append(reach.Keys, referrer)
	})
	c.account.Reached(&l.worth, reach)
	return err
}

func (a *attempt) noteDecline(decline *reason.Decline) {
	if a.load.deletes() {
		a.conn.account.DeleteDeclined(&a.load.worth, decline)
	} else {
		a.conn.account.Declined(&a.load.worth, decline)
	}
}

func (a *attempt) cascadeWork() (work []telemetry.Work) {
	for _, change := range a.bracket.Cascaded() {
		work = append(work, telemetry.Work{Table: change.Table, Kind: map[bool]string{true: "delete", false: "update"}[change.Deleted], Rows: change.Rows})
	}
	return work
}

func (a *attempt) cascadeDetail() string {
	changes := a.bracket.Cascaded()
	if len(changes) == 0 {
		return ""
	}
	var parts []string
	for _, change := range changes[:min(len(changes), maxTablesNamed)] {
		parts = append(parts, fmt.Sprint(change.Rows, map[bool]string{true: " deleted from ", false: " set to NULL in "}[change.Deleted], change.Table))
	}
	if len(changes) > maxTablesNamed {
		parts = append(parts, "and more")
	}
	return "Rows changed by its keys: " + strings.Join(parts, ", ") + "."
}
