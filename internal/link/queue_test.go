package link

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"pgsluice/internal/wire"
)

// Requests: Parse, Bind, Describe, Execute, Close, Sync, Query, FunctionCall;
// d, c and f are CopyData, CopyDone and CopyFail.
//
// Replies: 1, 2 and 3 complete a Parse, Bind and Close; t, T and n describe; D is
// a row; C, I and s end an Execute; G and H start a COPY in and out; E is an error,
// N a notice, A a notification, S a parameter; Z is ReadyForQuery.

var (
	forwarded = Route{}
	idleState = State{Status: 'I'}
)

func TestEachRequestEndsWithItsLastReply(t *testing.T) {
	for _, c := range []struct{ request, replies string }{
		{"P", "1"}, {"P", "N1"}, {"P", "E"}, {"B", "2"}, {"C", "3"}, {"D", "tT"}, {"D", "tn"}, {"D", "n"},
		{"E", "DDC"}, {"E", "Ds"}, {"E", "I"}, {"E", "DE"}, {"E", "HddcC"},
		{"S", "Z"}, {"S", "EZ"}, {"Q", "TDCTDCZ"}, {"Q", "CEZ"}, {"Q", "IZ"}, {"F", "VZ"},
	} {
		p := newPeers(t)
		p.request(c.request, forwarded)
		for i := range c.replies {
			if !p.Server.State().Busy {
				t.Errorf("%+v: ended before reply %d", c, i)
			}
			p.reply(c.replies[i : i+1])
		}
		if state := p.Server.State(); state.Busy || state.Blind {
			t.Errorf("%+v: ended in %+v", c, state)
		}
		p.wantClient(c.replies)
	}
}

func TestRepliesGoToTheirRequestsHandlerOrElseTheClient(t *testing.T) {
	p := newPeers(t)
	var private, relayed transcript
	p.request("PB", forwarded)
	p.request("PBE", Route{Handler: &private})
	p.request("E", Route{Handler: &relayed, RelayRows: true})
	p.request("ES", forwarded)
	p.reply("12" + "12DNSAC" + "DNC" + "DCZ")

	p.wantClient("12" + "SA" + "DN" + "DCZ")
	p.wantState(idleState)
	if private.replies != "12DNC" || relayed.replies != "C" {
		t.Errorf("the handlers got %q and %q", private.replies, relayed.replies)
	}
	if want := []string{"TimeZone=UTC", "INSERT 0 2"}; !slices.Equal(p.seen.events, want) {
		t.Errorf("the callbacks got %q, want %q", p.seen.events, want)
	}
}

func TestAFatalErrorGoesPastAHandler(t *testing.T) {
	p := newPeers(t)
	var private transcript
	p.request("E", Route{Handler: &private})
	p.replyWith(wire.ErrorResponse, wire.NewReport("FATAL", "57P01", "terminating connection"))
	p.wantClient("E")
	_ = p.serverEnd.Close()
	if err := p.Server.queue.wait(); !errors.Is(err, ErrClosed) || private.replies != "" {
		t.Errorf("the wait gave %v, and the handler got %q", err, private.replies)
	}
}

func TestUnaskedMessagesAreForwardedWithoutLosingTrack(t *testing.T) {
	p := newPeers(t)
	p.reply("NASE")
	p.wantClient("NASE")
	p.wantState(idleState)
}

func TestAnErrorSkipsQueuedRequestsUpToTheSync(t *testing.T) {
	p := newPeers(t)
	var tr transcript
	p.request("PBEQ", Route{Handler: &tr, Watcher: &tr})
	p.request("S", forwarded)
	p.request("E", Route{Watcher: &tr})
	p.request("S", forwarded)
	p.reply("1EZ" + "CZ")

	p.wantClient("ZCZ")
	p.wantState(idleState)
	want := []Outcome{{}, {SQLState: "22012"}, {Skipped: true}, {Skipped: true}, {Rows: 2}}
	if tr.replies != "1E" || !slices.Equal(tr.outcomes, want) {
		t.Errorf("got %+v", tr)
	}
}

