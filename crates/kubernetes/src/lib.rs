//! The executor that runs jobs as Kubernetes Jobs, and the objects that put the loop itself in a cluster.

mod cluster;
mod contain;
mod durable;
mod executor;
mod image;
mod job;
mod patience;
mod render;
mod stop;

pub use executor::KubernetesExecutor;
pub use render::{Deployment, RenderError, render};
