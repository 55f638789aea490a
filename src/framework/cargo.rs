//! `cargo test`, and Cargo packages and workspaces.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use toml::{Table, Value};

use super::places::Naming;
use super::{Defaults, Evidence, Runner, detected, libtest, read_marks, regex, source_globs};
use crate::process::{CommandLine, Job};
use crate::source::{Diagnostic, SystemError};

pub struct Cargo;

/// libtest's lines, and nextest's summary. A test's own output may hold either, so a failure is
/// told by the exit status alone.
static MARKS: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(
        r"^(?<ending>test result: \w+\. (?<tests>\d+) passed)|^\s+(?<ending2>Summary \[.*\] (?<tests2>\d+)\S* tests? run)|^---- (?<failure>.+) stdout ----$|^test (?<failure2>\S+)(?: - should panic)? \.\.\. FAILED$|{}",
        libtest::DOCTEST
    ))
});

fn manifest(dir: &Path) -> Option<Table> {
    std::fs::read_to_string(dir.join("Cargo.toml")).ok()?.parse().ok()
}

impl Runner for Cargo {
    fn name(&self) -> &'static str {
        "cargo"
    }

    fn detect(&self, dir: &Path) -> Result<Option<Table>, Diagnostic> {
        let Some(manifest) = manifest(dir) else { return Ok(None) };
        let members = manifest.get("workspace").and_then(|workspace| workspace.get("members")?.as_array());
        let members = members.into_iter().flatten().filter_map(Value::as_str);
        let mut sources = source_globs(dir, &["src"], &["rs"]);
        sources.extend(
            members
                .filter(|member| *member != "." && (member.contains('*') || dir.join(member).join("src").exists()))
                .map(|member| format!("{member}/src/**/*.rs")),
        );
        if sources.is_empty() {
            sources = source_globs(dir, &["."], &["rs"]);
        }
        Ok((!sources.is_empty()).then(|| detected(self, dir, sources)))
    }

    fn defaults(&self, dir: &Path, test: Option<&CommandLine>) -> Defaults {
        let has_members = manifest(dir).is_some_and(|manifest| {
            manifest.get("workspace").is_some_and(|workspace| workspace.get("members").is_some())
        });
        let usual = CommandLine::from(if has_members { "cargo test --workspace" } else { "cargo test" });
        let build = test.unwrap_or(&usual).simple_words().and_then(|words| {
            let mut words: Vec<String> = words.into_iter().take_while(|word| word != "--").collect();
            let has = |wanted: &str| words.iter().any(|word| word == wanted);
            (words[0] == "cargo" && (has("test") || has("nextest")) && !has("--doc")).then_some(())?;
            words.push("--no-run".into());
            Some(CommandLine::Words(words))
        });
        Defaults { setup: None, build, test: Some(usual) }
    }

    fn dependencies(&self, dir: &Path) -> Vec<PathBuf> {
        let mut needed = Vec::new();
        let mut packages = vec![dir.to_owned()];
        let mut next = 0;
        while let Some(package) = packages.get(next).cloned() {
            next += 1;
            let Some(keys) = manifest(&package) else { continue };
            let workspace =
                package.ancestors().find(|folder| manifest(folder).is_some_and(|keys| keys.contains_key("workspace")));
            let members = keys.get("workspace").and_then(|workspace| workspace.get("members")?.as_array());
            let members = members.into_iter().flatten().filter_map(Value::as_str).flat_map(|member| {
                match member.strip_suffix("/*") {
                    Some(folder) => package
                        .join(folder)
                        .read_dir()
                        .into_iter()
                        .flatten()
                        .flatten()
                        .map(|entry| entry.path())
                        .collect(),
                    None => vec![package.join(member)],
                }
            });
            let mut paths: Vec<PathBuf> = members.chain(workspace.map(Path::to_owned)).collect();
            relative_paths(&keys, &package, &mut paths);
            for path in paths.into_iter().filter_map(|path| path.canonicalize().ok()) {
                if !packages.contains(&path) {
                    packages.push(path);
                }
            }
        }
        if manifest(dir).is_some() {
            // The copies lie below the home folder, whose settings reach them as they are.
            let above = dir.ancestors().skip(1).take_while(|folder| Some(*folder) != dirs::home_dir().as_deref());
            let names = [".cargo/config.toml", ".cargo/config", "rust-toolchain.toml", "rust-toolchain"];
            needed.extend(above.flat_map(|folder| names.map(|name| folder.join(name))).filter(|path| path.is_file()));
        }
        packages.into_iter().skip(1).chain(needed).collect()
    }

    fn prepare(&self, test: &CommandLine, job: &mut Job, _: &Path, _: bool) -> Result<(), SystemError> {
        job.argv = test.argv();
        job.marks = Some(MARKS.as_str().to_owned());
        // Snapshot tests must compare, not record.
        if job.variable("INSTA_UPDATE").is_none() {
            job.set("INSTA_UPDATE", "no");
        }
        Ok(())
    }

    fn naming(&self) -> Naming {
        Naming {
            name: r"^(?:[\w:]*?(?<group>\w+)::(?:tests?::)?)??(?<name>\w+)$",
            definition: r"#\[[\w:]*test\b[^\]]*\]\s*(?:#\[[^\]]*\]\s*)*(?:pub |async )*fn (?<name>\w+)",
        }
    }

    fn evidence(&self, marks: &[String], _: &Path) -> Evidence {
        read_marks(&MARKS, marks)
    }

    /// A procedural macro runs as its users are compiled.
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

/// Every relative `path = "..."` of a manifest, whatever table it is in.
fn relative_paths(table: &Table, package: &Path, paths: &mut Vec<PathBuf>) {
    for (key, value) in table {
        match value {
            Value::String(path) if key == "path" && Path::new(path).is_relative() => paths.push(package.join(path)),
            Value::Table(inner) => relative_paths(inner, package, paths),
            _ => {}
        }
    }
}
