package bulk

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"

	"pgsluice/internal/copyscan"
	"pgsluice/internal/link"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
)

// storeCopy runs a COPY unchanged, and reads the keys from its data as that passes.
func (b *bracket) storeCopy() error {
	b.startCopy()
	if err := b.wait(); err != nil { // for the server to ask for data
		return err
	}
	plan := b.plan.Copy
	b.keys.startCopy(plan.Options.Format == copyscan.Binary)
	scanner := copyscan.New(plan.Options, plan.Fields, b.keys.addCopied)
	tap := func(data []byte) {
		scanner.Write(data)
		b.trace.Progress(scanner.Rows())
	}
	if err := b.relayCopyData(tap); err != nil {
		return err
	}
	if _, sure := scanner.Close(); !sure {
		b.keys.doubtful = true
	}
	return nil
}

func (b *bracket) startCopy() {
	s := b.session
	// Nothing before the tag depends on the check, and the client may be waiting for it.
	route := link.Route{Handler: link.HandlerFunc(func(kind byte, body []byte) {
		switch kind {
		case wire.CommandComplete:
			b.replies.addTag(body)
		case wire.ErrorResponse:
			s.Emit(kind, body)
			b.fail(&failure{report: cloneReport(body), delivered: true})
			s.Interrupt()
		case wire.ParseComplete, wire.CloseComplete:
		default:
			if kind != wire.BindComplete || !b.simple() {
				s.Emit(kind, body)
			}
		}
	})}
	// Always a statement of ours: whatever a client's name has come to mean must not run in the bracket.
	if b.simple() {
		s.SendPrepare(route.Handler, loadName, string(b.text), nil)
		b.consumeQuery()
		s.SendBind(route, "", loadName, link.NoArguments, nil)
	} else {
		e := b.currentExecution()
		s.SendPrepare(b.ownStep(nil), loadName, string(b.prepared.SQL), b.variants[0].types)
		s.SendBind(route, "", loadName, e.bind.Arguments, e.bind.ResultFormats)
		if e.describes {
			s.SendDescribe(route, 'P', "")
		}
		s.Client.Discard(e.size)
	}
	s.SendExecute(route, "")
}

// relayCopyData forwards the client's messages until the COPY ends or fails.
func (b *bracket) relayCopyData(tap func([]byte)) error {
	s := b.session
	for {
		h, err := s.Next()
		if b.failed.Load() {
			return b.failure // the server drops the rest of the data unasked
		}
		switch {
		case errors.Is(err, link.ErrInterrupted):
			continue
		case err != nil:
		case h.Type == wire.CopyData:
			err = s.ForwardCopyData(h, tap)
		case h.Type == wire.CopyDone || h.Type == wire.CopyFail:
			err = s.Forward(h, link.Route{})
			s.SendClose(link.Route{Handler: b.ownStep(nil)}, 'S', loadName)
			return err
		case h.Type == wire.Sync || h.Type == wire.Flush:
			err = s.Skip(h) // the server would ignore it, and a Sync must not be at large in a bracket
		default:
			err = s.Forward(h, link.Route{}) // the server fails the COPY for it
		}
		if err != nil {
			return err
		}
	}
}

// copiedValue returns a field of COPY data as the value that the server stores,
// in the form that arrays of the column take, or false if that is not certain.
// Text that the server would refuse may give anything. The result may be built in scratch.
func copiedValue(column *rewrite.KeyColumn, field []byte, isBinary bool, scratch *[16]byte) ([]byte, bool) {
	switch {
	case field == nil:
		return nil, true
	case column.Class == rewrite.Text:
		mayBeTrimmed := column.MaxLength > 0 && len(field) > column.MaxLength && field[len(field)-1] == ' '
		return field, !mayBeTrimmed
	case column.Class == rewrite.Integer && isBinary:
		return field, len(field) == column.Width
	case column.Class == rewrite.Integer:
		n, ok := parseDecimal(field)
		binary.BigEndian.PutUint64(scratch[:], uint64(n))
		return scratch[8-column.Width : 8], ok
	case column.Class == rewrite.UUID && !isBinary:
		return scratch[:], parseUUID(field, scratch)
	}
	return field, true
}

// parseDecimal reads plain decimal integers only: 0x2 and 1_000 differ between majors.
func parseDecimal(text []byte) (int64, bool) {
	if len(text) > 0 && (text[0] <= ' ' || text[len(text)-1] <= ' ') {
		text = bytes.Trim(text, " ")
	}
	negative := len(text) > 0 && text[0] == '-'
	if negative || len(text) > 0 && text[0] == '+' {
		text = text[1:]
	}
	var n int64
	for _, c := range text {
		if c-'0' > 9 {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	if negative {
		n = -n
	}
	return n, len(text) > 0
}

func parseUUID(text []byte, into *[16]byte) bool {
	var digits [32]byte
	n := 0
	for _, c := range text {
		if c != '-' && c != '{' && c != '}' {
			if n == len(digits) {
				return false
			}
			digits[n] = c
			n++
		}
	}
	_, err := hex.Decode(into[:], digits[:])
	return err == nil
}
