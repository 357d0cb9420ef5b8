// Package wire frames PostgreSQL protocol messages without copying or decoding
// more of them than the caller asks for. It knows nothing of connections.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"sync"
)

const (
	// HeaderSize covers a message's type byte and length word.
	HeaderSize = 5

	// maxLength is the largest length word that PostgreSQL accepts.
	maxLength = 1<<30 - 2

	// maxShortReply is libpq's limit for the replies that carry no data of the user's.
	maxShortReply = 30000

	// BufferSize is what a Reader starts with, and all that streaming needs.
	BufferSize = 16 << 10

	// Buffers of up to pooledSize are borrowed until the Reader next reads for a
	// short message. Larger ones are charged to its Budget and given back once read.
	poolClasses = 4
	pooledSize  = BufferSize << poolClasses
)

// pools[i] holds buffers of twice BufferSize, doubled i times, as *[]byte.
var pools [poolClasses]sync.Pool

func poolOf(size int) (pool *sync.Pool, rounded int) {
	class := bits.Len(uint(size-1) / (2 * BufferSize))
	return &pools[class], 2 * BufferSize << class
}

var (
	// ErrLength reports a length word that no PostgreSQL peer would send.
	ErrLength = errors.New("invalid message length")

	// ErrNoRoom reports that the Budget refused the memory for a look ahead.
	// Nothing is lost: the message can still be streamed.
	ErrNoRoom = errors.New("no memory left to look at this message")
)

// Budget limits the memory that Readers hold between them.
type Budget interface {
	Reserve(bytes int) bool
	Release(bytes int)
}

// Header describes one message. Size includes the header itself.
type Header struct {
	Type byte
	Size int
}

// CheckReply refuses a length that a server's message of this type never has. As in
// libpq, that is taken to mean that the stream is out of step.
func (h Header) CheckReply() error {
	limit := maxShortReply
	switch h.Type {
	case DataRow, CopyData, FunctionCallResponse, ErrorResponse, NoticeResponse, NotificationResponse, RowDescription, ParameterDescription, ParameterStatus:
		return nil
	case ParseComplete, BindComplete, CloseComplete, NoData, EmptyQueryResponse, PortalSuspended:
		limit = HeaderSize
	}
	if h.Size > limit {
		return fmt.Errorf("%w %d for type %q", ErrLength, h.Size-1, h.Type)
	}
	return nil
}

// Reader looks ahead in a stream of messages and consumes it separately.
// Offsets count from the first unconsumed byte. A returned slice lives until
// the next call that may read, after which it may show another Reader's bytes.
type Reader struct {
	source     io.Reader
	budget     Budget // may be nil
	buffer     []byte // own, *borrowed, or one that is reserved
	own        []byte
	borrowed   *[]byte
	start, end int
	reserved   int
	position   int64
}

// NewReader returns a Reader of source. The budget may be nil.
func NewReader(source io.Reader, budget Budget) *Reader {
	own := make([]byte, BufferSize)
	return &Reader{source: source, budget: budget, buffer: own, own: own}
}

// Header returns the header of the message that starts at offset.
func (r *Reader) Header(offset int) (Header, error) {
	b, err := r.Peek(offset, HeaderSize)
	if err != nil {
		return Header{}, err
	}
	length := binary.BigEndian.Uint32(b[1:])
	if length < 4 || length > maxLength {
		return Header{}, fmt.Errorf("%w %d", ErrLength, length)
	}
	return Header{Type: b[0], Size: int(length) + 1}, nil
}

// Body returns what follows the header h of the message at offset.
func (r *Reader) Body(offset int, h Header) ([]byte, error) {
	return r.Peek(offset+HeaderSize, h.Size-HeaderSize)
}

// Peek returns the n bytes at offset, reading until it has them.
func (r *Reader) Peek(offset, n int) ([]byte, error) {
	if offset+n > r.Buffered() {
		if err := r.fill(offset + n); err != nil {
			return nil, err
		}
	}
	from := r.start + offset
	return r.buffer[from : from+n : from+n], nil
}

// Buffered is the number of bytes that can be peeked without reading.
func (r *Reader) Buffered() int { return r.end - r.start }

// Position is the number of bytes consumed so far.
func (r *Reader) Position() int64 { return r.position }

// Discard consumes n bytes that were already peeked.
func (r *Reader) Discard(n int) {
	r.start += n
	r.position += int64(n)
	if len(r.buffer) > pooledSize && r.Buffered() <= BufferSize {
		r.replace(r.own, nil, 0)
	}
}

// Stream consumes n bytes and writes them to w as they arrive.
func (r *Reader) Stream(n int, w io.Writer) error {
	for n > 0 {
		if r.Buffered() == 0 {
			if err := r.fill(1); err != nil {
				return err
			}
		}
		part := min(n, r.Buffered())
		if _, err := w.Write(r.buffer[r.start : r.start+part]); err != nil {
			return err
		}
		r.Discard(part)
		n -= part
	}
	return nil
}

// Close gives back the memory charged to the Budget.
func (r *Reader) Close() { r.release(0) }

func (r *Reader) fill(want int) error {
	// With no Budget to answer for a length word, memory follows the bytes that have come.
	for r.budget == nil && want > max(pooledSize, 2*r.Buffered()) {
		if err := r.fill(max(pooledSize, 2*r.Buffered())); err != nil {
			return err
		}
	}
	switch {
	case want > len(r.buffer):
		if err := r.grow(want); err != nil {
			return err
		}
	case want <= BufferSize && len(r.buffer) > BufferSize:
		r.replace(r.own, nil, 0) // this read may be the one that an idle connection waits in
	case r.start == r.end || r.start+want > len(r.buffer):
		r.moveTo(r.buffer)
	}
	for r.Buffered() < want {
		n, err := r.source.Read(r.buffer[r.end:])
		r.end += n
		if err != nil && r.Buffered() < want {
			return err
		}
	}
	return nil
}

func (r *Reader) grow(want int) error {
	// The slack holds the short messages that follow a long one.
	size := max(want+1024, len(r.buffer)*3/2)
	switch {
	case size <= pooledSize:
		pool, rounded := poolOf(size)
		borrowed, ok := pool.Get().(*[]byte)
		if !ok {
			buffer := make([]byte, rounded)
			borrowed = &buffer
		}
		r.replace(*borrowed, borrowed, 0)
	case r.budget == nil:
		r.replace(make([]byte, size), nil, 0)
	case r.budget.Reserve(size):
		r.replace(make([]byte, size), nil, size)
	default:
		return ErrNoRoom
	}
	return nil
}

// replace moves to another buffer, and gives back the current one.
func (r *Reader) replace(buffer []byte, borrowed *[]byte, reserved int) {
	r.moveTo(buffer)
	if r.borrowed != nil {
		pool, _ := poolOf(len(*r.borrowed))
		pool.Put(r.borrowed)
	}
	r.borrowed = borrowed
	r.release(reserved)
}

func (r *Reader) moveTo(buffer []byte) {
	r.end = copy(buffer, r.buffer[r.start:r.end])
	r.start = 0
	r.buffer = buffer
}

// release returns the current reservation and records its successor.
func (r *Reader) release(next int) {
	if r.reserved > 0 {
		r.budget.Release(r.reserved)
	}
	r.reserved = next
}
