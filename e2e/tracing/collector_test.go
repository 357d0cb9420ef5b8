package tracing

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"pgsluice/e2e/harness"
)

// collector is an OTLP receiver built on the protocol's generated service.
type collector struct {
	otlp.UnimplementedTraceServiceServer
	env []string // what points a proxy here

	mu       sync.Mutex
	received []*tracepb.ResourceSpans
}

func otlpEnv(endpoint, protocol string) []string {
	return []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol, "OTEL_BSP_SCHEDULE_DELAY=20"}
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func newCollector(t *testing.T, protocol string) *collector {
	c := new(collector)
	if protocol == "grpc" {
		listener, server := listen(t), grpc.NewServer()
		otlp.RegisterTraceServiceServer(server, c)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		c.env = otlpEnv("http://"+listener.Addr().String(), protocol)
		return c
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/traces", func(w http.ResponseWriter, r *http.Request) {
		var request otlp.ExportTraceServiceRequest
		if body, err := io.ReadAll(r.Body); err != nil || proto.Unmarshal(body, &request) != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		_, _ = c.Export(r.Context(), &request)
		w.Header().Set("Content-Type", "application/x-protobuf")
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	c.env = otlpEnv(server.URL, protocol)
	return c
}

func (c *collector) Export(_ context.Context, r *otlp.ExportTraceServiceRequest) (*otlp.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.received = append(c.received, r.GetResourceSpans()...)
	return &otlp.ExportTraceServiceResponse{}, nil
}

// span has its own attributes and its resource's, as text.
type span struct {
	*tracepb.Span
	attributes map[string]string
}

func (c *collector) spans() (all []span) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range c.received {
		for _, scope := range resource.GetScopeSpans() {
			for _, s := range scope.GetSpans() {
				all = append(all, span{s, asText(slices.Concat(resource.GetResource().GetAttributes(), s.GetAttributes()))})
			}
		}
	}
	return all
}

func asText(attributes []*commonpb.KeyValue) map[string]string {
	text := map[string]string{}
	for _, a := range attributes {
		switch v := a.GetValue().GetValue().(type) {
		case *commonpb.AnyValue_IntValue:
			text[a.GetKey()] = fmt.Sprint(v.IntValue)
		case *commonpb.AnyValue_DoubleValue:
			text[a.GetKey()] = fmt.Sprint(v.DoubleValue)
		default:
			text[a.GetKey()] = a.GetValue().GetStringValue()
		}
	}
	return text
}

func (c *collector) await(t *testing.T, name string) (found span) {
	t.Helper()
	harness.Eventually(t, "a span named "+name, func() bool {
		return slices.ContainsFunc(c.spans(), func(s span) bool {
			found = s
			return s.GetName() == name
		})
	})
	return found
}

func (s span) expect(t *testing.T, attributes map[string]string) {
	t.Helper()
	for key, want := range attributes {
		if got := s.attributes[key]; got != want {
			t.Errorf("span %s has %s = %q, want %q", s.GetName(), key, got, want)
		}
	}
}
