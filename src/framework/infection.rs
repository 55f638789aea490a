//! The settings of an `infection.json5` that have a counterpart here.

use std::path::Path;

use serde::Deserialize;

use super::source_globs;
use crate::source::{Diagnostic, Document};

const NAMES: [&str; 4] = ["infection.json5", "infection.json", "infection.json5.dist", "infection.json.dist"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Infection {
    source: Sources,
    min_msi: Option<f64>,
    min_covered_msi: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sources {
    directories: Vec<String>,
    excludes: Vec<String>,
}

/// Keys for `mutate.toml`; none if the project does not use Infection.
pub fn keys(dir: &Path) -> Result<toml::Table, Diagnostic> {
    let mut keys = toml::Table::new();
    let Some(path) = NAMES.iter().map(|name| dir.join(name)).find(|path| path.is_file()) else { return Ok(keys) };
    let document = Document::read(&path)?;
    let infection: Infection = json5::from_str(&document.text)
        .map_err(|error| Diagnostic::new(format!("cannot read {}: {error}", document.name)))?;
    let Sources { directories, excludes } = &infection.source;
    let folders = || directories.iter().map(|folder| folder.trim_end_matches('/'));
    let mut sources = source_globs(dir, directories, &["php"]);
    sources.extend(folders().filter(|folder| folder.contains('*')).map(|folder| format!("{folder}/**/*.php")));
    let excluded: Vec<String> = folders()
        .flat_map(|folder| excludes.iter().flat_map(move |exclude| exclusions(dir, folder, exclude)))
        .collect();
    let lists = [("sources", sources), ("exclude", excluded)];
    keys.extend(
        lists.into_iter().filter(|(_, list)| !list.is_empty()).map(|(key, list)| (key.to_owned(), list.into())),
    );
    let scores = [("min_score", infection.min_msi), ("min_covered_score", infection.min_covered_msi)];
    keys.extend(scores.into_iter().filter_map(|(key, score)| Some((key.to_owned(), score?.into()))));
    Ok(keys)
}

/// Infection looks for an exclude anywhere in the path below a source folder, as text or as a regex.
fn exclusions(dir: &Path, folder: &str, exclude: &str) -> Vec<String> {
    let delimited = [('/', '/'), ('{', '}'), ('#', '#'), ('~', '~')].into_iter().find_map(|(open, close)| {
        let (pattern, flags) = exclude.strip_prefix(open)?.rsplit_once(close)?;
        flags
            .chars()
            .all(|flag| "imsxu".contains(flag))
            .then(|| if flags.is_empty() { pattern.to_owned() } else { format!("(?{flags}){pattern}") })
    });
    let base = dir.join(folder);
    let Some(pattern) = delimited.and_then(|pattern| regex::Regex::new(&pattern).ok()) else {
        let exclude = exclude.trim_matches('/');
        return vec![if base.join(exclude).exists() {
            format!("{folder}/{exclude}")
        } else {
            format!("{folder}/**/*{exclude}*")
        }];
    };
    let files = crate::discover::files::walk(&base).map(|path| crate::discover::files::relative(&base, &path));
    let mut matching: Vec<String> =
        files.filter(|path| pattern.is_match(path)).map(|path| format!("{folder}/{path}")).collect();
    matching.sort();
    matching
}
