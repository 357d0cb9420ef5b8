package copyscan

import (
	"encoding/binary"
	"math"
)

const (
	signature  = "PGCOPY\n\xff\r\n\x00"
	headerSize = len(signature) + 4 + 4 // flags, then the extension's length
	countSize  = 2
	lengthSize = 4

	trailer    = math.MaxUint16 // in place of a field count
	nullLength = math.MaxUint32
)

// binaryState names the part of the stream that comes next.
type binaryState uint8

const (
	wantHeader binaryState = iota
	wantExtension
	wantCount
	wantLength
	wantValue
	wantNothing
)

// binaryParser parses the binary format, in which the size of each part is known before it starts.
type binaryParser struct {
	*Reader
	state     binaryState
	remaining int    // bytes left of the current part
	gathered  []byte // of a header, a count or a length, which a chunk's end may cut
}

func (p *binaryParser) expect(state binaryState, size int) { p.state, p.remaining = state, size }

func (p *binaryParser) betweenRows() bool { return p.state == wantCount && p.remaining == countSize }

func (p *binaryParser) write(data []byte) {
	for len(data) > 0 && !p.doubt {
		if p.betweenRows() {
			data = p.readWholeRows(data)
		}
		piece := data[:min(p.remaining, len(data))]
		data, p.remaining = data[len(piece):], p.remaining-len(piece)
		switch p.state {
		case wantHeader, wantCount, wantLength:
			p.gathered = append(p.gathered, piece...)
		case wantValue:
			p.keep(piece)
		case wantExtension:
		case wantNothing:
			p.doubt = true
		}
		for p.remaining == 0 && !p.doubt { // an extension or a value may be empty
			p.endPart(p.gathered)
			p.gathered = p.gathered[:0]
		}
	}
}

// close accepts a missing trailer, as the server does.
func (p *binaryParser) close() { p.doubt = !p.betweenRows() && p.state != wantNothing }

// readWholeRows is the fast path: it reports, without copying, the whole rows at the start of data,
// and returns the rest.
func (p *binaryParser) readWholeRows(data []byte) []byte {
	for len(data) >= countSize && int(binary.BigEndian.Uint16(data)) == len(p.slots) {
		rest := data[countSize:]
		for _, slot := range p.slots {
			if len(rest) < lengthSize {
				return data
			}
			length := binary.BigEndian.Uint32(rest)
			rest = rest[lengthSize:]
			var value []byte
			if length != nullLength {
				if length > maxFieldBytes || int(length) > len(rest) {
					return data
				}
				value, rest = rest[:length], rest[length:]
			}
			if slot != unwanted {
				p.fields[slot] = value
			}
		}
		p.endRow()
		data = rest
	}
	return data
}

// endPart acts on a part that is complete, and says which comes next.
func (p *binaryParser) endPart(part []byte) {
	switch p.state {
	case wantHeader:
		// Readers must refuse the upper half of the flags, and ignore the lower.
		criticalFlags := binary.BigEndian.Uint16(part[len(signature):])
		extension := binary.BigEndian.Uint32(part[headerSize-lengthSize:])
		p.doubt = string(part[:len(signature)]) != signature || criticalFlags != 0 || extension > math.MaxInt32
		p.expect(wantExtension, int(extension))
	case wantExtension:
		p.expect(wantCount, countSize)
	case wantCount:
		if count := int(binary.BigEndian.Uint16(part)); count == trailer {
			p.expect(wantNothing, math.MaxInt)
		} else {
			p.doubt = count != len(p.slots)
			p.expect(wantLength, lengthSize)
		}
	case wantLength:
		if length := binary.BigEndian.Uint32(part); length == nullLength {
			p.endField(true)
		} else {
			p.doubt = length > math.MaxInt32
			p.expect(wantValue, int(length))
		}
	default:
		p.endField(false)
	}
}

func (p *binaryParser) endField(null bool) {
	if slot := p.slots[p.column]; slot != unwanted {
		p.fields[slot] = p.take(slot)
		if null {
			p.fields[slot] = nil
		}
	}
	if p.atLastColumn() {
		p.endRow()
		p.expect(wantCount, countSize)
		return
	}
	p.column++
	p.expect(wantLength, lengthSize)
}
