//! One timed piece of work.

use opentelemetry::KeyValue;
use opentelemetry::trace::{Span as _, Status};

/// Users' text is cut to this many characters, so that no batch outgrows the 4 MiB that collectors accept.
const MAX_TEXT: usize = 1024;

/// Ends when it is dropped. With telemetry off, every method does nothing.
#[must_use]
pub struct Span(Option<opentelemetry_sdk::trace::Span>);

impl Span {
    pub(crate) fn new(inner: Option<opentelemetry_sdk::trace::Span>) -> Self {
        Self(inner)
    }

    pub fn text(&mut self, key: &'static str, value: &str) {
        if let Some(span) = &mut self.0 {
            span.set_attribute(KeyValue::new(key, crucible_types::excerpt(value, MAX_TEXT)));
        }
    }

    pub fn number(&mut self, key: &'static str, value: i64) {
        if let Some(span) = &mut self.0 {
            span.set_attribute(KeyValue::new(key, value));
        }
    }

    /// Gives the span the status "error".
    pub fn fail(&mut self, why: &str) {
        if let Some(span) = &mut self.0 {
            span.set_status(Status::error(crucible_types::excerpt(why, MAX_TEXT)));
        }
    }

    /// The W3C header that puts another span, of any process, under this one.
    pub fn traceparent(&self) -> Option<String> {
        let context = self.0.as_ref()?.span_context();
        Some(format!("00-{}-{}-{:02x}", context.trace_id(), context.span_id(), context.trace_flags()))
    }

    /// The trace's id and the span's, in hexadecimal.
    pub fn ids(&self) -> Option<(String, String)> {
        let context = self.0.as_ref()?.span_context();
        Some((context.trace_id().to_string(), context.span_id().to_string()))
    }
}
