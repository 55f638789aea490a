//! Viability checks, which tell whether mutants build or parse. Many mutants are checked at once.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use super::plan::DOES_NOT_BUILD;
use super::{Judge, RunError, Target, Worker, distribute, instrument};
use crate::engine::Report;
use crate::instrument::{Schema, Switches};
use crate::mutant::{Method, Mutant, Status, Verdict};
use crate::process::CommandLine;
use crate::source::{Doing, Source, Span, SpanSet, SystemError};

/// The report for a mutant that does not build. `log` is what the build said.
pub fn does_not_build(log: String) -> Report {
    Report::new(Verdict::because(Status::Unviable, DOES_NOT_BUILD), log)
}

/// Groups mutants so that no two in a group have extents that touch.
pub fn batches(mutants: &[Mutant], chosen: &[usize], extent: impl Fn(usize) -> Span) -> Vec<Vec<usize>> {
    let mut ordered = chosen.to_vec();
    ordered.sort_by_key(|&index| (&mutants[index].file, extent(index)));
    let mut batches: Vec<Vec<usize>> = Vec::new();
    for index in ordered {
        let has_room = |batch: &&mut Vec<usize>| {
            let last = batch[batch.len() - 1];
            mutants[last].file != mutants[index].file || extent(last).end < extent(index).start
        };
        match batches.iter_mut().find(has_room) {
            Some(batch) => batch.push(index),
            None => batches.push(vec![index]),
        }
    }
    batches
}

/// A file with several mutants in it, and where the extent of each then lies.
type Edited = (Vec<u8>, Vec<(usize, Span)>);

/// Each file of a batch with all its edits.
fn applied<'a>(
    worker: &Worker,
    mutants: &'a [Mutant],
    batch: &[usize],
    extent: impl Fn(usize) -> Span,
) -> BTreeMap<&'a Arc<str>, Edited> {
    let mut ordered = batch.to_vec();
    ordered.sort_by_key(|&index| (&mutants[index].file, mutants[index].start_byte));
    let edit = |group: &[usize]| {
        let file = &mutants[group[0]].file;
        let bytes = &worker.plan.targets[file].subject.source.bytes;
        let (mut content, mut extents, mut copied) = (Vec::new(), Vec::new(), 0);
        for &index in group {
            let (mutant, around) = (&mutants[index], extent(index));
            content.extend(&bytes[copied..mutant.start_byte]);
            let start = content.len().saturating_sub(mutant.start_byte - around.start);
            content.extend(mutant.replacement.bytes());
            extents.push((index, Span::new(start, content.len() + around.end - mutant.end_byte)));
            copied = mutant.end_byte;
        }
        content.extend(&bytes[copied..]);
        (file, (content, extents))
    };
    ordered.chunk_by(|&one, &other| mutants[one].file == mutants[other].file).map(edit).collect()
}

/// The mutants of a batch that the real build refuses. Edits in different functions do not hide
/// each other's errors, so one build clears them all.
pub async fn by_build(
    worker: &mut Worker<'_>,
    schema: &Schema<'_>,
    mutants: &[Mutant],
    batch: Vec<usize>,
) -> Result<Vec<(usize, Report)>, RunError> {
    let (mut waiting, mut refused) = (vec![batch], Vec::new());
    while let Some(mut batch) = waiting.pop() {
        worker.restore()?;
        let mut edited = HashMap::new();
        for (file, (content, extents)) in applied(worker, mutants, &batch, |index| schema.extent(index)) {
            worker.edit(&worker.plan.targets[file], content.as_slice().into())?;
            edited.insert(file, (Source::new(file, content), extents));
        }
        let (built, diagnostics) = instrument::build(worker, schema).await?;
        if built.succeeded() {
            continue;
        }
        if let [index] = batch[..] {
            refused.push((index, does_not_build(built.output)));
            continue;
        }
        let mut suspects = Vec::new();
        for (number, (source, extents)) in
            schema.files().enumerate().filter_map(|(number, file)| Some((number, edited.get(file)?)))
        {
            let lines = SpanSet::new(
                diagnostics
                    .iter()
                    .filter(|diagnostic| diagnostic.file == number)
                    .map(|diagnostic| source.line_span(diagnostic.line))
                    .collect(),
            );
            suspects.extend(extents.iter().filter(|(_, extent)| lines.overlaps(*extent)).map(|(index, _)| *index));
        }
        batch.retain(|index| !suspects.contains(index));
        if suspects.is_empty() {
            waiting.push(batch.split_off(batch.len() / 2));
        }
        waiting.extend(suspects.into_iter().map(|index| vec![index]).chain([batch]).filter(|batch| !batch.is_empty()));
    }
    Ok(refused)
}

/// The mutants of a batch in one file that the language's checker refuses.
async fn by_check(worker: &mut Worker<'_>, mutants: &[Mutant], batch: Vec<usize>) -> Result<Vec<usize>, RunError> {
    let target = &worker.plan.targets[&mutants[batch[0]].file];
    let (mut waiting, mut refused) = (vec![batch], Vec::new());
    while let Some(mut batch) = waiting.pop() {
        let (content, _) =
            applied(worker, mutants, &batch, |index| mutants[index].span()).into_values().next().unwrap_or_default();
        if !begin_check(worker, target, &content).await? || finish_check(worker, target).await?.is_none() {
            continue;
        }
        match batch.len() {
            1 => refused.append(&mut batch),
            size => waiting.extend([batch.split_off(size / 2), batch]),
        }
    }
    Ok(refused)
}

