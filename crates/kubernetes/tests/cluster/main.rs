//! The executor against a real cluster and registry. `.ci/cluster` provides them.

mod bed;
mod images;
mod jobs;
