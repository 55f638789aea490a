//! `mutate run`

use std::path::PathBuf;

use anyhow::Result;

use super::options::{Gates, Output, Which};
use super::{Exit, note, print, print_data, report};
use crate::config::{Jobs, Time};
use crate::process::{CommandLine, Interrupt};
use crate::report::progress::Progress;
use crate::report::{Format, Report, gate, text};
use crate::session::{Overrides, Project, RunOptions};
use crate::store::accepted::Accepted;

#[derive(clap::Args)]
pub struct Args {
    /// What goes to stdout
    #[arg(long, value_enum, default_value = "text")]
    format: Output,
    /// List every undetected mutant in the text, and not findings
    #[arg(long)]
    all: bool,
    /// How many mutants to test at once [default: all cores]
    #[arg(short, long, visible_alias = "threads", value_name = "N|max")]
    jobs: Option<Jobs>,
    /// The command that builds the tests
    #[arg(long, value_name = "CMD", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    build: Option<String>,
    /// The command that runs the tests
    #[arg(long, value_name = "CMD", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    test: Option<String>,
    /// The framework that the test command starts: gtest, ctest, testthat, phpunit or cargo
    #[arg(long, value_name = "NAME")]
    runner: Option<String>,
    /// How long the tests may take, such as 30s [default: from the unmutated run]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Time>,
    /// Start no new mutant after this long, such as 2m; the rest stay pending
    #[arg(long, value_name = "TIME")]
    budget: Option<Time>,
    /// The reference loop: one edit, the build and all tests for each mutant, with no shortcut
    #[arg(long)]
    plain: bool,
    /// Start afresh, and do not resume an unfinished run
    #[arg(long)]
    no_cache: bool,
    /// Record every test that kills each mutant, and report tests that kill nothing
    #[arg(long)]
    matrix: bool,
    /// Compile C++ and Rust survivors to find those that are the same program
    #[arg(long)]
    prove_equivalent: bool,
    /// Infection's flag; diffs are always shown
    #[arg(short, long, hide = true, num_args = 0..=1, require_equals = true)]
    show_mutations: Option<Option<String>>,
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    gates: Gates,
}

pub fn run(args: Args, config: Option<PathBuf>) -> Result<Exit> {
    let interrupt = Interrupt::listen()?;
    let selection = args.which.resolve()?;
    let overrides = Overrides {
        config,
        build: args.build.map(CommandLine::Shell),
        test: args.test.map(CommandLine::Shell),
        runner: args.runner,
        jobs: args.jobs.map(|jobs| jobs.0),
        timeout: args.timeout.map(|time| time.0),
        suites: args.which.suites,
    };
    let project = Project::open(&overrides, &selection.paths)?;
    let reports = report::configured(&project.settings)?;
    if let Some(settings) = &project.assumed {
        note(&format!(
            "There is no mutate.toml, so these settings are assumed (`mutate init` saves them):\n\n{settings}"
        ));
    }
    let options = RunOptions {
        plain: args.plain,
        no_cache: args.no_cache,
        matrix: args.matrix,
        prove_equivalent: args.prove_equivalent,
        budget: args.budget.map(|time| time.0),
        thresholds: (&args.gates).into(),
    };
    let accepted = Accepted::read(&project.settings.dir)?.entries.into_iter().map(|entry| entry.id).collect();
    // A survivor may yet turn out to be equivalent, so none is shown before the end.
    let progress = Progress::new(args.format == Output::Text && !args.prove_equivalent, accepted);
    let outcome = project.run(&selection, &options, &|event| progress.handle(event), &interrupt);
    progress.finish();
    let (results, sources) = outcome?;
    let exit = conclude(Report::new(&results, &sources), args.format, args.all)?;
    reports
        .iter()
        .try_for_each(|(format, file)| report::write(&project.store, &results, *format, Some(file), args.all))?;
    let Some(code) = interrupt.exit_code() else { return Ok(exit) };
    note("interrupted; the final verdicts are kept, and the same command goes on from here");
    Ok(Exit::Interrupted(code))
}

/// Prints a run's result and applies its gates.
pub fn conclude(mut report: Report, format: Output, lists_all: bool) -> Result<Exit> {
    report.lists_all = lists_all;
    let misses = gate::misses(report.results);
    match format {
        Output::Text => print(&text::whole(&report))?,
        Output::Json => {
            print_data(&report.render(Format::Json))?;
            text::remarks(report.results).iter().for_each(|sentence| note(sentence));
            misses.iter().for_each(|miss| note(&format!("Gate missed: {miss}")));
        }
    }
    Ok(if misses.is_empty() { Exit::Success } else { Exit::GateMissed })
}
