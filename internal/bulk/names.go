package bulk

import (
	"bytes"
	"cmp"
	"sync"
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/link"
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
	mu     sync.Mutex
	byName map[string]knownTable
}

type knownTable struct {
	catalog.Written
	withKeys bool // Scanned was read
	until    time.Time
}

func (k *knownTables) find(table statement.TableRef, withKeys bool) (catalog.Written, bool) {
	if !withKeys && (table.Qualified || table.SQL == "") {
		return catalog.Written{Name: table.Text}, true
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	known := k.byName[table.SQL]
	if time.Now().After(known.until) || withKeys && !known.withKeys {
		return catalog.Written{}, false
	}
	return known.Written, true
}

func (k *knownTables) learn(table statement.TableRef, written catalog.Written, withKeys bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.byName == nil || len(k.byName) == maxKnownTables {
		k.byName = map[string]knownTable{}
	}
	k.byName[table.SQL] = knownTable{Written: written, withKeys: withKeys, until: time.Now().Add(knownFor)}
}

// commandDone forgets everything after a command that could give a name another meaning, or a key an index.
func (k *knownTables) commandDone(tag []byte) {
	verb, _, _ := bytes.Cut(tag, []byte(" "))
	switch string(verb) {
	case "SET", "RESET", "DISCARD", "CREATE", "ALTER", "DROP":
		k.mu.Lock()
		defer k.mu.Unlock()
		k.byName = nil
	}
}

// mayLookUp reports whether a name is sure to reach the server as it was meant.
func (c *connection) mayLookUp(table statement.TableRef) bool {
	return statement.IsASCII(table.SQL) || c.session.Settings().ASCIISafe()
}

// nameTable learns the full name of a declined load's table, while the guard's shelter can still be had.
func (a *attempt) nameTable(state link.State) error {
	name := a.bracket.Table()
	if _, known := a.known.find(a.table, false); known || !a.mayLookUp(a.table) {
		return nil
	}
	if name == "" {
		var err error
		if name, err = a.bracket.LookUp(state, a.table); err != nil {
			return err
		}
	}
	a.known.learn(a.table, catalog.Written{Name: name}, false)
	return nil
}

// tableName is the load's table as the catalogs name it, or else as the client did.
func (a *attempt) tableName() string {
	if a.bracket != nil && a.bracket.Table() != "" {
		return a.bracket.Table()
	}
	known, _ := a.known.find(a.table, false)
	return cmp.Or(known.Name, a.table.Text)
}
