//! The executor that runs jobs as Kubernetes Jobs.
