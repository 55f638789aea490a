//! `CMakePresets.json`, and the user's own presets beside it.

use std::path::{Path, PathBuf};

use path_clean::PathClean;
use serde_json::Value;

use super::Start;
use crate::discover::files;
use crate::project::native::fresh_folder;
use crate::project::text_of;

/// CMake refuses presets that inherit in a circle, and no others go this deep.
const DEEPEST: usize = 20;

/// Each visible preset that configures the project, by its name.
pub fn read(dir: &Path) -> Vec<(String, Start)> {
    let mut paths = vec![dir.join("CMakeUserPresets.json"), dir.join("CMakePresets.json")];
    let (mut configuring, mut testing, mut next) = (Vec::new(), Vec::new(), 0);
    while let Some(path) = paths.get(next).cloned() {
        next += 1;
        let file: Value = serde_json::from_str(&text_of(&path)).unwrap_or_default();
        let list = |key: &str| file[key].as_array().cloned().unwrap_or_default();
        configuring.extend(list("configurePresets"));
        testing.extend(list("testPresets"));
        let included = list("include").into_iter().filter_map(|name| Some(path.parent()?.join(name.as_str()?).clean()));
        let new: Vec<PathBuf> = included.filter(|path| !paths.contains(path)).collect();
        paths.extend(new);
    }
    let is_visible = |preset: &&Value| preset["hidden"] != true;
    let start = |preset: &Value| {
        let name = preset["name"].as_str()?;
        let mut start = Start::plain(".", fresh_folder(dir));
        start.arguments.splice(..2, ["--preset".to_owned(), name.to_owned()]);
        let written = inherited(preset, "binaryDir", &configuring, DEEPEST).and_then(Value::as_str);
        if let Some(folder) = written.and_then(|written| build_folder(dir, name, written)) {
            start.arguments.truncate(2);
            start.folder = folder;
            let has = |test: &Value, key: &str| inherited(test, key, &testing, DEEPEST).cloned();
            let matters = |test: &&Value| {
                has(test, "configurePreset").is_some_and(|configured| configured == name)
                    && (has(test, "filter").is_some() || has(test, "environment").is_some())
            };
            let test = testing.iter().filter(is_visible).find(matters);
            start.test_preset = test.and_then(|test| test["name"].as_str()).map(str::to_owned);
        }
        Some((name.to_owned(), start))
    };
    configuring.iter().filter(is_visible).filter_map(start).collect()
}

/// The value of a key in a preset, or in the first of its parents that has one.
fn inherited<'a>(preset: &'a Value, key: &str, all: &'a [Value], depth: usize) -> Option<&'a Value> {
    let parents = preset["inherits"].as_array().map_or(std::slice::from_ref(&preset["inherits"]), Vec::as_slice);
    let mut parents = parents.iter().filter_map(|name| all.iter().find(|other| other["name"] == *name));
    preset.get(key).or_else(|| parents.find_map(|parent| inherited(parent, key, all, depth.checked_sub(1)?)))
}

/// A preset's build folder, if it lies in the project and its name needs no other macro than these.
fn build_folder(dir: &Path, preset: &str, written: &str) -> Option<String> {
    let folder = written
        .replace("${presetName}", preset)
        .replace("${hostSystemName}", &rustix::system::uname().sysname().to_string_lossy());
    let folder = files::relative(dir, &dir.join(folder.replace("${sourceDir}", ".")).clean());
    (!folder.contains('$') && !folder.starts_with("..") && !folder.is_empty()).then_some(folder)
}
