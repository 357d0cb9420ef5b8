package verdict

import (
	"bytes"
	"cmp"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/statement"
)

const (
	maxKnownTables = 64 // per connection
	// knownFor bounds how long a change that shows in no tag of this connection goes unnoticed.
	knownFor = 5 * time.Second
)

// knownTables remembers what the catalogs said about the names in a connection's
// statements, so that verdicts spell a table one way. Both goroutines use it.
type knownTables struct {
	byName  *lru.Cache[string, knownTable]
	changes atomic.Uint64
}

type knownTable struct {
	catalog.Written
	withKeys bool // Scanned was read
	read     time.Time
	changes  uint64 // as counted then
}

// find gives the name last read, even if that is in doubt.
func (k *knownTables) find(table statement.TableRef, withKeys bool) (catalog.Written, bool) {
	if !withKeys && (table.Qualified || table.SQL == "") {
		return catalog.Written{Name: table.Text}, true
	}
	known, _ := k.byName.Get(table.SQL)
	if known.changes != k.changes.Load() || time.Since(known.read) > knownFor || withKeys && !known.withKeys {
		return catalog.Written{Name: known.Name}, false
	}
	return known.Written, true
}

func (k *knownTables) learn(table statement.TableRef, written catalog.Written, withKeys bool) {
	k.byName.Add(table.SQL, knownTable{Written: written, withKeys: withKeys, read: time.Now(), changes: k.changes.Load()})
}

// commandDone doubts everything after a command that could give a name another meaning, or a key an index.
func (c *Conn) commandDone(tag []byte) {
	verb, _, _ := bytes.Cut(tag, []byte(" "))
	switch string(verb) {
	case "SET", "RESET", "DISCARD":
		c.wantsNotices.Store(false)
		fallthrough
	case "CREATE", "ALTER", "DROP":
		c.known.changes.Add(1)
	}
}

// mayLookUp reports whether a name is sure to reach the server as it was meant.
func (c *Conn) mayLookUp(table statement.TableRef) bool {
	return statement.IsASCII(table.SQL) || c.session.Settings().ASCIISafe()
}

// Name returns a table's full name if that is known, and otherwise the name as written.
func (c *Conn) Name(table statement.TableRef) string {
	known, _ := c.known.find(table, false)
	return cmp.Or(known.Name, table.Text)
}

// LearnName calls lookUp if a table's full name is not yet known, and can be asked for.
func (c *Conn) LearnName(table statement.TableRef, lookUp func() (string, error)) error {
	if _, known := c.known.find(table, false); known || !c.mayLookUp(table) {
		return nil
	}
	name, err := lookUp()
	if err == nil {
		c.known.learn(table, catalog.Written{Name: name}, false)
	}
	return err
}
