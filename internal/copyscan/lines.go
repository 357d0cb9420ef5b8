package copyscan

import (
	"strings"
	"unicode/utf8"
)

// lineState is where a lineParser stands between two bytes.
type lineState uint8

const (
	atLineStart    lineState = iota
	afterCR                  // a carriage return ended the line; a newline may belong to it
	inMarker                 // the line so far is \
	afterMarker              // the line so far is \.
	inField                  // outside quotes
	afterBackslash           // text only
	inQuotes                 // CSV only
	afterEscape              // CSV only: within quotes, after the escape character
	ended                    // after the end-of-data marker; the server discards the rest
)

// lineEnding is fixed by the first line; the server refuses any other after that.
type lineEnding uint8

const (
	unknownEnding lineEnding = iota
	endsLF
	endsCR
	endsCRLF
)

var endMarker = []byte(`\.`)

// firstMajorWithoutCSVMarker reads a lone \. in CSV as data.
const firstMajorWithoutCSVMarker = 18

// lineParser parses the text and CSV formats.
type lineParser struct {
	*Reader
	options   Options
	special   [256]bool // the bytes that interrupt a field outside quotes
	hasMarker bool      // a line holding only \. ends the data
	state     lineState
	ending    lineEnding
	inHeader  bool
	quoted    bool // some part of the current field was in quotes
}

func newLineParser(r *Reader, o Options) *lineParser {
	p := &lineParser{
		Reader:    r,
		options:   o,
		hasMarker: o.Format == Text || o.ServerMajor < firstMajorWithoutCSVMarker,
		inHeader:  o.Header,
	}
	p.special['\n'], p.special['\r'], p.special[o.Delimiter] = true, true, true
	if o.Format == CSV {
		p.special[o.Quote] = true
	} else {
		p.special['\\'] = true
	}
	r.doubt = r.doubt || !unambiguous(o)
	return p
}

// unambiguous reports whether each byte has one role, whatever the encoding.
func unambiguous(o Options) bool {
	usable := func(c byte) bool { return c != 0 && c != '\n' && c != '\r' && c < utf8.RuneSelf }
	if !usable(o.Delimiter) || strings.ContainsFunc(o.Null, func(c rune) bool { return c >= utf8.RuneSelf }) {
		return false
	}
	if o.Format == CSV {
		return usable(o.Quote) && usable(o.Escape) && o.Quote != o.Delimiter && o.Quote != '\\'
	}
	// A hexadecimal escape swallows a delimiter that is one of its digits.
	return o.Format == Text && o.Delimiter != '\\' && digitValue(o.Delimiter) >= 16
}

func (p *lineParser) write(data []byte) {
	for len(data) > 0 && !p.doubt {
		switch p.state {
		case atLineStart:
			data = p.startLine(data)
		case afterCR:
			data = p.finishCR(data)
		case inMarker, afterMarker:
			data = p.readMarker(data)
		case inField:
			data = p.readField(data)
		case afterBackslash:
			data = p.readEscaped(data)
		case inQuotes:
			data = p.readQuoted(data)
		case afterEscape:
			data = p.readAfterEscape(data)
		case ended:
			return
		}
	}
}

func (p *lineParser) close() {
	switch {
	case p.state == atLineStart, p.state == ended:
	case p.state == afterCR:
		p.setEnding(endsCR)
	case p.state == inField, p.state == afterEscape && p.options.Escape == p.options.Quote:
		p.endLine()
	default:
		p.doubt = true
	}
	p.state = ended
}

func (p *lineParser) startLine(data []byte) []byte {
	if p.ending == endsLF || p.ending == endsCRLF {
		data = p.readPlainRows(data)
	}
	switch {
	case len(data) == 0:
	case data[0] == '\\' && p.hasMarker:
		p.state = inMarker
		return data[1:]
	default:
		p.state = inField
	}
	return data
}

func (p *lineParser) readMarker(data []byte) []byte {
	switch c := data[0]; {
	case p.state == inMarker && c == '.':
		p.state = afterMarker
		return data[1:]
	case p.state == afterMarker && (c == '\n' || c == '\r'):
		p.state = ended
		return nil
	}
	// It was no marker, so what was held back is ordinary input.
	held := endMarker
	if p.state == inMarker {
		held = held[:1]
	}
	p.state = inField
	p.write(held)
	return data
}

func (p *lineParser) readField(data []byte) []byte {
	end := 0
	for end < len(data) && !p.special[data[end]] {
		end++
	}
	p.keepData(data[:end])
	if end == len(data) {
		return nil
	}
	switch c := data[end]; {
	case c == p.options.Delimiter:
		p.nextField()
	case c == '\n':
		p.setEnding(endsLF)
		p.endLine()
		p.state = atLineStart
	case c == '\r':
		p.endLine()
		p.state = afterCR
	case p.options.Format == CSV:
		p.state, p.quoted = inQuotes, true
	default:
		p.state = afterBackslash
	}
	return data[end+1:]
}

func (p *lineParser) finishCR(data []byte) []byte {
	p.state = atLineStart
	if data[0] == '\n' {
		p.setEnding(endsCRLF)
		return data[1:]
	}
	p.setEnding(endsCR)
	return data
}

func (p *lineParser) setEnding(ending lineEnding) {
	if p.ending != unknownEnding && p.ending != ending {
		p.doubt = true
	}
	p.ending = ending
}

func (p *lineParser) keepData(part []byte) {
	if !p.inHeader {
		p.keep(part)
	}
}

func (p *lineParser) nextField() {
	switch {
	case p.inHeader:
	case p.atLastColumn():
		p.doubt = true
	default:
		p.endField()
		p.column++
	}
}

func (p *lineParser) endLine() {
	switch {
	case p.inHeader:
		p.inHeader, p.quoted = false, false
	case !p.atLastColumn():
		p.doubt = true
	default:
		p.endField()
		p.endRow()
	}
}

func (p *lineParser) endField() {
	switch slot := p.slots[p.column]; {
	case slot == unwanted:
	case p.options.Format == CSV:
		p.fields[slot] = p.csvValue(p.take(slot))
	default:
		p.fields[slot] = p.textValue(p.take(slot))
	}
	p.quoted = false
}
