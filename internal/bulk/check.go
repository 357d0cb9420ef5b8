package bulk

import (
	"encoding/binary"
	"errors"
	"time"

	"pgsluice/internal/link"
	"pgsluice/internal/wire"
)

const (
	checkName = "pgsluice_check"

	// chunksInFlight is how many lookups are sent before their answers are read.
	chunksInFlight = 8
)

// check proves every key present and locks its parent, or has Postgres judge
// the rows that it cannot prove. It ends with the closing fingerprint.
func (b *bracket) check() error {
	b.trace.Progress(b.replies.rows)
	if b.replies.rows == 0 && b.replies.err == nil {
		return b.close()
	}
	if b.keys.rows != b.replies.rows {
		b.keys.doubtful = true
	}
	for {
		if err := b.probe(); err != nil || !b.keys.suspects.any() {
			return err
		}
		b.trace.Phase("hand_back", "")
		b.reopen()
		if !b.keys.copied {
			break
		}
		// COPY data does not say where a row went. Finding the first bad one
		// usually ends the load; if not, the table's rows take the data's place.
		if err := b.settleFirstCopied(); err != nil {
			return err
		}
		b.keys.doubtful = true
	}
	if err := b.settle(b.suspectRows()); err != nil {
		return err
	}
	return b.close()
}

func (b *bracket) close() error {
	if !b.tuned {
		return nil
	}
	b.sendClosing()
	return b.wait()
}

// probe looks up all keys, and notes those that it does not find as suspects.
func (b *bracket) probe() error {
	if b.keys.doubtful {
		if err := b.readBack(); err != nil {
			return err
		}
	}
	b.trace.Phase("sort", "")
	started := time.Now()
	if err := errors.Join(b.replies.err, b.keys.sort()); err != nil {
		return b.abort(storageError(err))
	}
	b.ownTime += time.Since(started)

	var sent []*chunk
	for i, set := range b.keys.sets {
		for {
			c := newChunk(i, len(set.Columns))
			if err := set.fill(c, b.keys.rows); err != nil {
				return b.abort(storageError(err))
			}
			if c.count == 0 {
				break
			}
			// The time left under a statement_timeout is known only once the last lookup is over.
			if len(sent) == chunksInFlight || len(sent) > 0 && b.environment.StatementTimeout > 0 {
				if err := b.resolve(sent); err != nil {
					return err
				}
				sent = nil
			}
			if err := b.lookUp(c, true); err != nil {
				return err
			}
			sent = append(sent, c)
		}
	}
	b.sendClosing() // in the same round trip, as nearly every load has no misses
	if err := b.resolve(sent); err != nil || b.keys.suspects.any() {
		return err
	}
	return b.close()
}

// resolve waits for lookups, and asks which keys were missing where a count fell short.
func (b *bracket) resolve(sent []*chunk) error {
	if err := b.wait(); err != nil {
		return err
	}
	for _, c := range sent {
		if c.short {
			b.reopen()
			if err := b.lookUp(c, false); err != nil {
				return err
			}
			if err := b.wait(); err != nil {
				return err
			}
		}
		c.eachMissing(func(values [][]byte) { b.keys.suspects.add(c.key, values) })
	}
	return nil
}

// lookUp queues the lookup of a chunk: on the first try a count, where that is
// proof, and otherwise a list of what is missing.
func (b *bracket) lookUp(c *chunk, firstTry bool) error {
	if err := b.keepDeadline(); err != nil {
		return err
	}
	s, key, form := b.session, b.plan.Keys[c.key], b.keys.form
	// Postgres would not wait for the parent of a deferred key yet, so neither may we.
	skipLocked := key.Deferrable && b.terms.HandBack
	sql, arguments, counts := b.plan.RangeSQL(key, skipLocked), c.dense, true
	if sql == "" || arguments == nil || !firstTry {
		sql, arguments = b.plan.CountSQL(key, form, skipLocked), c.arguments(b.plan, key.Columns, form)
	}
	if sql == "" || !firstTry {
		sql, counts = b.plan.MissingSQL(key, form, skipLocked), false
	}
	c.short = counts // until the server says otherwise
	answer := b.ownStep(func(row [][]byte) {
		if n := int(binary.BigEndian.Uint64(row[0])); counts {
			c.short = n != c.count
		} else {
			c.missing = append(c.missing, n-1)
		}
	})
	s.SendPrepare(link.HandlerFunc(func(kind byte, body []byte) {
		if kind == wire.ParseComplete && firstTry {
			b.trace.Phase("check", key.Name)
			b.trace.Keys(int64(c.count))
		}
		answer.Reply(kind, body)
	}), checkName, sql, nil)
	s.Send(wire.Flush, link.Route{}) // so that the phase starts when the lookup does
	s.SendRun(answer, checkName, arguments, binaryResults)
	s.SendClose(link.Route{Handler: answer}, 'S', checkName)
	return nil
}

// runOnce runs a statement of the check and waits for it.
func (b *bracket) runOnce(handler link.Handler, sql string, arguments, resultFormats []byte) error {
	if err := b.keepDeadline(); err != nil {
		return err
	}
	s := b.session
	s.SendPrepare(handler, checkName, sql, nil)
	s.SendRun(handler, checkName, arguments, resultFormats)
	s.SendClose(link.Route{Handler: handler}, 'S', checkName)
	return b.wait()
}

// readBack replaces the keys with those of the rows in the table.
func (b *bracket) readBack() error {
	b.trace.Phase("read_back", "")
	b.keys.close()
	b.keys = newKeys(b.plan, b.config.Budget)
	mark := b.replies.lastMark
	return b.runOnce(b.ownStep(func(stored [][]byte) { b.keys.addStored(mark, stored) }), b.plan.ReadBackSQL(), link.NoArguments, binaryResults)
}
