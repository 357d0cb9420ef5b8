package bulk

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"sync/atomic"

	"pgsluice/internal/engine/driver"
	"pgsluice/internal/keyset"
	"pgsluice/internal/session"
	"pgsluice/internal/wire"
)

// maxHeld bounds the held replies. Past it a pipelined run ends, and a single
// statement's rows go to the client as they come. Its tag still waits for the check.
const maxHeld = 32 << 20

// heldReplies are what the client will be sent if the check passes. A mark is
// an offset into them. A statement's mark is where its rows or its tag begin,
// which is where Postgres would have put a key error instead.
type heldReplies struct {
	session *session.Session
	spool   *keyset.Spool
	full    atomic.Bool // may be read without waiting
	sent    driver.Mark // how much went out early; if any, rows and notices bypass the spool
	scratch []byte
	err     error
	// holdsAll lifts maxHeld, for a statement that may be undone and run again.
	holdsAll bool

	inResult    bool
	lastMark    driver.Mark // of the latest statement with a result
	description []byte      // a Query's RowDescription, which belongs to the result
	tagMark     driver.Mark
	tag         []byte // the latest CommandComplete's body

	statements, rows int64 // by the tags
	rowsSeen         int64
}

func newHeldReplies(s *session.Session, budget *keyset.Budget) *heldReplies {
	return &heldReplies{session: s, spool: keyset.NewSpool(budget)}
}

func (h *heldReplies) close() { h.spool.Close() }

func (h *heldReplies) length() driver.Mark { return driver.Mark(h.spool.Len()) }

// delivered marks a Failure that the client has already.
const delivered driver.Mark = math.MinInt64

// offset is how much of the replies comes before an error at the mark.
func (h *heldReplies) offset(mark driver.Mark) driver.Mark {
	switch mark {
	case driver.LastResult:
		return h.lastMark
	case driver.AtCommit:
		return h.tagMark
	}
	return mark
}

func (h *heldReplies) add(kind byte, parts ...[]byte) {
	if h.length() > maxHeld && !h.holdsAll && !h.full.Swap(true) && h.statements == 0 && h.err == nil {
		h.err, h.sent = h.send(h.length()), h.length()
	}
	if h.sent > 0 && h.statements == 0 {
		h.session.Output.Emit(kind, slices.Concat(parts...))
		return
	}
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	h.scratch = wire.AppendHeader(h.scratch[:0], kind, size)
	_, h.err = h.spool.Write(h.scratch) // a Spool that has failed keeps failing
	for _, part := range parts {
		_, h.err = h.spool.Write(part)
	}
}

// beginResult returns the current statement's mark.
func (h *heldReplies) beginResult() driver.Mark {
	if !h.inResult {
		h.inResult, h.lastMark = true, h.length()
		if h.description != nil {
			h.add(wire.RowDescription, h.description)
			h.description = nil
		}
	}
	return h.lastMark
}

// addRow holds the client's part of a DataRow: its first values.
func (h *heldReplies) addRow(body []byte, values [][]byte) {
	size := 0
	for _, value := range values {
		size += 4 + len(value)
	}
	var count [2]byte
	binary.BigEndian.PutUint16(count[:], uint16(len(values)))
	h.add(wire.DataRow, count[:], body[2:2+size])
}

func (h *heldReplies) addTag(body []byte) {
	h.beginResult()
	h.inResult, h.tagMark, h.tag = false, h.length(), append(h.tag[:0], body...)
	h.statements++
	h.rows += wire.TagRows(body)
	h.add(wire.CommandComplete, body)
}

// send gives the client the replies before mark. If they could not be kept, the error will stand in for them all.
func (h *heldReplies) send(mark driver.Mark) error {
	if h.err != nil || mark <= h.sent {
		return nil
	}
	return h.session.Output.EmitFrom(h.spool.Reader(int64(h.sent), int64(mark)))
}

// fixedPart is what follows each column's name in a RowDescription. It ends with the format code.
const fixedPart = 18

// withoutLastColumns returns a copy of a RowDescription's body, less its last n columns.
func withoutLastColumns(body []byte, n int) []byte {
	keep, rest := int(binary.BigEndian.Uint16(body))-n, body[2:]
	for range keep {
		_, rest, _ = wire.CutString(rest)
		rest = rest[fixedPart:]
	}
	description := bytes.Clone(body[:len(body)-len(rest)])
	binary.BigEndian.PutUint16(description, uint16(keep))
	return description
}
