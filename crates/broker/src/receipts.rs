//! How each detached job ended, kept on disk for a caller that was not there to hear it.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use crucible_types::{Id, Measurement, StateDir};

use crate::{Call, Fault};

pub(crate) struct Receipts(PathBuf);

impl Receipts {
    pub(crate) fn of(state: &StateDir) -> Self {
        Self(state.receipts())
    }

    pub(crate) fn get(&self, id: Id) -> Option<(Call, Result<Measurement, Fault>)> {
        serde_json::from_slice(&fs::read(self.0.join(id.to_string())).ok()?).ok()
    }

    pub(crate) fn put(&self, call: &Call, result: &Result<Measurement, Fault>) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.write_all(&serde_json::to_vec(&(call, result))?)?;
        file.persist(self.0.join(call.id.to_string()))?.sync_all()
    }
}
