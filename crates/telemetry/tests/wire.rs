//! What a collector receives, decoded from the bytes on a real socket.

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpListener};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::routing::post;
use crucible_telemetry::Telemetry;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value::Value};
use opentelemetry_proto::tonic::trace::v1::{Span, status::StatusCode};
use prost::Message;

const PROTOCOLS: [&str; 2] = ["http/protobuf", "grpc"];
const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "b7ad6b7169203331";

struct Collector {
    address: SocketAddr,
    requests: mpsc::Receiver<ExportTraceServiceRequest>,
    _runtime: tokio::runtime::Runtime,
}

impl Collector {
    /// Serves only the path of this protocol.
    fn start(protocol: &str) -> Self {
        // gRPC puts a flag and a length before each message.
        let (path, framing) = match protocol {
            "grpc" => ("/opentelemetry.proto.collector.trace.v1.TraceService/Export", 5),
            _ => ("/v1/traces", 0),
        };
        let (sender, requests) = mpsc::channel();
        let receive = move |body: Bytes| async move {
            sender.send(ExportTraceServiceRequest::decode(&body[framing..]).unwrap()).unwrap();
            [("grpc-status", "0")]
        };
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(axum::serve(listener, axum::Router::new().route(path, post(receive))).into_future());
        Self { address, requests, _runtime: runtime }
    }

    /// The next `count` spans, after checking whose they are.
    fn spans(&self, count: usize) -> Vec<Span> {
        let mut spans = Vec::new();
        while spans.len() < count {
            for sent in self.requests.recv_timeout(Duration::from_secs(30)).expect("a span was lost").resource_spans {
                assert_eq!(attribute(&sent.resource.unwrap().attributes, "service.name"), text("crucible"));
                spans.extend(sent.scope_spans.into_iter().flat_map(|scope| scope.spans));
            }
        }
        spans
    }
}

fn telemetry(address: SocketAddr, protocol: &str) -> Telemetry {
    Telemetry::new(&BTreeMap::from([
        ("OTEL_EXPORTER_OTLP_ENDPOINT".into(), format!("http://{address}")),
        ("OTEL_EXPORTER_OTLP_PROTOCOL".into(), protocol.into()),
        ("TRACEPARENT".into(), format!("00-{TRACE}-{PARENT}-01")),
    ]))
}

fn attribute(attributes: &[KeyValue], key: &str) -> Option<Value> {
    attributes.iter().find(|pair| pair.key == key)?.value.clone()?.value
}

fn text(value: &str) -> Option<Value> {
    Some(Value::StringValue(value.into()))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn spans_arrive_nested_with_their_attributes() {
    for protocol in PROTOCOLS {
        let collector = Collector::start(protocol);
        let telemetry = telemetry(collector.address, protocol);
        let mut attempt = telemetry.span("attempt", Some("not a traceparent"));
        attempt.text("task", "calc \"diff\" é");
        attempt.number("attempt", 2);
        telemetry.span("call", attempt.traceparent().as_deref()).fail("evicted");
        let (trace, id) = attempt.ids().unwrap();
        drop(attempt);
        telemetry.shutdown();

        let spans = collector.spans(2);
        let [call, attempt] = ["call", "attempt"].map(|name| spans.iter().find(|span| span.name == name).unwrap());
        assert_eq!([&trace, &hex(&attempt.trace_id), &hex(&call.trace_id)], [TRACE; 3]);
        assert_eq!(hex(&attempt.parent_span_id), PARENT);
        assert_eq!([hex(&attempt.span_id), hex(&call.parent_span_id)], [id.as_str(); 2]);
        assert_eq!(attribute(&attempt.attributes, "task"), text("calc \"diff\" é"));
        assert_eq!(attribute(&attempt.attributes, "attempt"), Some(Value::IntValue(2)));
        let status = call.status.as_ref().unwrap();
        assert_eq!((status.code(), status.message.as_str()), (StatusCode::Error, "evicted"));
    }
}

#[test]
fn a_burst_of_attempts_loses_no_span() {
    for protocol in PROTOCOLS {
        let collector = Collector::start(protocol);
        let telemetry = telemetry(collector.address, protocol);
        for number in 0..1500 {
            let mut attempt = telemetry.span("attempt", None);
            attempt.number("attempt", number);
            drop(telemetry.span("call", attempt.traceparent().as_deref()));
        }
        telemetry.shutdown();
        assert_eq!(collector.spans(3000).len(), 3000);
    }
}

#[test]
fn an_exit_does_not_wait_out_a_collector_that_never_answers() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for protocol in PROTOCOLS {
        let telemetry = telemetry(silent.local_addr().unwrap(), protocol);
        (0..2000).for_each(|_| drop(telemetry.span("attempt", None)));
        let began = Instant::now();
        telemetry.shutdown();
        assert!(began.elapsed() < Duration::from_secs(8), "it waited for a request's own time limit");
    }
}

#[test]
fn without_a_usable_endpoint_spans_are_inert() {
    let off = Telemetry::new(&BTreeMap::from([("TRACEPARENT".into(), format!("00-{TRACE}-{PARENT}-01"))]));
    assert_eq!((off.problem(), off.span("attempt", None).ids()), (None, None));

    let bad = Telemetry::new(&BTreeMap::from([("OTEL_EXPORTER_OTLP_ENDPOINT".into(), "collector:4318".into())]));
    assert_eq!(bad.problem(), Some("no traces are sent: the OTLP endpoint is not an http:// or https:// URL"));
    assert_eq!(bad.span("attempt", None).traceparent(), None);
    bad.shutdown();
}
