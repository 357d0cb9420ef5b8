package engine

import (
	"errors"

	"pgsluice/internal/catalog"
	"pgsluice/internal/link"
	"pgsluice/rewrite"
	stmt "pgsluice/rewrite/statement"
)

// LookUp returns the full name of the table of a load that Guard has declined
// unread, or "" if there is none or asking could harm the transaction.
func (b *Bracket) LookUp(state link.State, table stmt.TableRef) (string, error) {
	g := &guard{Bracket: b, shelter: shelterFor(state)}
	if g.shelter.recovery == impossible || b.environment.UnreadableCatalog != "" || b.environment.RevokedFunction != "" || rewrite.AdmitVersion(b.major) != nil {
		return "", nil
	}
	written, err := catalog.ReadWritten(g, table.SQL, 0)
	if errors.Is(err, errStale) {
		return "", nil
	}
	return written.Name, err
}
