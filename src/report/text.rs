//! Text for a terminal or an agent. Colours are stripped further on where they are not wanted.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use super::finding::{changes, edit, title};
use super::{Report, gate, tally};
use crate::explain::Finding;
use crate::mutant::{Judged, Status, Tally, show_score};
use crate::source::{Diff, counted, printable, printable_line};
use crate::store::Results;

pub const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();

/// The summary shows this many entries of a list. The JSON and the page have them all.
pub const LISTED: usize = 8;
/// The text stays within 12 kB, with room for the first survivor, which a run has printed before.
const MAX_BYTES: usize = 11_400;

fn style_of(status: Status) -> Style {
    match status {
        _ if status.is_detected() => GREEN,
        Status::Survived => RED.bold(),
        Status::Uncovered => YELLOW,
        _ => DIM,
    }
}

pub fn diff(diff: &Diff) -> String {
    let mut text = String::new();
    for line in &diff.lines {
        let colour = if line.sign == '-' { RED } else { GREEN };
        let strong = colour.bold().underline();
        let _ = writeln!(
            text,
            "  {colour}{} {}{strong}{}{strong:#}{colour}{}{colour:#}",
            line.sign, line.before, line.changed, line.after
        );
    }
    text
}

/// The text for one mutant: where it is, what it changes, and which test is missing.
pub fn mutant(judged: &Judged, change: &Diff, is_accepted: bool) -> String {
    let Judged { mutant, verdict } = judged;
    let style = style_of(verdict.status);
    let function = mutant.function.as_ref().map_or(String::new(), |name| format!(" in {}", printable_line(name)));
    let mut text = format!(
        "{BOLD}{}{BOLD:#} {style}{}{style:#}{}{function} {DIM}[{} {}]{DIM:#}\n{}",
        mutant.location(),
        verdict.status.name(),
        if is_accepted { " (accepted)" } else { "" },
        printable_line(&mutant.rule),
        printable_line(&mutant.id),
        diff(change)
    );
    if verdict.status.is_undetected() {
        let _ = writeln!(text, "  {}", printable_line(&super::advice(judged)));
    }
    if let Some(reason) = &verdict.reason {
        let _ = writeln!(text, "  {DIM}({}){DIM:#}", printable_line(reason));
    }
    text
}

/// One line of `mutate list`.
pub fn listed(judged: &Judged) -> String {
    let Judged { mutant, verdict } = judged;
    let change = match edit(mutant).map(|code| printable_line(&code)).into() {
        (original, replacement) if original.is_empty() && replacement.is_empty() => String::new(),
        (original, replacement) if replacement.is_empty() => format!("delete {RED}{original}{RED:#}"),
        (original, replacement) if original.is_empty() => format!("insert {GREEN}{replacement}{GREEN:#}"),
        (original, replacement) => format!("{RED}{original}{RED:#} → {GREEN}{replacement}{GREEN:#}"),
    };
    let ignored = verdict
        .reason
        .as_ref()
        .map_or(String::new(), |reason| format!(" {DIM}(ignored: {}){DIM:#}", printable_line(reason)));
    format!("{DIM}{}{DIM:#} {} {}: {change}{ignored}\n", mutant.id, mutant.location(), mutant.rule)
}

/// All that is known of one mutant.
pub fn shown(report: &Report, judged: &Judged, log: Option<&str>) -> String {
    let verdict = &judged.verdict;
    let mut text = mutant(judged, &report.diff(&judged.mutant), report.is_accepted(&judged.mutant));
    let seen = verdict.explanation.seen.iter().map(|(code, values)| format!("{code} = {}", values.join(", ")));
    section(&mut text, "Values seen", seen.collect(), usize::MAX);
    if let Some(found) = report.finding_of(judged) {
        let _ = write!(text, "\n{BOLD}Finding{BOLD:#}\n{}", finding(report, found));
    }
    let unnamed = verdict.reached.unwrap_or(0).saturating_sub(verdict.reached_by.len());
    let reaching =
        verdict.reached_by.iter().map(ToString::to_string).chain((unnamed > 0).then(|| format!("and {unnamed} more")));
    section(&mut text, "Killed by", verdict.killed_by.iter().map(ToString::to_string).collect(), usize::MAX);
    section(&mut text, "Reached by", reaching.collect(), usize::MAX);
    if let Some(log) = log.filter(|log| !log.trim().is_empty()) {
        let _ = writeln!(text, "\n{BOLD}Log{BOLD:#}\n{}", printable(log.trim_end()));
    }
    text
}

