//! The reference loop: one edit, `build`, the whole of `test`. It defines every verdict, and declines nothing.

use std::sync::Arc;
use std::time::Duration;

use super::baseline::{Baseline, control_run_error};
use super::plan::DOES_NOT_BUILD;
use super::viability::{begin_check, finish_check};
use super::{Executor, Judge, Ledger, RunError, Target, Worker};
use crate::engine::{Assignment, Limit, MutantId, Outcome, Report, Stage, Task};
use crate::framework;
use crate::mutant::{Method, Status, Verdict};
use crate::process::{End, Finished};
use crate::sandbox::After;

const NOT_LOADED: &str = "the tests never load this file: they pass when it is broken on purpose";

/// Judges all that is left.
pub async fn judge(judge: &Judge<'_>, workers: &mut [Worker<'_>]) -> Result<(), RunError> {
    judge_some(judge, workers, judge.pending()).await?;
    // A later round of `--watch` may be about a few mutants that no test reaches.
    if judge.focus.is_some() {
        return Ok(());
    }
    require_loaded(judge.ledger, &mut workers[0], &judge.baseline).await
}

pub async fn judge_some(judge: &Judge<'_>, workers: &mut [Worker<'_>], mutants: Vec<usize>) -> Result<(), RunError> {
    let (ledger, baseline) = (judge.ledger, &*judge.baseline);
    // A control run has to undo the last edit's build too.
    let build =
        ledger.plan.suite.build.as_ref().map_or(Duration::ZERO, |_| workers[0].sandbox.build_history.longest_build);
    let stage =
        Stage { method: Method::Plain, tests: Vec::new(), startup: Duration::ZERO, whole: build + baseline.time };
    let assignments = mutants.into_iter().map(|index| Assignment::new(MutantId(index))).collect();
    let mut executors: Vec<Plain> = workers.iter().map(|_| Plain { ledger, baseline, built: None }).collect();
    judge.run_stage(stage, assignments, workers, &mut executors).await?;
    workers.iter_mut().try_for_each(Worker::restore)?;
    ledger.lap("the plain loop");
    Ok(())
}

/// The executor of the plain loop.
struct Plain<'a> {
    ledger: &'a Ledger<'a>,
    baseline: &'a Baseline,
    /// The mutant that is in the worker's copy, and built.
    built: Option<MutantId>,
}

impl Executor for Plain<'_> {
    async fn perform(&mut self, worker: &mut Worker<'_>, task: &Task) -> Result<Outcome, RunError> {
        let Task::Run(run) = task else { unreachable!("the plain loop has no trunk") };
        let Some(id) = run.mutant else { return self.control(worker).await };
        let file = &self.ledger.mutants[id.0].file;
        let not_loaded = Outcome::Decided(Verdict::because(Status::Uncovered, NOT_LOADED).into());
        if self.ledger.is_loaded(file) == Some(false) {
            return Ok(not_loaded);
        }
        let outcome = if self.built == Some(id) {
            self.baseline.test(worker, run.limit, After::MutatedTests).await?
        } else {
            self.edit_build_and_test(worker, id, run.limit).await?
        };
        if matches!(outcome, Outcome::Passed) && !worker.plan.plain && self.ledger.is_loaded(file).is_none() {
            self.built = None;
            let is_loaded = is_any_loaded(worker, self.baseline, [&worker.plan.targets[file]]).await?;
            self.ledger.loaded.borrow_mut().entry(file.clone()).or_insert(is_loaded);
        }
        let is_unloaded = matches!(outcome, Outcome::Passed) && self.ledger.is_loaded(file) == Some(false);
        Ok(if is_unloaded { not_loaded } else { outcome })
    }
}

