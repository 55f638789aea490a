//! The words that all formats use for a finding.

use super::Report;
use crate::explain::{Finding, Step};
use crate::mutant::{Cause, Judged, Mutant};
use crate::source::{abridge, counted};

/// The changes of this many mutants are spelled out for one line.
const CHANGES: usize = 3;
/// This many tests are named for one finding.
const TESTS: usize = 2;

/// How many mutants there are, and why they went undetected.
pub fn title(finding: &Finding) -> String {
    let count = finding.mutants().count();
    let them = if count == 1 { "it" } else { "them" };
    let cause = match finding.cause {
        Some(Cause::NotRun) if finding.mutants().all(|judged| judged.cause() == finding.cause) => {
            format!(", no test runs {them}")
        }
        Some(Cause::NotRun) => ", no test takes this branch".into(),
        Some(Cause::NoDifference) => format!(", no input tells {them} apart"),
        Some(Cause::Unchecked) => format!(", no assertion notices {them}"),
        None => String::new(),
    };
    counted(count, "mutant") + &cause
}

/// The two sides of an edit, each on one short line.
pub fn edit(mutant: &Mutant) -> [String; 2] {
    [&mutant.original, &mutant.replacement].map(|code| abridge(code.as_bytes(), 50))
}

/// The first few edits of a step, with the rules and ids that `show` and suppressions take.
pub fn changes(step: &Step) -> Vec<String> {
    let change = |Judged { mutant, .. }: &Judged| {
        let change = match edit(mutant) {
            [original, replacement] if replacement.is_empty() => format!("delete {original}"),
            [original, replacement] if original.is_empty() => format!("insert {replacement}"),
            [original, replacement] => format!("{original} → {replacement}"),
        };
        let line = if mutant.line == step.line { String::new() } else { format!("line {}: ", mutant.line) };
        format!("{line}{change}  [{} {}]", mutant.rule, mutant.id)
    };
    // Any test that runs such code is a start, so one edit is example enough.
    let is_unreached = step.mutants.iter().all(|judged| judged.cause() == Some(Cause::NotRun));
    let shown = step.mutants.len().min(if is_unreached { 1 } else { CHANGES });
    let mut changes = Vec::from_iter(step.mutants[..shown].iter().map(|judged| change(judged)));
    if shown < step.mutants.len() {
        changes[shown - 1] += &format!(" and {} more", step.mutants.len() - shown);
    }
    changes
}

impl Report<'_> {
    /// The line that a step is about, if the source is at hand.
    pub fn code(&self, step: &Step) -> Option<String> {
        let source = self.source(&step.mutants[0].mutant.file)?;
        Some(abridge(source.slice(source.line_span(step.line.max(1))), 110))
    }

    /// The tests to start from, with their places.
    pub fn tests_line(&self, finding: &Finding) -> Option<String> {
        let named = finding.tests.iter().take(TESTS).map(|test| {
            // A namespace is plain from the test's place.
            let method = test.find("::").unwrap_or(0);
            let name = abridge(&test.as_bytes()[test[..method].rfind('\\').map_or(0, |slash| slash + 1)..], 100);
            self.results.run.test_places.get(test).map_or(name.clone(), |place| format!("{name} ({place})"))
        });
        let label = if finding.cause == Some(Cause::Unchecked) { "Assert in" } else { "Closest" };
        (!finding.tests.is_empty()).then(|| format!("{label}: {}", Vec::from_iter(named).join("; ")))
    }

    /// All that an annotation says of a finding, as lines of plain text.
    pub fn message(&self, finding: &Finding) -> String {
        let mut lines = Vec::new();
        for step in &finding.steps {
            lines.push(if finding.steps.len() > 1 {
                format!("Line {}: {}", step.line, step.advice)
            } else {
                step.advice.clone()
            });
            lines.extend(changes(step).into_iter().map(|change| format!("  {change}")));
        }
        lines.extend(self.tests_line(finding));
        lines.join("\n")
    }

    /// The line and column of a finding's start and of what follows its end: its first edit, or else its line.
    pub fn finding_extent(&self, finding: &Finding) -> [(usize, usize); 2] {
        let (first, line) = (finding.first(), finding.line().max(1));
        match self.source(&first.file).filter(|_| first.line != line) {
            Some(source) => [(line, 1), (line, source.text(source.line_span(line)).encode_utf16().count() + 1)],
            None => self.extent(first),
        }
    }
}
