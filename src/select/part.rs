//! Part of the work: a shard, a sample, or an order in which any beginning is a fair part.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::mutant::Mutant;
use crate::source::Diagnostic;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ShardChoice {
    /// From 1.
    pub index: usize,
    pub count: usize,
}

impl ShardChoice {
    /// `K/N`, `auto`, or `auto/N` where the scheduler does not tell N.
    pub fn parse(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, Diagnostic> {
        let malformed = || {
            Diagnostic::new(format!("`{text}` is not a shard"))
                .help("write K/N with K from 1 to N, such as 2/8, or `auto`")
        };
        let (index, count) = match text.split_once('/') {
            Some((index, count)) => (index, Some(count.parse().map_err(|_| malformed())?)),
            None => (text, None),
        };
        let (index, count) = match (index, count) {
            ("auto", _) => from_scheduler(count, |name| variable(name)?.trim().parse().ok())?,
            (_, Some(count)) => (index.parse().map_err(|_| malformed())?, count),
            _ => return Err(malformed()),
        };
        if !(1..=count).contains(&index) {
            return Err(
                Diagnostic::new(format!("there is no shard {index} of {count}")).help("shards count from 1 to N")
            );
        }
        Ok(Self { index, count })
    }

    /// Whether the mutant at this position is in the shard. Neighbours cost about the same, so the shards take them in
    /// turn.
    pub fn holds(&self, position: usize) -> bool {
        position % self.count == self.index - 1
    }
}

fn from_scheduler(count: Option<usize>, number: impl Fn(&str) -> Option<usize>) -> Result<(usize, usize), Diagnostic> {
    let (index, told) = if let Some(task) = number("SLURM_ARRAY_TASK_ID") {
        let (first, step) =
            (number("SLURM_ARRAY_TASK_MIN").unwrap_or(0), number("SLURM_ARRAY_TASK_STEP").unwrap_or(1).max(1));
        (task.saturating_sub(first) / step + 1, number("SLURM_ARRAY_TASK_COUNT"))
    } else if let Some(index) = number("JOB_COMPLETION_INDEX") {
        (index + 1, number("JOB_COMPLETIONS"))
    } else if let Some(index) = number("CI_NODE_INDEX") {
        (index, number("CI_NODE_TOTAL"))
    } else {
        return Err(Diagnostic::new(
            "`--shard auto` found none of SLURM_ARRAY_TASK_ID, JOB_COMPLETION_INDEX and CI_NODE_INDEX",
        )
        .help("run it in a Slurm array, a Kubernetes indexed Job or a parallel GitLab job, or write --shard K/N"));
    };
    let untold = || {
        Diagnostic::new("the scheduler does not tell how many shards there are")
            .help("write --shard auto/N, or in Kubernetes set JOB_COMPLETIONS")
    };
    Ok((index, count.or(told).ok_or_else(untold)?))
}

fn sampling_key(mutant: &Mutant, seed: u64) -> [u8; 32] {
    *blake3::Hasher::new().update(&seed.to_le_bytes()).update(mutant.id.as_bytes()).finalize().as_bytes()
}

/// The ids of `size` mutants, drawn by a hash so that every machine draws the same.
pub fn sample<'a>(mutants: impl Iterator<Item = &'a Mutant>, size: usize, seed: u64) -> HashSet<Arc<str>> {
    let mut keyed: Vec<_> = mutants.map(|mutant| (sampling_key(mutant, seed), &mutant.id)).collect();
    keyed.sort_unstable();
    keyed.into_iter().take(size).map(|(_, id)| id.clone()).collect()
}

