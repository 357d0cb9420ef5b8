package wire

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/iotest"

	"github.com/jackc/pgx/v5/pgproto3"
)

type fixedBudget struct{ left int }

func (b *fixedBudget) Reserve(n int) bool {
	if n > b.left {
		return false
	}
	b.left -= n
	return true
}

func (b *fixedBudget) Release(n int) { b.left += n }

func message(kind byte, body []byte) []byte {
	return append(AppendHeader(nil, kind, len(body)), body...)
}

// Whatever arrives, the framer passes on exactly the whole messages before the first fault, and no view panics.
func FuzzReader(f *testing.F) {
	for _, m := range []pgproto3.FrontendMessage{
		&pgproto3.Query{String: "SELECT 1"},
		&pgproto3.Parse{Name: "s", Query: "SELECT $1", ParameterOIDs: []uint32{23}},
		&pgproto3.Bind{PreparedStatement: "s", Parameters: [][]byte{nil, {1}}, ParameterFormatCodes: []int16{1}, ResultFormatCodes: []int16{0}},
		&pgproto3.Execute{MaxRows: 1},
	} {
		encoded, _ := m.Encode(nil)
		f.Add(append(encoded, encoded[:7]...), true)
	}
	f.Add([]byte{'Q', 0, 0, 0, 3}, false)
	f.Add([]byte{'Q', 0x7f, 0xff, 0xff, 0xff}, false)
	f.Add([]byte{'B', 0, 0, 0, 12, 0, 0, 0, 0, 0xff, 0xff, 0x80, 0}, false)

	f.Fuzz(func(t *testing.T, input []byte, byteByByte bool) {
		var source io.Reader = bytes.NewReader(input)
		if byteByByte {
			source = iotest.OneByteReader(source)
		}
		r := NewReader(source, &fixedBudget{})
		var relayed bytes.Buffer
		for {
			h, err := r.Header(0)
			if err != nil {
				break
			}
			if body, err := r.Body(0, h); err == nil {
				viewEveryWay(t, body)
			}
			if r.Stream(h.Size, &relayed) != nil {
				break
			}
		}
		if !bytes.HasPrefix(input, relayed.Bytes()) || r.Position() != int64(relayed.Len()) {
			t.Errorf("relayed %q of %q, at position %d", relayed.Bytes(), input, r.Position())
		}
	})
}

func viewEveryWay(t *testing.T, body []byte) {
	ViewParse(body)
	ViewExecute(body)
	ViewDataRow(nil, body)
	TagRows(body)
	Report(body).With(FieldPosition, "1").Code()
	if v, ok := ViewBind(body); ok {
		if size := len(v.Portal) + len(v.Statement) + 2 + len(v.Arguments) + 2 + len(v.ResultFormats); size != len(body) {
			t.Errorf("the parts of Bind %q add up to %d bytes", body, size)
		}
	}
}

func TestLengthsThatPostgresRefuses(t *testing.T) {
	for _, header := range [][]byte{{'Q', 0, 0, 0, 3}, {'d', 0x40, 0, 0, 0}, {'Q', 0xff, 0xff, 0xff, 0xff}} {
		if _, err := NewReader(bytes.NewReader(header), nil).Header(0); !errors.Is(err, ErrLength) {
			t.Errorf("%v: got %v", header, err)
		}
	}
}

func TestLargeMessagesAreChargedThenGivenBack(t *testing.T) {
	const limit = 2 << 20
	budget := &fixedBudget{left: limit}
	fits, tooBig := message(Query, make([]byte, limit/2)), message(Query, bytes.Repeat([]byte{7}, 2*limit))
	r := NewReader(io.MultiReader(bytes.NewReader(fits), bytes.NewReader(tooBig)), budget)

	h, _ := r.Header(0)
	if _, err := r.Body(0, h); err != nil || budget.left > limit/2 {
		t.Fatalf("error %v with %d bytes left", err, budget.left)
	}
	if r.Discard(h.Size); budget.left != limit {
		t.Fatalf("%d bytes are still charged", limit-budget.left)
	}

	h, _ = r.Header(0)
	if _, err := r.Body(0, h); !errors.Is(err, ErrNoRoom) {
		t.Fatalf("got %v", err)
	}
	var streamed bytes.Buffer
	if err := r.Stream(h.Size, &streamed); err != nil || !bytes.Equal(streamed.Bytes(), tooBig) {
		t.Errorf("streamed %d of %d bytes: %v", streamed.Len(), len(tooBig), err)
	}
}

func TestReportKeepsOtherFields(t *testing.T) {
	report := NewReport("ERROR", "42601", "bad").With(FieldPosition, "7").With(FieldHint, "h").With(FieldPosition, "")
	var decoded pgproto3.ErrorResponse
	if err := decoded.Decode(report); err != nil {
		t.Fatal(err)
	}
	if decoded.Code != "42601" || decoded.Message != "bad" || decoded.Hint != "h" || decoded.Position != 0 {
		t.Errorf("got %+v", decoded)
	}
}

func TestAReaderWaitsWithItsOwnBufferOnly(t *testing.T) {
	for _, size := range []int{BufferSize, 2 * BufferSize, 100_000, pooledSize - 2000, pooledSize} {
		long := message(Query, bytes.Repeat([]byte{7}, size))
		source := bytes.NewReader(nil)
		r := NewReader(source, nil)
		allocations := testing.AllocsPerRun(100, func() {
			source.Reset(long)
			h, _ := r.Header(0)
			if body, err := r.Body(0, h); err != nil || !bytes.Equal(body, long[HeaderSize:]) {
				t.Fatalf("read %d of %d bytes: %v", len(body), size, err)
			}
			r.Discard(h.Size)
			if _, err := r.Header(0); !errors.Is(err, io.EOF) || len(r.buffer) != BufferSize {
				t.Fatalf("after %d bytes it waits with %d: %v", size, len(r.buffer), err)
			}
		})
		if size < pooledSize && allocations != 0 {
			t.Errorf("%d bytes: %v allocations", size, allocations)
		}
	}
}

func TestMemoryFollowsTheBytesAndNotTheLengthWord(t *testing.T) {
	const sent = 3 << 20
	r := NewReader(bytes.NewReader(append(AppendHeader(nil, DataRow, 500<<20), make([]byte, sent)...)), nil)
	h, _ := r.Header(0)
	if _, err := r.Body(0, h); !errors.Is(err, io.EOF) || len(r.buffer) > 3*sent {
		t.Errorf("got %v, with a buffer of %d bytes", err, len(r.buffer))
	}
}