func TestAnErrorSkipsLaterRequestsUntilASyncIsSent(t *testing.T) {
	p := newPeers(t)
	p.request("P", forwarded)
	p.reply("E")
	var tr transcript
	p.request("BC", Route{Watcher: &tr})
	p.wantState(State{Bound: true, Status: 'I', Skipping: true, Unsynced: true})
	if want := []Outcome{{Skipped: true}, {Skipped: true}}; !slices.Equal(tr.outcomes, want) {
		t.Errorf("got %+v", tr.outcomes)
	}
	p.request("SPS", forwarded)
	p.reply("Z1Z")
	p.wantState(idleState)
}

func TestAFailedBlockLastsUntilAnExecuteSucceeds(t *testing.T) {
	p := newPeers(t)
	p.request("Q", forwarded)
	p.reply("E")
	p.replyWith(wire.ReadyForQuery, []byte("E"))
	p.request("PBE", forwarded)
	p.reply("12")
	p.wantState(State{InBlock: true, Bound: true, Status: 'E', Aborted: true, Busy: true, Unsynced: true, Executed: true})
	p.reply("C")
	p.wantState(State{InBlock: true, Bound: true, Status: 'E', Unsynced: true, Executed: true})
}

func TestSyncsThatTheServerIgnoresDuringCopy(t *testing.T) {
	var (
		beforeRows = wire.NewReport("ERROR", "P0001", "raised by a statement trigger")
		inARow     = wire.NewReport("ERROR", "22P02", "invalid input").With(wire.FieldWhere, "COPY c, line 1")
		afterRows  = wire.NewReport("ERROR", "23503", "violates a foreign key")
	)
	for name, c := range map[string]struct {
		start, data string      // the requests before and after the server asks for data
		failure     wire.Report // nil for success
		blind       bool
	}{
		"Query":                           {"Q", "ddc", nil, false},
		"Query with Syncs among the data": {"Q", "dSdSc", nil, false},
		"Query ended by CopyFail":         {"Q", "df", inARow, false},
		"early Sync":                      {"ES", "dcS", nil, false},
		"early Sync, bad row":             {"ES", "dcS", inARow, false},
		"early Sync, nothing read":        {"ES", "dcS", beforeRows, true},
		"late Sync":                       {"E", "dSdcS", nil, false},
		"late Sync, bad key":              {"E", "dSdcS", afterRows, false},
		"late Sync, bad row":              {"E", "dSdcS", inARow, true},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPeers(t)
			p.request(c.start, forwarded)
			p.reply("G")
			if state, err := p.Server.Wait(); err != nil || !state.CopyIn {
				t.Fatalf("the wait gave %+v, %v", state, err)
			}
			p.request(c.data, forwarded)
			if p.Server.State().CopyIn {
				t.Error("data is still wanted")
			}
			if c.failure == nil {
				p.reply("CZ")
				p.wantClient("GCZ")
			} else {
				p.replyWith(wire.ErrorResponse, c.failure)
				p.reply("Z")
				p.wantClient("GEZ")
			}
			if state := p.Server.State(); !state.Idle() || state.Blind != c.blind || state.Usable() == c.blind {
				t.Errorf("ended in %+v", state)
			}
		})
	}
}

func TestTheEndOfACopyThatHasAlreadyFailedIsNotAwaited(t *testing.T) {
	p := newPeers(t)
	p.request("Q", forwarded)
	p.reply("GEZ")
	p.request("dc", forwarded)
	p.wantState(idleState)
}

func TestTheRingKeepsItsOrderAsItWrapsAndGrowsAndThenShrinks(t *testing.T) {
	p := newPeers(t)
	var sent, answered int
	for range 1500 {
		for range 2 {
			want := sent
			p.request("B", Route{Handler: HandlerFunc(func(byte, []byte) {
				if answered != want {
					t.Errorf("reply %d went to request %d", answered, want)
				}
				answered++
			})})
			sent++
		}
		p.reply("2")
	}
	p.request("S", forwarded)
	p.reply(strings.Repeat("2", sent-answered) + "Z")
	p.wantState(idleState)
	if answered != sent || len(p.Server.queue.ring) != smallRing {
		t.Errorf("%d of %d were answered, and the ring holds %d", answered, sent, len(p.Server.queue.ring))
	}
}

