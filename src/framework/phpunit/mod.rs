//! PHPUnit, and Composer projects.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::places::Naming;
use super::{Defaults, Evidence, Runner, detected, infection, read_marks, regex, source_globs};
use crate::process::{CommandLine, Job};
use crate::source::{Diagnostic, Doing, SystemError};

pub struct PhpUnit;

const CONFIGS: [&str; 3] = ["phpunit.xml", "phpunit.dist.xml", "phpunit.xml.dist"];

/// `--stop-on-defect` would also stop at a risky test, and exit 0.
const FAIL_FAST: [&str; 2] = ["--stop-on-failure", "--stop-on-error"];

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
        let stopping = test.with_arguments("phpunit", &FAIL_FAST).filter(|_| fail_fast);
        job.argv = stopping.as_ref().unwrap_or(test).argv();
        job.marks = Some(MARKS.as_str().to_owned());
        Ok(())
    }

    fn fork_server(&self, test: &CommandLine, job: &mut Job, folder: &Path) -> Result<bool, SystemError> {
        let stops = job.argv != test.argv();
        if !test
            .with_arguments("phpunit", if stops { &FAIL_FAST } else { &[] })
            .is_some_and(|test| test.run_directly(job))
        {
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

    fn naming(&self) -> Naming {
        Naming { name: r"(?<group>\w+)::(?<name>\w+)", definition: r"function\s+(?<name>\w+)\s*\(" }
    }

    fn evidence(&self, marks: &[String], _: &Path) -> Evidence {
        read_marks(&MARKS, marks)
    }
}
