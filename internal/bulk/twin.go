package bulk

import (
	"bytes"
	"encoding/binary"
	"strconv"

	"pgsluice/internal/engine/driver"
	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
)

// maxTwins bounds the prepared statements that a load, or a run of batches, may alternate between.
const maxTwins = 32

// twin stands in for one of the client's prepared statements. It has the
// same parameters, and our RETURNING. It lasts for a load, or for a run of batches.
type twin struct {
	name    string
	types   []byte
	result  []byte // the client's RowDescription, or nil
	columns int
	parsed  bool
	plan    *rewrite.Plan // whose keys it returns; nil until it is first used
}

// describe queues a Describe of the client's statement. That gives the types
// it settled on when it was parsed, and fails just as Bind would if it is gone
// or its result has changed shape.
func (p *pipelineAdapter) describe(st *session.Statement) *twin {
	t := p.at.conn.twins.add(st)
	p.at.session.Server.SendDescribe(link.Route{Handler: link.HandlerFunc(func(kind byte, body []byte) {
		switch kind {
		case wire.ParameterDescription:
			t.types = bytes.Clone(body[2:])
		case wire.RowDescription:
			t.columns, t.result = int(binary.BigEndian.Uint16(body)), bytes.Clone(body)
		case wire.ErrorResponse:
			p.at.bracket.Driver.Fail(&driver.Failure{Report: bytes.Clone(body), At: p.at.replies.length()})
		}
	})}, 'S', st.Name)
	return t
}

// twins holds the connection's.
type twins struct {
	session *session.Session
	of      map[*preparedLoad]*twin
}

func (all *twins) add(st *session.Statement) *twin {
	if len(all.of) >= maxTwins {
		all.close()
	}
	if all.of == nil {
		all.of = map[*preparedLoad]*twin{}
	}
	t := &twin{name: loadName + strconv.Itoa(len(all.of))}
	if old := all.of[loadOf(st)]; old != nil {
		t.name = old.name
	}
	all.of[loadOf(st)] = t
	return t
}

func (all *twins) close() {
	for _, t := range all.of {
		if t.parsed {
			all.session.Server.Discard('S', t.name)
		}
	}
	all.forget()
}

// forget is for a server that would skip the Closes. Each name is closed before it is used again.
func (all *twins) forget() { all.of = nil }

// accepts reports whether the twin can stand in for an execution. The server's complaint about any other would name the twin.
func (t *twin) accepts(e execution) bool {
	formats := len(e.bind.ResultFormats) / 2
	return e.bind.Count == len(t.types)/4 && (t.result == nil || e.rowLimit <= 0 && (formats <= 1 || formats == t.columns))
}

// twinOf returns the twin of an execution's statement, or nil if the load must end before it.
func (p *pipelineAdapter) twinOf(e execution) (*twin, error) {
	t, err := p.findTwin(e)
	if t != nil {
		t.plan = p.at.bracket.Plan()
	}
	return t, err
}

func (p *pipelineAdapter) findTwin(e execution) (*twin, error) {
	st := e.statement
	switch t := p.at.conn.twins.of[loadOf(st)]; {
	case t != nil && (t.plan == nil || t.plan == p.at.bracket.Plan()):
		return t, nil
	case st == p.prepared && p.justParsed && !p.at.load.read.Parameterised && len(st.Types) == 0 && !p.at.load.statements[0].Returning && !p.at.load.statements[0].InWith():
		return p.at.conn.twins.add(st), nil // there is nothing to ask
	case st != p.prepared && (e.parses || !st.Confirmed() || p.at.bracket.Plan().AdmitPrepared() != nil):
		return nil, nil
	}
	t := p.describe(st)
	return t, p.at.bracket.Driver.Wait()
}
