//! PHPUnit, and Composer projects.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{Defaults, Evidence, Runner, detected, infection, read_marks, regex, source_globs};
use crate::process::{CommandLine, Job};
use crate::source::{Diagnostic, SystemError};

pub struct PhpUnit;

const CONFIGS: [&str; 3] = ["phpunit.xml", "phpunit.dist.xml", "phpunit.xml.dist"];

static MARKS: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^(?<ending>OK \((?<tests>\d+) test|Tests: (?<tests2>\d+), Assertions(?:.*Skipped: (?<skipped>\d+))?|No tests executed!)|^(?<failed>FAILURES!|ERRORS!)$|^\d+\) (?<failure>\S+::\w+(?: with data set (?:#\d+|\x22.*?\x22))?)",
    )
});

fn composer(dir: &Path) -> Option<Value> {
    serde_json::from_slice(&std::fs::read(dir.join("composer.json")).ok()?).ok()
}

impl Runner for PhpUnit {
    fn name(&self) -> &'static str {
        "phpunit"
    }

    fn detect(&self, dir: &Path) -> Result<Option<toml::Table>, Diagnostic> {
        let (composer, infection) = (composer(dir).unwrap_or_default(), infection::keys(dir)?);
        let has_config = CONFIGS.iter().any(|name| dir.join(name).exists());
        if !has_config && infection.is_empty() && (composer.is_null() || !dir.join("tests").exists()) {
            return Ok(None);
        }
        // Each kind of autoloading holds a path, a list of paths, or a map to either.
        let mut values: Vec<&Value> =
            ["psr-4", "psr-0", "classmap", "files"].iter().map(|kind| &composer["autoload"][kind]).collect();
        let mut folders = Vec::new();
        while let Some(value) = values.pop() {
            folders.extend(value.as_str());
            values.extend(
                value
                    .as_array()
                    .into_iter()
                    .flatten()
                    .chain(value.as_object().into_iter().flat_map(|map| map.values())),
            );
        }
        let mut keys = detected(
            self,
            dir,
            source_globs(dir, if folders.is_empty() { &["src", "lib", "app"] } else { &folders }, &["php"]),
        );
        if dir.join("vendor/bin/pest").exists() {
            keys.remove("runner");
            keys.insert("test".into(), "vendor/bin/pest --bail".into());
        }
        keys.extend(infection);
        Ok(Some(keys))
    }

    fn defaults(&self, dir: &Path, test: Option<&CommandLine>) -> Defaults {
        let lacks_autoloader = test.is_none() && composer(dir).is_some() && !dir.join("vendor/autoload.php").exists();
        let mut usual =
            if dir.join("vendor/bin/phpunit").exists() { "vendor/bin/phpunit" } else { "phpunit" }.to_owned();
        if !CONFIGS.iter().any(|name| dir.join(name).exists()) {
            usual += if composer(dir).is_some() { " --bootstrap vendor/autoload.php tests" } else { " tests" };
        }
        Defaults {
            setup: lacks_autoloader.then(|| "composer dump-autoload --no-interaction".into()),
            build: None,
            test: Some(usual.as_str().into()),
        }
    }

    fn dependencies(&self, dir: &Path) -> Vec<std::path::PathBuf> {
        let repositories =
            composer(dir).and_then(|composer| composer["repositories"].as_array().cloned()).unwrap_or_default();
        let paths = repositories
            .iter()
            .filter(|repository| repository["type"] == "path")
            .filter_map(|repository| repository["url"].as_str());
        paths
            .filter_map(|path| dir.join(path.trim_end_matches("/*")).canonicalize().ok())
            .filter(|path| !dir.starts_with(path))
            .collect()
    }

    fn prepare(&self, test: &CommandLine, job: &mut Job, _: &Path, fail_fast: bool) -> Result<(), SystemError> {
        // `--stop-on-defect` would also stop at a risky test, and exit 0.
        let stopping = test.with_arguments("phpunit", &["--stop-on-failure", "--stop-on-error"]).filter(|_| fail_fast);
        job.argv = stopping.as_ref().unwrap_or(test).argv();
        job.marks = Some(MARKS.as_str().to_owned());
        Ok(())
    }

    fn evidence(&self, marks: &[String], _: &Path) -> Evidence {
        read_marks(&MARKS, marks)
    }
}
