//! Where tests are written, found by their names. It only helps a reader, so a test that is not found has no place.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use super::{Runner, linked, regex};
use crate::discover::files;
use crate::source::Source;

/// Two regexes with the groups `name` and `group`: one for a test's name, and one for its definition in a file.
#[derive(Clone, Copy)]
pub struct Naming {
    pub name: &'static str,
    /// Where it has no `group`, the file's name stands for it.
    pub definition: &'static str,
}

impl Naming {
    /// For tests that are whole files, whose names say where they are.
    pub const NONE: Self = Self { name: r"$.", definition: r"$." };
}

/// The runner's own naming, and those of the frameworks that its programs may have.
pub fn namings(runner: &dyn Runner) -> Vec<Naming> {
    let inner = linked::ALL.iter().map(|framework| framework.naming).filter(|_| runner.starts_programs());
    [runner.naming()].into_iter().chain(inner).collect()
}

/// `FILE:LINE` for each of the tests that is defined below `dir`, in a file that `is_code`.
pub fn test_places<'a>(
    runner: &dyn Runner,
    dir: &Path,
    is_code: impl Fn(&Path) -> bool,
    tests: impl Iterator<Item = &'a Arc<str>>,
) -> BTreeMap<Arc<str>, String> {
    let (mut tests, mut places) = (Vec::from_iter(tests), BTreeMap::new());
    for naming in namings(runner) {
        if !tests.is_empty() {
            places.extend(find(naming, dir, &is_code, &tests));
            tests.retain(|test| !places.contains_key(*test));
        }
    }
    places
}

fn find(
    naming: Naming,
    dir: &Path,
    is_code: impl Fn(&Path) -> bool,
    tests: &[&Arc<str>],
) -> BTreeMap<Arc<str>, String> {
    let definition = regex::bytes::Regex::new(naming.definition).expect("a valid regex");
    let is_own = |path: &Path| !path.strip_prefix(dir).unwrap_or(path).starts_with("vendor");
    let paths = Vec::from_iter(files::walk(dir).filter(|path| is_code(path) && is_own(path)));
    let definitions_in = |path: &std::path::PathBuf| {
        let source = Source::new(&files::relative(dir, path), std::fs::read(path).unwrap_or_default());
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let found = definition.captures_iter(&source.bytes).filter_map(|groups| {
            let name = groups.name("name")?;
            let group = groups.name("group").map_or(stem.clone(), |group| source.text(group.range().into()));
            let place = format!("{}:{}", source.path, source.line_of(name.start()));
            Some((source.text(name.range().into()).into_owned(), group.into_owned(), place))
        });
        Vec::from_iter(found)
    };
    let mut by_name: HashMap<String, Vec<(String, String)>> = HashMap::new();
    for (name, group, place) in paths.par_iter().flat_map(definitions_in).collect::<Vec<_>>() {
        by_name.entry(name).or_default().push((group, place));
    }
    let name = regex(naming.name);
    let place = |test: &Arc<str>| {
        let groups = name.captures(test)?;
        let mut candidates = Vec::from_iter(by_name.get(&groups["name"])?);
        // A test that is the only one of its name may have been inherited from anywhere.
        if candidates.len() > 1 {
            candidates.retain(|(group, _)| groups.name("group").is_some_and(|wanted| wanted.as_str() == group));
        }
        let [(_, place)] = candidates[..] else { return None };
        Some((test.clone(), place.clone()))
    };
    tests.iter().copied().filter_map(place).collect()
}
