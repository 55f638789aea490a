//! Tries to prove each undetected mutant equivalent, on all workers.

use std::collections::BTreeMap;

use super::{Ledger, Queue, in_each, next};
use crate::judge::equivalence::{Prover, Spec};
use crate::judge::{RunError, Worker};
use crate::mutant::{Mutant, Status, Verdict};

pub async fn run(ledger: &Ledger<'_>, workers: &mut [Worker<'_>], order: &[usize]) -> Result<(), RunError> {
    ledger.phase("compiling the survivors with optimisation");
    let plan = ledger.plan;
    let mut by_file: BTreeMap<_, Vec<(usize, &Mutant)>> = BTreeMap::new();
    for &index in order.iter().filter(|&&index| ledger.status(index).is_undetected()) {
        by_file.entry(&ledger.mutants[index].file).or_default().push((index, &ledger.mutants[index]));
    }
    for (file, mutants) in by_file {
        let target = &plan.targets[file];
        let spec = Spec::of(&target.subject.language);
        let queue = Queue::new(mutants.iter().map(|(index, _)| *index).collect());
        let prove = async |worker: &mut Worker| {
            let mut prover = None;
            while let Some(index) = next(ledger, &queue) {
                if let Some(spec) = spec.as_ref().filter(|_| prover.is_none()) {
                    prover = Some(Prover::new(worker, spec, target, &mutants).await?);
                }
                let mut verdict = ledger.verdicts.borrow()[index].clone();
                if let Some(prover) = &mut prover
                    && prover.is_equivalent(worker, index, &ledger.mutants[index]).await?
                {
                    verdict = Verdict {
                        status: Status::Equivalent,
                        reason: Some("it compiles to the same optimised code".into()),
                        ..verdict
                    };
                }
                ledger.revise(index, verdict)?;
            }
            Ok(worker.restore()?)
        };
        in_each(workers, prove).await?;
    }
    ledger.lap("proving equivalence");
    Ok(())
}
