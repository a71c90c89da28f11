//! The user's git repository, through the `git` program.

mod commit;
mod repo;
mod run;

pub use self::repo::Repo;
pub(crate) use self::repo::{is_ignored, is_submodule, is_top, list_files, top_above, unignored};
pub(crate) use self::run::{fields, quote, text};
