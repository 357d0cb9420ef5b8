package bulk

import (
	"pgsluice/internal/engine"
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
	*attempt
	prepared *session.Statement
	first    execution
	// justParsed says that nothing came between the statement's Parse and this load.
	justParsed bool
	// storedSingly says that an execution was sent by itself, and may be unanswered.
	storedSingly bool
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
	if decline != nil && (!p.several || p.statements[0].Rows >= max(p.config.MinRows, minRowsAlone)) {
		p.several = false // large enough by itself, it can go alone
		return nil
	}
	return decline
}

func (p *pipelineAdapter) Guarding() { p.describe(p.prepared) }

// Restarted parses the unnamed statement again, since a pooler may have changed servers.
func (p *pipelineAdapter) Restarted() {
	if p.prepared.Name == "" && p.mayBePooled() {
		p.session.SendParse(link.Route{Handler: p.bracket.Quiet()}, "", p.prepared.Types, p.prepared.SQL)
	}
}

func (p *pipelineAdapter) misfit() (*reason.Decline, error) {
	t, err := p.twinOf(p.currentExecution())
	if err == nil && !t.accepts(p.currentExecution()) {
		return reason.Faulty.Because("Bind does not fit the statement"), nil
	}
	return nil, err
}

// currentExecution reads the load's first execution again, since looking ahead may have moved it.
func (p *pipelineAdapter) currentExecution() execution {
	e, _ := p.executionAt(0, p.prepared)
	return e
}

// Store always runs a statement of ours: whatever a client's name has come to mean must not run in the bracket.
func (p *pipelineAdapter) Store() error {
	if p.read.Verb != statement.Copy {
		return p.storeExecutions()
	}
	return p.storeCopy(true, func(route link.Route) {
		s, e := p.session, p.currentExecution()
		s.SendPrepare(p.bracket.Quiet(), loadName, string(p.prepared.SQL), p.twins[loadOf(p.prepared)].types)
		s.SendBind(route, "", loadName, e.bind.Arguments, e.bind.ResultFormats)
		if e.describes {
			s.SendDescribe(route, 'P', "")
		}
		s.Client.Discard(e.size)
	})
}

func (p *pipelineAdapter) storeExecutions() error {
	s := p.session
	route := func(parsed, described bool) link.Route {
		return link.Route{Handler: &results{attempt: p.attempt, parsed: parsed, described: described}}
	}
	plain := route(false, false)
	binds := map[[2]bool]link.Route{{}: plain, {true, false}: route(true, false), {false, true}: route(false, true), {true, true}: route(true, true)}
	var formats []byte
	goesOn := func() bool {
		return p.several && !p.bracket.Failed() && !p.replies.full.Load() && !p.bracket.Cancelled()
	}
	for merger, more := p.newMerger(), true; more; more = goesOn() {
		if merged, err := merger.storeNext(); err != nil {
			return err
		} else if merged {
			continue
		}
		e, ok := p.executionAt(0, p.prepared)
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
		if statement := &p.statements[0]; statement.InWith() {
			t.parsed = true
			if err := p.sendEnclosedTwin(plain, t.name, statement, t.types, t.result); err != nil {
				return err
			}
		} else if !t.parsed {
			t.parsed = true
			p.sendTwin(onlyErrors(plain), t.name, statement, t.types)
		}
		formats = p.resultFormats(formats[:0], e.bind.ResultFormats, t.columns)
		// The portal is the unnamed one, as the client's was: errors quote its name.
		s.SendBind(binds[[2]bool{e.parses, e.describes && t.result == nil}], "", t.name, e.bind.Arguments, formats)
		if e.describes && t.result != nil {
			s.SendDescribe(plain, 'P', "")
		}
		s.SendExecute(plain, "")
		s.Client.Discard(e.size)
		p.storedSingly = true
	}
	if !p.storedSingly && !p.mayBePooled() {
		p.bracket.RowsForetold()
	}
	if p.batch == nil {
		p.closeTwins()
	}
	return nil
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
	p.closeTwins()
	if p.first.size == 0 {
		return p.passBind(p.header, watch(), watch())
	}
	for e, ok := p.first, true; ok; e, ok = p.executionAt(0, p.prepared) {
		if err := p.passExecution(e, watch()); err != nil || !p.several {
			return err
		}
	}
	return nil
}

func (p *pipelineAdapter) succeed() error {
	s := p.session
	if p.batch == nil {
		p.twins = nil
	}
	if !p.statements[0].Returning {
		s.SendClose(quietly, 'P', "") // ours could be executed again
	}
	if err := p.replies.send(p.replies.length()); err != nil {
		return err
	}
	// The commit counts towards the load if the client's Sync is already here.
	switch h, ok := p.syncFollows(); {
	case ok && p.engine.Standing() && !p.afterExecute:
		s.Client.Discard(h.Size)
		return p.readyAtOnce()
	case ok && (p.inBlock || !p.engine.Owes()):
		p.trace.Phase("commit", "")
		return s.Pass(h, p.finisher())
	}
	p.finisher().Done(link.Outcome{})
	return s.FlushClient()
}

func (p *pipelineAdapter) syncFollows() (wire.Header, bool) {
	if p.session.Client.Buffered() < wire.HeaderSize {
		return wire.Header{}, false
	}
	h, err := p.session.Client.Header(0)
	return h, err == nil && h.Type == wire.Sync && h.Size == wire.HeaderSize
}

func (p *pipelineAdapter) CommitFollows() bool {
	_, ok := p.syncFollows()
	return ok && !p.inBlock
}

// fail leaves the server to skip whatever is left of the load.
func (p *pipelineAdapter) fail(f *engine.Failure) error {
	if f.At == engine.AtCommit { // which is at the Sync
		f.At = p.replies.length()
	}
	return p.report(f)
}
