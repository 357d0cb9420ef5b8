package script

// BlindCommitFinder looks for a rollback to a savepoint and a later commit, in text that cannot be
// lexed and that may come in parts. It errs towards yes. The zero value is at the start of a statement.
type BlindCommitFinder struct {
	// OrExecute makes an EXECUTE count as a rollback too, for a connection that has prepared one.
	OrExecute bool
	// RolledBack says that only the commit is still to be found.
	RolledBack bool

	inStatement   bool
	afterRollback bool   // its TO may follow
	word          []byte // the letters at the start of a statement
}

// Found takes the next part of the text.
func (f *BlindCommitFinder) Found(part []byte) bool {
	for _, b := range part {
		switch lower := b | 0x20; {
		case !f.inStatement && 'a' <= lower && lower <= 'z' && len(f.word) < len("transaction"):
			if f.word = append(f.word, lower); f.wordCommits() {
				return true
			}
		case b == ';' || b == '/' || b == '\n' || b == '\r': // the last three may end a comment
			f.inStatement, f.afterRollback, f.word = false, f.afterRollback && b != ';', f.word[:0]
		case b > ' ' || len(f.word) > 0:
			f.RolledBack = f.RolledBack || f.afterRollback && (b == '-' || b == '*') // a comment may hide the TO
			f.inStatement, f.afterRollback, f.word = true, false, f.word[:0]
		}
	}
	return false
}

func (f *BlindCommitFinder) wordCommits() bool {
	switch string(f.word) {
	case "commit", "end", "prepare":
		return f.RolledBack
	case "execute":
		if f.RolledBack {
			return true
		}
		f.RolledBack = f.OrExecute
	case "rollback":
		f.afterRollback, f.word = true, f.word[:0]
	case "work", "transaction":
		f.word = f.word[:0]
	case "to":
		f.RolledBack = f.RolledBack || f.afterRollback
	}
	return false
}
