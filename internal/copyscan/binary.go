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

// binaryParser parses the binary format.
type binaryParser struct {
	*rows
	state     binaryState
	partial   []byte // the start of a fixed-size part that a chunk's end cut
	remaining int    // bytes left of the extension or the value
}

func newBinaryParser(r *rows) *binaryParser {
	return &binaryParser{rows: r, partial: make([]byte, 0, headerSize)}
}

func (p *binaryParser) write(data []byte) {
	for len(data) > 0 && !p.doubt {
		switch p.state {
		case wantHeader:
			data = p.readFixed(data, headerSize, p.onHeader)
		case wantExtension:
			skipped := min(p.remaining, len(data))
			p.expectExtension(p.remaining - skipped)
			data = data[skipped:]
		case wantCount:
			if len(p.partial) == 0 {
				data = p.readWholeRows(data)
			}
			data = p.readFixed(data, countSize, p.onCount)
		case wantLength:
			data = p.readFixed(data, lengthSize, p.onLength)
		case wantValue:
			part := data[:min(p.remaining, len(data))]
			p.keep(part)
			p.expectValue(p.remaining - len(part))
			data = data[len(part):]
		case wantNothing:
			p.doubt = true
		}
	}
}

// close accepts a missing trailer, as the server does.
func (p *binaryParser) close() {
	p.doubt = len(p.partial) > 0 || p.state != wantCount && p.state != wantNothing
}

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

// readFixed gathers size bytes, over as many chunks as it takes, and then calls use.
func (p *binaryParser) readFixed(data []byte, size int, use func([]byte)) []byte {
	taken := min(size-len(p.partial), len(data))
	p.partial = append(p.partial, data[:taken]...)
	if len(p.partial) == size {
		use(p.partial)
		p.partial = p.partial[:0]
	}
	return data[taken:]
}

func (p *binaryParser) onHeader(header []byte) {
	// Readers must refuse the upper half of the flags, and ignore the lower.
	criticalFlags := binary.BigEndian.Uint16(header[len(signature):])
	extension := binary.BigEndian.Uint32(header[headerSize-lengthSize:])
	p.doubt = string(header[:len(signature)]) != signature || criticalFlags != 0 || extension > math.MaxInt32
	p.expectExtension(int(extension))
}

func (p *binaryParser) expectExtension(size int) {
	p.state, p.remaining = wantExtension, size
	if size == 0 {
		p.state = wantCount
	}
}

func (p *binaryParser) onCount(word []byte) {
	switch count := int(binary.BigEndian.Uint16(word)); count {
	case trailer:
		p.state = wantNothing
	case len(p.slots):
		p.state = wantLength
	default:
		p.doubt = true
	}
}

func (p *binaryParser) onLength(word []byte) {
	switch length := binary.BigEndian.Uint32(word); {
	case length == nullLength:
		p.endField(true)
	case length > math.MaxInt32:
		p.doubt = true
	default:
		p.expectValue(int(length))
	}
}

func (p *binaryParser) expectValue(size int) {
	p.state, p.remaining = wantValue, size
	if size == 0 {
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
		p.state = wantCount
		return
	}
	p.column++
	p.state = wantLength
}
