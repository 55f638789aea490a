//! `mutate.accepted`: the undetected mutants that a team has agreed to live with.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Results;
use crate::source::{Diagnostic, Document, SystemError, abridge, write_atomically};

pub const FILE_NAME: &str = "mutate.accepted";
const VERSION: u32 = 1;
const HEADING: &str = "# Undetected mutants that `mutate run --no-new-survivors` lets pass.\n\
                       # `mutate accept` rewrites this file and keeps each `reason`.\n";

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Accepted {
    version: u32,
    #[serde(default, rename = "mutant", skip_serializing_if = "Vec::is_empty")]
    pub entries: Vec<Entry>,
}

/// One accepted mutant. Only its id is matched, and the rest is for a reviewer. It has no line number, so that edits
/// elsewhere do not change the file.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub id: Arc<str>,
    pub file: Arc<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    function: Option<Arc<str>>,
    #[serde(default)]
    pub rule: Arc<str>,
    #[serde(default)]
    code: String,
    #[serde(default)]
    original: String,
    #[serde(default)]
    replacement: String,
    #[serde(default)]
    reason: String,
    /// Comment lines that someone wrote in or above the entry.
    #[serde(skip)]
    comments: String,
}

impl Accepted {
    pub fn read(project: &Path) -> Result<Self, Diagnostic> {
        #[derive(Deserialize)]
        struct Versioned {
            version: toml::Spanned<u32>,
        }
        let path = project.join(FILE_NAME);
        if !path.exists() {
            return Ok(Self::default());
        }
        let document = Document::read(&path)?;
        let version = document.parse_toml::<Versioned>()?.version;
        if *version.get_ref() != VERSION {
            return Err(Diagnostic::new(format!("this mutate reads format version {VERSION}"))
                .at(&document.place(version.span()))
                .help("upgrade mutate"));
        }
        let mut accepted: Self = document.parse_toml()?;
        accepted.attach_comments(&document.text);
        Ok(accepted)
    }

    /// A comment belongs to the next entry if only blank lines part them, else to the one it is in.
    fn attach_comments(&mut self, text: &str) {
        let (mut begun, mut waiting) = (0_usize, String::new());
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty()).chain(["end"]) {
            if line.starts_with('#') {
                if !HEADING.lines().any(|ours| ours == line) {
                    waiting.push_str(&format!("{line}\n"));
                }
                continue;
            }
            begun += usize::from(line.starts_with("[[mutant]]"));
            if let Some(entry) = self.entries.get_mut(begun.saturating_sub(1)) {
                entry.comments.push_str(&std::mem::take(&mut waiting));
            }
        }
    }

    /// Adds a run's undetected mutants, and drops what it detected or found gone.
    /// Returns how many were added and dropped.
    pub fn update(
        &mut self,
        results: &Results,
        reason: &str,
        code: impl Fn(&crate::mutant::Mutant) -> String,
    ) -> (usize, usize) {
        let mut entries: BTreeMap<Arc<str>, Entry> =
            self.entries.drain(..).map(|entry| (entry.id.clone(), entry)).collect();
        let before = entries.len();
        let detected =
            results.mutants.iter().filter(|judged| judged.status().is_detected()).map(|judged| &judged.mutant.id);
        for id in detected.chain(&results.run.gone) {
            entries.remove(id);
        }
        let kept = entries.len();
        for mutant in
            results.mutants.iter().filter(|judged| judged.status().is_undetected()).map(|judged| &judged.mutant)
        {
            entries.entry(mutant.id.clone()).or_insert_with(|| Entry {
                id: mutant.id.clone(),
                file: mutant.file.clone(),
                function: mutant.function.clone(),
                rule: mutant.rule.clone(),
                code: code(mutant),
                original: abridge(mutant.original.as_bytes(), 80),
                replacement: abridge(mutant.replacement.as_bytes(), 80),
                reason: reason.to_owned(),
                comments: String::new(),
            });
        }
        self.entries = entries.into_values().collect();
        self.entries.sort_by(|one, other| {
            (&one.file, &one.function, &one.code).cmp(&(&other.file, &other.function, &other.code))
        });
        (self.entries.len() - kept, before - kept)
    }

    pub fn write(&self, project: &Path) -> Result<(), SystemError> {
        let mut text = format!("{HEADING}version = {VERSION}\n");
        for entry in &self.entries {
            text +=
                &format!("\n{}[[mutant]]\n{}", entry.comments, toml::to_string(entry).expect("an entry is plain data"));
        }
        let path = project.join(FILE_NAME);
        write_atomically(&path.canonicalize().unwrap_or(path), text.as_bytes())
    }
}
