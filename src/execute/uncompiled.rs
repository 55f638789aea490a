//! Code that this build does not compile is `ignored`. The markers that the compiler opens show which that is.

use std::collections::HashSet;

use super::{Judge, RunError, Worker, instrument};
use crate::engine::{Limit, Outcome};
use crate::instrument::{Schema, Switches};
use crate::mutant::{Method, Status, Verdict};
use crate::sandbox::{After, OpenCounter};

/// The mutants that a build has not compiled, each with its verdict. `markers` has counted since before the build.
pub fn find(
    schema: &Schema,
    judge: &Judge,
    markers: OpenCounter,
    mutants: Vec<usize>,
) -> Option<Vec<(usize, Verdict)>> {
    let opens = markers.finish();
    // A compiler that has opened no marker may run where it cannot be watched.
    if !schema.has_markers || schema.keeps_lines || opens.iter().all(|&count| count == 0) {
        return None;
    }
    let verdict = |index: usize| {
        let reason = schema.why_not_compiled(&judge.ledger.mutants[index], &opens)?;
        Some((index, Verdict { judged_by: Some(Method::Compiler), ..Verdict::because(Status::Ignored, reason) }))
    };
    Some(mutants.into_iter().filter_map(verdict).collect())
}

/// Where no switched build has told, one more build does, if any undetected mutant may be in such code.
pub async fn check_undetected(judge: &Judge<'_>, worker: &mut Worker<'_>, schema: &Schema<'_>) -> Result<(), RunError> {
    let ledger = judge.ledger;
    // A part in which the tests have detected a mutant is compiled, such as all that an include guard holds.
    let part = |index: usize| Some((&ledger.mutants[index].file, schema.conditional_around(&ledger.mutants[index])?));
    let detected = judge.order.iter().copied().filter(|&index| ledger.status(index).is_detected());
    let compiled: HashSet<_> = detected.filter_map(part).collect();
    let is_in_doubt = |&index: &usize| {
        part(index).is_some_and(|part| !compiled.contains(&part))
            || ledger.is_loaded(&ledger.mutants[index].file) != Some(true)
    };
    let mutants: Vec<usize> = schema.members().filter(is_in_doubt).collect();
    if mutants.is_empty() || schema.conditionals() == 0 {
        return Ok(());
    }
    let switches = Switches::new(&worker.empty("switch")?, schema)?;
    let markers = OpenCounter::new(&switches.markers);
    instrument::install(worker, schema, &switches, false)?;
    let mut has_built = instrument::build(worker, schema).await?.0.succeeded();
    // The test command may compile more than the build has.
    if has_built && ledger.plan.suite.build.is_some() {
        has_built = matches!(judge.baseline.test(worker, Limit::Full, After::UnmutatedTests).await?, Outcome::Passed);
    }
    worker.restore()?;
    for (index, verdict) in find(schema, judge, markers, mutants).filter(|_| has_built).unwrap_or_default() {
        ledger.revise(index, verdict)?;
    }
    Ok(())
}