pub fn section(text: &mut String, title: &str, entries: Vec<String>, limit: usize) {
    if !entries.is_empty() {
        let _ = writeln!(text, "\n{BOLD}{title}{BOLD:#}");
        for entry in entries.iter().take(limit) {
            let _ = writeln!(text, "  {}", printable_line(entry));
        }
    }
    if entries.len() > limit {
        let _ = writeln!(text, "  and {} more", entries.len() - limit);
    }
}

/// The text for one finding: where it is, its cause, which test to write, and the test to start from.
pub fn finding(report: &Report, finding: &Finding) -> String {
    let first = finding.first();
    let function = first.function.as_ref().map_or(String::new(), |name| format!("  {}", printable_line(name)));
    let style = style_of(finding.steps[0].mutants[0].status());
    let place = format!("{}:{}", printable_line(&first.file), finding.line());
    let mut text = format!("{BOLD}{place}{BOLD:#}{function}   {style}{}{style:#}\n", title(finding));
    for step in &finding.steps {
        let number = if finding.steps.len() > 1 { format!("{}: ", step.line) } else { String::new() };
        if let Some(code) = report.code(step) {
            let _ = writeln!(text, "  {number}{}", printable_line(&code));
        }
        for change in changes(step) {
            let _ = writeln!(text, "    {DIM}{}{DIM:#}", printable_line(&change));
        }
        let _ = writeln!(text, "  {GREEN}{}{GREEN:#}", printable_line(&step.advice));
    }
    if let Some(tests) = report.tests_line(finding) {
        let _ = writeln!(text, "  {}", printable_line(&tests));
    }
    text
}

/// The best findings, or else every undetected mutant, and then the summary.
pub fn whole(report: &Report) -> String {
    let summary = summary(report);
    if report.lists_all {
        let one = |judged: &Judged| mutant(judged, &report.diff(&judged.mutant), report.is_accepted(&judged.mutant));
        return report.undetected().map(one).chain([summary]).collect();
    }
    let size = |text: &str| anstream::adapter::strip_str(text).map(str::len).sum::<usize>();
    let (mut shown, mut bytes) = (Vec::new(), size(&summary));
    for found in report.new_findings() {
        let text = finding(report, found);
        bytes += size(&text) + 1;
        if bytes > MAX_BYTES {
            break;
        }
        shown.push(text);
    }
    let left = report.new_findings().len() - shown.len();
    if left > 0 {
        shown.push(format!(
            "And {}. `mutate report html` shows them all, and `mutate report text --all` lists every mutant.\n",
            counted(left, "more finding")
        ));
    }
    shown.join("\n") + &summary
}

fn summary(report: &Report) -> String {
    let results = report.results;
    if results.mutants.is_empty() {
        return "No mutants to test.\n".into();
    }
    let mut text = String::new();
    let limit = if report.lists_all { usize::MAX } else { LISTED };
    section(&mut text, "Functions whose whole body can be replaced unnoticed", report.unchecked_names(), limit);
    section(&mut text, "Tests that run mutated code and kill nothing", report.idle_tests(), limit);
    let rejected = results
        .mutants
        .iter()
        .filter(|judged| judged.status() == Status::Ignored && &*judged.mutant.rule == crate::discover::ready::RULE);
    section(
        &mut text,
        "Ready-made mutants that were ignored",
        rejected.filter_map(|judged| judged.verdict.reason.clone()).collect(),
        limit,
    );
    let _ = write!(text, "\n{}\n{BOLD}{}{BOLD:#}\n", table(report), headline(report));
    if !report.new_findings().is_empty() {
        let retest = if results.run.round.is_some() { "" } else { "After adding tests: mutate run --survivors. " };
        let _ = writeln!(
            text,
            "{DIM}{retest}For a mutant that no test can kill, comment `mutate: ignore RULE -- reason`.{DIM:#}"
        );
    }
    let accepted = report.undetected().filter(|judged| report.is_accepted(&judged.mutant)).count();
    if accepted > 0 && !report.lists_all {
        let verb = if accepted == 1 { "stands" } else { "stand" };
        let _ = writeln!(
            text,
            "{} {verb} in mutate.accepted; `--all` lists those too.",
            counted(accepted, "undetected mutant")
        );
    }
    for sentence in remarks(results) {
        let _ = writeln!(text, "{}", printable_line(&sentence));
    }
    for miss in gate::misses(results) {
        let _ = writeln!(text, "{RED}Gate missed:{RED:#} {}", printable_line(&miss));
    }
    text
}

