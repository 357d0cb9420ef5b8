package bulk

import (
	"encoding/binary"
	"unicode/utf8"

	"pgsluice/internal/engine"
	"pgsluice/rewrite/statement"
)

// storeConstants sends an INSERT … VALUES of plain constants as a COPY, which the server
// need not parse or plan. For any other statement it reports false, and has done nothing.
// Behind a pooler the COPY would cost a round trip more, and not one less.
func (q *queryAdapter) storeConstants() (stored bool, err error) {
	if q.several || q.rows < minCopiedRows || q.header.Size > maxCopiedBytes || q.mayBePooled() || int(q.rows) > q.bracket.MergeLimit() {
		return false, nil
	}
	rowCopy, rows := q.bracket.Plan().ConstantsAsCopy(&q.statements[0])
	if rows == nil || !utf8.Valid(q.text) { // the server would refuse a bad byte even in a comment
		return false, nil
	}
	q.session.FlushServer() // it switches while the rows are encoded
	data := append(make([]byte, 0, 2*q.header.Size), copyHeader...)
	starts := make([]int, 0, q.rows)
	readable := rows.Each(func(row []statement.Constant) (ok bool) {
		starts = append(starts, len(data))
		data = binary.BigEndian.AppendUint16(data, uint16(len(row)))
		for i, value := range row {
			if data, ok = appendConstant(data, value, rowCopy.Fields[i]); !ok {
				break
			}
		}
		return ok
	})
	if !readable {
		return false, nil
	}

	mark := q.replies.beginResult()
	if err := q.sendCopy(rowCopy, data, []engine.Mark{mark}); err != nil {
		return true, err
	}
	keys := newSentKeys(rowCopy)
	for _, start := range starts {
		q.bracket.AddSentRow(mark, keys.of(data[start:]))
	}
	q.replies.addTag(insertTag(int64(len(starts))))
	q.bracket.AddStatements(1)
	q.bracket.RowsForetold()
	return true, nil
}
