//! `mutate list`

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::options::{Output, Which};
use super::{Exit, note, print, print_data};
use crate::mutant::{Event, Judged, Mutant, Status};
use crate::report::text;
use crate::session::{Given, Needs, Overrides, Project};
use crate::source::printable_line;
use crate::store::{SkipCause, Skipped, VERSION};

#[derive(clap::Args)]
pub struct Args {
    /// What goes to stdout
    #[arg(long, value_enum, default_value = "text")]
    format: Output,
    /// List the code that has no mutants because it does not parse or lies in a macro
    #[arg(long)]
    skipped: bool,
    #[command(flatten)]
    which: Which,
}

#[derive(Serialize)]
struct Listing<'a> {
    version: u32,
    mutants: Vec<Listed<'a>>,
}

#[derive(Serialize)]
struct Listed<'a> {
    #[serde(flatten)]
    mutant: &'a Mutant,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
}

pub fn run(args: Args, config: Option<PathBuf>) -> Result<Exit> {
    let selection = args.which.resolve()?;
    let given = Given { for_cargo: args.which.for_cargo(), ..Given::default() };
    let (suites, retests) = (args.which.suites, selection.retests());
    let overrides = Overrides { config, given, retests, needs: Needs::Sources, suites, ..Overrides::default() };
    let project = Project::open(&overrides, &selection.paths)?;
    let chosen = project.choose(&selection, &|event| {
        if let Event::Note(text) = event {
            note(&format!("note: {text}"));
        }
    })?;
    if args.skipped {
        return list_skipped(&chosen.facts.skipped, args.format);
    }
    let mut mutants: Vec<&Judged> = chosen.mutants().collect();
    mutants.sort_by(|one, other| one.mutant.order().cmp(&other.mutant.order()));
    match args.format {
        Output::Text => print(&mutants.into_iter().map(text::listed).collect::<String>())?,
        Output::Json => {
            let mutants = mutants.into_iter().map(|Judged { mutant, verdict }| Listed {
                mutant,
                status: Some(verdict.status).filter(|status| *status == Status::Ignored),
                reason: verdict.reason.as_deref(),
            });
            let mut json = serde_json::to_vec(&Listing { version: VERSION, mutants: mutants.collect() })?;
            json.push(b'\n');
            print_data(&json)?;
        }
    }
    Ok(Exit::Success)
}

fn list_skipped(regions: &[Skipped], format: Output) -> Result<Exit> {
    let line = |Skipped { file, line, lines, cause }: &Skipped| {
        let last = if *lines > 1 { format!("-{}", line + lines - 1) } else { String::new() };
        let cause = match cause {
            SkipCause::Unparsed => "could not be parsed",
            SkipCause::Macro => "lies in a macro",
        };
        format!("{}:{line}{last}: {cause}\n", printable_line(file))
    };
    match format {
        Output::Text => print(&regions.iter().map(line).collect::<String>())?,
        Output::Json => {
            print_data(format!("{}\n", serde_json::json!({ "version": VERSION, "skipped": regions })).as_bytes())?
        }
    }
    Ok(Exit::Success)
}
