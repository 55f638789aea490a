//! Joins the results of all shards of a run into the result of that run.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use crate::source::Diagnostic;
use crate::store::{Results, Shard};

pub fn merge(files: &[PathBuf]) -> Result<Results, Diagnostic> {
    let mut shards: BTreeMap<usize, (&PathBuf, Shard, Results)> = BTreeMap::new();
    for file in files {
        let mut results = Results::read(file)?;
        let name = file.display();
        let shard = match results.run.shard.take() {
            Some(shard) => shard,
            None => {
                return Err(Diagnostic::new(format!("{name} is not the result of a shard"))
                    .help("write each with `mutate run --shard K/N --format json`"));
            }
        };
        if let Some((first_file, first, first_results)) = shards.values().next() {
            let (one, other) = (&first_results.run, &results.run);
            let difference = [
                (shard.count != first.count, "are from splits into different numbers of shards"),
                (shard.sources != first.sources, "are from different sources"),
                (shard.settings != first.settings, "were run with different settings, scopes or versions of mutate"),
                (
                    (&one.gates, one.no_new_survivors) != (&other.gates, other.no_new_survivors),
                    "were run with different gates",
                ),
            ];
            if let Some((_, problem)) = difference.iter().find(|(differs, _)| *differs) {
                return Err(Diagnostic::new(format!("{} and {name} {problem}", first_file.display()))
                    .help("run all shards with one command on one commit"));
            }
        }
        if let Some((earlier, repeated, _)) = shards.insert(shard.index, (file, shard, results)) {
            return Err(Diagnostic::new(format!(
                "shard {}/{} is repeated: {} and {name}",
                repeated.index,
                repeated.count,
                earlier.display()
            )));
        }
    }
    let Some((_, Shard { count, total, .. }, _)) = shards.values().next().cloned() else {
        return Ok(Results::default());
    };
    let missing: Vec<String> = (1..=count)
        .filter(|index| !shards.contains_key(index))
        .take(20)
        .map(|index| format!("{index}/{count}"))
        .collect();
    if !missing.is_empty() {
        return Err(Diagnostic::new(format!("missing shard {}", missing.join(", ")))
            .help("a result without all its shards would flatter the score"));
    }

    let mut parts = shards.into_values().map(|(.., results)| results);
    let mut whole = parts.next().unwrap_or_default();
    for part in parts {
        whole.mutants.extend(part.mutants);
        whole.run.accepted.extend(part.run.accepted);
        whole.run.flaky_tests.extend(part.run.flaky_tests);
        whole.run.test_places.extend(part.run.test_places);
        whole.run.add(part.run.tests, part.run.plain_loop);
    }
    let ids: HashSet<_> = whole.mutants.iter().map(|judged| &judged.mutant.id).collect();
    if ids.len() != total || whole.mutants.len() != total {
        return Err(Diagnostic::new(format!("the shards hold {} mutants, and their run had {total}", ids.len()))
            .help("a result was edited; run its shard again"));
    }
    whole.sort();
    let accepted: HashSet<_> = whole.run.accepted.drain(..).collect();
    whole.run.accepted =
        whole.mutants.iter().map(|judged| judged.mutant.id.clone()).filter(|id| accepted.contains(id)).collect();
    Ok(whole)
}
