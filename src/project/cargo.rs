//! Cargo packages and workspaces.

use std::path::{Path, PathBuf};

use cargo_metadata::{MetadataCommand, Package};
use rayon::prelude::*;
use toml::{Table, Value};

use super::peers::cargo_mutants;
use super::sources::globs_for_folders;
use super::{Guess, Kind, Probe, text_of};
use crate::discover::files;
use crate::framework::cargo::manifest;
use crate::framework::regex;
use crate::language::has_extension;
use crate::process::CommandLine;
use crate::source::Diagnostic;

pub struct Cargo;

/// The members of a workspace that lie in such a folder are not mutated.
const NOT_OWN: [&str; 6] = ["..", "examples", "benches", "fuzz", "tests", "xtask"];

impl Kind for Cargo {
    fn name(&self) -> &'static str {
        "rust"
    }

    fn is_in(&self, dir: &Path) -> bool {
        dir.join("Cargo.toml").is_file()
    }

    fn guess(&self, dir: &Path, _: &mut dyn Probe) -> Result<Option<Guess>, Diagnostic> {
        // If cargo cannot read the manifest, the build will say why.
        let packages = packages(dir).unwrap_or_default();
        let is_workspace = manifest(dir).is_some_and(|keys| keys.contains_key("workspace"));
        let (mut folders, mut excluded) = (Vec::new(), Vec::new());
        for package in &packages {
            let below = files::relative(dir, package.manifest_path.parent().unwrap_or(&package.manifest_path).as_ref());
            let is_own = below.is_empty() || is_workspace && !below.split('/').any(|name| NOT_OWN.contains(&name));
            if is_own {
                folders.extend(source_folders(package).iter().map(|folder| files::relative(dir, folder)));
            } else if is_workspace && below.split('/').any(|name| ["xtask", "fuzz"].contains(&name)) {
                // Their tests check the repository, as for its formatting, and not what the code does.
                excluded.extend(["--exclude".to_owned(), package.name.to_string()]);
            }
        }
        let mut sources = globs_for_folders(dir, &folders, &["rs"]);
        if sources.is_empty() {
            sources = globs_for_folders(dir, &[if dir.join("src").is_dir() { "src" } else { "." }], &["rs"]);
        }
        let mut guess = Guess::new("a Cargo project", sources);
        let uses_nextest = dir.join(".config/nextest.toml").exists() && which::which("cargo-nextest").is_ok();
        guess.set_runner(if uses_nextest { "nextest" } else { "cargo" }, dir, None);
        cargo_mutants::carry_over(dir, &mut guess)?;
        for key in ["build", "test"] {
            let command = guess.keys.get(key).and_then(Value::as_str).filter(|text| text.contains("--workspace"));
            if let Some(command) = command.and_then(|text| with_arguments(&text.into(), &excluded, &[])) {
                guess.set(key, command.to_string());
            }
        }
        Ok((!guess.strings("sources").is_empty()).then_some(guess))
    }

    fn dependencies(&self, dir: &Path) -> Vec<PathBuf> {
        if !self.is_in(dir) {
            return Vec::new();
        }
        // The copies lie below the home folder, whose settings reach them as they are.
        let above = dir.ancestors().take_while(|folder| Some(*folder) != dirs::home_dir().as_deref());
        let names = [".cargo/config.toml", ".cargo/config", "rust-toolchain.toml", "rust-toolchain"];
        let settings =
            Vec::from_iter(above.flat_map(|folder| names.map(|name| folder.join(name))).filter(|path| path.is_file()));
        let mut packages = vec![dir.to_owned()];
        for file in settings.iter().filter(|file| file.parent().is_some_and(|folder| folder.ends_with(".cargo"))) {
            let (keys, base) =
                (text_of(file).parse::<Table>().unwrap_or_default(), file.ancestors().nth(2).unwrap_or(dir));
            add_new(&mut packages, paths_in_settings(&keys, base));
        }
        let mut next = 0;
        while let Some(package) = packages.get(next).cloned() {
            next += 1;
            add_new(&mut packages, related_packages(&package));
        }
        let included =
            Vec::from_iter(packages.iter().filter(|path| self.is_in(path)).flat_map(|path| included_files(path)));
        packages.into_iter().chain(settings).chain(included).filter(|path| !path.starts_with(dir)).collect()
    }
}

fn add_new(known: &mut Vec<PathBuf>, paths: Vec<PathBuf>) {
    for path in paths.into_iter().filter_map(|path| path.canonicalize().ok()) {
        if !known.contains(&path) {
            known.push(path);
        }
    }
}

/// The members of the workspace that `dir` is in.
fn packages(dir: &Path) -> Result<Vec<Package>, Diagnostic> {
    let metadata = MetadataCommand::new().current_dir(dir).no_deps().other_options(["--offline".to_owned()]).exec();
    Ok(metadata.map_err(|error| Diagnostic::new(format!("cannot read the Cargo workspace: {error}")))?.packages)
}

/// The folders of a package's library and programs, none of which lies in another.
fn source_folders(package: &Package) -> Vec<PathBuf> {
    let is_own = |target: &&cargo_metadata::Target| {
        !(target.is_test() || target.is_bench() || target.is_example() || target.is_custom_build())
    };
    let folders = package.targets.iter().filter(is_own).filter_map(|target| target.src_path.parent());
    let mut folders = Vec::from_iter(folders.map(path_clean::clean));
    folders.sort();
    folders.dedup_by(|inner, outer| inner.starts_with(outer));
    folders
}

