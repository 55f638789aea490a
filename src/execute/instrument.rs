//! Puts switches or probes in a copy, and builds it.

use std::path::PathBuf;
use std::time::Duration;

use super::{RunError, Worker, write_script};
use crate::instrument::diagnostics::{CompilerDiagnostic, parse_diagnostics};
use crate::instrument::{Rendered, Schema, Switches};
use crate::language::has_extension;
use crate::process::{Finished, Job};
use crate::sandbox::After;

/// If less than one part in this many of the code is switched, an incremental build is quicker than the wrapper's.
const SMALL_PART: u64 = 5;

/// Puts the switched or probed files in the worker's copy.
pub fn install(
    worker: &mut Worker,
    schema: &Schema,
    switches: &Switches,
    observes: bool,
) -> Result<Vec<Option<Rendered>>, RunError> {
    worker.restore()?;
    // Under one name in all workers and runs, since the build may name its output after it.
    if let Some((variable, script)) = &schema.switching.spec.compiler_wrapper
        && !is_small_part(worker, schema)
        && worker.job(&worker.test_command().value).variable(variable).is_none()
    {
        let path = worker.plan.blueprint.support().join("compiler");
        write_script(&path, script)?;
        worker.write_lenient_wrapper()?;
        worker.wrapper = Some((variable.clone(), path));
    }
    let rendered = schema.render(switches, observes);
    for (file, text) in schema.files().zip(&rendered) {
        if let Some(text) = text {
            worker.edit(&worker.plan.targets[file], text.text.as_slice().into())?;
        }
    }
    Ok(rendered)
}

fn is_small_part(worker: &Worker, schema: &Schema) -> bool {
    let plan = worker.plan;
    let switched = schema.switched_files().map(|file| &plan.targets[file].subject);
    let (mut bytes, mut extensions) = (0, &[][..]);
    for subject in switched {
        bytes += subject.source.bytes.len() as u64;
        extensions = &subject.language.spec.extensions;
    }
    let code = plan.blueprint.snapshot.entries.iter().filter(|(path, _)| has_extension(path, extensions));
    bytes * SMALL_PART < code.map(|(_, entry)| entry.stamp.size).sum()
}

/// Builds what is in the copy. Returns the errors that lie in the schema's files too.
pub async fn build(
    worker: &mut Worker<'_>,
    schema: &Schema<'_>,
) -> Result<(Finished, Vec<CompilerDiagnostic>), RunError> {
    let spec = &schema.switching.spec;
    let keep_pattern = spec.diagnostic_lines.as_ref().map(|pattern| pattern.text.clone());
    let adjust = |job: &mut Job| {
        job.keep_pattern = keep_pattern.clone();
        job.timeout = job.timeout.map(|limit| limit * 5);
    };
    let built = match worker.build_with(adjust).await? {
        Some(built) => built,
        // The test command does the building.
        None => {
            let mut job = worker.test_job(true)?;
            job.timeout = Some(Duration::from_secs(60) + worker.sandbox.build_history.longest_build * 10);
            adjust(&mut job);
            worker.test(&job, After::UnmutatedTests).await?.finished
        }
    };
    let found = parse_diagnostics(spec, &built.kept_lines, &seen_files(worker, schema));
    Ok((built, found))
}

/// Where commands see each of the schema's files.
pub fn seen_files(worker: &Worker, schema: &Schema) -> Vec<PathBuf> {
    schema.files().map(|file| worker.sandbox.seen(&worker.plan.targets[file].path)).collect()
}
