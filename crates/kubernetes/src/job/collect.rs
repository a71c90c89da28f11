//! Brings the report and `$OUT` back from a pod.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use crucible_broker::{Fault, Job as Order};
use crucible_manifest::JobKind;
use crucible_types::Out;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{AttachParams, LogParams};

use super::report::{self, Parcel, Report};
use super::spec::{COURIER, out_path};
use crate::durable;
use crate::patience::{Outage, Trouble, ask};

/// A transfer that brings nothing for this long is started again.
const STALL: Duration = Duration::from_secs(60);

/// Waits for the command to end. `None` if the courier's log closed without a report.
pub(super) async fn collect(pods: &Api<Pod>, pod: &str, order: &Order<'_>) -> Result<Option<(Report, Out)>, Fault> {
    let mut outage = Outage::default();
    let log = loop {
        match courier_log(pods, pod).await {
            Ok(log) => break log,
            Err(trouble) => outage.endure(trouble).await?,
        }
    };
    let Some(report) = Report::parse(&log) else { return Ok(None) };
    let source = Source { pods, pod, path: out_path(&order.template.kind), parcel: &report.parcel };
    let out = match (&report.parcel, &order.template.kind) {
        (Parcel::Uncontained(why), _) => return Err(Fault::Transport(why.clone())),
        (Parcel::Missing, _) => Out::Missing,
        (Parcel::NotAFile, _) => Out::NotAFile,
        (Parcel::Oversize(size), _) => Out::TooLarge(*size),
        (_, JobKind::Trace { .. }) => source.keep(&order.artifact).await?,
        (_, JobKind::Metrics | JobKind::Verdict { .. }) => {
            let mut bytes = Vec::new();
            source.copy(&mut bytes).await?;
            Out::from_bytes(&bytes)
        }
    };
    Ok(Some((report, out)))
}

async fn courier_log(pods: &Api<Pod>, pod: &str) -> Result<Vec<u8>, Trouble> {
    use futures::AsyncReadExt;
    let params = LogParams { container: Some(COURIER.into()), follow: true, ..Default::default() };
    let mut stream = std::pin::pin!(ask(pods.log_stream(pod, &params)).await?);
    let (mut log, mut buffer) = (Vec::new(), vec![0; 64 << 10]);
    while !report::is_whole(&log) && log.len() < report::MAX_BYTES {
        match stream.read(&mut buffer).await? {
            0 => break,
            read => log.extend_from_slice(&buffer[..read]),
        }
    }
    Ok(log)
}

/// The result is still in the pod, so a full disk here loses contact with it and no more.
fn cannot_save(error: io::Error) -> Fault {
    Fault::Lost(format!("cannot save the job's output: {error}"))
}

struct Source<'a> {
    pods: &'a Api<Pod>,
    pod: &'a str,
    path: String,
    parcel: &'a Parcel,
}

impl Source<'_> {
    async fn keep(&self, artifact: &Path) -> Result<Out, Fault> {
        let mut draft = durable::draft(artifact).map_err(cannot_save)?;
        match self.copy(&mut draft).await? {
            0 => Ok(Out::Empty),
            size => durable::keep(draft, artifact).map(|()| Out::Trace(size)).map_err(cannot_save),
        }
    }

    /// Answers with the number of bytes.
    async fn copy(&self, sink: &mut impl Write) -> Result<u64, Fault> {
        let size = match self.parcel {
            Parcel::Inline(bytes) => return sink.write_all(bytes).map(|()| bytes.len() as u64).map_err(cannot_save),
            Parcel::Held(size) => *size,
            Parcel::Missing | Parcel::NotAFile | Parcel::Oversize(_) | Parcel::Uncontained(_) => 0,
        };
        let (mut missing, mut outage) = (size, Outage::default());
        while missing > 0 {
            let before = missing;
            match self.download(size, &mut missing, sink).await {
                Ok(saved) => saved.map_err(cannot_save)?,
                Err(_) if missing < before => outage = Outage::default(),
                Err(trouble) => outage.endure(trouble).await?,
            }
        }
        Ok(size)
    }

    /// Goes on from where the last try stopped. The inner error is the sink's.
    async fn download(&self, size: u64, missing: &mut u64, sink: &mut impl Write) -> Result<io::Result<()>, Trouble> {
        use tokio::io::AsyncReadExt;
        let from = format!("+{}", size - *missing + 1);
        let command = if size == *missing { vec!["cat", &self.path] } else { vec!["tail", "-c", &from, &self.path] };
        let params = AttachParams::default().container(COURIER).stderr(false).max_stdout_buf_size(1 << 20);
        let mut process = ask(self.pods.exec(self.pod, command, &params)).await?;
        let ended = || Trouble::Unreachable("the transfer of $OUT ended early".into());
        let mut stream = process.stdout().ok_or_else(ended)?.take(*missing);
        let mut buffer = vec![0; 1 << 20];
        while *missing > 0 {
            let read = tokio::time::timeout(STALL, stream.read(&mut buffer)).await.map_err(|_| ended())??;
            if read == 0 {
                return Err(ended());
            }
            if let Err(error) = sink.write_all(&buffer[..read]) {
                return Ok(Err(error));
            }
            *missing -= read as u64;
        }
        Ok(Ok(()))
    }
}
