//! Final verdicts, appended as they arrive, one JSON record to a line.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::mutant::{Judged, Mutant, Verdict};
use crate::source::{Doing, SystemError, write_atomically};

#[derive(Serialize, Deserialize)]
struct Record {
    id: Arc<str>,
    /// The edit and all that its verdict depends on. Without one, the record is only history.
    key: Option<String>,
    #[serde(flatten)]
    verdict: Verdict,
}

impl Record {
    fn line(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).expect("a record is plain data");
        line.push(b'\n');
        line
    }
}

pub struct Journal {
    path: PathBuf,
    file: File,
    opened_length: u64,
    /// The last record of each mutant when the journal was opened.
    earlier: HashMap<Arc<str>, Record>,
}

impl Journal {
    pub fn open(folder: &Path) -> Result<Self, SystemError> {
        let path = folder.join("journal.jsonl");
        let bytes = fs::read(&path).unwrap_or_default();
        let lines = || bytes.split_inclusive(|&byte| byte == b'\n');
        let records =
            lines().filter(|line| line.ends_with(b"\n")).filter_map(|line| serde_json::from_slice::<Record>(line).ok());
        let earlier: HashMap<_, _> = records.map(|record| (record.id.clone(), record)).collect();
        // Drops torn and outdated records.
        if lines().count() != earlier.len() {
            write_atomically(&path, &earlier.values().flat_map(Record::line).collect::<Vec<u8>>())?;
        }
        fs::create_dir_all(folder).doing("create", folder)?;
        let file = File::options().create(true).append(true).open(&path).doing("open", &path)?;
        let opened_length = file.metadata().doing("open", &path)?.len();
        Ok(Self { path, file, opened_length, earlier })
    }

    /// The verdict from an unfinished run, if nothing is seen to have changed since.
    pub fn reusable(&self, mutant: &Mutant, fingerprint: &str) -> Option<Verdict> {
        let record = self.earlier.get(&mutant.id).filter(|record| record.key == Some(key(mutant, fingerprint)))?;
        Some(Verdict { cached: true, ..record.verdict.clone() })
    }

    /// The last verdict, however stale.
    pub fn history(&self, mutant: &Mutant) -> Option<&Verdict> {
        self.earlier.get(&mutant.id).map(|record| &record.verdict)
    }

    /// Ends a finished run. Its verdicts become history, which orders later work and is never reused.
    pub fn close(folder: &Path, mutants: &[Judged]) -> Result<(), SystemError> {
        let Self { path, mut earlier, .. } = Self::open(folder)?;
        for judged in mutants {
            if let Some(record) = earlier.get_mut(&judged.mutant.id) {
                record.key = None;
            }
        }
        write_atomically(&path, &earlier.values().flat_map(Record::line).collect::<Vec<u8>>())
    }

    /// Takes back all that was appended, which works on a full disk too.
    pub fn retract(&mut self) -> Result<(), SystemError> {
        self.file.set_len(self.opened_length).doing("write", &self.path)
    }

    pub fn append(&mut self, mutant: &Mutant, verdict: &Verdict, fingerprint: Option<&str>) -> Result<(), SystemError> {
        let record = Record {
            id: mutant.id.clone(),
            key: fingerprint.map(|print| key(mutant, print)),
            verdict: verdict.clone(),
        };
        self.file.write_all(&record.line()).doing("write", &self.path)
    }
}

fn key(mutant: &Mutant, fingerprint: &str) -> String {
    let Mutant { file, start_byte, end_byte, replacement, .. } = mutant;
    blake3::hash(format!("{fingerprint}\0{file}\0{start_byte}\0{end_byte}\0{replacement}").as_bytes()).to_hex()[..32]
        .to_owned()
}
