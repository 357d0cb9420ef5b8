package upsert

import (
	"bytes"
	"slices"

	"pgsluice/internal/session"
	"pgsluice/internal/sqlscan"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/upsert"
)

// maxRepartitioned bounds the names kept for one transaction. The guard catches the rest.
const maxRepartitioned = 256

// watchForChanges looks at the start of a Query or a Parse for the two things that should
// stop routing at once: ATTACH or DETACH, and a change of pgsluice.mode.
func (c *conn) watchForChanges(h wire.Header, body []byte) (handled bool, err error) {
	var name []byte
	if h.Type == wire.Parse {
		name, body, _ = wire.CutString(body)
	}
	sql, _, _ := wire.CutString(body)
	if sqlscan.ContainsFold(sql, "tach") {
		c.noteRepartitioned(upsert.RepartitionedTables(sql, c.Settings().StandardStrings))
	}
	if !sqlscan.ContainsFold(sql, "pgsluice") || !sqlscan.ContainsFold(sql, "mode") {
		return false, nil
	}
	c.modeMentioned.Store(true)
	c.modeInDoubt.Store(true)
	if len(name) == 0 || session.MayWrite(sql) {
		return false, nil
	}
	name = bytes.Clone(name)
	if err := c.Pass(h, nil); err != nil {
		return false, err
	}
	if st := c.Statement(name); st != nil {
		st.Upsert = setsMode{}
	}
	return true, nil
}

func (c *conn) noteRepartitioned(tables []string) {
	if earlier := c.repartitioned.Load(); earlier != nil {
		tables = slices.Concat(tables, *earlier)
	}
	if tables = tables[:min(len(tables), maxRepartitioned)]; len(tables) > 0 {
		c.repartitioned.Store(&tables)
	}
}

// commandDone runs on the server goroutine, before the client learns of the command.
func (c *conn) commandDone(tag []byte) {
	switch string(tag) {
	case "ALTER TABLE", "COMMIT": // a tree loaded between the two still shows the old state
		if tables := c.repartitioned.Load(); tables != nil {
			c.router.trees.Invalidate(c.Config.Database, *tables)
		}
	case "RESET":
		if c.modeMentioned.Load() {
			c.modeInDoubt.Store(true)
		}
	}
}

// reconsiderMode stops all routing until a decision has read pgsluice.mode again.
func (c *conn) reconsiderMode() {
	c.modeInDoubt.Store(false)
	for st := range c.withRoutes {
		c.dropRoutes(st)
	}
	for _, st := range c.optedOut {
		st.backoff = 0
	}
	c.optedOut = nil
}
