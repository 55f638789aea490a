//! Whether a run meets its thresholds.

use std::collections::HashSet;
use std::sync::Arc;

use crate::mutant::{Judged, Status, Tally, percentage, show_score};
use crate::source::counted;
use crate::store::Results;

/// A message names at most this many ids.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutant::Status::*;
    use crate::mutant::{Mutant, Verdict};
    use crate::store::{Gate, Shard, Thresholds};

    /// Mutants have their position as their id, and the first is in the suite `first`.
    fn run(statuses: &[Status], min_score: Option<f64>, min_covered_score: Option<f64>) -> Results {
        let judged = |(id, &status): (usize, &Status)| Judged {
            mutant: Mutant { suite: (id == 0).then(|| "first".into()), ..Mutant::stand_in(&id.to_string(), "a", "f") },
            verdict: Verdict::new(status),
        };
        let mut results = Results { mutants: statuses.iter().enumerate().map(judged).collect(), ..Results::default() };
        results.run.apply_thresholds(Thresholds { min_score, min_covered_score, no_new_survivors: false });
        results
    }

    #[test]
    fn a_score_at_the_threshold_passes() {
        let statuses = [Killed, Survived, Uncovered, Uncovered];
        assert!(misses(&run(&statuses, Some(25.0), Some(50.0))).is_empty());
        assert_eq!(
            misses(&run(&statuses, Some(25.1), Some(50.1))),
            ["the score is 25.0%, below the required 25.1%", "the covered score is 50.0%, below the required 50.1%"]
        );
        let mut twice = run(&statuses, Some(30.0), None);
        twice.run.gates.extend_from_within(..);
        assert_eq!(misses(&twice).len(), 2);
        assert!(misses(&run(&[Unviable], Some(100.0), None)).is_empty());
    }

    #[test]
    fn pending_mutants_count_against_a_gate() {
        let expected = "the score is 50.0%, below the required 51%, with 1 pending mutant counted as undetected";
        assert_eq!(misses(&run(&[Killed, Pending], Some(51.0), None)), [expected]);
    }

    #[test]
    fn a_suite_is_held_to_its_own_gate_and_a_shard_to_none() {
        let mut results = run(&[Survived, Killed], None, None);
        results.run.gates.push(Gate { suite: Some("first".into()), min_score: Some(1.0), min_covered_score: None });
        for (count, expected) in [(1, &["the score of the suite first is 0.0%, below the required 1%"][..]), (2, &[])] {
            results.run.shard =
                Some(Shard { index: 1, count, total: 2, sources: String::new(), settings: String::new() });
            assert_eq!(misses(&results), expected);
        }
    }

    #[test]
    fn only_accepted_survivors_are_old() {
        let mut results = run(&[Survived, Uncovered, Killed, Pending, Timeout], None, None);
        results.run.no_new_survivors = true;
        results.run.accepted = vec!["0".into(), "2".into()];
        assert_eq!(
            misses(&results),
            ["1 new survivor not in mutate.accepted: 1", "1 pending mutant might be new survivors"]
        );
        assert_eq!(outdated(&results), ["1 accepted mutant now killed: 2; `mutate accept` drops them"]);
        results.run.accepted = vec!["0".into(), "1".into(), "3".into()];
        results.run.gone = (0..21).map(|_| "x".into()).collect();
        assert!(misses(&results).is_empty());
        assert_eq!(
            outdated(&results),
            [format!("21 accepted mutants gone: {}…; `mutate accept` drops them", "x ".repeat(20))]
        );
    }
}
