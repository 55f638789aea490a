//! GitLab's code quality report, for a merge request.

use serde_json::json;

use super::Report;
use super::json::{line, text};
use crate::explain::Finding;

pub fn render(report: &Report) -> Vec<u8> {
    let entry = |finding: &Finding| {
        let first = finding.first();
        json!({
            "description": report.message(finding),
            "check_name": format!("mutate/{}", first.rule),
            "fingerprint": first.id,
            "severity": "minor",
            "location": { "path": report.path_in_repository(&first.file), "lines": { "begin": finding.line() } },
        })
    };
    line(Vec::from_iter(report.new_findings().iter().map(entry).map(text)))
}