/// The source folders of the packages that `-p` names, by name or by glob.
pub fn folders_of(dir: &Path, names: &[String]) -> Result<Vec<PathBuf>, Diagnostic> {
    let (packages, mut folders) = (packages(dir)?, Vec::new());
    for name in names {
        let glob = globset::Glob::new(name.split('@').next().unwrap_or(name)).map(|glob| glob.compile_matcher());
        let named = Vec::from_iter(
            packages.iter().filter(|one| glob.as_ref().is_ok_and(|glob| glob.is_match(one.name.as_str()))),
        );
        if named.is_empty() {
            return Err(Diagnostic::unknown("package", name, packages.iter().map(|package| package.name.as_str())));
        }
        folders.extend(named.into_iter().flat_map(source_folders));
    }
    Ok(folders)
}

/// A call of cargo with more of its own arguments, and with more for the tests. `None` if it is no plain call.
pub fn with_arguments(command: &CommandLine, for_cargo: &[String], for_tests: &[String]) -> Option<CommandLine> {
    let mut words = command.simple_words().filter(|words| words[0] == "cargo")?;
    if for_cargo.iter().any(|word| word == "-p") {
        words.retain(|word| word != "--workspace" && word != "--all");
        while let Some(position) = words.iter().position(|word| word == "--exclude") {
            words.drain(position..words.len().min(position + 2));
        }
    }
    let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
    // Cargo refuses a switch that it is given twice.
    let mut new = Vec::new();
    for word in for_cargo {
        let is_switch =
            ["--all-features", "--no-default-features", "--workspace", "--release"].contains(&word.as_str());
        if !is_switch || !words.contains(word) && !new.contains(word) {
            new.push(word.clone());
        }
    }
    if !for_tests.is_empty() && !words.iter().any(|word| word == "--no-run") {
        if end == words.len() {
            words.push("--".to_owned());
        }
        words.extend_from_slice(for_tests);
    }
    words.splice(end..end, new);
    Some(CommandLine::Words(words))
}

/// A package's workspace, its members, and all that its manifest gives a relative `path`.
fn related_packages(package: &Path) -> Vec<PathBuf> {
    let Some(keys) = manifest(package) else { return Vec::new() };
    let workspace =
        package.ancestors().find(|folder| manifest(folder).is_some_and(|keys| keys.contains_key("workspace")));
    let mut paths = Vec::from_iter(workspace.map(Path::to_owned));
    let members = keys.get("workspace").and_then(|workspace| workspace.get("members")?.as_array());
    for member in members.into_iter().flatten().filter_map(Value::as_str) {
        match member.strip_suffix("/*") {
            Some(folder) => {
                paths.extend(package.join(folder).read_dir().into_iter().flatten().flatten().map(|entry| entry.path()))
            }
            None => paths.push(package.join(member)),
        }
    }
    let named = strings(&keys)
        .into_iter()
        .filter(|(key, path)| ["path", "build"].contains(key) && Path::new(path).is_relative());
    paths.extend(named.map(|(_, path)| package.join(path)));
    paths
}

/// What `.cargo/config.toml` names by a relative path, which starts at `base`: patches, vendored sources, scripts.
fn paths_in_settings(keys: &Table, base: &Path) -> Vec<PathBuf> {
    let is_input = |key: &str| !["target-dir", "build-dir", "root"].contains(&key);
    let named = strings(keys)
        .into_iter()
        .filter(|(key, path)| is_input(key) && !path.is_empty() && Path::new(path).is_relative());
    // A folder above is only named to tell where the project is.
    named.map(|(_, path)| path_clean::clean(base.join(path))).filter(|path| !base.starts_with(path)).collect()
}

/// Every string of a table, however deep, with the key that it stands under.
fn strings(table: &Table) -> Vec<(&str, &str)> {
    let (mut values, mut found) = (Vec::from_iter(table.iter().map(|(key, value)| (key.as_str(), value))), Vec::new());
    while let Some((key, value)) = values.pop() {
        match value {
            Value::String(text) => found.push((key, text.as_str())),
            Value::Array(items) => values.extend(items.iter().map(|item| (key, item))),
            Value::Table(inner) => values.extend(inner.iter().map(|(key, value)| (key.as_str(), value))),
            _ => {}
        }
    }
    found
}

/// The files above a package that its code names, as `include_str!("../../README.md")` does. Such a path starts at
/// the file that holds it, or at the package if a test or `CARGO_MANIFEST_DIR` uses it.
fn included_files(package: &Path) -> Vec<PathBuf> {
    let literal = regex(r#""/?(\.\./[^"\\\n]*[^"\\\n./])/?""#);
    let named_in = |file: PathBuf| {
        let (text, bases) = (text_of(&file), [file.parent().unwrap_or(package), package]);
        let paths = literal.captures_iter(&text).flat_map(|groups| bases.map(|base| base.join(&groups[1])));
        Vec::from_iter(paths.filter_map(|path| path.canonicalize().ok()).filter(|path| path.is_file()))
    };
    let code = Vec::from_iter(files::walk(package).filter(|path| has_extension(path, &["rs"])));
    code.into_par_iter().flat_map(named_in).collect()
}
