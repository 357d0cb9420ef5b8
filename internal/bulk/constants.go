package bulk

import (
	"encoding/binary"
	"unicode/utf8"

	"pgsluice/internal/engine/driver"
	"pgsluice/rewrite/statement"
)

// storeConstants sends an INSERT … VALUES of plain constants as a COPY, which the server
// need not parse or plan. For any other statement it reports false, and has done nothing.
// Behind a pooler the COPY would cost a round trip more, and not one less.
func (q *queryAdapter) storeConstants() (stored bool, err error) {
	if q.at.load.several || q.at.load.rows < minCopiedRows || q.at.load.rows > maxCopiedRows ||
		q.at.load.header.Size > maxCopiedBytes || q.at.conn.mayBePooled() || !q.at.bracket.MayMerge() {
		return false, nil
	}
	rowCopy, rows := q.at.bracket.Plan().ConstantsAsCopy(&q.at.load.statements[0])
	if rows == nil || !utf8.Valid(q.text) { // the server would refuse a bad byte even in a comment
		return false, nil
	}
	q.at.session.Server.Flush() // it switches while the rows are encoded
	data := append(make([]byte, 0, 2*q.at.load.header.Size), copyHeader...)
	starts := make([]int, 0, q.at.load.rows)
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

	mark := q.at.replies.beginResult()
	if err := q.at.sendCopy(rowCopy, data, []driver.Mark{mark}); err != nil {
		return true, err
	}
	keys := newSentKeys(rowCopy)
	for _, start := range starts {
		q.at.bracket.Keys().AddSent(mark, keys.of(data[start:]))
	}
	q.at.replies.addTag(insertTag(int64(len(starts))))
	q.at.bracket.AddStatements(1)
	q.at.bracket.KeysComplete()
	return true, nil
}
