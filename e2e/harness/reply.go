package harness

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
)

// Types of reply, as the protocol spells them.
const (
	ParseComplete   = '1'
	BindComplete    = '2'
	CloseComplete   = '3'
	Notification    = 'A'
	CommandComplete = 'C'
	DataRow         = 'D'
	Error           = 'E'
	CopyIn          = 'G'
	Notice          = 'N'
	RowDescription  = 'T'
	Ready           = 'Z'
	NoData          = 'n'
	Suspended       = 's'
	Closed          = 0 // the connection ended
)

// Reply is one message from the server.
type Reply struct {
	Type   byte
	Text   string                  // every field, in a form that is the same for twin databases
	Values []string                // of a DataRow, with NULL as "NULL"; the tag of a CommandComplete
	Fields *pgproto3.ErrorResponse // of an Error or a Notice
}

// Replies is a transcript.
type Replies []Reply

func (c *Client) describe(message pgproto3.BackendMessage) Reply {
	encoded, err := message.Encode(nil)
	if err != nil {
		c.t.Fatal(err)
	}
	reply := Reply{Type: encoded[0]}
	var body any = fmt.Sprintf("%q", encoded[5:])
	switch m := message.(type) {
	case *pgproto3.ErrorResponse:
		reply.Fields = new(*m)
		body = describeFields(*m)
	case *pgproto3.NoticeResponse:
		reply.Fields = new(pgproto3.ErrorResponse(*m))
		body = describeFields(*reply.Fields)
	case *pgproto3.CommandComplete:
		reply.Values = []string{string(m.CommandTag)}
		body = reply.Values[0]
	case *pgproto3.DataRow:
		var quoted []string
		for _, value := range m.Values {
			if value == nil {
				reply.Values, quoted = append(reply.Values, "NULL"), append(quoted, "NULL")
			} else {
				reply.Values, quoted = append(reply.Values, string(value)), append(quoted, fmt.Sprintf("%q", value))
			}
		}
		body = quoted
	case *pgproto3.RowDescription:
		var columns []string
		for _, f := range m.Fields {
			columns = append(columns, fmt.Sprintf("{%q table=%s.%d type=%s size=%d mod=%d format=%d}",
				f.Name, c.oid(f.TableOID), f.TableAttributeNumber, c.oid(f.DataTypeOID), f.DataTypeSize, f.TypeModifier, f.Format))
		}
		body = columns
	case *pgproto3.ParameterDescription:
		var types []string
		for _, oid := range m.ParameterOIDs {
			types = append(types, c.oid(oid))
		}
		body = types
	case *pgproto3.NotificationResponse:
		body = fmt.Sprintf("%q %q own=%t", m.Channel, m.Payload, m.PID == c.PID)
	}
	reply.Text = fmt.Sprintf("%s %v", reflect.TypeOf(message).Elem().Name(), body)
	return reply
}

func describeFields(e pgproto3.ErrorResponse) string {
	var fields []string
	for field, value := range reflect.ValueOf(e).Fields() {
		if !value.IsZero() {
			fields = append(fields, fmt.Sprintf("%s=%#v", field.Name, value.Interface()))
		}
	}
	return strings.Join(fields, " ")
}

// oid numbers user objects by first appearance, since twin databases give them different OIDs.
func (c *Client) oid(oid uint32) string {
	const firstUserOID = 16384
	if oid < firstUserOID {
		return fmt.Sprint(oid)
	}
	if c.oids[oid] == 0 {
		c.oids[oid] = len(c.oids) + 1
	}
	return fmt.Sprintf("#%d", c.oids[oid])
}

// OfType returns the replies of one type.
func (r Replies) OfType(replyType byte) Replies {
	var kept Replies
	for _, reply := range r {
		if reply.Type == replyType {
			kept = append(kept, reply)
		}
	}
	return kept
}

// Errors returns the SQLSTATE of each error.
func (r Replies) Errors() []string {
	var codes []string
	for _, reply := range r.OfType(Error) {
		codes = append(codes, reply.Fields.Code)
	}
	return codes
}

// Tags returns each command tag.
func (r Replies) Tags() []string { return r.OfType(CommandComplete).values() }

// Rows returns each data row, its columns joined by "|".
func (r Replies) Rows() []string { return r.OfType(DataRow).values() }

func (r Replies) values() []string {
	var values []string
	for _, reply := range r {
		values = append(values, strings.Join(reply.Values, "|"))
	}
	return values
}

// Lines returns the text of each reply.
func (r Replies) Lines() []string {
	lines := make([]string, len(r))
	for i, reply := range r {
		lines[i] = reply.Text
	}
	return lines
}

func (r Replies) String() string { return clip(r.Lines(), len(r)) }
