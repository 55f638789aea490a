//! Markdown for a pull request or a job summary.

use std::fmt::Write;

use super::finding::{changes, title};
use super::{Report, gate, tally, text};
use crate::mutant::show_score;
use crate::source::{printable, printable_line};

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_BYTES: usize = 50_000;
const MAX_ROWS: usize = 100;

pub fn render(report: &Report) -> String {
    let mut page = format!("## Mutation testing\n\n**{}**\n", escaped(&text::headline(report)));
    for miss in gate::misses(report.results) {
        let _ = write!(page, "\n> **Gate missed:** {}\n", escaped(&miss));
    }
    list(&mut page, "Functions whose whole body can be replaced unnoticed", &report.unchecked_names());
    list(&mut page, "Tests that run mutated code and kill nothing", &report.idle_tests());

    let columns = text::columns(&report.results.tally());
    let titles: String = columns.iter().map(|status| format!(" {} |", status.name())).collect();
    let _ = write!(page, "\n| file |{titles} score |\n|---|{}\n", "--:|".repeat(columns.len() + 1));
    let mut files: Vec<_> = report.by_file().into_iter().map(|(file, mutants)| (file, tally(&mutants))).collect();
    files.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.undetected()));
    for (file, tally) in files.iter().take(MAX_ROWS) {
        let counts: String = columns.iter().map(|&status| format!(" {} |", tally.count(status))).collect();
        let _ = writeln!(page, "| {} |{counts} {} |", escaped(file), show_score(tally.score()));
    }

    let mut findings = report.new_findings().iter().peekable();
    if findings.peek().is_some() {
        page.push_str("\n### Findings\n");
    }
    while let Some(finding) = findings.next_if(|_| page.len() < MAX_BYTES) {
        let first = finding.first();
        let place = escaped(&format!("{}:{}", first.file, finding.line()));
        let function = first.function.as_ref().map_or(String::new(), |name| format!(" in {}", escaped(name)));
        let _ = writeln!(page, "\n**{place}**{function}: {}", title(finding));
        for step in &finding.steps {
            let code = report.code(step).map(|code| format!("{}: {code}", step.line)).into_iter();
            let lines = Vec::from_iter(code.chain(changes(step).into_iter().map(|change| format!("  {change}"))));
            let code = printable(&lines.join("\n"));
            let fence = crate::source::fence_for(&code);
            let _ = write!(page, "\n{fence}text\n{code}\n{fence}\n\n{}\n", escaped(&step.advice));
        }
        if let Some(tests) = report.tests_line(finding) {
            let _ = writeln!(page, "\n{}", escaped(&tests));
        }
    }
    let left = findings.count();
    if left > 0 {
        page.push_str(&format!("\nAnd {left} more: `mutate report html` shows them all.\n"));
    }
    page
}

fn list(page: &mut String, title: &str, entries: &[String]) {
    if !entries.is_empty() {
        page.push_str(&format!("\n### {title}\n\n"));
    }
    for entry in entries.iter().take(MAX_ROWS / 5) {
        let _ = writeln!(page, "- {}", escaped(entry));
    }
}

/// Text that is neither markup, a link, a mention nor mathematics.
fn escaped(text: &str) -> String {
    let escape = |character: char| match character {
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '&' => "&amp;".to_owned(),
        '@' => "@&#8203;".to_owned(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' => format!("\\{character}"),
        _ => character.to_string(),
    };
    printable_line(text).chars().map(escape).collect()
}
