package copyscan

// readPlainRows is the fast path: it reports, without copying, the whole rows at the start of data
// whose wanted values are one unbroken span each, and returns the rest.
func (p *lineParser) readPlainRows(data []byte) []byte {
	for len(data) > 0 && data[0] != '\\' {
		length := p.readPlainRow(data)
		if length == 0 {
			break
		}
		p.endRow()
		data = data[length:]
	}
	return data
}

// readPlainRow sets fields and returns the row's length, or 0 to leave it to the state machine.
func (p *lineParser) readPlainRow(data []byte) int {
	special, last, end := &p.special, len(p.slots)-1, 0
	for column, slot := range p.slots {
		start := end
		for end < len(data) && !special[data[end]] {
			end++
		}
		field := data[start:end]
		if end == start && end < len(data) && p.options.Format == CSV && data[end] == p.options.Quote {
			end += 1 + p.quotedSpan(data[end+1:])
			if end == len(data) || data[end] != p.options.Quote {
				return 0
			}
			field, end = data[start+1:end], end+1
		}
		terminator := p.options.Delimiter
		if column == last {
			if terminator = '\n'; p.ending == endsCRLF {
				if end == len(data) || data[end] != '\r' {
					return 0
				}
				end++
			}
		}
		if end == len(data) || data[end] != terminator {
			return 0
		}
		end++
		if slot != unwanted {
			if len(field) > maxFieldBytes || string(field) == p.options.Null {
				return 0
			}
			p.fields[slot] = field
		}
	}
	return end
}
