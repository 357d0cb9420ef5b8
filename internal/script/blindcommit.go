package script

// RollbackFinder looks for a ROLLBACK statement in text that cannot be lexed, and that
// may come in parts. It errs towards yes. The zero value is at the start of a statement.
type RollbackFinder struct {
	// OrExecute makes an EXECUTE count too, for a connection that has prepared a rollback.
	OrExecute bool

	inStatement bool
	word        []byte // the statement's first letters
}

// Found takes the next part of the text.
func (f *RollbackFinder) Found(part []byte) bool {
	for _, b := range part {
		switch lower := b | 0x20; {
		case string(f.word) == "rollback" || f.OrExecute && string(f.word) == "execute":
			return true
		case !f.inStatement && 'a' <= lower && lower <= 'z' && len(f.word) < len("rollback"):
			f.word = append(f.word, lower)
		case b == ';' || b == '/' || b == '\n' || b == '\r': // the last three may end a comment
			f.inStatement, f.word = false, f.word[:0]
		case b > ' ' || len(f.word) > 0:
			f.inStatement, f.word = true, f.word[:0]
		}
	}
	return false
}
