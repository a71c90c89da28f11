//! What `init` did, and what the user does next.

use std::fmt;
use std::path::PathBuf;

use crucible_types::printable;

use crate::plan::Kind;

#[derive(Debug)]
pub struct Report {
    pub kind: Kind,
    /// Relative to the project's folder.
    pub written: Vec<PathBuf>,
    /// Files that were there already.
    pub left_alone: Vec<PathBuf>,
    /// What to see to, a sentence or two each.
    pub advice: Vec<String>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Found {}.", self.kind)?;
        for (verb, files) in [("wrote", &self.written), ("left alone", &self.left_alone)] {
            files.iter().try_for_each(|file| writeln!(f, "  {verb:<10}  {}", file.display()))?;
        }
        if !self.advice.is_empty() {
            writeln!(f)?;
        }
        self.advice.iter().try_for_each(|line| writeln!(f, "- {}", printable(line)))?;
        writeln!(f, "\nNext:")?;
        writeln!(f, "  crucible check               shows the graph")?;
        writeln!(f, "  crucible measure             judges this folder as it is")?;
        writeln!(f, "  crucible audit               tries to fool the judge")?;
        write!(f, "  crucible run --iterations 5  lets an agent improve it")
    }
}
