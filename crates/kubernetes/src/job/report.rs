//! The report that `courier.sh` prints: how the command ended, and `$OUT` or where it is.

use base64::Engine as _;
use crucible_types::End;

/// The largest `$OUT` that travels in the report. Encoded, it stays well under the 10 MiB at which a kubelet rotates.
pub(super) const INLINE_BYTES: u64 = 2 << 20;
/// No report is longer than this.
pub(super) const MAX_BYTES: usize = 2 * INLINE_BYTES as usize;
const LAST_LINE: &str = "\nend of report\n";

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Report {
    status: i32,
    /// Whether the kernel killed any process of the container for memory. `None` where the container cannot tell.
    pub(super) out_of_memory: Option<bool>,
    pub(super) secs: f64,
    limit_secs: f64,
    pub(super) parcel: Parcel,
}

/// What is at `$OUT`.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Parcel {
    Missing,
    NotAFile,
    Oversize(u64),
    Inline(Vec<u8>),
    /// This many bytes wait in the pod.
    Held(u64),
    /// It does not count, because `$CRUCIBLE_CONTAIN` could not do its work, for this reason.
    Uncontained(String),
}

/// Whether the log so far ends as a report does.
pub(super) fn is_whole(log: &[u8]) -> bool {
    log.ends_with(LAST_LINE.as_bytes())
}

impl Report {
    /// `None` unless the log is one whole report.
    pub(super) fn parse(log: &[u8]) -> Option<Self> {
        let text = str::from_utf8(log).ok()?.strip_suffix(LAST_LINE)?;
        // The loader may complain first, as it does of a base image's stale `LD_PRELOAD`.
        let mut lines = text.lines().skip_while(|line| !line.starts_with("report "));
        let words: Vec<&str> = lines.next()?.split(' ').collect();
        let [_, status, kills, start, end, limit, form, size] = words[..] else { return None };
        let size: u64 = size.parse().ok()?;
        let parcel = match form {
            "missing" => Parcel::Missing,
            "other" => Parcel::NotAFile,
            "oversize" => Parcel::Oversize(size),
            "held" => Parcel::Held(size),
            "uncontained" => Parcel::Uncontained(lines.next()?.into()),
            "inline" => {
                let encoded: String = lines.filter(|line| !line.contains(' ')).collect();
                let bytes = base64::engine::general_purpose::STANDARD.decode(encoded).ok()?;
                (bytes.len() as u64 == size).then_some(Parcel::Inline(bytes))?
            }
            _ => return None,
        };
        Some(Self {
            status: status.parse::<u8>().ok()?.into(),
            out_of_memory: if kills == "unknown" { None } else { Some(kills.parse::<u64>().ok()? > 0) },
            secs: hundredths(end)?.checked_sub(hundredths(start)?)? as f64 / 100.0,
            limit_secs: limit.parse::<u64>().ok()? as f64 / 1000.0,
            parcel,
        })
    }

    pub(super) fn end(&self) -> End {
        if self.out_of_memory == Some(true) {
            End::OutOfMemory
        } else if self.secs >= self.limit_secs {
            End::TimedOut(self.limit_secs)
        } else {
            End::Exit(self.status)
        }
    }
}

