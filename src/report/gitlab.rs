//! GitLab's code quality report, for a merge request.

use serde_json::{Value, json};

use super::Report;
use crate::mutant::Judged;

pub fn render(report: &Report) -> Value {
    let finding = |judged: &Judged| {
        json!({
            "description": report.message(judged),
            "check_name": format!("mutate/{}", judged.mutant.rule),
            "fingerprint": judged.mutant.id,
            "severity": "minor",
            "location": { "path": report.path_in_repository(&judged.mutant.file), "lines": { "begin": judged.mutant.line } },
        })
    };
    report.new_survivors().map(finding).collect()
}
