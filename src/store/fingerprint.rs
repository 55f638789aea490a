//! One hash of everything that a verdict could depend on.

use std::collections::HashMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use rayon::prelude::*;

use crate::config::Suite;
use crate::language::Language;
use crate::sandbox::{Kind, Snapshot, Stamp, is_version_control};
use crate::source::{Doing, SystemError, write_atomically};

/// A file changed this recently could change again without its stamp showing it.
const SETTLED_SECONDS: i64 = 2;

/// The names, modes and contents of the project's files, but for `irrelevant` ones.
pub fn of_files(snapshot: &Snapshot, irrelevant: &[PathBuf], cache: &Path) -> Result<String, SystemError> {
    let known: HashMap<Stamp, [u8; 32]> =
        std::fs::read(cache).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_default();
    let entries: Vec<_> =
        snapshot.entries.iter().filter(|(path, _)| !is_version_control(path) && !irrelevant.contains(path)).collect();
    let content = |path: &Path| {
        File::open(path).and_then(|file| Ok(*blake3::Hasher::new().update_reader(file)?.finalize().as_bytes()))
    };
    let hashes: Vec<Option<[u8; 32]>> = entries
        .par_iter()
        .map(|(path, entry)| match entry.kind {
            Kind::File | Kind::Relocated => known.get(&entry.stamp).copied().or_else(|| content(path).ok()),
            _ => None,
        })
        .collect();

    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_secs() as i64);
    let mut settled = HashMap::new();
    let mut all = blake3::Hasher::new();
    for ((path, entry), hash) in entries.iter().zip(hashes) {
        // A folder that holds only our own reports is no change to the project.
        if entry.kind == Kind::Folder && irrelevant.iter().any(|file| file.starts_with(path)) {
            continue;
        }
        all.update(path.as_os_str().as_encoded_bytes()).update(&[0]).update(&entry.stamp.mode.to_le_bytes());
        all.update(&hash.unwrap_or_default());
        if let Kind::Link(target) = &entry.kind {
            all.update(format!("{target:?} {:?}", target.is_absolute().then(|| Stamp::at(target))).as_bytes());
        }
        settled.extend(hash.filter(|_| entry.stamp.changed.0 + SETTLED_SECONDS < now).map(|hash| (entry.stamp, hash)));
    }
    if settled != known {
        write_atomically(cache, &postcard::to_stdvec(&settled).map_err(std::io::Error::other).doing("write", cache)?)?;
    }
    Ok(all.finalize().to_hex().to_string())
}

/// How the project is built: the commands, their variables, and the programs behind them.
pub fn of_build(suite: &Suite, languages: &[&Language]) -> String {
    let variable = |name: &str| suite.env.get(name).cloned().or_else(|| std::env::var(name).ok());
    let mut hasher = DefaultHasher::new();
    let commands =
        [&suite.setup, &suite.build].map(|command| command.as_ref().map(|command| command.value.to_string()));
    (commands, &suite.env, &suite.dir).hash(&mut hasher);
    for toolchain in languages.iter().map(|language| &language.spec.toolchain) {
        for value in toolchain.variables.iter().map(|name| variable(name)) {
            (value.as_deref().and_then(|value| outside_program(value, suite)), value).hash(&mut hasher);
        }
        toolchain.programs.iter().for_each(|name| outside_program(name, suite).hash(&mut hasher));
    }
    let commands: Vec<_> = languages
        .iter()
        .flat_map(|language| &language.spec.toolchain.commands)
        .filter_map(|words| words.split_first())
        .collect();
    let output = |(program, arguments): (&String, &[String])| {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(&suite.dir)
            .envs(&suite.env)
            .stdin(Stdio::null())
            .output()
            .ok()
            .map(|output| output.stdout)
    };
    commands.into_par_iter().map(output).collect::<Vec<_>>().hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// How the project is tested, and by which build of this tool.
pub fn of_tests(suite: &Suite) -> String {
    let mut hasher = DefaultHasher::new();
    (env!("MUTATE_BUILD"), env!("CARGO_PKG_VERSION"), settings(suite)).hash(&mut hasher);
    for command in suite.commands() {
        let text = command.to_string();
        let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        for name in
            text.split('$').skip(1).filter_map(|rest| rest.trim_start_matches('{').split(|c| !is_name(c)).next())
        {
            let value =
                std::env::var(name).ok().filter(|_| !name.is_empty() && !["PWD", "OLDPWD", "TMPDIR"].contains(&name));
            (value.as_deref().and_then(|value| outside_program(value, suite)), value).hash(&mut hasher);
        }
        for word in command.words().iter().flat_map(|word| word.split([';', '&', '|', '(', '=']).chain([word.as_str()]))
        {
            outside_program(word, suite).hash(&mut hasher);
        }
    }
    format!("{:016x}", hasher.finish())
}

/// The settings that decide verdicts, the same on every machine.
pub fn settings(suite: &Suite) -> String {
    let commands = [&suite.setup, &suite.build, &suite.test]
        .map(|command| command.as_ref().map(|command| command.value.to_string()));
    format!(
        "{:?}",
        (&suite.name, commands, suite.runner.as_ref().map(|name| &name.value), &suite.env, suite.timeout, suite.memory)
    )
}

/// The file that a word names, on the `PATH` or outside the project, and its state.
fn outside_program(word: &str, suite: &Suite) -> Option<(PathBuf, Stamp)> {
    let search = suite.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
    let path = which::which_in(word, search, &suite.dir)
        .ok()?
        .canonicalize()
        .ok()
        .filter(|path| !path.starts_with(&suite.root))?;
    Some((path.clone(), Stamp::at(&path)?))
}
