//! OTLP spans for attempts. Nothing here can fail or hold up the work that it describes.

mod courier;
mod http;
mod settings;
mod span;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{TraceContextExt, Tracer, TracerProvider};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};

use courier::{Courier, Deliveries};
pub use http::http_client;
use settings::Settings;
pub use span::Span;

/// Clones share one exporter. The default is off, and costs nothing.
#[derive(Clone, Default)]
pub struct Telemetry(Option<Arc<Result<Pipeline, String>>>);

struct Pipeline {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    deliveries: Arc<Deliveries>,
    default_parent: Context,
}

impl Telemetry {
    /// Off unless `env` names an OTLP endpoint. It does not connect until a span has ended.
    ///
    /// Headers, compression and sampling are read by the OpenTelemetry SDK, from this process's own environment.
    pub fn new(env: &BTreeMap<String, String>) -> Self {
        Self(Settings::read(env).map(|settings| Arc::new(Pipeline::start(settings))))
    }

    /// Why no span will be sent, although an endpoint is set. Worth a warning, and no more.
    pub fn problem(&self) -> Option<&str> {
        self.0.as_deref()?.as_ref().err().map(String::as_str)
    }

    /// Starts a span under this W3C `traceparent`; without a valid one, under `TRACEPARENT`, or as a root.
    pub fn span(&self, name: &str, parent: Option<&str>) -> Span {
        Span::new(self.pipeline().map(|pipeline| {
            let parent = parent.and_then(context_of);
            pipeline.tracer.start_with_context(name.to_owned(), parent.as_ref().unwrap_or(&pipeline.default_parent))
        }))
    }

    /// Sends the spans that have ended. Waits only as long as the collector keeps answering.
    pub fn shutdown(&self) {
        if let Some(pipeline) = self.pipeline() {
            // It only fails when it is repeated or late, and lost spans fail nothing.
            let _ = pipeline.provider.shutdown_with_timeout(courier::PATIENCE);
            pipeline.deliveries.wait();
        }
    }

    fn pipeline(&self) -> Option<&Pipeline> {
        self.0.as_deref()?.as_ref().ok()
    }
}

impl Pipeline {
    fn start(settings: Settings) -> Result<Self, String> {
        let resource = Resource::builder().with_service_name(settings.service.clone()).build();
        let courier = Courier::new(&settings, &resource).map_err(|cause| format!("no traces are sent: {cause}"))?;
        let deliveries = courier.deliveries();
        let provider =
            SdkTracerProvider::builder().with_resource(resource).with_span_processor(courier.batched()).build();
        let default_parent = settings.traceparent.as_deref().and_then(context_of).unwrap_or_default();
        Ok(Self { tracer: provider.tracer("crucible"), provider, deliveries, default_parent })
    }
}

fn context_of(traceparent: &str) -> Option<Context> {
    let carrier = HashMap::from([("traceparent".to_owned(), traceparent.to_owned())]);
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
    context.span().span_context().is_valid().then(|| context.clone())
}
