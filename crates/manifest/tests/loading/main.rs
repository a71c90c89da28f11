//! The loader as its callers see it: real files in, values or messages out.

mod broker_defaults;
mod cases;
mod manifest;
mod mistakes;
mod profile;
mod properties;
mod schema;

use std::fs;
use std::path::PathBuf;

use crucible_manifest::{Diagnostics, Graph, Manifest, Oracles};
use tempfile::TempDir;

const JOB: &str = "[measure.job.oracle]\ncommand = 'true'\n";

/// A task of the job above, with more keys.
fn task(name: &str, keys: &str) -> String {
    format!("[[measure.task]]\nname = '{name}'\njob = 'oracle'\n{keys}\n")
}

/// The smallest graph, after `top`.
fn with_graph(top: &str) -> String {
    format!("{top}\n{JOB}{}", task("only", ""))
}

struct Folder {
    path: PathBuf,
    _guard: TempDir,
}

impl Folder {
    fn with(files: &[&str]) -> Self {
        let guard = tempfile::tempdir().unwrap();
        let folder = Self { path: guard.path().canonicalize().unwrap(), _guard: guard };
        for file in files {
            folder.write(file, "");
        }
        folder
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn load(&self, content: impl AsRef<[u8]>) -> Result<Manifest, Diagnostics> {
        Manifest::load(&self.write("crucible.toml", content))
    }

    /// The message, with this folder's name left out.
    fn refusal(&self, content: impl AsRef<[u8]>) -> String {
        self.load(content).unwrap_err().to_string().replace(&format!("{}/", self.path.display()), "")
    }
}

fn graph(manifest: &Manifest) -> &Graph {
    match &manifest.oracles {
        Oracles::Graph(graph) => graph,
        other => panic!("not a graph: {other:?}"),
    }
}
