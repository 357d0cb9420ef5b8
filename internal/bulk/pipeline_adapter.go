package bulk

import (
	"pgsluice/internal/engine/driver"
	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// minRowsAlone is the least that each of a pipeline's statements must have to get a bracket of its own.
const minRowsAlone = 50

// pipelineAdapter is for executions of a prepared statement: one, or several with no Sync, Flush or pause between.
type pipelineAdapter struct {
	at       *attempt
	prepared *session.Statement
	first    execution
	// justParsed says that nothing came between the statement's Parse and this load.
	justParsed bool
	// storedSingly says that an execution was sent by itself, and may be unanswered.
	storedSingly bool
	// unconsumed is the size of an execution that was sent, and may yet have to be forwarded.
	unconsumed int
}

func (p *pipelineAdapter) obstacle(link.State) *reason.Decline {
	if !p.prepared.Confirmed() {
		return reason.StalePrepared.Because("PREPARE may have reused the statement's name")
	}
	return nil
}

func (p *pipelineAdapter) Accepts(plan *rewrite.Plan) *reason.Decline {
	if decline := plan.AdmitPrepared(); decline != nil && !p.justParsed {
		return decline
	}
	decline := plan.Shareable()
	if decline != nil && (!p.at.load.several || p.at.load.statements[0].Rows >= max(p.at.conn.config.MinRows, minRowsAlone)) {
		p.at.load.several = false // large enough by itself, it can go alone
		return nil
	}
	return decline
}

func (p *pipelineAdapter) Guarding() { p.describe(p.prepared) }

func (p *pipelineAdapter) Restarted() {
	p.at.conn.parseAgain(p.prepared)
}

func (p *pipelineAdapter) obstacleAfterGuard() (*reason.Decline, error) {
	t, err := p.twinOf(p.currentExecution())
	if err == nil && !t.accepts(p.currentExecution()) {
		return reason.Faulty.Because("Bind does not fit the statement"), nil
	}
	return nil, err
}

// currentExecution reads the load's first execution again, since looking ahead may have moved it.
func (p *pipelineAdapter) currentExecution() execution {
	e, _ := p.at.conn.executionAt(0, p.prepared)
	return e
}

// Store always runs a statement of ours: whatever a client's name has come to mean must not run in the bracket.
func (p *pipelineAdapter) Store() error {
	if p.at.load.read.Verb != statement.Copy {
		return p.storeExecutions()
	}
	return p.at.storeCopy(true, func(route link.Route) {
		s, e := p.at.session, p.currentExecution()
		s.Server.SendPrepare(p.at.bracket.Driver.Quiet(), loadName, string(p.prepared.SQL), p.at.conn.twins.of[loadOf(p.prepared)].types)
		s.Server.SendBind(route, "", loadName, e.bind.Arguments, e.bind.ResultFormats)
		if e.describes {
			s.Server.SendDescribe(route, 'P', "")
		}
		s.Client.Discard(e.size)
	})
}

func (p *pipelineAdapter) storeExecutions() error {
	s := p.at.session
	route := func(parsed, described bool) link.Route {
		return link.Route{Handler: &results{at: p.at, parsed: parsed, described: described}}
	}
	plain := route(false, false)
	binds := map[[2]bool]link.Route{{}: plain, {true, false}: route(true, false), {false, true}: route(false, true), {true, true}: route(true, true)}
	var formats []byte
	goesOn := func() bool {
		return p.at.load.several && !p.at.bracket.Driver.Failed() && !p.at.replies.full.Load() && !p.at.bracket.Driver.Cancelled()
	}
	for merger, more := p.newMerger(), true; more; more = goesOn() {
		if merged, err := merger.storeNext(); err != nil {
			return err
		} else if merged {
			continue
		}
		e, ok := p.at.conn.executionAt(0, p.prepared)
		if !ok {
			break
		}
		t, err := p.twinOf(e)
		if err != nil {
			return err
		}
		if t == nil || !t.accepts(e) {
			break
		}
		if statement := &p.at.load.statements[0]; statement.InWith() {
			t.parsed = true
			if err := p.at.sendEnclosedTwin(plain, t.name, statement, t.types, t.result); err != nil {
				return err
			}
		} else if !t.parsed {
			t.parsed = true
			p.at.sendTwin(onlyErrors(plain), t.name, statement, t.types)
		}
		formats = p.at.resultFormats(formats[:0], e.bind.ResultFormats, t.columns)
		// The portal is the unnamed one, as the client's was: errors quote its name.
		s.Server.SendBind(binds[[2]bool{e.parses, e.describes && t.result == nil}], "", t.name, e.bind.Arguments, formats)
		if e.describes && t.result != nil {
			s.Server.SendDescribe(plain, 'P', "")
		}
		s.Server.SendExecute(plain, "")
		if p.unconsumed = e.size; !p.at.load.deletes() {
			p.consume()
		}
		p.storedSingly = true
	}
	if !p.storedSingly && !p.at.load.deletes() && !p.at.conn.mayBePooled() {
		p.at.bracket.KeysComplete()
	}
	if p.at.load.batch == nil {
		s.Server.SendClose(link.Route{Handler: p.at.bracket.Driver.Quiet()}, 'P', driver.Name) // for a timeout that the last Execute has not noticed
		p.at.conn.twins.close()
	}
	return nil
}

func (p *pipelineAdapter) consume() {
	p.at.session.Client.Discard(p.unconsumed)
	p.unconsumed = 0
}

// onlyErrors drops the notices that the client had from its own Parse.
func onlyErrors(route link.Route) link.Route {
	return link.Route{Handler: link.HandlerFunc(func(kind byte, body []byte) {
		if kind == wire.ErrorResponse {
			route.Handler.Reply(kind, body)
		}
	})}
}

func (p *pipelineAdapter) forward(watch func() link.Watcher) error {
	p.at.conn.twins.close()
	if p.first.size == 0 {
		return p.at.conn.verdicts.PassBind(p.at.load.header, watch(), watch())
	}
	for e, ok := p.first, true; ok; e, ok = p.at.conn.executionAt(0, p.prepared) {
		if err := p.at.conn.passExecution(e, watch()); err != nil || !p.at.load.several {
			return err
		}
	}
	return nil
}

func (p *pipelineAdapter) succeed() error {
	s := p.at.session
	if p.consume(); p.at.load.batch == nil {
		p.at.conn.twins.forget()
	}
	if !p.at.load.statements[0].Returning {
		s.Server.Discard('P', "") // ours could be executed again
	}
	if err := p.at.replies.send(p.at.replies.length()); err != nil {
		return err
	}
	// The commit counts towards the load if the client's Sync is already here.
	switch h, ok := (wire.Header{Type: wire.Sync, Size: wire.HeaderSize}), p.at.conn.syncAt(0); {
	case ok && p.at.mayBeReadyAtOnce():
		s.Client.Discard(h.Size)
		return p.at.readyAtOnce()
	case ok && (p.at.load.state.InBlock || !p.at.engine.KeepsKeys()):
		p.at.trace.Phase("commit", "")
		return s.Pass(h, p.at.finisher())
	}
	p.at.finisher().Done(link.Outcome{})
	return s.Output.Flush()
}

// fail leaves the server to skip whatever is left of the load.
func (p *pipelineAdapter) fail(f *driver.Failure) error {
	if p.consume(); f.At == driver.AtCommit { // which is at the Sync
		f.At = p.at.replies.length()
	}
	return p.at.report(f)
}
