package bulk

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"pgsluice/internal/link"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
)

const (
	handBackName     = "pgsluice_hand_back"
	handBackRows     = 4096
	handBackInFlight = 64

	// defaultPageSize turns a table's size into a page number. On a server built
	// with another, the guess is merely a poor one.
	defaultPageSize = 8192
)

// rowSource returns rows in the load's order, then nil. A row lives until the next call.
type rowSource func() (*row, error)

func (b *bracket) suspectRows() rowSource {
	reader := b.keys.log.reader()
	return func() (*row, error) {
		for reader.next() {
			if b.keys.isSuspect(&reader.row) {
				return &reader.row, nil
			}
		}
		if reader.err != nil {
			return nil, b.abort(storageError(reader.err))
		}
		return nil, nil
	}
}

// settle decides about rows that the lookups did not prove. A miss is only a
// suspicion: the parent may have committed since, or the key may be deferred.
func (b *bracket) settle(next rowSource) error {
	if b.terms.HandBack {
		return b.handBack(next)
	}
	return b.judge(next)
}

// handBack makes Postgres run, or defer, its own checks on the rows, in their order.
func (b *bracket) handBack(next rowSource) error {
	s := b.session
	s.SendPrepare(b.ownStep(nil), handBackName, b.plan.HandBackSQL(), nil)
	r, err := next()
	var total int64
	for batches := 0; r != nil; batches++ {
		// One UPDATE visits one table in order of place, and its error belongs to one statement.
		first, last, count, places := *r, place{}, 0, []byte(nil)
		for r != nil && count < handBackRows && r.leaf == first.leaf && r.mark == first.mark && bytes.Compare(r.place[:], last[:]) > 0 {
			places, last, count = wire.AppendValue(places, r.place[:]), r.place, count+1
			r, err = next()
		}
		if err == nil {
			err = b.keepDeadline()
		}
		if err != nil {
			return err
		}
		total += int64(count)
		arguments := binaryArguments(binary.BigEndian.AppendUint32(nil, first.leaf), binaryArray(pgtype.TIDOID, count, places))
		s.SendRun(b.handedBack(first.mark, count), handBackName, arguments, nil)
		if batches%handBackInFlight == 0 || b.environment.StatementTimeout > 0 {
			if err := b.wait(); err != nil {
				return err
			}
		}
	}
	if err != nil {
		return err
	}
	s.SendClose(link.Route{Handler: b.ownStep(nil)}, 'S', handBackName)
	if err := b.wait(); err != nil {
		return err
	}
	if b.config.MinRows > 1 && total > b.replies.rows/2 {
		b.history.parentsLater.Store(parentsLaterRuns)
	}
	return nil
}

func (b *bracket) handedBack(mark int64, count int) link.Handler {
	return link.HandlerFunc(func(kind byte, body []byte) {
		switch {
		case kind == wire.ErrorResponse && wire.Report(body).Code() == "23503":
			b.fail(&failure{report: cloneReport(body), mark: mark})
		case kind == wire.ErrorResponse:
			b.failOwnStep(body)
		case kind == wire.CommandComplete && wire.TagRows(body) != int64(count):
			b.fail(&failure{report: errRulesChanged, mark: mark}) // a row that was not updated was not checked
		}
	})
}

// settleFirstCopied finds the first suspect row of COPY data in the table, and settles it.
func (b *bracket) settleFirstCopied() error {
	if slices.ContainsFunc(b.plan.Keys, func(key *rewrite.Key) bool { return key.Deferred }) {
		return nil // it would pass for now, and then lose its place in the order
	}
	suspect, err := b.suspectRows()()
	if suspect == nil {
		return err
	}
	var used []int
	var values [][]byte
	for i, value := range suspect.values {
		if value != nil {
			used, values = append(used, i), append(values, value)
		}
	}
	keys := newChunk(0, len(used))
	keys.add(values)

	// New rows are most likely beyond the table's old end, and from 14 a scan can start there.
	starts := []int64{0}
	if page := b.terms.Size/defaultPageSize - 1; page > 0 && b.environment.Major >= 14 {
		starts = []int64{page, 0}
	}
	var found *row
	locate := b.ownStep(func(stored [][]byte) {
		r := storedRow(b.plan, b.replies.lastMark, stored)
		found = r.clone()
	})
	for i := 0; i < len(starts) && found == nil; i++ {
		sql := b.plan.LocateSQL(b.keys.form, suspect.values, starts[i])
		if err := b.runOnce(locate, sql, keys.arguments(b.plan, used, b.keys.form), binaryResults); err != nil {
			return err
		}
	}
	b.keys.form = rewrite.Binary // the data's keys have served their purpose
	return b.settle(func() (r *row, _ error) {
		r, found = found, nil
		return r, nil
	})
}

func (r *row) clone() *row {
	clone := *r
	clone.values = make([][]byte, len(r.values))
	for i, value := range r.values {
		clone.values[i] = bytes.Clone(value)
	}
	return &clone
}
