//! SARIF 2.1.0, for code scanning. Each finding is a result.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Report;
use super::json::{With, line, text};
use crate::explain::Finding;

const PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn render(report: &Report) -> Vec<u8> {
    let rules: BTreeSet<&str> = report.findings.iter().map(|finding| &*finding.first().rule).collect();
    let rule = |id: &str| json!({ "id": id, "shortDescription": { "text": plain(&format!("No test notices a mutant of the rule {id}")) } });
    let head = json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
    });
    let run = json!({
        "tool": { "driver": { "name": "mutate", "version": env!("CARGO_PKG_VERSION"), "rules": rules.into_iter().map(rule).collect::<Vec<_>>() } },
        "columnKind": "utf16CodeUnits",
    });
    let results = Vec::from_iter(report.findings.iter().map(|finding| text(result(report, finding))));
    line(With(head, "runs", [With(run, "results", results)]))
}

fn result(report: &Report, finding: &Finding) -> Value {
    let mutant = finding.first();
    let [(start_line, start_column), (end_line, end_column)] = report.finding_extent(finding);
    let mut result = json!({
        "ruleId": mutant.rule,
        "level": "warning",
        "message": { "text": plain(&report.message(finding)) },
        "partialFingerprints": { "mutateId/v1": mutant.id },
        "properties": { "mutants": Vec::from_iter(finding.mutants().map(|judged| &judged.mutant.id)) },
        "locations": [{ "physicalLocation": {
            "artifactLocation": { "uri": utf8_percent_encode(&report.path_in_repository(&mutant.file), PATH).to_string() },
            "region": { "startLine": start_line, "startColumn": start_column, "endLine": end_line, "endColumn": end_column },
        } }],
    });
    if finding.is_accepted {
        result["suppressions"] = json!([{ "kind": "external" }]);
    }
    result
}

/// In a message, braces hold placeholders and square brackets hold links.
fn plain(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}").replace("](", "] (")
}
