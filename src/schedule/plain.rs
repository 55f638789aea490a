//! The plain loop on all workers, with the checks that its verdicts need.

use super::{Ledger, Queue, in_each, next};
use crate::judge::{Baseline, RunError, Worker, plain};
use crate::mutant::{Event, Status, Verdict};

const NOT_LOADED: &str = "the tests never load this file: they pass when it is broken on purpose";

/// After this many failures, a worker checks that the unmutated code still passes.
pub const FAILURES_PER_CONTROL: usize = 50;

pub async fn run(
    ledger: &Ledger<'_>,
    workers: &mut [Worker<'_>],
    baseline: &Baseline,
    order: Vec<usize>,
) -> Result<(), RunError> {
    (ledger.observer)(Event::Judging);
    let queue = Queue::new(order.into());
    let loaded = &ledger.loaded;
    let control = async |worker: &mut Worker| baseline.control(worker).await.map(|()| true);
    let work = async |worker: &mut Worker| {
        while let Some(index) = next(ledger, &queue) {
            let mutant = &ledger.mutants[index];
            let known = || loaded.borrow().get(&mutant.file).copied();
            if known() == Some(false) {
                ledger.record(index, Verdict::because(Status::Uncovered, NOT_LOADED).into())?;
                continue;
            }
            let mut ruling = plain::judge(worker, baseline, mutant).await?;
            if ruling.verdict.status.is_detected() {
                loaded.borrow_mut().insert(mutant.file.clone(), true);
            } else if ruling.verdict.status == Status::Survived && !ledger.plan.plain {
                if known().is_none() {
                    let is_loaded =
                        plain::is_any_loaded(worker, baseline, [&ledger.plan.targets[&mutant.file]]).await?;
                    loaded.borrow_mut().entry(mutant.file.clone()).or_insert(is_loaded);
                }
                if known() == Some(false) {
                    ruling.verdict = Verdict::because(Status::Uncovered, NOT_LOADED);
                }
            }
            ruling.log = worker.sandbox.unmirrored(&ruling.log);
            ledger.record_from(Some(worker.number), index, ruling)?;
            if ledger.is_control_due(worker, FAILURES_PER_CONTROL) {
                ledger.control(worker, control).await?;
            }
        }
        ledger.control(worker, control).await?;
        Ok(worker.restore()?)
    };
    in_each(workers, work).await?;
    ledger.lap("the plain loop");
    Ok(())
}

/// Fails if the tests load none of the files in scope, since all mutants would then survive.
pub async fn require_loaded(ledger: &Ledger<'_>, worker: &mut Worker<'_>, baseline: &Baseline) -> Result<(), RunError> {
    let plan = ledger.plan;
    let (is_shown, is_in_doubt) = {
        let verdicts = ledger.verdicts.borrow();
        let proves =
            |verdict: &Verdict| verdict.status.is_detected() || verdict.status == Status::Survived && !plan.plain;
        (verdicts.iter().any(proves), verdicts.iter().any(|verdict| verdict.status.is_undetected()))
    };
    if is_shown || !is_in_doubt {
        return Ok(());
    }
    let is_loaded = plain::is_any_loaded(worker, baseline, plan.targets.values()).await?;
    worker.restore()?;
    if is_loaded {
        return Ok(());
    }
    let root = plan.suite.root.to_string_lossy();
    let names_root = plan
        .suite
        .commands()
        .map(ToString::to_string)
        .chain(plan.suite.env.values().cloned())
        .any(|text| text.contains(&*root));
    let cause = if names_root && !plan.blueprint.has_view() {
        format!("A command or variable names {root}, the original and not the copy: use relative paths.")
    } else {
        "They may use an installed copy of the code, the files may be in no build target, or no test may use them yet."
            .to_owned()
    };
    let names: Vec<&str> =
        plan.targets.keys().take(5).map(|name| &**name).chain((plan.targets.len() > 5).then_some("…")).collect();
    let problem = format!(
        "none of the mutated files is loaded by the tests, which pass with {} broken on purpose. {cause}",
        names.join(", ")
    );
    Err(RunError::untrusted(problem, ""))
}
