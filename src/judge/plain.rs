//! The reference loop: one edit, `build`, the whole of `test`.

use std::sync::Arc;
use std::time::Duration;

use super::{Baseline, DOES_NOT_BUILD, Ruling, RunError, Target, Worker};
use crate::mutant::{Mutant, Status, Verdict};
use crate::process::{CommandLine, End, Finished};
use crate::runner::{self, Runner};
use crate::sandbox::After;
use crate::source::{Doing, SystemError};

pub async fn judge(worker: &mut Worker<'_>, baseline: &Baseline, mutant: &Mutant) -> Result<Ruling, RunError> {
    let target = &worker.plan.targets[&mutant.file];
    let content: Arc<[u8]> = target.subject.source.edited(mutant.span(), &mutant.replacement).into();
    worker.restore_others(|file| *file == mutant.file)?;
    worker.edit(target, content.clone())?;
    let is_checking = begin_check(worker, target, &content).await?;
    let mut ruling = build_and_test(worker, baseline).await?;
    let is_rejected = |runner: &&dyn Runner| runner.blames_tests(&ruling.log, &target.path);
    if ruling.verdict.status == Status::Unviable && runner::ALL.iter().any(is_rejected) {
        ruling.verdict = Verdict::because(Status::Killed, "it builds, and the tests then fail as they are built");
    }
    if is_checking && (worker.assistant.is_none() || !worker.sandbox.scratch.is_intact()) {
        // The check was lost with the sandbox, or with the file that it was reading.
        worker.stop().await;
        begin_check(worker, target, &content).await?;
    }
    let complaint = if is_checking { finish_check(worker, target).await? } else { reparse(worker, target, &content) };
    if let Some(log) = complaint.filter(|_| ruling.verdict.status != Status::Survived) {
        ruling = Ruling { verdict: Verdict::because(Status::Unviable, "it does not parse"), log };
    }
    Ok(ruling)
}

async fn build_and_test(worker: &mut Worker<'_>, baseline: &Baseline) -> Result<Ruling, RunError> {
    if let Some(Finished { end, output, .. }) = worker.build().await?.filter(|built| !built.succeeded()) {
        let reason = if matches!(end, End::Exited(_)) { DOES_NOT_BUILD.to_owned() } else { format!("its build {end}") };
        return Ok(Ruling { verdict: Verdict::because(Status::Unviable, reason), log: output });
    }
    let trial = baseline.trial(worker, After::MutatedTests).await?;
    Ok(Ruling { verdict: baseline.verdict(&trial), log: trial.finished.output })
}

/// Starts the language's syntax check, to run beside the tests.
pub(super) async fn begin_check(worker: &mut Worker<'_>, target: &Target, content: &[u8]) -> Result<bool, SystemError> {
    let check = &target.subject.language.spec.check;
    if check.is_empty() {
        return Ok(false);
    }
    let folder = worker.empty("check")?;
    let file = folder.join(target.path.file_name().unwrap_or_default());
    std::fs::write(&file, content).doing("write", &file)?;
    let mut job = worker.job(&CommandLine::Words([&check[..], &[file.to_string_lossy().into_owned()]].concat()));
    job.set("TMPDIR", &folder);
    (job.dir, job.timeout) = (folder, Some(Duration::from_secs(60)));
    worker.assistant()?.begin(&job).await?;
    Ok(true)
}

/// The checker's complaint, unless it has one about the original too: it may be of another version.
async fn finish_check(worker: &mut Worker<'_>, target: &Target) -> Result<Option<String>, SystemError> {
    let checked = worker.assistant()?.finish().await?;
    if checked.succeeded() {
        return Ok(None);
    }
    begin_check(worker, target, &target.subject.source.bytes).await?;
    Ok(worker.assistant()?.finish().await?.succeeded().then_some(checked.output))
}

/// With no build and no checker, the grammar is all there is to go by.
fn reparse(worker: &Worker<'_>, target: &Target, content: &[u8]) -> Option<String> {
    let language = &target.subject.language;
    let is_broken = |bytes: &[u8]| language.parse(bytes).root_node().has_error();
    let has_no_judge = worker.plan.suite.build.is_none() && language.spec.build_failure.is_none();
    (has_no_judge && is_broken(content) && !is_broken(&target.subject.source.bytes)).then(String::new)
}

/// Breaks the files on purpose. If the tests still pass, they load none of them.
pub async fn is_any_loaded<'a>(
    worker: &mut Worker<'_>,
    baseline: &Baseline,
    targets: impl IntoIterator<Item = &'a Target>,
) -> Result<bool, RunError> {
    worker.restore()?;
    for target in targets {
        worker.edit(target, target.broken().into())?;
    }
    Ok(build_and_test(worker, baseline).await?.verdict.status != Status::Survived)
}
