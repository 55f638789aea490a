//! `mutate report`

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;

use super::options::Output;
use super::{Exit, note, print, print_data};
use crate::config::Settings;
use crate::execute::RunError;
use crate::report::{Format, Report};
use crate::select::repository_top;
use crate::session::project_folder;
use crate::source::{Diagnostic, Doing};
use crate::store::{Results, Store};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_enum)]
    format: Format,
    /// The file to write [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// List every undetected mutant in the text, and not findings
    #[arg(long)]
    all: bool,
}

pub fn run(args: &Args, config: Option<PathBuf>) -> Result<Exit> {
    let store = Store::new(&project_folder(config.as_deref())?);
    write(&store, &store.last_run()?, args.format, args.output.as_deref(), args.all)?;
    Ok(Exit::Success)
}

/// The reports that `mutate.toml` asks for.
pub fn configured(settings: &Settings) -> Result<Vec<(Format, Option<PathBuf>)>, Diagnostic> {
    let names: Vec<_> = Format::value_variants().iter().filter_map(Format::to_possible_value).collect();
    let report =
        |(name, file): &(crate::config::Placed<String>, Option<PathBuf>)| match Format::from_str(&name.value, false) {
            Ok(format) => Ok((format, file.clone())),
            Err(_) => Err(Diagnostic::unknown("report format", &name.value, names.iter().map(|name| name.get_name()))
                .at(name.place.as_ref())),
        };
    settings.reports.iter().map(report).collect()
}

/// Writes the reports of a run whose result has been printed as `output`.
pub fn write_all(
    store: &Store,
    results: &Results,
    reports: Vec<(Format, Option<PathBuf>)>,
    output: Output,
    lists_all: bool,
) -> Result<(), RunError> {
    for (format, file) in reports {
        match (file, output) {
            (None, _) if format == Format::Text => {}
            // Stdout must hold the JSON alone, and GitHub reads its commands from either stream.
            (None, Output::Json) => note(&String::from_utf8_lossy(&render(store, results, format, lists_all))),
            (file, _) => write(store, results, format, file.as_deref(), lists_all)?,
        }
    }
    Ok(())
}

fn render(store: &Store, results: &Results, format: Format, lists_all: bool) -> Vec<u8> {
    let sources = store.sources(results);
    let mut report = Report::new(results, &sources);
    report.lists_all = lists_all;
    let top = repository_top(&store.project);
    report.prefix = store.project.strip_prefix(top).unwrap_or(Path::new("")).to_owned();
    report.render(format)
}

fn write(
    store: &Store,
    results: &Results,
    format: Format,
    file: Option<&Path>,
    lists_all: bool,
) -> Result<(), RunError> {
    let content = render(store, results, format, lists_all);
    let Some(file) = file else {
        return Ok(if format == Format::Text {
            print(&String::from_utf8_lossy(&content))
        } else {
            print_data(&content)
        }?);
    };
    if file
        .canonicalize()
        .is_ok_and(|file| results.run.files.keys().any(|source| store.project.join(&**source) == file))
    {
        return Err(Diagnostic::new(format!("{} is one of the sources", file.display()))
            .help("write the report to another file")
            .into());
    }
    let content = if format == Format::Text { anstream::adapter::strip_bytes(&content).into_vec() } else { content };
    let folder = file.parent().unwrap_or(file);
    std::fs::create_dir_all(folder).doing("create", folder)?;
    Ok(std::fs::write(file, content).doing("write", file)?)
}
