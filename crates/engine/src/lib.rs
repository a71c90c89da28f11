//! The judges and the keep-or-discard loop.
