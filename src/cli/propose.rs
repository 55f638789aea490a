//! `mutate propose`

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Exit, print};
use crate::config::Time;
use crate::discover::ready::{ValidMutant, Validator, reply};
use crate::discover::{Subject, files};
use crate::execute::RunError;
use crate::process::{End, Interrupt, Job, Supervisor, scheduler};
use crate::report::text;
use crate::select::PathScope;
use crate::session::{Overrides, Project, current_folder};
use crate::source::{Diagnostic, Diff, Doing, Source, abridge, printable_line, write_atomically};

#[derive(clap::Args)]
pub struct Args {
    /// The function at this line, or without a line the whole file
    #[arg(value_name = "PATH[:LINE]")]
    place: String,
    /// A command that reads a prompt on stdin and writes its reply to stdout
    #[arg(long, value_name = "CMD")]
    with: String,
    /// The folder for the sound mutants, to be used with `mutate run --mutants`
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// How long the command may take
    #[arg(long, value_name = "TIME", default_value = "2m")]
    timeout: Time,
}

pub fn run(args: &Args, config: Option<PathBuf>) -> Result<Exit> {
    let scope = PathScope::parse(&args.place, &current_folder()?)?;
    let project = Project::open(&Overrides { config, ..Overrides::default() }, std::slice::from_ref(&scope))?;
    let name = files::relative(&project.settings.dir, &scope.path);
    let language = project
        .catalogue
        .languages
        .of(&scope.path)
        .ok_or_else(|| Diagnostic::new(format!("{name} is no source file in a known language")))?;
    let subjects = [Subject::read(&project.settings.dir, &name, language)?];
    let (validator, source) = (Validator::new(&subjects)?, &subjects[0].source);
    let function = match (*scope.lines.start(), *scope.lines.end()) {
        (_, usize::MAX) => source.whole(),
        (line, _) => validator.function_at(line).ok_or_else(|| {
            Diagnostic::new(format!("there is no function at {name}:{line}"))
                .help("leave out the line to ask about the whole file")
        })?,
    };
    let answer = match ask(args, &reply::prompt(&subjects[0], function))? {
        Ok(answer) => answer,
        Err(interrupted) => return Ok(interrupted),
    };

    let mut kept = 0;
    for (number, candidate) in (1..).zip(validator.candidates(&answer, function)) {
        let (_, outcome) = validator.validate(&scope.path, &candidate, Some(function));
        let outcome = outcome.and_then(|valid| {
            if function.contains(valid.span) { Ok(valid) } else { Err("it changes code outside the function".into()) }
        });
        let saved = match outcome {
            Ok(valid) => save(&args.output, source, &valid)?
                .map(|file| (file, valid))
                .ok_or_else(|| format!("it is a duplicate of one in {}", args.output.display())),
            Err(reason) => Err(reason),
        };
        kept += usize::from(saved.is_ok());
        print(&match saved {
            Ok((file, valid)) => format!(
                "{number}: kept as {}\n{}",
                file.display(),
                text::diff(&Diff::new(source, valid.span, &valid.replacement))
            ),
            Err(reason) => format!("{number}: rejected: {}\n", printable_line(&reason)),
        })?;
    }
    if kept == 0 {
        let said = if answer.trim().is_empty() {
            "it printed nothing".into()
        } else {
            format!("its reply began: {}", abridge(answer.as_bytes(), 200))
        };
        return Err(Diagnostic::new(format!("`{}` gave no usable new mutant", args.with)).help(said).into());
    }
    print(&format!(
        "Kept {kept}. Test them with: mutate run --mutants {}\n",
        shlex::try_quote(&args.output.to_string_lossy())?
    ))?;
    Ok(Exit::Success)
}

/// The command's reply, or the exit status of an interrupt.
fn ask(args: &Args, prompt: &str) -> Result<Result<String, Exit>> {
    let folder = tempfile::tempdir()?;
    let (input, errors) = (folder.path().join("prompt"), folder.path().join("errors"));
    std::fs::write(&input, prompt).doing("write", &input)?;
    let script = r#"exec sh -c "$0" <"$1" 2>"$2""#;
    let argv = ["sh", "-c", script, &args.with, &input.to_string_lossy(), &errors.to_string_lossy()].map(str::to_owned);
    let job = Job { argv: argv.into(), dir: current_folder()?, timeout: Some(args.timeout.0), ..Job::default() };
    let interrupt = Interrupt::listen()?;
    let finished = scheduler()?.block_on(async {
        let mut supervisor = Supervisor::start(None)?;
        let finished = interrupt.guard(supervisor.run(&job)).await;
        supervisor.stop().await;
        finished.transpose().map_err(RunError::from)
    })?;
    let Some(finished) = finished else { return Ok(Err(Exit::Interrupted(interrupt.exit_code().unwrap_or(130)))) };
    let help = match finished.end {
        End::Exited(0) => return Ok(Ok(finished.output)),
        End::TimedOut => format!("it had {}; --timeout gives it longer", humantime::format_duration(args.timeout.0)),
        _ => format!(
            "it said: {}",
            abridge(&[std::fs::read(&errors).unwrap_or_default(), finished.output.into()].concat(), 500)
        ),
    };
    Err(Diagnostic::new(format!("`{}` {}", args.with, finished.end)).help(help).into())
}

/// Writes a mutant as a diff, which outlives edits elsewhere in the file. `None` if it is there already.
fn save(folder: &Path, source: &Source, valid: &ValidMutant) -> Result<Option<PathBuf>> {
    let stem = Path::new(&*source.path).file_stem().unwrap_or_default().to_string_lossy();
    let file =
        folder.join(format!("{stem}-{}-{}.diff", source.line_of(valid.span.start), &valid.token_hash.to_hex()[..8]));
    let suffix = format!("-{}.diff", &valid.token_hash.to_hex()[..8]);
    if folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .any(|entry| entry.file_name().to_string_lossy().ends_with(&suffix))
    {
        return Ok(None);
    }
    let (mut options, changed) = (diffy::DiffOptions::new(), source.edited(valid.span, &valid.replacement));
    options.set_original_filename(format!("a/{}", source.path)).set_modified_filename(format!("b/{}", source.path));
    let mut patch = Vec::new();
    diffy::PatchFormatter::new().write_patch_into(&options.create_patch_bytes(&source.bytes, &changed), &mut patch)?;
    write_atomically(&file, &patch)?;
    Ok(Some(file))
}
