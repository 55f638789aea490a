//! The journal lets an interrupted run go on. Final verdicts are appended to it as they arrive, one JSON record to a
//! line.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::mutant::{Judged, Mutant, Verdict};
use crate::source::{Doing, SystemError, write_atomically};

const FILE_NAME: &str = "journal.jsonl";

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
        let path = folder.join(FILE_NAME);
        let (earlier, lines) = read(&path, |_| true);
        // Drops torn and outdated records.
        if lines != earlier.len() {
            write(&path, &earlier)?;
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
        let path = folder.join(FILE_NAME);
        let finished: HashSet<&str> = mutants.iter().map(|judged| &*judged.mutant.id).collect();
        write(&path, &read(&path, |id| !finished.contains(id)).0)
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

/// The last record of each mutant, and the number of lines. A record that `may_resume` refuses becomes history.
fn read(path: &Path, may_resume: impl Fn(&str) -> bool) -> (HashMap<Arc<str>, Record>, usize) {
    let (mut records, mut lines, mut line) = (HashMap::new(), 0, Vec::new());
    let Ok(mut file) = File::open(path).map(BufReader::new) else { return (records, lines) };
    while file.read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        if let Some(mut record) = serde_json::from_slice::<Record>(&line).ok().filter(|_| line.ends_with(b"\n")) {
            // History only orders work, for which the status and the killers will do.
            if !may_resume(&record.id) {
                let Verdict { status, killed_by, .. } = record.verdict;
                record.key = None;
                record.verdict = Verdict { killed_by, ..Verdict::new(status) };
            }
            records.insert(record.id.clone(), record);
        }
        lines += 1;
        line.clear();
    }
    (records, lines)
}

fn write(path: &Path, records: &HashMap<Arc<str>, Record>) -> Result<(), SystemError> {
    write_atomically(path, &records.values().flat_map(Record::line).collect::<Vec<u8>>())
}

fn key(mutant: &Mutant, fingerprint: &str) -> String {
    let Mutant { file, start_byte, end_byte, replacement, .. } = mutant;
    blake3::hash(format!("{fingerprint}\0{file}\0{start_byte}\0{end_byte}\0{replacement}").as_bytes()).to_hex()[..32]
        .to_owned()
}
