package session

import (
	"bytes"
	"errors"

	"pgsluice/internal/link"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
)

// prefixSize is how much is read of a message that is not inspected whole.
const prefixSize = wire.BufferSize - wire.HeaderSize

// Inspect returns the body of the client's next message. Beyond the inspection
// limit or the memory budget it returns only the start, and whole is false.
func (s *Session) Inspect(h wire.Header) (body []byte, whole bool, err error) {
	if h.Size <= s.Config.InspectLimit {
		if body, err = s.Client.Body(0, h); !errors.Is(err, wire.ErrNoRoom) {
			return body, true, err
		}
	}
	body, err = s.Prefix(h)
	return body, false, err
}

// Prefix returns the start of the body of the client's next message: enough to hold its names.
func (s *Session) Prefix(h wire.Header) ([]byte, error) {
	return s.Client.Peek(wire.HeaderSize, min(h.Size-wire.HeaderSize, prefixSize))
}

// Identify returns the group that sql is traced under.
func (s *Session) Identify(sql []byte) telemetry.Query {
	return s.Config.Trace.Identify(s.Legible(sql), s.Settings().StandardStrings)
}

// IdentifyQuery is Identify for the whole text of the client's next message, which it lexes only once.
func (s *Session) IdentifyQuery(sql []byte) telemetry.Query {
	if !s.identified {
		s.query, s.identified = s.Identify(sql), true
	}
	return s.query
}

// Legible returns the start of sql in which no literal can be mistaken for SQL.
func (s *Session) Legible(sql []byte) []byte {
	if !s.Settings().ASCIISafe() {
		// Past the first multibyte character we could mistake a literal for SQL.
		if i := bytes.IndexFunc(sql, func(r rune) bool { return r >= 0x80 }); i >= 0 {
			sql = sql[:i]
		}
	}
	if i := bytes.Index(sql, []byte(`\'`)); i >= 0 {
		// Where that literal ends depends on a setting that an unanswered statement may have changed.
		if state := s.Server.State(); state.Busy || state.Executed {
			sql = sql[:i]
		}
	}
	return sql
}

// Pass forwards the client's next message untouched. The watcher, which may be
// nil, learns the outcome of a Query or an Execute.
func (s *Session) Pass(h wire.Header, watcher link.Watcher) error {
	route, err := s.Track(h)
	if err != nil {
		return err
	}
	if watcher != nil {
		route.Watcher = watcher
	}
	return s.Server.Forward(h, route)
}

// Track records what the client's next message does to its statements and
// portals, and returns the Route on which to forward it.
func (s *Session) Track(h wire.Header) (link.Route, error) {
	var body []byte
	var whole bool
	var err error
	switch h.Type {
	case wire.Query, wire.Parse:
		body, whole, err = s.Inspect(h)
	case wire.Bind, wire.Execute, wire.Close:
		body, err = s.Prefix(h)
	case wire.Describe:
		if st := s.statements.parsedLast; st != nil && s.JustParsed(st) {
			st.parseEnd += int64(h.Size)
		}
		return link.Route{}, nil
	case wire.Sync:
		s.syncs++
		s.statements.closed = Statement{}
		return link.Route{}, nil
	default:
		return link.Route{}, nil
	}
	if err != nil {
		return link.Route{}, err
	}

	all, route := &s.statements, link.Route{Traced: true}
	switch h.Type {
	case wire.Query:
		sql, _, _ := wire.CutString(body)
		route.Query = s.IdentifyQuery(sql)
		s.ForgetUnnamed()
	case wire.Parse:
		parse, ok := wire.ViewParse(body)
		st, watcher := s.remember(parse, whole && ok)
		route.Query, route.Watcher = st.Query, watcher
		all.parsedLast, st.parseEnd = st, s.Client.Position()+int64(h.Size)
	case wire.Bind:
		portal, name, _ := wire.BindNames(body)
		if st := s.Statement(name); st != nil {
			route.Query = st.Query
		}
		all.portal, all.portalQuery = append(all.portal[:0], portal...), route.Query
	case wire.Execute:
		if portal, _, _ := wire.CutString(body); bytes.Equal(portal, all.portal) {
			route.Query = all.portalQuery
		}
	case wire.Close:
		route.Traced = false
		if target, _, _ := wire.CutString(body); string(target) == "S" {
			s.ForgetUnnamed()
		} else if len(target) > 0 && target[0] == 'S' {
			all.close(string(ServerName(target[1:])))
		}
	}
	s.attachFate(&route)
	return route, nil
}
