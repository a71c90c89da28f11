//! Writes a first manifest, profile and harness for a project.
