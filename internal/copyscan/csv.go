package copyscan

// quotedSpan returns how many bytes come before the next quote or escape character.
func (p *lineParser) quotedSpan(data []byte) int {
	quote, escape := p.options.Quote, p.options.Escape
	end := 0
	for end < len(data) && data[end] != quote && data[end] != escape {
		end++
	}
	return end
}

func (p *lineParser) readQuoted(data []byte) []byte {
	end := p.quotedSpan(data)
	p.keepData(data[:end])
	switch {
	case end == len(data):
		return nil
	case data[end] == p.options.Escape:
		p.state = afterEscape
	default:
		p.state = inField
	}
	return data[end+1:]
}

// readAfterEscape decides what an escape character was: it escapes only a quote or itself.
func (p *lineParser) readAfterEscape(data []byte) []byte {
	switch quote, escape := p.options.Quote, p.options.Escape; {
	case data[0] == quote || data[0] == escape:
		p.keepData(data[:1])
		p.state = inQuotes
		return data[1:]
	case escape == quote:
		p.state = inField
	default:
		p.keepData([]byte{escape})
		p.state = inQuotes
	}
	return data
}

// csvValue applies the rules for NULL to a field whose quotes are already removed.
func (p *lineParser) csvValue(field []byte) []byte {
	if string(field) != p.options.Null {
		return field
	}
	if p.quoted && isSet(p.options.ForceNull, p.column) || !p.quoted && !isSet(p.options.ForceNotNull, p.column) {
		return nil
	}
	return field
}

func isSet(flags []bool, column int) bool {
	return column < len(flags) && flags[column]
}
