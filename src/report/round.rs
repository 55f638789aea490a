//! The text for a round of `--watch` after the first: what has changed, and what is still to do.

use std::collections::HashSet;
use std::fmt::Write;

use super::finding::title;
use super::text::{self, BOLD, GREEN, LISTED, RED, section};
use super::{Report, gate};
use crate::explain::Finding;
use crate::mutant::Judged;
use crate::source::{counted, printable_line};
use crate::store::{FindingPlace, Round};

fn place(file: &str, line: usize, function: Option<&str>) -> String {
    format!("{file}:{line}{}", function.map(|name| format!("  {name}")).unwrap_or_default())
}

pub fn text(report: &Report, round: &Round) -> String {
    let mut output = String::new();
    let gone = |finding: &FindingPlace| {
        let place = place(&finding.file, finding.line, finding.function.as_deref());
        format!("{place}   {}", counted(finding.mutants.len(), "mutant"))
    };
    section(&mut output, &format!("{GREEN}Gone{GREEN:#}"), round.gone.iter().map(gone).collect(), LISTED);

    let new_mutants: HashSet<&str> = round.newly_undetected.iter().map(|id| &**id).collect();
    let has_grown = |finding: &&Finding| finding.mutants().any(|judged| new_mutants.contains(&*judged.mutant.id));
    let (new, old): (Vec<&Finding>, Vec<&Finding>) = report.new_findings().iter().partition(has_grown);
    let (earlier, again): (Vec<&Finding>, Vec<&Finding>) =
        old.into_iter().partition(|finding| finding.mutants().all(|judged| judged.verdict.cached));
    let limit = if report.lists_all { usize::MAX } else { LISTED };
    for (heading, findings) in [(format!("{RED}New, or with more mutants{RED:#}"), new), ("Still open".into(), again)] {
        if !findings.is_empty() {
            let _ = writeln!(output, "\n{BOLD}{heading}{BOLD:#}");
            output += &Vec::from_iter(findings.iter().take(limit).map(|one| text::finding(report, one))).join("\n");
        }
        if findings.len() > limit {
            let _ = writeln!(output, "\nAnd {} more.", findings.len() - limit);
        }
    }
    let one_line = |finding: &&Finding| {
        let first = finding.first();
        format!("{}   {}", place(&first.file, finding.line(), first.function.as_deref()), title(finding))
    };
    section(&mut output, "Still open, by earlier verdicts", earlier.iter().map(one_line).collect(), limit);

    let judged = || report.results.mutants.iter().filter(|judged| judged.verdict.judged_by.is_some());
    let kept = judged().filter(|judged: &&Judged| judged.verdict.cached).count();
    let _ = writeln!(
        output,
        "\n{BOLD}{}{BOLD:#}\nRound {}: {} newly detected, and {} newly undetected. Judged {}, and kept {}.",
        text::headline(report),
        round.number,
        counted(round.newly_detected.len(), "mutant"),
        round.newly_undetected.len(),
        counted(judged().count() - kept, "mutant"),
        counted(kept, "earlier verdict"),
    );
    for miss in gate::misses(report.results) {
        let _ = writeln!(output, "{RED}Gate missed:{RED:#} {}", printable_line(&miss));
    }
    output
}
