//! `mutate run`

use std::path::PathBuf;

use anyhow::Result;

use super::options::{Gates, Output, Which};
use super::peers::{Loggers, Needless};
use super::watch::Terminal;
use super::{Exit, note, print, print_data, report};
use crate::config::{Jobs, Time};
use crate::process::{CommandLine, Interrupt};
use crate::report::progress::Progress;
use crate::report::{Format, Report, gate, text};
use crate::session::{Given, Needs, Overrides, Project, RunOptions, watch};
use crate::source::Diagnostic;
use crate::store::accepted::Accepted;

#[derive(clap::Args)]
pub struct Args {
    /// What goes to stdout
    #[arg(long, value_enum, default_value = "text")]
    format: Output,
    /// List every undetected mutant in the text, and not findings
    #[arg(long)]
    all: bool,
    /// Keep running, and judge what each save concerns
    #[arg(short, long, conflicts_with_all = ["budget", "matrix", "shard", "in_diff"])]
    watch: bool,
    /// How many mutants to test at once [default: all cores]
    #[arg(short, long, visible_alias = "threads", value_name = "N|max")]
    jobs: Option<Jobs>,
    /// The command that builds the tests
    #[arg(long, value_name = "CMD", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    build: Option<String>,
    /// The command that runs the tests
    #[arg(long, value_name = "CMD", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    test: Option<String>,
    /// The framework that the test command starts, such as gtest, catch2, ctest, testthat, phpunit or cargo
    #[arg(long, alias = "test-tool", value_name = "NAME")]
    runner: Option<String>,
    /// How long the tests may take, such as 30s [default: from the unmutated run]
    #[arg(short, long, value_name = "TIME", value_parser = time_or_seconds)]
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
    /// Compile C, C++ and Rust survivors to find those that are the same program
    #[arg(long)]
    prove_equivalent: bool,
    /// Arguments for the test command, as one text
    #[arg(long, alias = "test-framework-extra-args", value_name = "ARGS", allow_hyphen_values = true)]
    test_framework_options: Option<String>,
    #[arg(short = 'C', long, hide = true, allow_hyphen_values = true)]
    cargo_arg: Vec<String>,
    #[command(flatten)]
    needless: Needless,
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    gates: Gates,
    #[command(flatten)]
    loggers: Loggers,
    /// Arguments for the test command
    #[arg(last = true, value_name = "ARGS", help_heading = "Arguments")]
    for_tests: Vec<String>,
}

/// cargo-mutants takes a bare number for seconds.
fn time_or_seconds(text: &str) -> Result<Time, String> {
    text.parse().or_else(|error| format!("{text}s").parse().map_err(|_: String| error))
}

pub fn run(args: Args, config: Option<PathBuf>) -> Result<Exit> {
    let selection = args.which.resolve()?;
    let options = args.test_framework_options.unwrap_or_default();
    let options =
        shlex::split(&options).ok_or_else(|| Diagnostic::new("--test-framework-options has an open quote"))?;
    let given = Given {
        sources: Vec::new(),
        build: args.build.map(CommandLine::Shell),
        test: args.test.map(CommandLine::Shell),
        runner: args.runner,
        for_cargo: [args.which.for_cargo(), args.cargo_arg].concat(),
        for_tests: [options, args.for_tests].concat(),
    };
    let overrides = Overrides {
        config,
        given,
        retests: selection.retests(),
        needs: Needs::Commands,
        jobs: args.jobs.map(|jobs| jobs.0),
        timeout: args.timeout.map(|time| time.0),
        suites: args.which.suites,
    };
    let options = RunOptions {
        plain: args.plain,
        no_cache: args.no_cache,
        matrix: args.matrix,
        prove_equivalent: args.prove_equivalent,
        budget: args.budget.map(|time| time.0),
        thresholds: (&args.gates).into(),
    };
    let interrupt = Interrupt::listen()?;
    if args.watch {
        let (overrides, selection, loggers) = (&overrides, &selection, &args.loggers);
        let (format, lists_all, progress) = (args.format, args.all, Default::default());
        watch(
            &Terminal { overrides, selection, loggers, format, lists_all, progress },
            selection,
            &options,
            &interrupt,
        )?;
        return Ok(interrupt.exit_code().map_or(Exit::Success, Exit::Interrupted));
    }
    let project = Project::open(&overrides, &selection.paths)?;
    let mut reports = report::configured(&project.settings)?;
    args.loggers.apply(&mut reports);
    if let Some(assumed) = &project.assumed {
        note(assumed);
    }
    let accepted = Accepted::read(&project.settings.dir)?.entries.into_iter().map(|entry| entry.id).collect();
    // A survivor may yet turn out to be equivalent, so none is shown before the end.
    let progress = Progress::new(args.format == Output::Text && !args.prove_equivalent, accepted);
    let outcome = project.run(&selection, &options, &|event| progress.handle(event), &interrupt);
    progress.finish();
    let (results, sources) = outcome?;
    let exit = conclude(Report::new(&results, &sources), args.format, args.all)?;
    report::write_all(&project.store, &results, reports, args.format, args.all)?;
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
            for sentence in text::remarks(report.results) {
                note(&sentence);
            }
            for miss in &misses {
                note(&format!("Gate missed: {miss}"));
            }
        }
    }
    Ok(if misses.is_empty() { Exit::Success } else { Exit::GateMissed })
}
