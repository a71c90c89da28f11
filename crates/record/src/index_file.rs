//! The index on disk, so that a command reads only the end of the log that is new to it.
//!
//! The file is little-endian words: a header, the postings, the tasks' tallies, then the runs' times. Postings never
//! change, so saving writes only the new ones.
//! It is never synced: a checksum and a fingerprint of the log tell when it must be rebuilt.

use std::fs::{File, OpenOptions};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use crucible_types::{Digest, Id, StateDir, TaskTime};

use crate::index::{Index, Posting, Tally};

const FORMAT: u64 = u64::from_le_bytes(*b"cruidx02");
const HEADER_BYTES: u64 = 7 * 8;
const POSTING_BYTES: u64 = 3 * 8;

pub(crate) struct IndexFile {
    path: PathBuf,
    /// How many postings are on disk, their checksum, and how much of the log they cover.
    saved: usize,
    checksum: u64,
    covered: u64,
}

fn mix(checksum: u64, words: &[u64]) -> u64 {
    words.iter().fold(checksum, |sum, word| (sum.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

fn read_words<const N: usize>(reader: &mut impl Read) -> Option<[u64; N]> {
    let mut bytes = [[0; 8]; N];
    reader.read_exact(bytes.as_flattened_mut()).ok()?;
    Some(bytes.map(u64::from_le_bytes))
}

fn to_bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// Changes if the log was replaced, cut or edited in length anywhere before `covered`.
fn fingerprint(log: &File, covered: u64) -> io::Result<u64> {
    let mut tail = vec![0; covered.min(512) as usize];
    let start = covered - tail.len() as u64;
    log.read_exact_at(&mut tail, start)?;
    Ok(Id::from(Digest::of(tail)).0)
}

impl IndexFile {
    pub(crate) fn of(state: &StateDir) -> Self {
        Self { path: state.root().join("session.index"), saved: 0, checksum: 0, covered: 0 }
    }

    /// `None` if the file is missing, damaged or not of this log.
    pub(crate) fn load(&mut self, log: &File) -> Option<Index> {
        let file = File::open(&self.path).ok()?;
        let room = file.metadata().ok()?.len() / POSTING_BYTES;
        let mut reader = BufReader::with_capacity(64 << 10, file);
        let [header @ .., expected] = read_words::<7>(&mut reader)?;
        let [format, covered, print, postings, tallies, times] = header;
        if format != FORMAT || postings > room || fingerprint(log, covered).ok()? != print {
            return None;
        }
        let mut index = Index { covered, ..Index::default() };
        index.postings.reserve_exact(postings as usize + 1024);
        let mut checksum = 0;
        for number in 1..=postings {
            let words @ [key, offset, rest] = read_words(&mut reader)?;
            checksum = mix(checksum, &words);
            index.postings.push(Posting { key, offset, len: rest as u32, previous: (rest >> 32) as u32 });
            index.newest.insert(key, number as u32);
        }
        let mut whole = checksum;
        for _ in 0..tallies {
            let words @ [task, runs, failures, secs] = read_words(&mut reader)?;
            whole = mix(whole, &words);
            let [runs, failures, secs] = [runs, failures, secs].map(f64::from_bits);
            index.tallies.insert(task, Tally { runs, failures, secs });
        }
        for _ in 0..times {
            let words @ [run, spent, cached, avoided] = read_words(&mut reader)?;
            whole = mix(whole, &words);
            let [spent, cached, avoided] = [spent, cached, avoided].map(f64::from_bits);
            index.times.insert(run, TaskTime { spent, cached, avoided });
        }
        (mix(whole, &header) == expected).then(|| {
            (self.saved, self.checksum, self.covered) = (postings as usize, checksum, covered);
            index
        })
    }

    pub(crate) fn save(&mut self, index: &Index, log: &File) -> io::Result<()> {
        if index.covered == self.covered {
            return Ok(());
        }
        let file = OpenOptions::new().write(true).create(true).truncate(false).open(&self.path)?;
        let end_of = |postings: usize| HEADER_BYTES + postings as u64 * POSTING_BYTES;
        if file.metadata()?.len() < end_of(self.saved) {
            (self.saved, self.checksum) = (0, 0);
        }
        for batch in index.postings[self.saved..].chunks(4096) {
            let words = |at: &Posting| [at.key, at.offset, u64::from(at.len) | u64::from(at.previous) << 32];
            let words: Vec<u64> = batch.iter().flat_map(words).collect();
            file.write_all_at(&to_bytes(&words), end_of(self.saved))?;
            (self.saved, self.checksum) = (self.saved + batch.len(), mix(self.checksum, &words));
        }
        let words = |(task, tally): (&u64, &Tally)| {
            [*task, tally.runs.to_bits(), tally.failures.to_bits(), tally.secs.to_bits()]
        };
        let mut tallies: Vec<u64> = index.tallies.iter().flat_map(words).collect();
        for (run, time) in &index.times {
            tallies.extend([*run, time.spent.to_bits(), time.cached.to_bits(), time.avoided.to_bits()]);
        }
        file.write_all_at(&to_bytes(&tallies), end_of(self.saved))?;
        let counts = [self.saved as u64, index.tallies.len() as u64, index.times.len() as u64];
        let mut header = [[FORMAT, index.covered, fingerprint(log, index.covered)?], counts].concat();
        header.push(mix(mix(self.checksum, &tallies), &header));
        self.covered = index.covered;
        file.write_all_at(&to_bytes(&header), 0)
    }
}
