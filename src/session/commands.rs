//! What the command line changes in the commands of a suite.

use super::Given;
use crate::config::{Placed, Suite};
use crate::framework;
use crate::process::CommandLine;
use crate::project::{cargo, composer};
use crate::source::Diagnostic;

/// Puts the commands that were given in place of the suite's, and finds the runner that they call.
pub fn set_commands(suite: &mut Suite, given: &Given, is_assumed: bool) {
    // Commands that were only assumed give way to the user's together.
    if is_assumed && (given.test.is_some() || given.runner.is_some()) {
        suite.setup = None;
        suite.build = None;
        suite.test = None;
        suite.runner = None;
    }
    suite.build = given.build.clone().map(Placed::from).or(suite.build.take());
    suite.test = given.test.clone().map(Placed::from).or(suite.test.take());
    suite.runner = given.runner.clone().map(Placed::from).or(suite.runner.take());
    let Some(test) = &mut suite.test else { return };
    let direct = composer::unwrapped(&suite.dir, &test.value);
    if suite.runner.is_none() && (is_assumed || direct.is_some()) {
        suite.runner =
            framework::called_by(direct.as_ref().unwrap_or(&test.value)).map(|runner| runner.name().to_owned().into());
    }
    test.value = direct.unwrap_or(test.value.clone());
}

pub fn is_cargo(suite: &Suite) -> bool {
    suite.test.as_ref().is_some_and(|test| cargo::with_arguments(&test.value, &[], &[]).is_some())
}

/// Passes on what the command line has for cargo and for the tests.
pub fn add_arguments(suite: &mut Suite, given: &Given) -> Result<(), Diagnostic> {
    if given.for_cargo.is_empty() && given.for_tests.is_empty() {
        return Ok(());
    }
    // As with cargo-mutants, the arguments after `--` are cargo's, up to a second `--`.
    let mut parts = given.for_tests.splitn(2, |word| word == "--");
    let for_cargo = [&given.for_cargo, parts.next().unwrap_or_default()].concat();
    let for_tests = parts.next().unwrap_or_default();
    if is_cargo(suite) {
        // Doctests are built only as they are run.
        if !suite.has_own_build && for_cargo.iter().any(|word| word == "--doc") {
            suite.build = None;
        }
        for command in [&mut suite.build, &mut suite.test].into_iter().flatten() {
            command.value =
                cargo::with_arguments(&command.value, &for_cargo, for_tests).unwrap_or(command.value.clone());
        }
    } else if let Some(test) = suite.test.as_mut().filter(|_| !given.for_tests.is_empty()) {
        let arguments = shlex::try_join(given.for_tests.iter().map(String::as_str));
        let arguments = arguments.map_err(|error| Diagnostic::new(format!("bad arguments for the tests: {error}")))?;
        test.value = CommandLine::Shell(format!("{} {arguments}", test.value.to_string().trim_end()));
    }
    Ok(())
}
