//! The runner for `cargo test`. `libtest.rs` starts its test programs directly.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use toml::Table;

use super::places::Naming;
use super::{Defaults, Evidence, Runner, libtest, read_kept_lines, regex};
use crate::process::{CommandLine, Job};
use crate::source::SystemError;

pub struct Cargo;

/// libtest's lines, and nextest's summary. A test's own output may hold either, so a failure is
/// told by the exit status alone.
static KEEP_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(
        r"^(?<ending>test result: \w+\. (?<tests>\d+) passed)|^\s+(?<ending2>Summary \[.*\] (?<tests2>\d+)\S* tests? run)|^---- (?<failure>.+) stdout ----$|^test (?<failure2>\S+)(?: - should panic)? \.\.\. FAILED$|{}",
        libtest::DOCTEST
    ))
});

pub fn manifest(dir: &Path) -> Option<Table> {
    std::fs::read_to_string(dir.join("Cargo.toml")).ok()?.parse().ok()
}

impl Runner for Cargo {
    fn name(&self) -> &'static str {
        "cargo"
    }

    fn is_called_by(&self, words: &[String]) -> bool {
        words.starts_with(&["cargo".into(), "test".into()])
    }

    fn defaults(&self, dir: &Path, test: Option<&CommandLine>) -> Defaults {
        let has_members = manifest(dir).is_some_and(|manifest| {
            manifest.get("workspace").is_some_and(|workspace| workspace.get("members").is_some())
        });
        let usual = CommandLine::from(if has_members { "cargo test --workspace" } else { "cargo test" });
        let build = test.unwrap_or(&usual).simple_words().and_then(|words| {
            let mut words: Vec<String> = words.into_iter().take_while(|word| word != "--").collect();
            let has = |wanted: &str| words.iter().any(|word| word == wanted);
            let can_build_apart = words[0] == "cargo" && (has("test") || has("nextest")) && !has("--doc");
            if !can_build_apart {
                return None;
            }
            words.push("--no-run".into());
            Some(CommandLine::Words(words))
        });
        Defaults { setup: None, build, test: Some(usual) }
    }

    fn prepare(&self, test: &CommandLine, job: &mut Job, _: &Path, _: bool) -> Result<(), SystemError> {
        job.argv = test.argv();
        job.keep_pattern = Some(KEEP_PATTERN.as_str().to_owned());
        // Snapshot tests must compare, not record.
        for (name, value) in [("INSTA_UPDATE", "no"), ("INSTA_FORCE_PASS", "0"), ("TRYBUILD", "wip")] {
            job.set(name, value);
        }
        Ok(())
    }

    fn naming(&self) -> Naming {
        Naming {
            name: r"^(?:[\w:]*?(?<group>\w+)::(?:tests?::)?)??(?<name>\w+)$",
            definition: r"#\[[\w:]*test\b[^\]]*\]\s*(?:#\[[^\]]*\]\s*)*(?:pub |async )*fn (?<name>\w+)",
        }
    }

    fn evidence(&self, kept_lines: &[String], _: &Path) -> Evidence {
        read_kept_lines(&KEEP_PATTERN, kept_lines)
    }

    /// A procedural macro runs while its users are compiled, so a mutant in one is killed if only they fail to build.
    fn blames_tests(&self, output: &str, file: &Path) -> bool {
        let macro_package = |keys: Table| {
            let library = keys.get("lib")?;
            let is_macro = library.get("proc-macro").or(library.get("proc_macro"))?.as_bool()?;
            Some(keys.get("package")?.get("name")?.as_str().filter(|_| is_macro)?.to_owned())
        };
        let Some(name) = file.ancestors().find_map(manifest).and_then(macro_package) else { return false };
        let has_failed = output.contains("could not compile `") || output.contains("test result: FAILED");
        has_failed && !output.contains(&format!("could not compile `{name}` (lib"))
    }

    fn selector(&self) -> Option<&dyn super::selector::Selector> {
        Some(&libtest::Libtest)
    }
}
