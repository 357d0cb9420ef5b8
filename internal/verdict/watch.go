package verdict

import (
	"bytes"
	"cmp"

	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/sqlscan"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/statement"
)

// longText is the size from which a text may list enough rows to be a load, unlike others of its shape.
const longText = 2048

// boundPortal is the portal bound last, if its execution is to be watched.
type boundPortal struct {
	name    []byte
	watcher link.Watcher
}

// Watch takes the messages that no accelerator did, and has the writes among them
// judged by their results. It changes nothing, and allocates only for a new shape of write.
func (c *Conn) Watch(h wire.Header) (handled bool, err error) {
	s := c.session
	switch h.Type {
	case wire.Query, wire.Parse:
		return true, c.watchText(h)
	case wire.Bind:
		prefix, err := s.Prefix(h)
		if err != nil {
			return false, err
		}
		_, name, _ := wire.BindNames(prefix)
		if st := s.Statement(name); st != nil && st.Watcher != nil {
			return true, c.PassBind(h, nil, st.Watcher)
		}
	case wire.Execute:
		if c.bound.watcher == nil {
			break
		}
		prefix, err := s.Prefix(h)
		if err != nil {
			return false, err
		}
		if portal, _, _ := wire.CutString(prefix); bytes.Equal(portal, c.bound.name) {
			watcher := c.bound.watcher
			c.bound.watcher = nil
			return true, s.Pass(h, watcher)
		}
	case wire.Terminate:
		return false, c.Explain()
	}
	return false, nil
}

// PassBind forwards a Bind whose Execute may come later, or never.
func (c *Conn) PassBind(h wire.Header, onBind, onExecute link.Watcher) error {
	prefix, err := c.session.Prefix(h)
	if err != nil {
		return err
	}
	portal, _, _ := wire.BindNames(prefix)
	c.bound = boundPortal{name: append(c.bound.name[:0], portal...), watcher: onExecute}
	return c.session.Pass(h, onBind)
}

// ExpectExecute gives up on the bound portal at a message that does not lead to its Execute.
func (c *Conn) ExpectExecute(h wire.Header) {
	switch {
	case c.bound.watcher == nil, h.Type == wire.Execute, h.Type == wire.Describe, h.Type == wire.Flush:
	case h.Type == wire.Sync && c.session.Server.State().InBlock:
	default:
		c.bound.watcher.Done(link.Outcome{Skipped: true})
		c.bound.watcher = nil
	}
}

func (c *Conn) watchText(h wire.Header) error {
	s := c.session
	route, err := s.Track(h)
	if err != nil {
		return err
	}
	body, whole, err := s.Inspect(h)
	if err != nil {
		return err
	}
	if h.Type == wire.Query {
		sql, _, _ := wire.CutString(body)
		if statement.MayHideWrite(sql) || statement.IsScript(sql) {
			route.Watcher = cmp.Or(c.meterFor(route.Query, sql, whole), route.Watcher)
		}
	} else {
		parse, _ := wire.ViewParse(body)
		// A load whose text was not kept is out of the accelerator's sight.
		if st := s.Statement(parse.Name); statement.MayHideWrite(parse.SQL) || len(st.SQL) == 0 && session.MayWrite(parse.SQL) {
			st.Watcher = c.meterFor(route.Query, parse.SQL, whole)
		}
	}
	return s.Server.Forward(h, route)
}

// meterFor returns the watcher for a text, or nil if it writes nothing.
func (c *Conn) meterFor(query telemetry.Query, sql []byte, whole bool) link.Watcher {
	settings := c.session.Settings()
	hash := query.Hash()
	if hash == 0 { // tracing is off
		hash = sqlscan.Hash(sql, settings.StandardStrings)
	}
	common := whole && len(sql) < longText && settings.ASCIISafe()
	w, known := c.meters.Get(hash)
	if !known || !common {
		w = c.newMeter(query, sql, whole, !common)
	}
	if !known && common {
		c.meters.Add(hash, w)
	}
	return w
}
