//! The runner for PHPUnit. The PHP files beside this one turn it into a fork server.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::places::Naming;
use super::{Defaults, Evidence, Runner, calls, read_kept_lines, regex};
use crate::process::{CommandLine, Job};
use crate::source::{Doing, SystemError};

pub struct PhpUnit;

pub const CONFIGS: [&str; 3] = ["phpunit.xml", "phpunit.dist.xml", "phpunit.xml.dist"];

/// `--stop-on-defect` would also stop at a risky test, and exit 0.
const FAIL_FAST: [&str; 2] = ["--stop-on-failure", "--stop-on-error"];

static KEEP_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^(?<ending>OK \((?<tests>\d+) test|Tests: (?<tests2>\d+), Assertions(?:.*Skipped: (?<skipped>\d+))?|No tests executed!)|^(?<failed>FAILURES!|ERRORS!)$|^\d+\) (?<failure>\S+::\w+(?: with data set (?:#\d+|\x22.*?\x22))?)",
    )
});

/// The command, told to stop at its first failure if that is wanted and it ends in a call of `program`.
pub fn stopping(program: &str, test: &CommandLine, fail_fast: bool) -> CommandLine {
    test.with_arguments(program, &FAIL_FAST).filter(|_| fail_fast).unwrap_or_else(|| test.clone())
}

/// Turns a prepared call of `program`, which runs PHPUnit, into a fork server.
pub fn fork_server(program: &str, test: &CommandLine, job: &mut Job, folder: &Path) -> Result<bool, SystemError> {
    let stops = job.argv != test.argv();
    if !test.with_arguments(program, if stops { &FAIL_FAST } else { &[] }).is_some_and(|test| test.run_directly(job)) {
        return Ok(false);
    }
    // Opcache shares compiled code among the children. It leaves out files newer than the server.
    let settings = format!(
        "auto_prepend_file = {:?}\nopcache.enable_cli = 1\nopcache.optimization_level = 0\nopcache.jit = off\n\
             opcache.validate_timestamps = 1\nopcache.revalidate_freq = 0\nopcache.file_update_protection = 2\nopcache.file_cache =\n\
             opcache.lockfile_path = {folder:?}\n",
        folder.join("server.php")
    );
    let scripts = [
        ("server.php", include_str!("server.php")),
        ("bootstrap.php", include_str!("bootstrap.php")),
        ("hooks.php", include_str!("hooks.php")),
        ("preload.php", include_str!("preload.php")),
        ("selection.php", include_str!("selection.php")),
        ("mutate.ini", &settings),
    ];
    for (name, content) in scripts {
        std::fs::write(folder.join(name), content).doing("write", folder)?;
    }
    let folders = job.variable("PHP_INI_SCAN_DIR").unwrap_or_default();
    job.set("PHP_INI_SCAN_DIR", format!("{folders}:{}", folder.display()));
    Ok(true)
}

impl Runner for PhpUnit {
    fn name(&self) -> &'static str {
        "phpunit"
    }

    fn is_called_by(&self, words: &[String]) -> bool {
        calls(words, "phpunit")
    }

    fn defaults(&self, dir: &Path, test: Option<&CommandLine>) -> Defaults {
        let has_composer = dir.join("composer.json").exists();
        let lacks_autoloader = test.is_none() && has_composer && !dir.join("vendor/autoload.php").exists();
        // Symfony's script installs PHPUnit where the project does not require it.
        let program = ["vendor/bin/phpunit", "bin/phpunit"].into_iter().find(|path| dir.join(path).exists());
        let mut usual = program.unwrap_or("phpunit").to_owned();
        if !CONFIGS.iter().any(|name| dir.join(name).exists()) {
            usual += if has_composer { " --bootstrap vendor/autoload.php" } else { "" };
            usual += if dir.join("test").is_dir() && !dir.join("tests").exists() { " test" } else { " tests" };
        }
        Defaults {
            setup: lacks_autoloader.then(|| "composer dump-autoload --no-interaction".into()),
            build: None,
            test: Some(usual.as_str().into()),
        }
    }

    fn prepare(&self, test: &CommandLine, job: &mut Job, _: &Path, fail_fast: bool) -> Result<(), SystemError> {
        job.argv = stopping("phpunit", test, fail_fast).argv();
        job.keep_pattern = Some(KEEP_PATTERN.as_str().to_owned());
        Ok(())
    }

    fn fork_server(&self, test: &CommandLine, job: &mut Job, folder: &Path) -> Result<bool, SystemError> {
        fork_server("phpunit", test, job, folder)
    }

    fn naming(&self) -> Naming {
        Naming { name: r"(?<group>\w+)::(?<name>\w+)", definition: r"function\s+(?<name>\w+)\s*\(" }
    }

    fn evidence(&self, kept_lines: &[String], _: &Path) -> Evidence {
        read_kept_lines(&KEEP_PATTERN, kept_lines)
    }
}
