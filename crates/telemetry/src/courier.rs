//! Carries batches of spans to the collector, side by side, so that a slow answer holds up neither the next batch nor
//! the process's exit.

use std::error::Error;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use opentelemetry_otlp::tonic_types::transport::ClientTlsConfig;
use opentelemetry_otlp::{RetryPolicy, WithExportConfig, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, SpanData, SpanExporter};
use tokio::runtime::Runtime;

use crate::http::{http_client, install_tls_provider};
use crate::settings::{Protocol, Settings};

/// How long an exit waits for the collector's next answer.
pub(crate) const PATIENCE: Duration = Duration::from_millis(250);
/// Past this many unanswered batches, new ones are dropped.
const MAX_UNANSWERED: usize = 64;
const BATCH_EVERY: Duration = Duration::from_millis(500);
const QUEUED_SPANS: usize = 8192;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Courier {
    link: Arc<Link>,
    deliveries: Arc<Deliveries>,
}

#[derive(Debug)]
struct Link {
    exporter: opentelemetry_otlp::SpanExporter,
    /// Drives the connection of gRPC. The HTTP client brings its own.
    runtime: Option<Runtime>,
}

/// Counts the batches that are on their way.
#[derive(Debug, Default)]
pub(crate) struct Deliveries {
    unanswered: Mutex<usize>,
    answered: Condvar,
}

/// One batch's place in that count.
struct Delivery(Arc<Deliveries>);

impl Courier {
    pub(crate) fn new(settings: &Settings, resource: &Resource) -> Result<Self, Box<dyn Error>> {
        let url = reqwest::Url::parse(&settings.endpoint)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or("the OTLP endpoint is not an http:// or https:// URL")?;
        let mut link = match settings.protocol {
            Protocol::Http => Link::http(&url)?,
            Protocol::Grpc => Link::grpc(&url)?,
        };
        link.exporter.set_resource(resource);
        Ok(Self { link: Arc::new(link), deliveries: Arc::default() })
    }

    pub(crate) fn deliveries(&self) -> Arc<Deliveries> {
        self.deliveries.clone()
    }

    pub(crate) fn batched(self) -> BatchSpanProcessor {
        let config = BatchConfigBuilder::default().with_max_queue_size(QUEUED_SPANS).with_scheduled_delay(BATCH_EVERY);
        BatchSpanProcessor::builder(self).with_batch_config(config.build()).build()
    }
}

impl SpanExporter for Courier {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let delivery = self.deliveries.begin().ok_or(OTelSdkError::Timeout(REQUEST_TIMEOUT))?;
        let link = self.link.clone();
        let send = move || {
            let _delivery = delivery;
            let _context = link.runtime.as_ref().map(Runtime::enter);
            futures::executor::block_on(link.exporter.export(batch))
        };
        match std::thread::Builder::new().name("otlp".into()).spawn(send) {
            Ok(_) => Ok(()),
            Err(error) => Err(OTelSdkError::InternalFailure(error.to_string())),
        }
    }
}

// Neither protocol retries: a collector that refuses must cost an exit nothing.
impl Link {
    fn http(url: &reqwest::Url) -> Result<Self, Box<dyn Error>> {
        let client = http_client(url).timeout(REQUEST_TIMEOUT);
        let exporter = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .with_protocol(opentelemetry_otlp::Protocol::HttpBinary)
            .with_endpoint(url.as_str())
            .with_http_client(reqwest::blocking::ClientBuilder::from(client).build()?)
            .with_retry_policy(RetryPolicy::disabled())
            .build()?;
        Ok(Self { exporter, runtime: None })
    }

    fn grpc(url: &reqwest::Url) -> Result<Self, Box<dyn Error>> {
        install_tls_provider();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let mut builder = opentelemetry_otlp::SpanExporter::builder()
            .with_tonic()
            .with_endpoint(url.as_str())
            .with_retry_policy(RetryPolicy::disabled());
        if url.scheme() == "https" {
            builder = builder.with_tls_config(ClientTlsConfig::new().with_native_roots());
        }
        let exporter = {
            let _context = runtime.enter();
            builder.build()?
        };
        Ok(Self { exporter, runtime: Some(runtime) })
    }
}

impl Deliveries {
    fn unanswered(&self) -> MutexGuard<'_, usize> {
        self.unanswered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn begin(self: &Arc<Self>) -> Option<Delivery> {
        let mut unanswered = self.unanswered();
        (*unanswered < MAX_UNANSWERED).then(|| {
            *unanswered += 1;
            Delivery(self.clone())
        })
    }

    /// Returns when every batch has its answer, or none came for [`PATIENCE`].
    pub(crate) fn wait(&self) {
        let mut unanswered = self.unanswered();
        while *unanswered > 0 {
            let (guard, wait) =
                self.answered.wait_timeout(unanswered, PATIENCE).unwrap_or_else(PoisonError::into_inner);
            if wait.timed_out() {
                return;
            }
            unanswered = guard;
        }
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        *self.0.unanswered() -= 1;
        self.0.answered.notify_all();
    }
}