/// Reads a time as `/proc/uptime` writes it.
fn hundredths(uptime: &str) -> Option<u64> {
    let (whole, fraction) = uptime.split_once('.').filter(|(_, fraction)| fraction.len() == 2)?;
    format!("{whole}{fraction}").parse().ok()
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::process::Command;

    use super::*;

    /// Runs the real script, with this test in the place of the other container.
    fn courier(line: &str, prepare: impl FnOnce(&Path)) -> Vec<u8> {
        let dir = tempfile::tempdir().unwrap();
        let out = dir.path().join("out");
        prepare(&out);
        std::fs::write(dir.path().join("pipe"), line).unwrap();
        let mut sh = Command::new("sh");
        sh.args(["-c", include_str!("courier.sh"), "courier"]).args([dir.path(), &out]).args(["1000", "2000", "0"]);
        sh.output().unwrap().stdout
    }

    fn with_content(bytes: &[u8]) -> Vec<u8> {
        courier("0 0 7.10 7.35 60000\n", |out| std::fs::write(out, bytes).unwrap())
    }

    #[test]
    fn each_state_of_out_is_reported() {
        let parcel = |log: Vec<u8>| Report::parse(&log).unwrap().parcel;
        let line = "0 0 1.00 1.00 1000\n";
        assert_eq!(parcel(courier(line, |_| ())), Parcel::Missing);
        assert_eq!(parcel(courier(line, |out| std::fs::create_dir(out).unwrap())), Parcel::NotAFile);
        assert_eq!(parcel(courier(line, |out| std::os::unix::fs::symlink("pipe", out).unwrap())), Parcel::NotAFile);
        let refuse = |out: &Path| {
            std::fs::create_dir(out).unwrap();
            std::fs::write(out.join(crucible_contain::REFUSAL_NAME), "no Landlock\n").unwrap();
        };
        assert_eq!(parcel(courier(line, refuse)), Parcel::Uncontained("no Landlock".into()));
        assert_eq!(parcel(with_content(b"")), Parcel::Inline(Vec::new()));
        assert_eq!(parcel(with_content(&[0; 1000])), Parcel::Inline(vec![0; 1000]));
        assert_eq!(parcel(with_content(&[0; 1001])), Parcel::Held(1001));
        assert_eq!(parcel(with_content(&[0; 2001])), Parcel::Oversize(2001));
    }

    #[test]
    fn a_container_that_died_leaves_no_report() {
        assert_eq!(courier("", |out| std::fs::write(out, "{}").unwrap()), b"");
    }

    #[test]
    fn memory_and_time_outrank_the_exit_status() {
        let end = |line: &str| Report::parse(&courier(line, |_| ())).unwrap().end();
        assert_eq!(end("0 0 5.00 5.99 1000\n"), End::Exit(0));
        assert_eq!(end("3 unknown 5.00 5.10 1000\n"), End::Exit(3));
        assert_eq!(end("137 0 5.00 6.00 1000\n"), End::TimedOut(1.0));
        assert_eq!(end("0 0 5.00 5.60 500\n"), End::TimedOut(0.5));
        assert_eq!(end("0 1 5.00 5.10 1000\n"), End::OutOfMemory);
    }

    #[test]
    fn any_content_comes_back_whole_and_no_cut_report_is_believed() {
        let mut rng = fastrand::Rng::with_seed(4);
        let pieces: [&[u8]; 5] = [LAST_LINE.as_bytes(), b"report 0 0 1.00 1.00 9 missing 0\n", b"\r\n", b"\0", b"\xff"];
        for _ in 0..20 {
            let content: Vec<u8> = (0..rng.usize(..20)).flat_map(|_| pieces[rng.usize(..5)]).copied().collect();
            let log = with_content(&content);
            let report = Report::parse(&log).unwrap();
            assert_eq!((report.secs, report.parcel), (0.25, Parcel::Inline(content)));
            assert!((0..log.len()).all(|cut| !is_whole(&log[..cut]) && Report::parse(&log[..cut]).is_none()));
        }
    }

    #[test]
    fn a_damaged_report_never_yields_part_of_out() {
        let mut rng = fastrand::Rng::with_seed(5);
        let content: Vec<u8> = (0..300).map(|_| rng.u8(..)).collect();
        let log = with_content(&content);
        let body = log.iter().position(|&byte| byte == b'\n').unwrap();
        for _ in 0..5000 {
            let mut damaged = log.clone();
            let from = rng.usize(..log.len());
            let to = rng.usize(from..log.len().min(from + 100));
            let noise = rng.bool();
            damaged.splice(from..to, (0..usize::from(noise) * rng.usize(..8)).map(|_| rng.u8(..128)));
            let parsed = Report::parse(&damaged).map(|report| report.parcel);
            if from > body && !noise {
                assert!(parsed.is_none_or(|parcel| parcel == Parcel::Inline(content.clone())), "{from}..{to}");
            }
        }
    }
}