func TestAFullQueueMakesTheClientWaitUntilHalfIsAnswered(t *testing.T) {
	var q queue
	q.init(false)
	for range maxRequests {
		if !q.push(&request{origin: origin{kind: wire.Bind}}) {
			t.Fatalf("full at %d", q.length)
		}
	}
	if q.push(&request{origin: origin{kind: wire.Bind}}) {
		t.Fatal("the queue outgrew its bound")
	}
	pushed := make(chan struct{})
	go func() {
		defer close(pushed)
		q.pushWhenRoom(&request{origin: origin{kind: wire.Sync}})
	}()
	for answered := range maxRequests / 2 {
		select {
		case <-pushed:
			t.Fatalf("the wait ended after %d replies", answered)
		default:
		}
		q.take(new(request))
		q.finish(wire.Bind, wire.BindComplete, 0)
	}
	<-pushed
	if q.length != maxRequests/2+1 || len(q.ring) != maxRequests || !q.awaitsReady() || q.blind {
		t.Errorf("%d requests in a ring of %d; %+v", q.length, len(q.ring), q.state())
	}
}

func TestAFloodOfSyncsInsideCopyGoesBlindRatherThanWaitForever(t *testing.T) {
	p := newPeers(t)
	p.request("Q", forwarded)
	p.reply("G")
	p.request(strings.Repeat("S", maxRequests+1)+"c", forwarded)
	p.reply("CZ")
	p.wantClient("GCZ")
	if state := p.Server.State(); !state.Blind || state.Busy {
		t.Errorf("ended in %+v", state)
	}
}

func TestAReplyThatFitsNoRequestIsForwardedAndEndsMatching(t *testing.T) {
	for _, c := range []struct{ requests, replies string }{{"", "CZ"}, {"BES", "CZ"}, {"ES", "Z"}, {"Q", "WdcZ"}} {
		p := newPeers(t)
		p.request(c.requests, forwarded)
		p.reply(c.replies)
		p.wantClient(c.replies)
		p.wantState(State{Status: 'I', Blind: true})

		p.request("Q", forwarded)
		p.wantState(State{Status: 'I', Blind: true, Busy: true})
		p.reply("TDC")
		p.replyWith(wire.ReadyForQuery, []byte("T"))
		p.wantClient("TDCZ")
		p.wantState(State{InBlock: true, Status: 'T', Blind: true})
	}
}

func TestLosingTrackWhileAHandlerWaitsEndsTheLink(t *testing.T) {
	for name, before := range map[string]string{"its own reply": "", "an earlier reply": "B"} {
		t.Run(name, func(t *testing.T) {
			p := newPeers(t)
			var private transcript
			p.request(before, forwarded)
			p.request("B", Route{Handler: &private})
			p.reply("CDC")
			if err := <-p.relayError; !errors.Is(err, errUnexpectedReply) {
				t.Errorf("the relay ended with %v", err)
			}
			if _, err := p.Server.Wait(); err == nil || private.replies != "" {
				t.Errorf("the wait gave %v, and the handler got %q", err, private.replies)
			}
			p.wantClient("")
		})
	}
}

func TestOnlyTracedStatementsReachTheObserver(t *testing.T) {
	p := newPeers(t)
	traced := Route{Traced: true}
	p.request("PBE", traced)
	p.request("E", forwarded)
	p.request("BE", traced)
	p.request("S", forwarded)
	p.reply("12C" + "C" + "E" + "Z")
	got := p.seen.executions
	if len(got) != 2 || got[0].Rows != 2 || got[0].SQLState != "" || got[1].SQLState != "22012" {
		t.Errorf("got %+v", got)
	}
}
