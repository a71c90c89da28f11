//! What the standard `OTEL_*` variables ask for.

use std::collections::BTreeMap;

#[derive(Debug, PartialEq)]
pub(crate) struct Settings {
    pub(crate) protocol: Protocol,
    /// The whole URL that spans go to.
    pub(crate) endpoint: String,
    pub(crate) service: String,
    pub(crate) traceparent: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Protocol {
    Http,
    Grpc,
}

impl Settings {
    /// `None` when traces are off.
    pub(crate) fn read(env: &BTreeMap<String, String>) -> Option<Self> {
        // OpenTelemetry treats an empty variable as unset.
        let var = |name: &str| env.get(name).map(|value| value.trim()).filter(|value| !value.is_empty());
        let is = |value: Option<&str>, word: &str| value.is_some_and(|value| value.eq_ignore_ascii_case(word));
        let option = |name: &str| {
            var(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| var(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        if is(var("OTEL_SDK_DISABLED"), "true") || is(var("OTEL_TRACES_EXPORTER"), "none") {
            return None;
        }
        let protocol = if is(option("PROTOCOL"), "grpc") { Protocol::Grpc } else { Protocol::Http };
        let given = option("ENDPOINT")?;
        let endpoint = match protocol {
            Protocol::Http if var("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").is_none() => {
                format!("{}/v1/traces", given.trim_end_matches('/'))
            }
            Protocol::Grpc if !given.contains("://") => {
                format!("{}://{given}", if is(option("INSECURE"), "true") { "http" } else { "https" })
            }
            _ => given.to_owned(),
        };
        let in_attributes =
            || var("OTEL_RESOURCE_ATTRIBUTES")?.split(',').find_map(|pair| pair.trim().strip_prefix("service.name="));
        let service = var("OTEL_SERVICE_NAME").or_else(in_attributes).unwrap_or("crucible").to_owned();
        Some(Self { protocol, endpoint, service, traceparent: var("TRACEPARENT").map(str::to_owned) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(vars: &[(&str, &str)]) -> Option<(Protocol, String)> {
        let env = vars.iter().map(|(name, value)| (format!("OTEL_{name}"), value.to_string())).collect();
        Settings::read(&env).map(|settings| (settings.protocol, settings.endpoint))
    }

    #[test]
    fn only_an_endpoint_turns_traces_on() {
        let endpoint = ("EXPORTER_OTLP_ENDPOINT", "http://c");
        assert_eq!(read(&[("EXPORTER_OTLP_PROTOCOL", "grpc")]), None);
        assert_eq!(read(&[("EXPORTER_OTLP_ENDPOINT", "")]), None);
        assert_eq!(read(&[endpoint, ("SDK_DISABLED", "TRUE")]), None);
        assert_eq!(read(&[endpoint, ("TRACES_EXPORTER", "none")]), None);
    }

    #[test]
    fn only_the_shared_http_endpoint_gains_a_path() {
        let shared = ("EXPORTER_OTLP_ENDPOINT", "http://c/base/");
        let grpc = ("EXPORTER_OTLP_TRACES_PROTOCOL", "grpc");
        assert_eq!(read(&[shared]), Some((Protocol::Http, "http://c/base/v1/traces".into())));
        let own = ("EXPORTER_OTLP_TRACES_ENDPOINT", "http://t/in");
        assert_eq!(read(&[shared, own]), Some((Protocol::Http, "http://t/in".into())));
        assert_eq!(read(&[shared, grpc]), Some((Protocol::Grpc, "http://c/base/".into())));
        assert_eq!(
            read(&[("EXPORTER_OTLP_ENDPOINT", "c:4317"), grpc]),
            Some((Protocol::Grpc, "https://c:4317".into()))
        );
    }
}
