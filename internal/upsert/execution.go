package upsert

import (
	"encoding/binary"

	"pgsluice/internal/wire"
)

// maxBindSize bounds a routed Bind, which is sent twice and kept for a replay.
const maxBindSize = wire.BufferSize

// execution is Bind, perhaps Describe, Execute and Sync, still in the client's buffer.
type execution struct {
	bind, describe, execute, sync wire.Header // describe has Size 0 if absent
	bindBody, executeBody         []byte
	view                          wire.BindView
	inBlock                       bool
}

// peekExecution reports whether the client's next messages are one execution of
// the unnamed portal, with nothing before it unanswered and nothing behind it.
// Only then can a failed guard be undone without touching other statements, and
// without stalling a pipeline. It never waits for the client.
func (c *conn) peekExecution(bind wire.Header) (x execution, alone bool) {
	state := c.Server.State()
	if state.Busy || state.Unsynced || !state.Usable() || bind.Size > maxBindSize {
		return x, false
	}
	rest, err := c.Client.Peek(0, c.Client.Buffered())
	if err != nil {
		return x, false
	}
	x.inBlock = state.Status == 'T'
	x.bind, x.bindBody, rest = cutMessage(rest, wire.Bind)
	var described []byte
	x.describe, described, rest = cutMessage(rest, wire.Describe)
	x.execute, x.executeBody, rest = cutMessage(rest, wire.Execute)
	x.sync, _, rest = cutMessage(rest, wire.Sync)

	var bound bool
	x.view, bound = wire.ViewBind(x.bindBody)
	portal, _, executed := wire.ViewExecute(x.executeBody)
	return x, bound && executed && len(x.view.Portal) == 0 && len(portal) == 0 && len(rest) == 0 &&
		x.sync.Size == wire.HeaderSize && (x.describe.Size == 0 || string(described) == "P\x00")
}

// cutMessage splits b after a whole message of this type. If b starts with anything else, rest is b.
func cutMessage(b []byte, kind byte) (h wire.Header, body, rest []byte) {
	if len(b) < wire.HeaderSize || b[0] != kind {
		return h, nil, b
	}
	size := 1 + int64(binary.BigEndian.Uint32(b[1:]))
	if size < wire.HeaderSize || size > int64(len(b)) {
		return h, nil, b
	}
	return wire.Header{Type: kind, Size: int(size)}, b[wire.HeaderSize:size], b[size:]
}

// parameter returns the value of a parameter, counting from 0.
func (x *execution) parameter(n int) (value []byte, isBinary, ok bool) {
	arguments := x.view.Arguments
	codes := int(binary.BigEndian.Uint16(arguments))
	if n >= x.view.Count || codes > 1 && codes != x.view.Count {
		return nil, false, false
	}
	isBinary = codes > 0 && binary.BigEndian.Uint16(arguments[2+2*min(n, codes-1):]) == 1
	rest := arguments[2+2*codes+2:]
	for range n + 1 {
		value, rest, _ = wire.CutValue(rest)
	}
	return value, isBinary, true
}
