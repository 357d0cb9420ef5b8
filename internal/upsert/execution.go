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
	offset, buffered := 0, c.Client.Buffered()
	take := func(kind byte) (wire.Header, []byte) {
		if offset+wire.HeaderSize <= buffered {
			if h, body, ok := c.Client.Ahead(offset, buffered); ok && h.Type == kind {
				offset += h.Size
				return h, body
			}
		}
		return wire.Header{}, nil
	}
	x.inBlock = state.Status == 'T'
	x.bind, x.bindBody = take(wire.Bind)
	var described []byte
	x.describe, described = take(wire.Describe)
	x.execute, x.executeBody = take(wire.Execute)
	x.sync, _ = take(wire.Sync)

	var bound bool
	x.view, bound = wire.ViewBind(x.bindBody)
	portal, _, executed := wire.ViewExecute(x.executeBody)
	return x, bound && executed && len(x.view.Portal) == 0 && len(portal) == 0 && offset == buffered &&
		x.sync.Size == wire.HeaderSize && (x.describe.Size == 0 || string(described) == "P\x00")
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