impl Plain<'_> {
    async fn control(&mut self, worker: &mut Worker<'_>) -> Result<Outcome, RunError> {
        self.built = None;
        worker.build_unmutated().await.map_err(|error| match error {
            RunError::Untrusted { output, .. } => control_run_error(&output),
            other => other,
        })?;
        self.baseline.test(worker, Limit::Full, After::UnmutatedTests).await
    }

    async fn edit_build_and_test(
        &mut self,
        worker: &mut Worker<'_>,
        id: MutantId,
        limit: Limit,
    ) -> Result<Outcome, RunError> {
        let mutant = &self.ledger.mutants[id.0];
        let target = &worker.plan.targets[&mutant.file];
        let content: Arc<[u8]> = target.subject.source.edited(mutant.span(), &mutant.replacement).into();
        worker.restore_others(|file| *file == mutant.file)?;
        worker.edit(target, content.clone())?;
        let is_checking = begin_check(worker, target, &content).await?;
        let mut outcome = build_and_test(worker, self.baseline, limit).await?;
        self.built = Some(id).filter(|_| !matches!(outcome, Outcome::Decided(_)));
        if let Outcome::Decided(Report { log, .. }) = &outcome
            && framework::ALL.iter().any(|runner| runner.blames_tests(log, &target.path))
        {
            let verdict = Verdict::because(Status::Killed, "it builds, and the tests then fail as they are built");
            outcome = Outcome::Failed(Report::new(verdict, log.clone()));
        }
        if is_checking && (worker.syntax_checker.is_none() || !worker.sandbox.scratch.is_intact()) {
            // The check was lost with the sandbox, or with the file that it was reading.
            worker.stop().await;
            begin_check(worker, target, &content).await?;
        }
        let syntax_error =
            if is_checking { finish_check(worker, target).await? } else { reparse(worker, target, &content) };
        Ok(match syntax_error.filter(|_| !matches!(outcome, Outcome::Passed)) {
            Some(log) => Outcome::Decided(Report::new(Verdict::because(Status::Unviable, "it does not parse"), log)),
            None => outcome,
        })
    }
}

async fn build_and_test(worker: &mut Worker<'_>, baseline: &Baseline, limit: Limit) -> Result<Outcome, RunError> {
    if let Some(Finished { end, output, .. }) = worker.build().await?.filter(|built| !built.succeeded()) {
        let reason = if matches!(end, End::Exited(_)) { DOES_NOT_BUILD.to_owned() } else { format!("its build {end}") };
        let log = worker.sandbox.unmirrored(&output);
        return Ok(Outcome::Decided(Report::new(Verdict::because(Status::Unviable, reason), log)));
    }
    baseline.test(worker, limit, After::MutatedTests).await
}

/// Returns an empty log if the edit keeps the file from parsing. The grammar decides that only where no build and no
/// checker can.
fn reparse(worker: &Worker<'_>, target: &Target, content: &[u8]) -> Option<String> {
    let language = &target.subject.language;
    let is_broken = |bytes: &[u8]| language.parse(bytes).root_node().has_error();
    let has_no_judge = worker.plan.suite.build.is_none() && language.spec.build_failure.is_none();
    (has_no_judge && is_broken(content) && !is_broken(&target.subject.source.bytes)).then(String::new)
}

/// Breaks the files on purpose. If the tests still pass, they load none of them.
async fn is_any_loaded<'a>(
    worker: &mut Worker<'_>,
    baseline: &Baseline,
    targets: impl IntoIterator<Item = &'a Target>,
) -> Result<bool, RunError> {
    worker.restore()?;
    for target in targets {
        worker.edit(target, target.broken().into())?;
    }
    Ok(!matches!(build_and_test(worker, baseline, Limit::Full).await?, Outcome::Passed))
}

/// Fails if the tests load none of the files in scope, since all mutants would then survive.
async fn require_loaded(ledger: &Ledger<'_>, worker: &mut Worker<'_>, baseline: &Baseline) -> Result<(), RunError> {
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
    let is_loaded = is_any_loaded(worker, baseline, plan.targets.values()).await?;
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
