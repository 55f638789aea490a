//! A header that two languages can have, as `.h` is, belongs to the one whose files include it.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::files::walk;
use crate::language::{Language, Languages, has_extension};

/// Gives each header among `found` to the language that shares it, if that language's files include it.
pub fn assign(dir: &Path, found: &mut BTreeMap<PathBuf, Arc<Language>>, languages: &Languages) {
    for language in languages.iter() {
        let Some(sharing) = &language.spec.shared_headers else { continue };
        if !found.keys().any(|path| language.is_header(path)) {
            continue;
        }
        let (units, others): (Vec<PathBuf>, _) =
            walk(dir).partition(|path| has_extension(path, &language.spec.extensions));
        let headers = others.into_iter().filter(|path| language.is_header(path)).collect();
        for header in included(units, headers, &sharing.include) {
            let is_ours = || !sharing.unless.is_match(&std::fs::read(&header).unwrap_or_default());
            if let Some(owner) = found.get_mut(&header).filter(|owner| owner.spec.grammar.is_none() && is_ours()) {
                *owner = language.clone();
            }
        }
    }
}

/// Those of `headers` that `files` include, directly or through each other. The first group of `include` is a name.
/// The search path is not known, so a name stands for every header whose path ends in it.
pub fn included(mut files: Vec<PathBuf>, headers: Vec<PathBuf>, include: &regex::bytes::Regex) -> Vec<PathBuf> {
    let mut unseen: BTreeMap<_, Vec<PathBuf>> = BTreeMap::new();
    for header in headers {
        unseen.entry(header.file_name().unwrap_or_default().to_owned()).or_default().push(header);
    }
    let mut reached = Vec::new();
    while let Some(file) = files.pop() {
        for groups in include.captures_iter(&std::fs::read(&file).unwrap_or_default()) {
            let name = PathBuf::from(&*String::from_utf8_lossy(&groups[1]));
            let name: PathBuf = name.components().filter(|part| matches!(part, Component::Normal(_))).collect();
            let Some(candidates) = name.file_name().and_then(|name| unseen.get_mut(name)) else { continue };
            for header in candidates.extract_if(.., |header| header.ends_with(&name)) {
                files.push(header.clone());
                reached.push(header);
            }
        }
    }
    reached
}
