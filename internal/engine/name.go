package engine

import (
	"errors"

	"pgsluice/internal/catalog"
	"pgsluice/internal/link"
	"pgsluice/rewrite"
	"pgsluice/rewrite/statement"
)

// LookUp returns the full name of the table of a load that Guard has declined
// unread, or "" if there is none or asking could harm the transaction.
func (b *Bracket) LookUp(state link.State, table statement.TableRef) (string, error) {
	g := b.newGuard(state)
	if g.recovery == impossible || b.conn.environment.UnreadableCatalog != "" || b.conn.environment.RevokedFunction != "" || rewrite.AdmitVersion(b.conn.major) != nil {
		return "", nil
	}
	written, err := catalog.ReadWritten(g, table.SQL, 0)
	if errors.Is(err, errStale) {
		return "", nil
	}
	return written.Name, err
}
