//! `mutate init`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::{Exit, note, print_data};
use crate::language::Languages;
use crate::session::{self, Given, current_folder};
use crate::source::{Diagnostic, Doing};
use crate::{config, framework};

#[derive(clap::Args)]
pub struct Args {
    /// Print a section for AGENTS.md or CLAUDE.md instead
    #[arg(long)]
    agents: bool,
    /// Print the JSON Schema of mutate.toml instead
    #[arg(long, conflicts_with = "agents")]
    schema: bool,
}

pub fn run(args: &Args, config: Option<PathBuf>) -> Result<Exit> {
    if args.agents {
        print_data(include_bytes!("agents.md"))?;
    } else if args.schema {
        let mut schema = config::schema();
        schema["properties"]["runner"]["enum"] = framework::ALL.iter().map(|runner| runner.name()).collect();
        print_data(format!("{schema:#}\n").as_bytes())?;
    } else {
        write_settings(current_folder()?.join(config.unwrap_or(config::FILE_NAME.into())))?;
    }
    Ok(Exit::Success)
}

fn write_settings(path: PathBuf) -> Result<()> {
    if path.symlink_metadata().is_ok() {
        return Err(Diagnostic::new(format!("{} exists already", path.display()))
            .help("edit it, or remove it first")
            .into());
    }
    let dir = path.parent().unwrap_or(&path);
    let dir = &dir.canonicalize().doing("open", dir)?;
    let (guesses, last) = (session::guess(dir, &[], true)?, Given::last(dir));
    let (text, next) = match (guesses.is_empty(), last.test.is_some()) {
        (_, true) if !last.sources.is_empty() => (last_settings(last), "Next: mutate run"),
        (false, _) => (guesses.text(), "Next: mutate run"),
        _ => (outline(dir)?, "Next: fill in `test`, then: mutate run"),
    };
    let notes: String = guesses.notes.iter().map(|note| format!("{note}\n")).collect();
    std::fs::File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())).doing("write", &path)?;
    note(&format!("Wrote {}:\n\n{text}\n{notes}{next}", path.display()));
    Ok(())
}

/// The files and the commands that the last run was given.
fn last_settings(last: Given) -> String {
    let runner = last.runner.or_else(|| Some(framework::called_by(last.test.as_ref()?)?.name().to_owned()));
    let [build, test] = [last.build, last.test].map(|command| command.map(|command| command.to_string()));
    let keys = [("runner", runner), ("build", build), ("test", test)].into_iter();
    let lines = keys.filter_map(|(key, value)| Some(format!("{key} = {}\n", toml::Value::from(value?))));
    format!("sources = {}\n{}", toml::Value::from(last.sources), lines.collect::<String>())
}

/// For a project whose way of testing cannot be told from its files.
fn outline(dir: &std::path::Path) -> Result<String, Diagnostic> {
    let languages = Languages::built_in();
    let extensions: Vec<&str> = languages
        .iter()
        .flat_map(|language| language.spec.extensions.iter().chain(&language.spec.headers))
        .map(String::as_str)
        .collect();
    let globs = crate::project::sources::globs_for_folders(dir, &["."], &extensions);
    if globs.is_empty() {
        return Err(Diagnostic::new(format!("{} holds no C, C++, R, PHP or Rust file", dir.display()))
            .help("run it in the project's folder"));
    }
    Ok(format!(
        "sources = {}\n\
         # build = \"make tests\"  # optional; if it fails, the mutant is unviable\n\
         # test = \"./tests\"      # exit 0 means that the mutant survived\n\
         # runner = \"gtest\"      # optional: the framework that `test` starts\n",
        toml::Value::from(globs)
    ))
}
