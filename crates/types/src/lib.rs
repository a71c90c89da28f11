//! The values that every Crucible crate shares.

mod digest;
mod figure;
mod geometric_mean;
mod guard;
mod id;
mod job_log;
mod last_object_line;
mod measurement;
mod state_dir;
mod stop;
mod text;
mod token;
mod verdict;

pub use digest::{BadDigest, Digest};
pub use figure::Figure;
pub use geometric_mean::geometric_mean;
pub use guard::guard;
pub use id::{BadId, Id};
pub use job_log::{JobLog, MAX_LOG_BYTES, log_tail};
pub use last_object_line::LastObjectLine;
pub use measurement::{End, MAX_OUT_BYTES, Measurement, Out};
pub use state_dir::StateDir;
pub use stop::{Stop, Subscription};
pub use text::{decode, excerpt, joined, printable};
pub use token::Token;
pub use verdict::{AgainstBase, Detail, Direction, Status, TaskReport, TaskTime, Validity, Verdict};

/// Gives a type with `Display` and `FromStr` that same text as its JSON form.
macro_rules! serde_as_text {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}
pub(crate) use serde_as_text;
