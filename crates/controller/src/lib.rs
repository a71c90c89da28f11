//! The controller: follows the log into a SQLite index, and serves a JSON API, live streams and the web page from it.
//!
//! Data goes one way. [`index`] folds the log into tables, [`follower`] keeps it current and says how far it is,
//! [`query`] turns tables into the values of [`model`], and [`http`] hands those out.

mod controller;
mod follower;
mod http;
mod index;
mod model;
mod query;

pub use controller::{Controller, Error};
