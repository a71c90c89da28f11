//! The broker over MCP's streamable HTTP: [`Server`] serves one, and [`Remote`] is a [`crucible_broker::Broker`] that
//! calls it. They share only the `wire` module.

mod client;
mod server;
mod wire;

pub use client::{LogChunk, Patience, Remote, RemoteConfig};
pub use server::{OwnCandidate, ServeError, Server, ServerConfig};
