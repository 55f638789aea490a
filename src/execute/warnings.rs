//! Warnings that a build takes for errors. A mutant that only trips one is still a program, which the tests must
//! judge, so each such warning is made a mere warning again when it first fails a build.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{Target, Worker, write_script};
use crate::process::Job;
use crate::source::SystemError;

/// The names of the warnings, for a compiler wrapper to read.
const VARIABLE: &str = "MUTATE_WARNINGS";

impl Worker<'_> {
    /// Whether the output of a failed build names new such warnings, so that it is worth another try.
    pub(super) fn demote_warnings(&mut self, output: &str) -> Result<bool, SystemError> {
        let plan = self.plan;
        let mut names = BTreeSet::new();
        for spec in plan.languages.iter().filter_map(|language| language.spec.warnings.as_ref()) {
            for found in spec.as_error.captures_iter(output.as_bytes()) {
                for list in found.iter().skip(1).flatten() {
                    let list = String::from_utf8_lossy(list.as_bytes());
                    names.extend(list.split([',', ' ']).filter(|name| !name.is_empty()).map(str::to_owned));
                }
            }
            names.retain(|name| !spec.never.contains(name));
        }
        if self.edits.is_empty() || names.is_subset(&self.demoted_warnings) {
            return Ok(false);
        }
        self.demoted_warnings.extend(names);
        self.write_lenient_wrapper()?;
        self.write_edits()?;
        Ok(true)
    }

    pub(super) fn write_lenient_wrapper(&self) -> Result<(), SystemError> {
        self.wrappers().try_for_each(|(_, script)| write_script(&self.lenient_wrapper(), script))
    }

    /// The variable and the script of each language that demotes warnings through a compiler wrapper.
    fn wrappers(&self) -> impl Iterator<Item = &(String, String)> {
        self.plan.languages.iter().filter_map(|language| language.spec.warnings.as_ref()?.wrapper.as_ref())
    }

    fn lenient_wrapper(&self) -> PathBuf {
        self.plan.blueprint.support().join("lenient")
    }

    /// An edited file, beginning with the lines that demote the warnings. `None` if it needs none.
    pub(super) fn with_demotions(&self, target: &Target, content: &[u8]) -> Option<Vec<u8>> {
        let spec = target.subject.language.spec.warnings.as_ref()?;
        let line = spec
            .line
            .as_ref()
            .filter(|_| !self.demoted_warnings.is_empty() && content != &target.subject.source.bytes[..])?;
        let lines: String = self.demoted_warnings.iter().map(|name| line.replace("@{name}", name)).collect();
        let content = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content);
        Some([lines.as_bytes(), spec.after_lines.as_bytes(), content].concat())
    }

    /// Has the job compile through a wrapper that demotes the warnings, unless it has a wrapper already.
    pub(super) fn pass_demotions(&self, job: &mut Job) {
        job.set(VARIABLE, self.demoted_warnings.iter().cloned().collect::<Vec<_>>().join(" "));
        for (variable, _) in self.wrappers() {
            if job.variable(variable).is_none() {
                job.set(variable, self.lenient_wrapper());
            }
        }
    }
}
