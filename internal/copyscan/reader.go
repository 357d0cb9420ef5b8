// Package copyscan reads chosen columns out of a COPY FROM stream as it passes, exactly as
// PostgreSQL 12 to 19 would, or says that it cannot be sure.
//
// Text and CSV must be in an encoding whose ASCII bytes always mean ASCII. Values are not
// converted or validated: the server does that, and refuses the load if they are bad.
package copyscan

import "slices"

// Format is COPY's FORMAT option.
type Format uint8

// The formats of COPY.
const (
	Text Format = iota
	CSV
	Binary
)

// maxFieldBytes bounds what is kept of one wanted field; a longer one is doubt.
const maxFieldBytes = 64 << 10

// Options are the statement's options with every default filled in.
type Options struct {
	Format                   Format
	Delimiter, Quote, Escape byte
	Null                     string
	Header                   bool
	ServerMajor              int
	Columns                  int    // fields in each row
	ForceNotNull, ForceNull  []bool // by position; may be nil
}

const unwanted = -1

// Reader parses one stream, gathering the wanted fields of each row. It is not safe for concurrent use.
type Reader struct {
	parser  parser
	slots   []int    // by column: its index in fields, or unwanted
	fields  [][]byte // what the callback gets
	buffers [][]byte // by slot; never nil, so that an empty value differs from NULL
	report  func(fields [][]byte)
	column  int // the one being read; always a valid index into slots unless in doubt
	count   int64
	doubt   bool
}

// parser is the grammar of one format.
type parser interface {
	write(chunk []byte)
	close()
}

// New returns a Reader that calls row for each row. wanted holds distinct 0-based positions in any
// order; fields[i] is the de-escaped value at wanted[i], or nil for NULL. The callback must neither
// keep nor change fields.
func New(o Options, wanted []int, row func(fields [][]byte)) *Reader {
	r := &Reader{
		slots:   slices.Repeat([]int{unwanted}, max(o.Columns, 0)),
		fields:  make([][]byte, len(wanted)),
		buffers: slices.Repeat([][]byte{{}}, len(wanted)),
		report:  row,
		doubt:   o.Columns < 1,
	}
	for slot, column := range wanted {
		if column < 0 || column >= o.Columns || r.slots[column] != unwanted {
			r.doubt = true
			break
		}
		r.slots[column] = slot
	}
	if o.Format == Binary {
		r.parser = &binaryParser{Reader: r, state: wantHeader, remaining: headerSize}
	} else {
		r.parser = newLineParser(r, o)
	}
	return r
}

// Write parses the next part of the stream, which may be cut anywhere. It does not keep chunk.
func (r *Reader) Write(chunk []byte) {
	if !r.doubt {
		r.parser.write(chunk)
	}
}

// Close ends the stream, which can complete a last row. If sure is true and the server accepted the
// stream, the rows reported are the rows it read. No row is reported after the first doubt.
func (r *Reader) Close() (rows int64, sure bool) {
	if !r.doubt {
		r.parser.close()
	}
	return r.count, !r.doubt
}

// Rows returns the number of rows reported so far.
func (r *Reader) Rows() int64 { return r.count }

// keep adds to the current field, if it is wanted.
func (r *Reader) keep(part []byte) {
	slot := r.slots[r.column]
	if slot == unwanted {
		return
	}
	if len(r.buffers[slot])+len(part) > maxFieldBytes {
		r.doubt = true
		return
	}
	r.buffers[slot] = append(r.buffers[slot], part...)
}

// take returns what was kept for slot, which stays valid until that column comes round again.
func (r *Reader) take(slot int) []byte {
	kept := r.buffers[slot]
	r.buffers[slot] = kept[:0]
	return kept
}

func (r *Reader) atLastColumn() bool {
	return r.column == len(r.slots)-1
}

func (r *Reader) endRow() {
	r.column = 0
	if !r.doubt {
		r.count++
		r.report(r.fields)
	}
}
