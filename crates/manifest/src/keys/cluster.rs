//! Text whose form Kubernetes or an image registry dictates, refused here so that no build is spent on finding out.

use std::net::IpAddr;

use super::scalar::text;

text!(Label, "up to 63 lower-case letters, digits and `-`, with a letter or digit at each end", is_label);
text!(
    ObjectName,
    "up to 253 lower-case letters, digits, `-` and `.`, with a letter or digit at each end",
    is_subdomain
);
text!(QueueName, "up to 63 lower-case letters, digits, `-` and `.`, with a letter or digit at each end", |text| {
    is_subdomain(text) && is_label_value(text)
});
text!(LabelKey, "given a label's key, such as \"nvidia.com/gpu.product\"", |text| match text.split_once('/') {
    Some((prefix, name)) => is_subdomain(prefix) && is_label_value(name),
    None => is_label_value(text),
});
text!(LabelValue, "up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end", |text| {
    text.is_empty() || is_label_value(text)
});
text!(Quantity, "a quantity above zero, such as \"4\", \"500m\" or \"16Gi\"", is_quantity);
text!(Bytes, "a quantity of bytes, such as \"512Mi\" or \"16Gi\"", |text| {
    // To Kubernetes "512m" is half a byte.
    is_quantity(text) && !text.ends_with('m')
});
text!(Image, "an image's name, such as \"registry.example.com/base:1\"", |text| {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c);
    !text.is_empty() && text.chars().all(allowed) && !text.contains("//") && !text.ends_with([':', '/', '@'])
});
text!(
    Registry -> String,
    "a host and a lower-case repository with no tag, such as \"registry.example.com/team/candidates\" (plain HTTP is for loopback only)",
    registry
);

fn is_word(text: &str, letter: fn(&char) -> bool, inner: &str) -> bool {
    let end = |c: char| letter(&c) || c.is_ascii_digit();
    text.starts_with(end) && text.ends_with(end) && text.chars().all(|c| end(c) || inner.contains(c))
}

fn is_label(text: &str) -> bool {
    text.len() <= 63 && is_word(text, char::is_ascii_lowercase, "-")
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|part| is_word(part, char::is_ascii_lowercase, "-"))
}

fn is_label_value(text: &str) -> bool {
    text.len() <= 63 && is_word(text, char::is_ascii_alphabetic, "-_.")
}

fn is_quantity(text: &str) -> bool {
    const SUFFIXES: [&str; 13] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "m", "k", "M", "G", "T", "P", "E"];
    let scaled = SUFFIXES.iter().find_map(|suffix| text.strip_suffix(suffix));
    // A number has a suffix or an exponent, never both.
    let number = scaled.filter(|number| !number.contains(['e', 'E'])).unwrap_or(text);
    number.parse::<f64>().is_ok_and(|number| number.is_finite() && number > 0.0)
}

/// `host[:port]/repository`. A scheme is dropped, provided that it is one which such a host is reached by.
fn registry(text: &str) -> Option<String> {
    let (scheme, name) = text.split_once("://").unwrap_or(("https", text));
    let name = name.trim_end_matches('/');
    let (authority, repository) = name.split_once('/')?;
    let host = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
        Some((host, port)) => port.parse::<u16>().ok().filter(|&port| port > 0).map(|_| host)?,
        None => authority,
    };
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>().ok();
    let loopback = host == "localhost" || address.is_some_and(|address| address.is_loopback());
    let valid = (address.is_some() || is_subdomain(&host.to_ascii_lowercase()))
        && repository.split('/').all(|part| is_word(part, char::is_ascii_lowercase, "-_.") && !part.contains(".."))
        && (scheme == "https" || (scheme == "http" && loopback));
    valid.then(|| name.to_owned())
}
