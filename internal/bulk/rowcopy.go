package bulk

import (
	"regexp"
	"strconv"
	"strings"

	"pgsluice/internal/engine/driver"
	"pgsluice/internal/link"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
)

// Rows that the proxy can read for itself go to the server as a binary COPY.
// Their keys are known beforehand, so the check shares the COPY's round trip.

const (
	rowCopyName = "pgsluice_merge"

	minCopiedRows  = 16
	maxCopiedRows  = 4096
	maxCopiedBytes = 192 << 10 // of the client's messages, since the data is outside the memory budget

	copyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	copyTrailer = "\xff\xff"
)

// sendCopy queues the COPY of rows whose replies are held already. An error
// goes to the mark of the row that the server names, or to the last of the marks.
func (a *attempt) sendCopy(rowCopy *rewrite.RowCopy, data []byte, marks []driver.Mark) error {
	s, table := a.session, a.bracket.Plan().Target.Name
	route := link.Route{Handler: link.HandlerFunc(func(kind byte, body []byte) {
		switch kind {
		case wire.CommandComplete:
			a.bracket.AddStored(wire.TagRows(body))
		case wire.ErrorResponse:
			report, line := withoutCopyContext(body, table)
			a.bracket.Driver.Fail(&driver.Failure{Report: report, At: marks[min(max(line, 1), len(marks))-1]})
		}
	})}
	s.Server.SendPrepare(route.Handler, rowCopyName, rowCopy.SQL, nil)
	s.Server.SendBind(route, "", rowCopyName, link.NoArguments, nil)
	s.Server.SendExecute(route, "")
	pooled := a.conn.mayBePooled()
	if pooled { // PgBouncer loses count of its replies if the data ends before the server has asked for it
		if err := a.bracket.Driver.Wait(); err != nil {
			return err
		}
	}
	s.Server.Send(wire.CopyData, link.Route{}, data, []byte(copyTrailer))
	s.Server.Send(wire.CopyDone, link.Route{})
	s.Server.SendClose(route, 'S', rowCopyName)
	if pooled {
		return a.bracket.Driver.Wait()
	}
	s.Server.Flush() // it stores the rows while their keys are sorted
	return nil
}

var number = regexp.MustCompile(`\d+`)

// withoutCopyContext drops the last line of an error's CONTEXT, such as "COPY t, line 5"
// in any language. It returns that line's number, or 0.
func withoutCopyContext(report wire.Report, table string) (wire.Report, int) {
	context := report.Field(wire.FieldWhere)
	last := strings.LastIndexByte(context, '\n')
	for range strings.Count(table, "\n") { // the name's own
		last = strings.LastIndexByte(context[:max(last, 0)], '\n')
	}
	line, _ := strconv.Atoi(number.FindString(strings.Replace(context[last+1:], table, "", 1)))
	return report.With(wire.FieldWhere, context[:max(last, 0)]), line
}

// sentKeys picks the keys out of rows of COPY data.
type sentKeys struct {
	places       []int
	fields, keys [][]byte
}

func newSentKeys(rowCopy *rewrite.RowCopy) *sentKeys {
	return &sentKeys{places: rowCopy.Keys, keys: make([][]byte, len(rowCopy.Keys))}
}

// of reads the first row of data. The result lives until the next call.
func (k *sentKeys) of(data []byte) [][]byte {
	k.fields, _ = wire.ViewDataRow(k.fields[:0], data) // a row of COPY data has the same form
	for i, place := range k.places {
		k.keys[i] = k.fields[place]
	}
	return k.keys
}

func insertTag(rows int64) []byte { return []byte("INSERT 0 " + strconv.FormatInt(rows, 10) + "\x00") }
