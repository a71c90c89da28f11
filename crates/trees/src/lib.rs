//! Snapshots of source trees, their digests and their store.