/// Starts the language's syntax check, to run beside the tests.
pub async fn begin_check(worker: &mut Worker<'_>, target: &Target, content: &[u8]) -> Result<bool, SystemError> {
    let check = &target.subject.language.spec.check;
    if check.is_empty() {
        return Ok(false);
    }
    let folder = worker.empty("check")?;
    let file = folder.join(target.path.file_name().unwrap_or_default());
    let code = target.subject.language.code_in(&target.subject.source.path, content);
    std::fs::write(&file, code).doing("write", &file)?;
    let mut job = worker.job(&CommandLine::Words([&check[..], &[file.to_string_lossy().into_owned()]].concat()));
    job.set("TMPDIR", &folder);
    job.dir = folder;
    job.timeout = Some(Duration::from_secs(60));
    worker.syntax_checker()?.begin(&job).await?;
    Ok(true)
}

/// Waits for the check, and returns the checker's error. There is none if it refuses the original too, as a checker of
/// another version may.
pub async fn finish_check(worker: &mut Worker<'_>, target: &Target) -> Result<Option<String>, SystemError> {
    let checked = worker.syntax_checker()?.finish().await?;
    if checked.succeeded() {
        return Ok(None);
    }
    begin_check(worker, target, &target.subject.source.bytes).await?;
    Ok(worker.syntax_checker()?.finish().await?.succeeded().then_some(checked.output))
}

/// Judges the mutants that the language's checker refuses. One check of an instrumented file clears all its arms.
pub async fn check_syntax(
    judge: &Judge<'_>,
    workers: &mut [Worker<'_>],
    schema: &mut Schema<'_>,
    known_to_parse: &BTreeSet<Arc<str>>,
) -> Result<(), RunError> {
    let (ledger, plan) = (judge.ledger, judge.ledger.plan);
    let refused = refused_files(workers, schema, |file| !known_to_parse.contains(file)).await?;
    let is_foreign = |index: &usize| plan.foreign_rules.contains(&ledger.mutants[*index].rule);
    let is_unchecked = |index: &usize| {
        is_foreign(index) || schema.placements[index].switch.is_none() || refused.contains(&ledger.mutants[*index].file)
    };
    // Two foreign edits could mend each other's syntax.
    let (foreign, mut own): (Vec<usize>, Vec<usize>) = schema.members().filter(is_unchecked).partition(is_foreign);
    own.sort_by_key(|&index| &ledger.mutants[index].file);
    let files = own.chunk_by(|&one, &other| ledger.mutants[one].file == ledger.mutants[other].file);
    let batches = files.flat_map(|file| batches(ledger.mutants, file, |index| ledger.mutants[index].span()));
    let batches = RefCell::new(batches.chain(foreign.into_iter().map(|index| vec![index])).collect());
    let check = async |worker: &mut &mut Worker, batch: Vec<usize>| {
        for index in by_check(worker, ledger.mutants, batch).await? {
            judge.propose(index, Method::Compiler, Verdict::because(Status::Unviable, "it does not parse").into())?;
        }
        Ok(())
    };
    distribute(&mut *workers, &batches, check).await?;
    let unviable: Vec<usize> = schema.members().filter(|&index| !judge.is_pending(index)).collect();
    for index in unviable {
        schema.remove(index);
    }
    schema.arrange();
    if !refused.is_empty() {
        let refused = refused_files(workers, schema, |file| refused.contains(file)).await?;
        let files: Vec<Arc<str>> = schema.files().cloned().collect();
        schema.instrument_only(|file| !refused.contains(&files[file]));
    }
    ledger.lap("checking syntax");
    Ok(())
}

/// Those of the wanted files whose instrumented text the language's checker refuses.
async fn refused_files(
    workers: &mut [Worker<'_>],
    schema: &Schema<'_>,
    is_wanted: impl Fn(&Arc<str>) -> bool,
) -> Result<BTreeSet<Arc<str>>, RunError> {
    let switches = Switches::new(&workers[0].empty("switch")?, schema)?;
    let texts = schema.files().zip(schema.render(&switches, false)).filter_map(|(file, text)| Some((file, text?.text)));
    let (texts, refused) =
        (RefCell::new(texts.filter(|(file, _)| is_wanted(file)).collect()), RefCell::new(BTreeSet::new()));
    let check = async |worker: &mut &mut Worker, (file, text): (&Arc<str>, Vec<u8>)| {
        let target = &worker.plan.targets[file];
        if begin_check(worker, target, &text).await?
            && let Some(error) = finish_check(worker, target).await?
        {
            tracing::debug!(%file, complaint = error, "the instrumented file does not parse");
            refused.borrow_mut().insert(file.clone());
        }
        Ok(())
    };
    distribute(workers, &texts, check).await?;
    Ok(refused.take())
}
