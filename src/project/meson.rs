//! Meson projects. They are set up in a copy, and then describe themselves.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::native::{Build, Target, fresh_folder};
use super::{Probe, text_of};
use crate::framework::{self, Defaults, regex};
use crate::process::CommandLine;

pub fn is_in(dir: &Path) -> bool {
    regex(r"(?m)^\s*project\s*\(").is_match(&text_of(&dir.join("meson.build")))
}

/// The files in which the project's build folders keep the options that they were given.
pub fn command_lines(dir: &Path) -> Vec<PathBuf> {
    let folders = dir.read_dir().into_iter().flatten().flatten();
    let mut files = Vec::from_iter(folders.map(|folder| folder.path().join("meson-private/cmd_line.txt")));
    files.retain(|file| file.exists());
    files.sort();
    files
}

/// The options of the user's own build folder, as arguments.
fn users_options(dir: &Path) -> Vec<String> {
    let text = command_lines(dir).first().map(|file| text_of(file)).unwrap_or_default();
    let lines = text.lines().skip_while(|line| *line != "[options]").skip(1).take_while(|line| !line.starts_with('['));
    lines.filter_map(|line| line.split_once(" = ")).map(|(name, value)| format!("-D{name}={value}")).collect()
}

pub fn describe(dir: &Path, probe: &mut dyn Probe) -> Build {
    let folder = fresh_folder(dir);
    let mut setup = vec!["meson".to_owned(), "setup".to_owned(), folder.to_owned()];
    setup.extend(users_options(dir));
    let info = |probe: &dyn Probe, name: &str| {
        let path = probe.copy_of(&dir.join(folder).join(format!("meson-info/intro-{name}.json")));
        serde_json::from_str::<Vec<Value>>(&text_of(&path)).unwrap_or_default()
    };
    let mut is_set_up = probe.run(dir, &CommandLine::of(&setup)).is_some();
    if is_set_up && info(probe, "tests").is_empty() {
        let options = Vec::from_iter(info(probe, "buildoptions").iter().filter_map(turn_tests_on));
        if !options.is_empty() {
            setup.extend(options);
            probe.reset();
            is_set_up = probe.run(dir, &CommandLine::of(&setup)).is_some();
        }
    }
    let target = |target: &Value| {
        let groups = target["target_sources"].as_array()?.iter().filter_map(|group| group["sources"].as_array());
        let sources =
            groups.flatten().filter_map(Value::as_str).map(|path| probe.original_of(&path_clean::clean(path)));
        let (name, is_library) = (target["name"].as_str()?.to_owned(), target["type"].as_str()?.contains("library"));
        Some(Target { name, is_library, sources: sources.collect() })
    };
    let test = CommandLine::of(["meson", "test", "-C", folder, "--no-rebuild"]);
    let Defaults { build, .. } = framework::named("meson").expect("a known runner").defaults(dir, Some(&test));
    Build {
        system: "Meson".into(),
        setup: Some(CommandLine::of(setup)),
        build,
        test: Some(test),
        runner: Some("meson".into()),
        // If it cannot be set up, the run is to show why.
        has_tests: !is_set_up || !info(probe, "tests").is_empty(),
        targets: info(probe, "targets").iter().filter_map(target).collect(),
    }
}

/// The argument that turns an option of the project on, if it is one for tests.
fn turn_tests_on(option: &Value) -> Option<String> {
    let is_for_tests =
        |name: &&str| regex("(?i)(?:^|[-_])(?:unit)?test(?:s|ing)?$").is_match(name) && !name.contains(':');
    let name =
        option["name"].as_str().filter(is_for_tests).filter(|name| !regex("install|fuzz|perf|slow").is_match(name))?;
    match &option["value"] {
        Value::Bool(false) => Some(format!("-D{name}=true")),
        Value::String(value) if value == "disabled" || value == "auto" => Some(format!("-D{name}=enabled")),
        _ => None,
    }
}
