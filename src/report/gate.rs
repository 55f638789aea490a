//! Whether a run meets its thresholds.

use std::collections::HashSet;
use std::sync::Arc;

use crate::mutant::{Judged, Status, Tally, percentage, show_score};
use crate::source::counted;
use crate::store::Results;

/// Ids that a message names before it only counts them.
const NAMED_IDS: usize = 20;

/// One sentence for each gate that is missed. Pending mutants count as survivors.
pub fn misses(results: &Results) -> Vec<String> {
    let mut misses = Vec::new();
    // A shard's score says nothing of the whole; `merge` applies the gates.
    if results.run.shard.as_ref().is_some_and(|shard| shard.count > 1) {
        return misses;
    }
    for gate in &results.run.gates {
        let in_suite = |judged: &&Judged| gate.suite.is_none() || judged.mutant.suite == gate.suite;
        let tally: Tally = results.mutants.iter().filter(in_suite).map(Judged::status).collect();
        let pending = tally.count(Status::Pending);
        let checks = [
            ("score", gate.min_score, tally.undetected()),
            ("covered score", gate.min_covered_score, tally.count(Status::Survived)),
        ];
        for (name, least, missed) in checks {
            let score = percentage(tally.detected(), missed + pending);
            if let Some((_, least)) = score.zip(least).filter(|(score, least)| score + 1e-9 < *least) {
                let suite = gate.suite.as_ref().map_or(String::new(), |suite| format!(" of the suite {suite}"));
                let caveat = if pending > 0 {
                    format!(", with {} counted as undetected", counted(pending, "pending mutant"))
                } else {
                    String::new()
                };
                misses.push(format!("the {name}{suite} is {}, below the required {least}%{caveat}", show_score(score)));
            }
        }
    }
    if results.run.no_new_survivors {
        let accepted: HashSet<_> = results.run.accepted.iter().collect();
        let new = || results.mutants.iter().filter(|judged| !accepted.contains(&judged.mutant.id));
        let survivors: Vec<_> =
            new().filter(|judged| judged.status().is_undetected()).map(|judged| &judged.mutant.id).collect();
        let pending = new().filter(|judged| judged.status() == Status::Pending).count();
        if !survivors.is_empty() {
            misses.push(format!(
                "{} not in mutate.accepted: {}",
                counted(survivors.len(), "new survivor"),
                id_list(&survivors)
            ));
        }
        if pending > 0 {
            misses.push(format!("{} might be new survivors", counted(pending, "pending mutant")));
        }
    }
    misses
}

/// Sentences about entries of `mutate.accepted` that are no longer needed.
pub fn outdated(results: &Results) -> Vec<String> {
    let accepted: HashSet<_> = results.run.accepted.iter().collect();
    let killed =
        results.mutants.iter().filter(|judged| judged.status().is_detected() && accepted.contains(&judged.mutant.id));
    let kinds = [
        ("now killed", killed.map(|judged| &judged.mutant.id).collect::<Vec<_>>()),
        ("gone", results.run.gone.iter().collect()),
    ];
    let sentence = |(what, ids): (&str, Vec<_>)| {
        format!("{} {what}: {}; `mutate accept` drops them", counted(ids.len(), "accepted mutant"), id_list(&ids))
    };
    kinds.into_iter().filter(|(_, ids)| !ids.is_empty()).map(sentence).collect()
}

fn id_list(ids: &[&Arc<str>]) -> String {
    ids.iter()
        .take(NAMED_IDS)
        .map(|id| &***id)
        .chain((ids.len() > NAMED_IDS).then_some("…"))
        .collect::<Vec<_>>()
        .join(" ")
}
