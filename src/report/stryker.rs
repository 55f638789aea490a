//! The mutation-testing-report-schema, which Stryker and Infection also write.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Value, json};

use super::Report;
use super::json::{With, line, text};
use crate::language::Languages;
use crate::mutant::{Judged, Status};

pub fn render(report: &Report) -> Vec<u8> {
    let languages = Languages::built_in();
    let mut files = BTreeMap::new();
    for (path, mutants) in report.by_file() {
        let extension = Path::new(path).extension().unwrap_or_default().to_string_lossy();
        let language = languages.of(Path::new(path)).map_or(&*extension, |language| language.name());
        let source = report.source(path).map(|source| source.text(source.whole())).unwrap_or_default();
        let mutants = Vec::from_iter(mutants.into_iter().map(|judged| text(mutant(report, judged))));
        files.insert(path, With(json!({ "language": language, "source": source }), "mutants", mutants));
    }
    let verdicts = report.results.mutants.iter().map(|judged| &judged.verdict);
    let tests: BTreeSet<&str> =
        verdicts.flat_map(|verdict| verdict.reached_by.iter().chain(&verdict.killed_by)).map(|name| &**name).collect();
    let tests: Vec<Value> = tests.into_iter().map(|name| json!({ "id": name, "name": name })).collect();
    let mut whole = json!({
        "schemaVersion": "2",
        "thresholds": { "high": 80, "low": 60 },
        "framework": { "name": "mutate", "version": env!("CARGO_PKG_VERSION") },
    });
    if !tests.is_empty() {
        whole["testFiles"] = json!({ "": { "tests": tests } });
    }
    line(With(whole, "files", files))
}

fn mutant(report: &Report, judged: &Judged) -> Value {
    let Judged { mutant, verdict } = judged;
    let status = match verdict.status {
        Status::Killed => "Killed",
        Status::Timeout => "Timeout",
        Status::Survived => "Survived",
        Status::Uncovered => "NoCoverage",
        Status::Unviable => "CompileError",
        Status::Equivalent | Status::Ignored => "Ignored",
        Status::Pending => "Pending",
    };
    let [start, end] = report.extent(mutant).map(|(line, column)| json!({ "line": line, "column": column }));
    let mut entry = json!({
        "id": mutant.id, "mutatorName": mutant.rule, "replacement": mutant.replacement, "description": super::advice(judged),
        "location": { "start": start, "end": end }, "status": status, "coveredBy": verdict.reached_by, "killedBy": verdict.killed_by,
    });
    if let Some(reason) = &verdict.reason {
        entry["statusReason"] = reason.as_str().into();
    }
    entry
}
