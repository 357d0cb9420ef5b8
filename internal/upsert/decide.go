package upsert

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
	"pgsluice/partcache"
	"pgsluice/rewrite"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/upsert"
)

// decideBefore takes one due decision while the client's next message, h,
// waits. It handles that message only if the client cancels it meanwhile.
func (c *conn) decideBefore(h wire.Header) (handled bool, err error) {
	if len(c.toDecide) == 0 {
		return false, nil
	}
	st := c.toDecide[0]
	c.toDecide = append(c.toDecide[:0], c.toDecide[1:]...)
	if err := c.decide(st); err != nil || !c.Turns.TakeCancel() {
		return false, err
	}
	c.failOnServer(wire.Cancelled)
	if h.Type != wire.Query {
		return false, nil // the server skips it
	}
	c.Server.Send(wire.Sync, link.Route{})
	return true, c.Client.Skip(h)
}

// decide looks at a hot statement in a transaction of the proxy's own. The
// first decision finds its tree; later ones prepare the leaves it was seen to need.
func (c *conn) decide(st *statement) error {
	st.unrouted = 0
	c.makeRoom(2 * len(st.wanted))
	if !c.stillPrepared(st) {
		return nil
	}
	c.addDebt(st, 10)
	st.backoff = min(st.backoff+1, maxBackoff)

	var hidden session.Result
	for _, name := range c.toClose {
		c.Server.SendClose(link.Route{Handler: &hidden}, 'S', name)
	}
	c.toClose = c.toClose[:0]
	c.SendQuery(&hidden, "BEGIN ISOLATION LEVEL READ COMMITTED")
	target, decline, err := c.judgeAndPrepare(st, &hidden)
	// No failure here is the client's. If the connection is lost, endTransaction says so.
	failed := err != nil
	if failed {
		st.obstacle = reason.UpsertUnstable.Because(describeFailure(err))
	}
	if err := c.endTransaction(); err != nil {
		return err
	}

	switch {
	case decline != nil:
		c.forgetTree(st)
		st.backoff, st.treeSuspectSince = max(st.backoff, backoffAfterDecline), time.Now()
		c.report(st, target, decline)
	case !target.Partitioned && !failed:
		c.forgetTree(st)
		st.backoff = maxBackoff
	case len(st.routes) > 0:
		c.report(st, target, nil)
	case st.obstacle != nil && target.Partitioned:
		c.report(st, target, st.obstacle)
	}
	st.wanted, st.obstacle = st.wanted[:0], nil
	return nil
}

func describeFailure(err error) string {
	if refusal, ok := errors.AsType[wire.Report](err); ok {
		return "SQLSTATE " + refusal.Code()
	}
	return "the catalogs gave an answer that the proxy cannot read"
}

// judgeAndPrepare does the work of decide. A Decline rules the whole statement out.
func (c *conn) judgeAndPrepare(st *statement, begun *session.Result) (target catalog.UpsertTarget, _ *reason.Decline, err error) {
	if err := c.await(begun); err != nil {
		return target, nil, err
	}
	if target, err = catalog.ReadUpsertTarget(c, st.upsert.Target()); err != nil || !target.Partitioned {
		return target, nil, err
	}
	if decline := c.judgeConnection(st, target); decline != nil {
		return target, decline, nil
	}
	if name, err := st.upsert.Lookups().FindAmbiguous(c); err != nil {
		return target, nil, err
	} else if name != "" {
		return target, reason.UpsertAmbiguousName.Because(name), nil
	}

	key := partcache.Key{Database: c.Config.Database, Root: target.OID}
	tree, err := c.router.trees.Get(c, key, st.treeSuspectSince)
	switch {
	case errors.Is(err, catalog.ErrTooManyPartitions):
		st.backoff = maxBackoff
		return target, reason.UpsertTreeSize.Because(""), nil
	case errors.Is(err, catalog.ErrPartitionNames):
		return target, reason.UpsertEncoding.Because(err.Error()), nil
	case errors.Is(err, partcache.ErrGone):
		return catalog.UpsertTarget{}, nil, nil
	case err != nil:
		return target, nil, err
	}
	if tree != st.tree || !st.treeSuspectSince.IsZero() {
		c.addDebt(st, len(tree.Facts)/2)
	}
	st.treeSuspectSince = time.Time{}

	var decline *reason.Decline
	switch {
	case tree != st.tree:
		decline, err = c.findKeySources(st, tree)
	case len(st.wanted) > 0 && c.router.config.Observe:
		decline = reason.ObserveMode.Because("")
	case len(st.wanted) > 0:
		c.addDebt(st, len(st.wanted))
		err = c.prepare(st, key, target.Began)
	}
	return target, decline, err
}