/// Reorders so that each function has a turn before any has two, and files alternate.
pub fn spread<'a, T>(items: &mut Vec<T>, mutant: impl Fn(&T) -> &'a Mutant) {
    items.sort_by_cached_key(|item| sampling_key(mutant(item), 0));
    let (mut of_function, mut of_file) = (HashMap::new(), HashMap::new());
    let next = |count: &mut usize| std::mem::replace(count, *count + 1);
    let turns = |item: T| {
        let Mutant { file, function, .. } = mutant(&item);
        let round = next(of_function.entry((file, function)).or_default());
        ((round, next(of_file.entry((file, round)).or_default())), item)
    };
    let mut ordered: Vec<_> = items.drain(..).map(turns).collect();
    ordered.sort_by_key(|(turn, _)| *turn);
    items.extend(ordered.into_iter().map(|(_, item)| item));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shard(text: &str, variables: &str) -> Option<(usize, usize)> {
        let variable = |name: &str| {
            variables.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
        };
        ShardChoice::parse(text, variable).ok().map(|shard| (shard.index, shard.count))
    }

    #[test]
    fn a_shard_knows_its_place() {
        assert_eq!(shard("2/3", ""), Some((2, 3)));
        assert_eq!(shard("auto", "SLURM_ARRAY_TASK_ID=0 SLURM_ARRAY_TASK_COUNT=4"), Some((1, 4)));
        assert_eq!(
            shard("auto", "SLURM_ARRAY_TASK_ID=4 SLURM_ARRAY_TASK_MIN=1 SLURM_ARRAY_TASK_COUNT=4"),
            Some((4, 4))
        );
        assert_eq!(
            shard(
                "auto",
                "SLURM_ARRAY_TASK_ID=30 SLURM_ARRAY_TASK_MIN=10 SLURM_ARRAY_TASK_STEP=10 SLURM_ARRAY_TASK_COUNT=3"
            ),
            Some((3, 3))
        );
        assert_eq!(shard("auto", "JOB_COMPLETION_INDEX=0 JOB_COMPLETIONS=2"), Some((1, 2)));
        assert_eq!(shard("auto/4", "SLURM_ARRAY_TASK_ID=2 SLURM_ARRAY_TASK_STEP=0"), Some((3, 4)));
        assert_eq!(shard("auto/5", "JOB_COMPLETION_INDEX=4"), Some((5, 5)));
        assert_eq!(shard("auto", "CI_NODE_INDEX=2 CI_NODE_TOTAL=2"), Some((2, 2)));
        for (text, variables) in [
            ("0/3", ""),
            ("4/3", ""),
            ("1/0", ""),
            ("3", ""),
            ("a/b", ""),
            ("auto", ""),
            ("auto", "JOB_COMPLETION_INDEX=1"),
        ] {
            assert_eq!(shard(text, variables), None, "{text} {variables}");
        }
    }

    #[test]
    fn shards_take_turns() {
        let second: Vec<usize> =
            (0..8).filter(|&position| ShardChoice { index: 2, count: 3 }.holds(position)).collect();
        assert_eq!(second, [1, 4, 7]);
    }

    #[test]
    fn a_sample_follows_its_seed_and_not_the_order() {
        let mutants: Vec<Mutant> = (0..50).map(|id| Mutant::stand_in(&id.to_string(), "a", "f")).collect();
        let drawn = sample(mutants.iter(), 5, 0);
        assert_eq!((drawn.len(), &drawn), (5, &sample(mutants.iter().rev(), 5, 0)));
        assert_ne!(drawn, sample(mutants.iter(), 5, 1));
    }

    #[test]
    fn every_function_has_a_turn_before_any_has_two() {
        let places = [("a", "f"), ("a", "g"), ("a", "h"), ("b", "f")];
        let mutants: Vec<Mutant> =
            (0..40).map(|id| Mutant::stand_in(&id.to_string(), places[id / 10].0, places[id / 10].1)).collect();
        let mut order: Vec<usize> = (0..40).collect();
        spread(&mut order, |&index| &mutants[index]);
        assert_eq!(order.len(), 40);
        for round in order.chunks(4) {
            assert_eq!(round.iter().map(|index| index / 10).collect::<HashSet<_>>().len(), 4);
            assert_ne!(mutants[round[0]].file, mutants[round[1]].file);
        }
    }
}
