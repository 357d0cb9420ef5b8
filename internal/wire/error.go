package wire

// Codes of the fields in an ErrorResponse or a NoticeResponse.
const (
	fieldSeverity   = 'S'
	FieldLevel      = 'V' // the severity, never translated
	fieldCode       = 'C'
	FieldMessage    = 'M'
	FieldDetail     = 'D'
	FieldHint       = 'H'
	FieldPosition   = 'P'
	FieldWhere      = 'W'
	FieldSchema     = 's'
	FieldTable      = 't'
	FieldConstraint = 'n'
	FieldFile       = 'F'
	FieldRoutine    = 'R'
)

// Report is the body of an ErrorResponse or a NoticeResponse. It stays in wire
// form so that forwarding it loses no field.
type Report []byte

// NewReport composes a report with the fields that every one must have.
func NewReport(severity, code, message string) Report {
	return Report{0}.With(fieldSeverity, severity).With(FieldLevel, severity).
		With(fieldCode, code).With(FieldMessage, message)
}

// Field returns one field's value, or "".
func (r Report) Field(code byte) string {
	for rest := []byte(r); len(rest) > 1; {
		value, after, _ := CutString(rest[1:])
		if rest[0] == code {
			return string(value)
		}
		rest = after
	}
	return ""
}

// With returns a copy in which a field is set to value, or removed if value is "".
func (r Report) With(code byte, value string) Report {
	var out Report
	for rest := []byte(r); len(rest) > 1; {
		_, after, _ := CutString(rest[1:])
		if rest[0] != code {
			out = append(out, rest[:len(rest)-len(after)]...)
		}
		rest = after
	}
	if value != "" {
		out = append(append(append(out, code), value...), 0)
	}
	return append(out, 0)
}

// Code returns the SQLSTATE.
func (r Report) Code() string { return r.Field(fieldCode) }

// Error names the SQLSTATE alone, because the other fields may quote row values.
func (r Report) Error() string { return "server error " + r.Code() }

// Cancelled is the error for a cancel request that the proxy acts on itself.
var Cancelled = NewReport("ERROR", "57014", "canceling statement due to user request")
