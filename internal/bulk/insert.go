package bulk

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"unicode/utf8"

	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
)

const (
	loadName = "pgsluice_load"

	// maxVariants bounds the prepared statements, all of one text, that a run may alternate between.
	maxVariants = 32
)

// store sends the client's statements. It does not wait for the last one.
func (b *bracket) store() error {
	switch {
	case b.plan.Copy != nil:
		return b.storeCopy()
	case b.simple():
		return b.storeQuery()
	}
	return b.storeExecutions()
}

// results handles the replies to the client's statement with our RETURNING on
// it: the keys go to the check, and the rest is held as the client would have had it.
type results struct {
	*bracket
	// shift is how many characters of a Query come before the statement.
	shift int
	// parsed and described make up the replies to messages that were not sent.
	parsed, described bool
	midBind           bool // this Bind has had a notice already
	values            [][]byte
}

// Reply implements link.Handler.
func (r *results) Reply(kind byte, body []byte) {
	held := r.replies
	if r.parsed && !r.midBind {
		held.add(wire.ParseComplete)
	}
	r.midBind = kind == wire.NoticeResponse
	switch kind {
	case wire.DataRow:
		r.values, _ = wire.ViewDataRow(r.values[:0], body)
		own := len(r.values) - r.plan.StoredColumns()
		r.keys.addStored(held.beginResult(), r.values[own:])
		if own > 0 {
			held.addRow(body, r.values[:own])
		}
		r.trace.Progress(r.keys.rows)
	case wire.CommandComplete:
		held.addTag(body)
	case wire.BindComplete:
		if !r.simple() {
			held.add(kind)
		}
		if r.described {
			held.add(wire.NoData)
		}
	case wire.RowDescription:
		if description := withoutLastColumns(body, r.plan.StoredColumns()); r.simple() {
			held.description = description
		} else {
			held.add(kind, description)
		}
	case wire.NoticeResponse:
		held.add(kind, r.shifted(body))
	case wire.ErrorResponse:
		r.fail(&failure{report: r.shifted(body), mark: held.length()})
	}
}

func (r *results) shifted(body []byte) wire.Report {
	report := cloneReport(body)
	if position, err := strconv.Atoi(report.Field(wire.FieldPosition)); err == nil && r.shift > 0 {
		return report.With(wire.FieldPosition, strconv.Itoa(position+r.shift))
	}
	return report
}

// storeQuery runs a Query's statements in the extended protocol, where they do not
// commit. The Query would have replaced the unnamed statement anyway, and the
// server copies that one's parse tree once less.
func (b *bracket) storeQuery() error {
	s, shift := b.session, 0
	for i := 0; i < len(b.statements) && !b.failed.Load(); i++ {
		statement := &b.statements[i]
		route := link.Route{Handler: &results{bracket: b, shift: shift}}
		shift += utf8.RuneCount(statement.SQL)
		b.sendRewritten(route, "", statement, nil)
		columns := 0
		if statement.Returning {
			// Bind must list a format for each of the client's columns before ours.
			s.SendDescribe(route, 'S', "")
			if err := b.wait(); err != nil {
				return err
			}
			columns = int(binary.BigEndian.Uint16(b.replies.description))
		}
		s.SendBind(route, "", "", link.NoArguments, b.resultFormats(nil, nil, columns))
		s.SendExecute(route, "")
		s.SendClose(route, 'S', "")
	}
	return nil
}

func (b *bracket) sendRewritten(route link.Route, name string, statement *rewrite.Statement, types []byte) {
	b.session.SendClose(route, 'S', name)
	b.session.SendParse(route, name, types, statement.SQL[:statement.End], []byte(b.plan.ReturningSuffix(statement)))
}

// resultFormats appends the client's formats for its columns, then binary for ours.
func (b *bracket) resultFormats(dst, asked []byte, columns int) []byte {
	for i := range columns {
		switch len(asked) {
		case 0:
			dst = append(dst, 0, 0)
		case 2:
			dst = append(dst, asked...)
		default:
			dst = append(dst, asked[2*i:2*i+2]...)
		}
	}
	for range b.plan.StoredColumns() {
		dst = append(dst, 0, 1)
	}
	return dst
}

