//! The executor against a real cluster and registry. `.ci/cluster` provides them.

mod bed;
mod contain;
mod images;
mod jobs;
