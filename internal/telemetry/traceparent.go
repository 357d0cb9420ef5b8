package telemetry

import (
	"bytes"
	"context"
	"encoding/hex"

	"go.opentelemetry.io/otel/trace"

	"pgsluice/internal/sqlscan"
)

// traceParent is a W3C trace context, parsed here because the propagator allocates.
type traceParent struct {
	trace trace.TraceID
	span  trace.SpanID
	flags [1]byte
}

var traceParentKey = []byte("traceparent")

// findTraceParent reads /*traceparent='00-…-…-01'*/, as sqlcommenter writes it.
// It looks only between tokens, since the same text in a literal is data.
func findTraceParent(sql []byte, standardStrings bool) traceParent {
	if !bytes.Contains(sql, traceParentKey) {
		return traceParent{}
	}
	scanner := sqlscan.New(sql, standardStrings)
	for from := 0; ; {
		token := scanner.Next()
		to := token.Start
		if token.Kind == sqlscan.EOF {
			to = len(sql)
		}
		if _, value, found := bytes.Cut(sql[from:to], traceParentKey); found {
			if parent, ok := parseTraceParent(bytes.TrimLeft(value, `=:'" `)); ok {
				return parent
			}
		}
		if token.Kind == sqlscan.EOF || token.Kind == sqlscan.Invalid {
			return traceParent{}
		}
		from = token.End
	}
}

func parseTraceParent(s []byte) (p traceParent, ok bool) {
	const length = len("00-") + 32 + len("-") + 16 + len("-01")
	if len(s) < length || s[2] != '-' || s[35] != '-' || s[52] != '-' {
		return p, false
	}
	var version [1]byte
	ok = decodeHex(version[:], s[:2]) && version[0] != 0xff &&
		decodeHex(p.trace[:], s[3:35]) && p.trace.IsValid() &&
		decodeHex(p.span[:], s[36:52]) && p.span.IsValid() &&
		decodeHex(p.flags[:], s[53:length])
	return p, ok
}

func decodeHex(dst, src []byte) bool {
	_, err := hex.Decode(dst, src)
	return err == nil
}

// context returns a context in which new spans are children of p, or roots if p is zero.
func (p traceParent) context() context.Context {
	return trace.ContextWithRemoteSpanContext(context.Background(), trace.NewSpanContext(trace.SpanContextConfig{
		TraceID:    p.trace,
		SpanID:     p.span,
		TraceFlags: trace.TraceFlags(p.flags[0]),
	}))
}
