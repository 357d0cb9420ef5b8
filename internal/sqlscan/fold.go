package sqlscan

import "bytes"

// ContainsFold reports whether text holds a lower-case ASCII word in any case.
func ContainsFold(text []byte, word string) bool { return search(text, word, 0) }

// ContainsWord is ContainsFold for a word that is no part of a longer name.
func ContainsWord(text []byte, word string) bool { return search(text, word, letter|digit) }

// search runs on every statement, so it lets bytes.IndexByte skip to the word's last letter.
func search(text []byte, word string, notBeside class) bool {
	last := word[len(word)-1]
	for _, letter := range [...]byte{last, last - 'a' + 'A'} {
		for end := len(word) - 1; end < len(text); {
			skip := bytes.IndexByte(text[end:], letter)
			if skip < 0 {
				break
			}
			end += skip + 1
			start := end - len(word)
			if text[start]|0x20 != word[0] || !bytes.EqualFold(text[start:end], []byte(word)) {
				continue
			}
			afterEscape := start > 1 && text[start-2] == '\\' // as in E'\nword'
			if (start == 0 || afterEscape || classes[text[start-1]]&notBeside == 0) && classes[at(text, end)]&notBeside == 0 {
				return true
			}
		}
	}
	return false
}
