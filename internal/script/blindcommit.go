package script

// BlindCommitFinder looks for a rollback to a savepoint and a later commit, in text that cannot be
// lexed and that may come in parts. It errs towards yes. The zero value is at the start of a statement.
type BlindCommitFinder struct {
	// OrExecute makes an EXECUTE count as a rollback too, for a connection that has prepared one.
	OrExecute bool
	// Rollbacks is at least the number of rollbacks to a savepoint so far.
	Rollbacks int

	inStatement   bool
	afterRollback bool // its TO may follow
	interrupted   bool // by a comment, so that its TO may follow the end of any
	last          byte
	word          []byte // the letters at the start of a statement
}

// FoundIn takes a whole text.
func (f *BlindCommitFinder) FoundIn(text []byte) bool { return f.Found(text) || f.Found([]byte{0}) }

// Found takes the next part of a text that ends in a zero byte.
func (f *BlindCommitFinder) Found(part []byte) bool {
	for _, b := range part {
		if lower := b | 0x20; !f.inStatement && 'a' <= lower && lower <= 'z' && len(f.word) <= len("transaction") {
			f.word, f.last = append(f.word, lower), b
			continue
		}
		if len(f.word) > 0 && f.endWord() {
			return true
		}
		switch {
		case b == ';' || b == '/' || b == '\n' || b == '\r': // the last three may end a comment
			f.inStatement, f.afterRollback = false, f.afterRollback && b != ';'
		case f.afterRollback && b == '-' && f.last != '-':
		case b > ' ':
			f.interrupted = f.interrupted || f.afterRollback && (b == '-' || b == '*' && f.last == '/')
			f.inStatement, f.afterRollback = true, false
		}
		f.last = b
	}
	return false
}

// endWord reports whether the word is the commit.
func (f *BlindCommitFinder) endWord() (commits bool) {
	word, afterRollback := string(f.word), f.afterRollback || f.interrupted
	f.word, f.afterRollback = f.word[:0], word == "rollback" || afterRollback && (word == "work" || word == "transaction")
	f.inStatement = !f.afterRollback
	commits = f.Rollbacks > 0 && (word == "commit" || word == "end" || word == "prepare" || word == "execute")
	if afterRollback && word == "to" || f.OrExecute && word == "execute" {
		f.Rollbacks, f.interrupted = f.Rollbacks+1, f.interrupted && word != "to"
	}
	return commits
}
