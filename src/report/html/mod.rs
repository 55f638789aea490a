//! One self-contained page. It holds the run as data, and draws only the file that is open.

mod highlight;

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::finding::{changes, title};
use super::json::{self, With};
use super::{Report, gate, text};
use crate::explain::{Finding, Step};
use crate::mutant::Judged;
use crate::source::Source;
use highlight::Highlighter;

pub fn render(report: &Report) -> Vec<u8> {
    let mut highlighter = Highlighter::new();
    let mut tests: HashMap<Arc<str>, usize> = HashMap::new();
    let files: Vec<json::Text> = report
        .by_file()
        .into_iter()
        .map(|(path, mutants)| file(report, path, &mutants, &mut highlighter, &mut tests))
        .collect();
    let mut tests: Vec<_> = tests.into_iter().collect();
    tests.sort_by_key(|(_, number)| *number);
    let finding = |finding: &Finding| {
        let step = |step: &Step| {
            let ids = Vec::from_iter(step.mutants.iter().map(|judged| &judged.mutant.id));
            json!({ "line": step.line, "code": report.code(step), "advice": step.advice, "changes": changes(step), "mutants": ids })
        };
        let steps = Vec::from_iter(finding.steps.iter().map(step));
        json::text(json!({ "title": title(finding), "tests": report.tests_line(finding), "steps": steps }))
    };
    let findings = Vec::from_iter(report.new_findings().iter().map(finding));
    let data = json!({
        "headline": text::headline(report),
        "misses": gate::misses(report.results),
        "unchecked": report.unchecked_functions().iter().map(|mutant| &mutant.id).collect::<Vec<_>>(),
        "idle": report.idle_tests(),
        "accepted": report.results.run.accepted,
        "tests": tests.iter().map(|(name, _)| name).collect::<Vec<_>>(),
    });
    let page = include_str!("page.html")
        .replace("/* style */", include_str!("page.css"))
        .replace("/* script */", include_str!("page.js"));
    let (before, after) = page.split_once("\"data\"/* here */").expect("the page has a place for its data");
    // With no `<` in it, the data cannot end its script element.
    let data = json::text((data, files, findings)).get().replace('<', "\\u003c");
    [before, &data, after].concat().into_bytes()
}

fn file(
    report: &Report,
    path: &str,
    mutants: &[&Judged],
    highlighter: &mut Highlighter,
    tests: &mut HashMap<Arc<str>, usize>,
) -> json::Text {
    let source = report.source(path);
    let offsets = source.map(Utf16Offsets::new);
    let at = |offset: usize| offsets.as_ref().map_or(0, |offsets| offsets.of(offset));
    let spans = source.iter().flat_map(|source| highlighter.spans(source));
    let colours = Vec::from_iter(spans.map(|(span, class)| (at(span.start), at(span.end), class)));
    let mut numbered = |names: &[Arc<str>]| -> Vec<usize> {
        let number = |name: &Arc<str>| {
            let next = tests.len();
            *tests.entry(name.clone()).or_insert(next)
        };
        names.iter().map(number).collect()
    };
    let entry = |judged: &&Judged| {
        let Judged { mutant, verdict } = judged;
        let diff: Vec<Value> = report
            .diff(mutant)
            .lines
            .into_iter()
            .map(|line| json!([line.sign, line.before, line.changed, line.after]))
            .collect();
        json!({
            "id": mutant.id, "line": mutant.line, "start": at(mutant.start_byte), "end": at(mutant.end_byte), "function": mutant.function,
            "rule": mutant.rule, "advice": judged.status().is_undetected().then(|| super::advice(judged)),
            "seen": verdict.explanation.seen, "diff": diff, "status": verdict.status, "reason": verdict.reason,
            "reached": verdict.reached, "reachedBy": numbered(&verdict.reached_by), "killedBy": numbered(&verdict.killed_by),
        })
    };
    let mutants = Vec::from_iter(mutants.iter().map(entry).map(json::text));
    let head = json!({ "path": path, "text": source.map(|source| source.text(source.whole())), "colours": colours });
    json::text(With(head, "mutants", mutants))
}

/// Byte offsets of a source as JavaScript counts them in its text.
struct Utf16Offsets(Vec<u32>);

impl Utf16Offsets {
    fn new(source: &Source) -> Self {
        let (mut offsets, mut units) = (vec![0; source.whole().start], 0);
        for chunk in source.slice(source.whole()).utf8_chunks() {
            let valid = chunk.valid().chars().map(|character| (character.len_utf8(), character.len_utf16() as u32));
            for (bytes, width) in valid.chain([(chunk.invalid().len(), u32::from(!chunk.invalid().is_empty()))]) {
                offsets.extend(std::iter::repeat_n(units, bytes));
                units += width;
            }
        }
        offsets.push(units);
        Self(offsets)
    }

    fn of(&self, offset: usize) -> u32 {
        self.0[offset.min(self.0.len() - 1)]
    }
}