// variant is one of the client's prepared statements, as the server describes it, and our rewritten twin.
type variant struct {
	client  *session.Statement
	name    string
	types   []byte
	columns int
	parsed  bool
}

// describe queues a Describe of the client's statement. That gives the types
// it settled on when it was parsed, and fails just as Bind would if it is gone
// or its result has changed shape.
func (b *bracket) describe(st *session.Statement) *variant {
	v := &variant{client: st, name: loadName + strconv.Itoa(len(b.variants))}
	b.variants = append(b.variants, v)
	b.session.SendDescribe(link.Route{Handler: link.HandlerFunc(func(kind byte, body []byte) {
		switch kind {
		case wire.ParameterDescription:
			v.types = bytes.Clone(body[2:])
		case wire.RowDescription:
			v.columns = int(binary.BigEndian.Uint16(body))
		case wire.ErrorResponse:
			f := &failure{report: cloneReport(body)}
			if b.replies != nil {
				f.mark = b.replies.length()
			}
			b.fail(f)
		}
	})}, 'S', st.Name)
	return v
}

// accepts reports whether an execution is one that our twin can stand in for.
// The server's complaint about any other would name the twin.
func (v *variant) accepts(e execution) bool {
	formats := len(e.bind.ResultFormats) / 2
	return e.statement == v.client && e.bind.Count == len(v.types)/4 &&
		(v.columns == 0 || e.rowLimit <= 0 && (formats <= 1 || formats == v.columns))
}

// currentExecution reads the load's first execution again, since looking ahead may have moved it.
func (b *bracket) currentExecution() execution {
	e, _ := b.executionAt(0, b.prepared)
	return e
}

// storeExecutions sends the first execution and, if they may share the bracket,
// those that follow it without a Sync, a Flush or a pause.
func (b *bracket) storeExecutions() error {
	s := b.session
	route := func(parsed, described bool) link.Route {
		return link.Route{Handler: &results{bracket: b, parsed: parsed, described: described}}
	}
	plain := route(false, false)
	binds := map[[2]bool]link.Route{{}: plain, {true, false}: route(true, false), {false, true}: route(false, true), {true, true}: route(true, true)}
	var formats []byte
	for e, ok := b.currentExecution(), true; ok; e, ok = b.executionAt(0, b.prepared) {
		v, err := b.variantFor(e)
		if err != nil {
			return err
		}
		if v == nil || !v.accepts(e) {
			break
		}
		if !v.parsed {
			v.parsed = true
			b.sendRewritten(b.reparsing(plain), v.name, &b.statements[0], v.types)
		}
		formats = b.resultFormats(formats[:0], e.bind.ResultFormats, v.columns)
		// The portal is the unnamed one, as the client's was: errors quote its name.
		s.SendBind(binds[[2]bool{e.parses, e.describes && v.columns == 0}], "", v.name, e.bind.Arguments, formats)
		if e.describes && v.columns > 0 {
			s.SendDescribe(plain, 'P', "")
		}
		s.SendExecute(plain, "")
		s.Client.Discard(e.size)
		if !b.several || b.failed.Load() || b.replies.full.Load() || b.isCancelled() {
			break
		}
	}
	for _, v := range b.variants {
		s.SendClose(plain, 'S', v.name)
	}
	return nil
}

// reparsing drops the notices that the client had from its own Parse.
func (b *bracket) reparsing(route link.Route) link.Route {
	return link.Route{Handler: link.HandlerFunc(func(kind byte, body []byte) {
		if kind == wire.ErrorResponse {
			route.Handler.Reply(kind, body)
		}
	})}
}

// variantFor returns the twin of an execution's statement, or nil if the run must end before it.
func (b *bracket) variantFor(e execution) (*variant, error) {
	for _, v := range b.variants {
		if v.client == e.statement {
			return v, nil
		}
	}
	if len(b.variants) == maxVariants || e.parses || !e.statement.Confirmed() {
		return nil, nil
	}
	v := b.describe(e.statement)
	return v, b.wait()
}