func (c *conn) judgeConnection(st *statement, target catalog.UpsertTarget) *reason.Decline {
	settings := c.Settings()
	switch {
	case target.OptOut:
		if len(c.optedOut) < maxToDecide && !slices.Contains(c.optedOut, st) {
			c.optedOut = append(c.optedOut, st)
		}
		return reason.ClientOptOut.Because("")
	case !c.router.config.Tables.Allows(target.Schema, target.Name):
		return reason.TableExcluded.Because("")
	case target.BackendPID != c.Config.PID:
		return reason.UpsertPooled.Because("")
	case target.Distributed:
		return reason.UpsertDistributed.Because("")
	case settings.ClientEncoding != settings.ServerEncoding || *settings != *st.client.Settings:
		return reason.UpsertEncoding.Because("")
	case st.upsert.Schema == "" && target.Namesakes > 1:
		// The client's statement keeps the meaning that the name had when it was parsed.
		return reason.UpsertAmbiguousName.Because(target.Name)
	}
	return rewrite.AdmitVersion(settings.Major)
}

// findKeySources works out where the statement's keys come from, on a tree that is new to it.
func (c *conn) findKeySources(st *statement, tree *partcache.Tree) (*reason.Decline, error) {
	c.forgetTree(st)
	st.obstacle = nil
	if decline := cmp.Or(upsert.JudgeTable(tree.Facts), st.upsert.Judge(tree.Root.Partition)); decline != nil {
		return decline, nil
	}
	if err := c.describeParameters(st); err != nil {
		return nil, err
	}
	parameters := make([]uint32, len(st.types)/4)
	for i := range parameters {
		parameters[i] = binary.BigEndian.Uint32(st.types[4*i:])
	}
	sources := make([]upsert.KeySource, len(tree.Keys))
	for i, column := range tree.Keys {
		var decline *reason.Decline
		if sources[i], decline = st.upsert.KeySource(tree.Root.Partition, column.Name, column.Type, parameters); decline != nil {
			return decline, nil
		}
	}
	if decline := st.upsert.JudgeLiterals(sources); decline != nil {
		return decline, nil
	}
	st.tree, st.sources, st.row = tree, sources, make([]catalog.Datum, len(sources))
	st.routes = map[*partcache.Node]*route{}
	return nil, nil
}

// describeParameters asks which types the server gave the client's parameters. They never change.
func (c *conn) describeParameters(st *statement) error {
	if st.types != nil {
		return nil
	}
	var result session.Result
	c.Server.SendDescribe(link.Route{Handler: link.HandlerFunc(func(kind byte, body []byte) {
		if kind == wire.ParameterDescription {
			st.types = append([]byte{}, body[2:]...)
		}
		result.Reply(kind, body)
	})}, 'S', st.client.Name)
	return c.await(&result)
}

// await returns the server's error, if any, among the replies that went to result.
func (c *conn) await(result *session.Result) error {
	if _, err := c.Server.Wait(); err != nil {
		return err
	}
	if result.Failure != nil {
		return result.Failure
	}
	return nil
}

// endTransaction returns the connection to idle, whatever failed. A cancel
// request can fail the COMMIT itself, hence the further tries.
func (c *conn) endTransaction() error {
	var hidden session.Result
	for range 5 {
		c.Server.Send(wire.Sync, link.Route{Handler: &hidden})
		c.SendQuery(&hidden, "COMMIT")
		c.Server.Send(wire.Sync, link.Route{Handler: &hidden})
		if state, err := c.Server.Wait(); err != nil || state.Status == 'I' {
			return err
		}
	}
	return errors.New("cannot end the transaction that prepared an upsert")
}

// report gives a verdict, unless it repeats the last. A nil Decline means routed.
func (c *conn) report(st *statement, target catalog.UpsertTarget, decline *reason.Decline) {
	verdict := telemetry.Verdict{Table: target.Schema + "." + target.Name, Accelerated: decline == nil}
	if decline != nil {
		verdict.Reason, verdict.Detail, verdict.Fix = decline.Code, decline.Sentence(), decline.Fix
	} else {
		verdict.Rows, verdict.Detail = 1, fmt.Sprintf("upserts go straight to the partitions of %s", target.Name)
	}
	code := cmp.Or(verdict.Reason, "routed")
	if code == st.verdict {
		return
	}
	st.verdict = code
	c.Config.Trace.StartLoad(st.client.Query, "upsert", verdict.Table).Finish(verdict)
	if c.router.config.Notices || target.Notice {
		c.Output.Emit(wire.NoticeResponse, wire.NewReport("NOTICE", "00000", verdict.Notice()))
	}
}
