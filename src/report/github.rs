//! Workflow commands that annotate a pull request on GitHub.

use super::Report;
use crate::mutant::Judged;
use crate::source::printable;

pub fn render(report: &Report) -> String {
    report.new_survivors().map(|judged| annotation(report, judged)).collect()
}

fn annotation(report: &Report, judged: &Judged) -> String {
    let mutant = &judged.mutant;
    let [(line, column), (end_line, end_column)] = report.extent(mutant);
    // GitHub takes columns only within one line.
    let columns = if line == end_line { format!(",col={column},endColumn={end_column}") } else { String::new() };
    let (file, title) =
        (report.path_in_repository(&mutant.file), format!("Mutant {} ({})", judged.status().name(), mutant.rule));
    format!(
        "::warning file={},line={line},endLine={end_line}{columns},title={}::{}\n",
        property(&file),
        property(&title),
        data(&report.message(judged))
    )
}

fn data(text: &str) -> String {
    printable(text).replace('%', "%25").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
