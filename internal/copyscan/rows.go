package copyscan

const unwanted = -1

// rows gathers the wanted fields of the current row, whatever the format.
type rows struct {
	slots   []int    // by column: its index in fields, or unwanted
	fields  [][]byte // what the callback gets
	buffers [][]byte // by slot; never nil, so that an empty value differs from NULL
	report  func(fields [][]byte)
	column  int // the one being read; always a valid index into slots unless in doubt
	count   int64
	doubt   bool
}

func newRows(columns int, wanted []int, report func([][]byte)) rows {
	r := rows{
		slots:   make([]int, max(columns, 0)),
		fields:  make([][]byte, len(wanted)),
		buffers: make([][]byte, len(wanted)),
		report:  report,
		doubt:   columns < 1,
	}
	for column := range r.slots {
		r.slots[column] = unwanted
	}
	for slot, column := range wanted {
		if column < 0 || column >= columns || r.slots[column] != unwanted {
			r.doubt = true
			break
		}
		r.slots[column] = slot
		r.buffers[slot] = []byte{}
	}
	return r
}

// keep adds to the current field, if it is wanted.
func (r *rows) keep(part []byte) {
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
func (r *rows) take(slot int) []byte {
	kept := r.buffers[slot]
	r.buffers[slot] = kept[:0]
	return kept
}

func (r *rows) atLastColumn() bool {
	return r.column == len(r.slots)-1
}

func (r *rows) endRow() {
	r.column = 0
	if !r.doubt {
		r.count++
		r.report(r.fields)
	}
}
