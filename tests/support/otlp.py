"""An OTLP receiver in the test's own process that keeps what it is sent, over either protocol."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

PROTOCOLS = ["http/protobuf", "grpc"]

_SIGNALS = {
    "traces": (ExportTraceServiceRequest, "opentelemetry.proto.collector.trace.v1.TraceService"),
    "metrics": (ExportMetricsServiceRequest, "opentelemetry.proto.collector.metrics.v1.MetricsService"),
    "logs": (ExportLogsServiceRequest, "opentelemetry.proto.collector.logs.v1.LogsService"),
}


class Receiver:
    def __init__(self, protocol, delay, signals):
        self.protocol, self.delay, self.signals = protocol, delay, signals
        self.url = ""
        self.requests = {signal: [] for signal in _SIGNALS}
        self.headers = {}
        self.closing = threading.Event()

    @property
    def env(self):
        return {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url, "OTEL_EXPORTER_OTLP_PROTOCOL": self.protocol}

    @property
    def spans(self):
        resources = [resource for request in self.requests["traces"] for resource in request.resource_spans]
        return [span for resource in resources for scope in resource.scope_spans for span in scope.spans]

    @property
    def service(self):
        attributes = self.requests["traces"][0].resource_spans[0].resource.attributes
        return next(pair.value.string_value for pair in attributes if pair.key == "service.name")

    @property
    def received(self):
        return {signal for signal, requests in self.requests.items() if requests}

    def take(self, signal, body, headers):
        self.closing.wait(self.delay)
        self.requests[signal].append(_SIGNALS[signal][0].FromString(body))
        self.headers = {name.lower(): value for name, value in headers}
        return b""


@contextlib.contextmanager
def receiver(protocol="http/protobuf", *, delay=0, signals=tuple(_SIGNALS)):
    """Takes `delay` seconds over each request, and refuses other signals than `signals`, as Jaeger does."""
    kept = Receiver(protocol, delay, signals)
    with (_grpc if protocol == "grpc" else _http)(kept) as port:
        kept.url = f"http://127.0.0.1:{port}"
        try:
            yield kept
        finally:
            kept.closing.set()


@contextlib.contextmanager
def _http(kept):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            signal = self.path.rpartition("/")[2]
            if signal in kept.signals:
                kept.take(signal, body, self.headers.items())
            with contextlib.suppress(ConnectionError):  # The sender may have stopped waiting.
                self.send_response(200 if signal in kept.signals else 404)
                self.end_headers()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextlib.contextmanager
def _grpc(kept):
    def service(signal):
        method = grpc.unary_unary_rpc_method_handler(
            lambda body, call: kept.take(signal, body, call.invocation_metadata())
        )
        return grpc.method_handlers_generic_handler(_SIGNALS[signal][1], {"Export": method})

    with ThreadPoolExecutor(4) as pool:
        server = grpc.server(pool, [service(signal) for signal in kept.signals])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield port
        finally:
            server.stop(0).wait()
