//! Workflow commands that annotate a pull request on GitHub.

use super::Report;
use super::finding::title;
use crate::explain::Finding;
use crate::source::printable;

pub fn render(report: &Report) -> String {
    report.new_findings().iter().map(|finding| annotation(report, finding)).collect()
}

fn annotation(report: &Report, finding: &Finding) -> String {
    let [(line, column), (end_line, end_column)] = report.finding_extent(finding);
    // GitHub takes columns only within one line.
    let columns = if line == end_line { format!(",col={column},endColumn={end_column}") } else { String::new() };
    let (file, title) = (report.path_in_repository(&finding.first().file), title(finding));
    format!(
        "::warning file={},line={line},endLine={end_line}{columns},title={}::{}\n",
        property(&file),
        property(&title),
        data(&report.message(finding))
    )
}

fn data(text: &str) -> String {
    printable(text).replace('%', "%25").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
