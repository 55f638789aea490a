//! GitLab's code quality report, for a merge request.

use serde_json::json;

use super::Report;
use super::json::{line, text};
use crate::mutant::Judged;

pub fn render(report: &Report) -> Vec<u8> {
    let finding = |judged: &Judged| {
        json!({
            "description": report.message(judged),
            "check_name": format!("mutate/{}", judged.mutant.rule),
            "fingerprint": judged.mutant.id,
            "severity": "minor",
            "location": { "path": report.path_in_repository(&judged.mutant.file), "lines": { "begin": judged.mutant.line } },
        })
    };
    line(Vec::from_iter(report.new_survivors().map(finding).map(text)))
}