/// What else a reader of the summary should know.
pub fn remarks(results: &Results) -> Vec<String> {
    let left = &results.run.plain_loop;
    let reasons: Vec<String> = left.iter().map(|(reason, count)| format!("{reason} ({count})")).collect();
    let slow =
        format!("{} went to the slower plain loop: {}.", counted(left.values().sum(), "mutant"), reasons.join("; "));
    let mut remarks = Vec::from_iter((!left.is_empty()).then_some(slow));
    let flaky: Vec<String> = results.run.flaky_tests.iter().map(|test| printable_line(test)).collect();
    if !flaky.is_empty() {
        remarks.push(format!(
            "Flaky: {} failed with no mutation, and then passed. Such a failure kills only if it keeps repeating.",
            flaky.join(", ")
        ));
    }
    let causes = [
        (crate::store::SkipCause::Unparsed, "that could not be parsed"),
        (crate::store::SkipCause::Macro, "in macros"),
    ];
    let skipped: Vec<String> = causes
        .into_iter()
        .map(|(cause, words)| (results.run.skipped_lines(cause), words))
        .filter(|(lines, _)| *lines > 0)
        .map(|(lines, words)| format!("{} {words}", counted(lines, "line")))
        .collect();
    if !skipped.is_empty() {
        remarks.push(format!("Not mutated: {}; `mutate list --skipped` shows where.", skipped.join(" and ")));
    }
    remarks.into_iter().chain(gate::outdated(results)).collect()
}

/// The score in a sentence.
pub fn headline(report: &Report) -> String {
    let (results, tally) = (report.results, report.results.tally());
    let mut text = format!(
        "Score {}: {} of {} detected",
        show_score(tally.score()),
        tally.detected(),
        counted(tally.detected() + tally.undetected(), "mutant")
    );
    if tally.score().is_none() {
        text = "No score: no mutant counts towards one".into();
    }
    if tally.count(Status::Uncovered) > 0 && tally.covered_score().is_some() {
        let _ = write!(text, " ({} of those that tests reach)", show_score(tally.covered_score()));
    }
    if let Some((sample, [low, high])) = results.run.sample.as_ref().zip(results.score_interval()) {
        let _ = write!(
            text,
            "; a sample of {} from {}, 95% confidence interval {low:.1}% to {high:.1}%",
            sample.size, sample.population
        );
    }
    if tally.count(Status::Pending) > 0 {
        let _ = write!(text, "; {} still pending", tally.count(Status::Pending));
    }
    if let Some(shard) = &results.run.shard {
        let _ = write!(text, "; shard {}/{}, whose gates `mutate merge` applies", shard.index, shard.count);
    }
    text
}

/// The statuses that a table needs a column for.
pub fn columns(total: &Tally) -> Vec<Status> {
    Status::ALL
        .into_iter()
        .filter(|&status| total.count(status) > 0 || matches!(status, Status::Killed | Status::Survived))
        .collect()
}

fn table(report: &Report) -> String {
    let total = report.results.tally();
    let mut rows: Vec<(String, Tally)> =
        report.by_file().iter().map(|(file, mutants)| (printable_line(file), tally(mutants))).collect();
    let mut left_out = 0;
    if !report.lists_all && rows.len() > LISTED * 2 {
        rows.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.undetected()));
        left_out = rows.split_off(LISTED).len();
    }
    if left_out > 0 {
        rows.push((format!("total, with {left_out} more files"), total));
    } else if rows.len() > 1 {
        rows.push(("total".into(), total));
    }
    let (columns, width) = (columns(&total), rows.iter().map(|(name, _)| name.chars().count()).fold(4, usize::max));
    let titles: String = columns.iter().map(|status| format!("  {}", status.name())).collect();
    let mut text = format!("{DIM}{:width$}{titles}   score{DIM:#}\n", "file");
    for (name, tally) in rows {
        let _ = write!(text, "{name:width$}");
        for &status in &columns {
            let style = if tally.count(status) == 0 { DIM } else { style_of(status) };
            let _ = write!(text, "  {style}{:>1$}{style:#}", tally.count(status), status.name().len());
        }
        let _ = writeln!(text, "  {:>6}", show_score(tally.score()));
    }
    text
}
