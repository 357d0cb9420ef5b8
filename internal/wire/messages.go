package wire

import (
	"bytes"
	"encoding/binary"
)

// Types of the messages that a client sends.
const (
	Bind         = 'B'
	Close        = 'C'
	CopyData     = 'd'
	CopyDone     = 'c'
	CopyFail     = 'f'
	Describe     = 'D'
	Execute      = 'E'
	Flush        = 'H'
	FunctionCall = 'F'
	Parse        = 'P'
	Query        = 'Q'
	Sync         = 'S'
	Terminate    = 'X'
)

// Types of the messages that a server sends.
const (
	BindComplete         = '2'
	CloseComplete        = '3'
	CommandComplete      = 'C'
	CopyBothResponse     = 'W'
	CopyInResponse       = 'G'
	DataRow              = 'D'
	EmptyQueryResponse   = 'I'
	ErrorResponse        = 'E'
	FunctionCallResponse = 'V'
	NoData               = 'n'
	NoticeResponse       = 'N'
	NotificationResponse = 'A'
	ParameterDescription = 't'
	ParameterStatus      = 'S'
	ParseComplete        = '1'
	PortalSuspended      = 's'
	ReadyForQuery        = 'Z'
	RowDescription       = 'T'
)

// AppendHeader appends the header of a message whose body has bodySize bytes.
func AppendHeader(dst []byte, kind byte, bodySize int) []byte {
	return binary.BigEndian.AppendUint32(append(dst, kind), uint32(bodySize+4))
}

// CutString splits b after its first NUL-terminated string.
func CutString(b []byte) (s, rest []byte, ok bool) {
	i := bytes.IndexByte(b, 0)
	if i < 0 {
		return b, nil, false
	}
	return b[:i], b[i+1:], true
}

// CutValue splits b after its first length-prefixed value, which is nil for NULL.
func CutValue(b []byte) (value, rest []byte, ok bool) {
	if len(b) < 4 {
		return nil, nil, false
	}
	n := int(int32(binary.BigEndian.Uint32(b)))
	if n == -1 {
		return nil, b[4:], true
	}
	if n < 0 || n > len(b)-4 {
		return nil, nil, false
	}
	return b[4 : 4+n], b[4+n:], true
}

// AppendValue appends a length-prefixed value; nil is NULL.
func AppendValue(dst, value []byte) []byte {
	if value == nil {
		return append(dst, 0xff, 0xff, 0xff, 0xff)
	}
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(value))), value...)
}

// cutList splits b after a 16-bit count and that many items of one width.
func cutList(b []byte, width int) (items, rest []byte, ok bool) {
	if len(b) < 2 {
		return nil, nil, false
	}
	end := 2 + width*int(binary.BigEndian.Uint16(b))
	if end > len(b) {
		return nil, nil, false
	}
	return b[2:end], b[end:], true
}

// ParseView is the body of a Parse, in place.
type ParseView struct {
	Name, SQL []byte
	Types     []byte // four bytes per parameter
}

// ViewParse reads the body of a Parse. On a malformed or cut-off body it
// reports false and fills in what it could.
func ViewParse(body []byte) (v ParseView, ok bool) {
	if v.Name, body, ok = CutString(body); !ok {
		return v, false
	}
	if v.SQL, body, ok = CutString(body); !ok {
		return v, false
	}
	v.Types, body, ok = cutList(body, 4)
	return v, ok && len(body) == 0
}

// BindView is the body of a Bind, in place.
type BindView struct {
	Portal, Statement []byte
	Arguments         []byte // format codes and values, with their counts
	Count             int    // of values
	ResultFormats     []byte // two bytes per code
}

// BindNames returns the names at the start of a Bind's body, which may be cut off after them.
func BindNames(body []byte) (portal, statement []byte, ok bool) {
	portal, body, _ = CutString(body)
	statement, _, ok = CutString(body)
	return portal, statement, ok
}

// ViewBind reads the body of a Bind, and reports whether it is well formed.
func ViewBind(body []byte) (v BindView, ok bool) {
	if v.Portal, v.Statement, ok = BindNames(body); !ok {
		return v, false
	}
	arguments := body[len(v.Portal)+len(v.Statement)+2:]
	_, rest, ok := cutList(arguments, 2)
	if !ok || len(rest) < 2 {
		return v, false
	}
	v.Count, rest = int(binary.BigEndian.Uint16(rest)), rest[2:]
	for range v.Count {
		if _, rest, ok = CutValue(rest); !ok {
			return v, false
		}
	}
	v.Arguments = arguments[:len(arguments)-len(rest)]
	v.ResultFormats, rest, ok = cutList(rest, 2)
	return v, ok && len(rest) == 0
}

// ViewExecute reads the body of an Execute.
func ViewExecute(body []byte) (portal []byte, rowLimit int32, ok bool) {
	portal, rest, ok := CutString(body)
	if !ok || len(rest) != 4 {
		return nil, 0, false
	}
	return portal, int32(binary.BigEndian.Uint32(rest)), true
}

// ViewDataRow appends the values in a DataRow's body to dst.
func ViewDataRow(dst [][]byte, body []byte) ([][]byte, bool) {
	if len(body) < 2 {
		return dst, false
	}
	rest := body[2:]
	for range binary.BigEndian.Uint16(body) {
		value, after, ok := CutValue(rest)
		if !ok {
			return dst, false
		}
		dst, rest = append(dst, value), after
	}
	return dst, true
}

// TagRows returns the row count that ends a CommandComplete's body, or 0.
func TagRows(body []byte) int64 {
	tag, _, _ := CutString(body)
	var rows int64
	for _, c := range tag[bytes.LastIndexByte(tag, ' ')+1:] {
		if c < '0' || c > '9' {
			return 0
		}
		rows = rows*10 + int64(c-'0')
	}
	return rows
}
