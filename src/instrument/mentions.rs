//! Switches for constants in a language with no preprocessor.
//!
//! A mutant of a constant gets a copy of that constant under a name of its own, and so does each constant that is made
//! from it. Each function that mentions one of them gets an arm in which it names the copy. The copies are constants
//! too, so the compiler checks and folds them as it would the plain edit.
//!
//! That is exact only if every mention is found. So a constant is left alone if its name stands anywhere else in the
//! project, even in a string or a document.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use rayon::prelude::*;

use super::spec::{EditKind, fill};
use super::{Schema, SiteId};
use crate::language::has_extension;
use crate::language::spec::Pattern;
use crate::source::Span;

/// No more of a file than this is searched.
const LONGEST_TEXT: u64 = 32 << 20;

/// Where each constant is mentioned, by its name: the position of a file, and the span of the name there.
/// A constant whose mentions are not all known is missing.
pub type Mentions = HashMap<String, Vec<(usize, Span)>>;

/// The sites that a mutant of a constant needs an arm in. Each comes with the offsets at which the names of constants
/// end there, and the template of the text that turns each into the name of its copy.
pub type Users = BTreeMap<SiteId, Vec<(usize, String)>>;

/// A pattern that has any of these names as its first group, outside the `skipped` text. A digit may come right before
/// a name, as in a format's width.
pub(super) fn pattern_for<'a>(names: impl IntoIterator<Item = &'a String>, skipped: Option<&str>) -> Pattern {
    let names = Vec::from_iter(names.into_iter().map(|name| regex::escape(name))).join("|");
    let skipped = skipped.map(|skipped| format!("{skipped}|")).unwrap_or_default();
    Pattern::new(&format!(r"{skipped}\b\d*({names})\b"))
}

/// The bytes of a file. A binary one, like a program that was built from the sources, counts as empty.
/// `None` if it cannot be searched, so that it may mention any constant.
pub(super) fn read_text(path: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(LONGEST_TEXT).read_to_end(&mut bytes).ok()?;
    if bytes.contains(&0) {
        return Some(Vec::new());
    }
    ((bytes.len() as u64) < LONGEST_TEXT).then_some(bytes)
}

impl Schema<'_> {
    /// Looks for the mentions of the constants, to learn which can be switched. `others` are the project's other files.
    pub fn find_mentions(&mut self, others: &[&Path]) {
        let Some(spec) = &self.switching.spec.mentions else { return self.keep_needed_constants(others) };
        let mut definitions: HashMap<String, Vec<(usize, Span)>> = HashMap::new();
        for (file, layout) in self.layouts.iter().enumerate() {
            for name in layout.sites.iter().filter_map(|site| site.constant.map(|constant| constant.name)) {
                definitions.entry(layout.source.text(name).into_owned()).or_default().push((file, name));
            }
        }
        if !self.members.keys().any(|&index| self.is_in_constant(index)) {
            return;
        }
        let pattern = pattern_for(definitions.keys(), Some(&spec.no_mention));
        let find = |text: &[u8]| -> Vec<(String, Span)> {
            let found = pattern.captures_iter(text).filter_map(|groups| groups.get(1));
            found.map(|name| (String::from_utf8_lossy(name.as_bytes()).into_owned(), name.range().into())).collect()
        };
        let in_other = |path: &&Path| {
            let (text, is_code) = (read_text(path)?, has_extension(path, &self.instrumenter.language.spec.extensions));
            (!is_code || !spec.makes_names.is_match(&text)).then(|| find(&text))
        };
        let Some(elsewhere) = others.par_iter().map(in_other).collect::<Option<Vec<_>>>() else { return };
        if self.layouts.iter().any(|layout| spec.makes_names.is_match(&layout.source.bytes)) {
            return;
        }

        definitions.retain(|_, places| places.len() == 1);
        let mut mentions: Mentions = definitions.keys().map(|name| (name.clone(), Vec::new())).collect();
        for (name, _) in elsewhere.into_iter().flatten() {
            mentions.remove(&name);
        }
        for (file, layout) in self.layouts.iter().enumerate() {
            for (name, span) in find(&layout.source.bytes) {
                if layout.opaque.contains(span) {
                    mentions.remove(&name);
                } else if let Some(places) = mentions.get_mut(&name)
                    && !layout.inert.contains(span)
                    && definitions[&name] != [(file, span)]
                {
                    places.push((file, span));
                }
            }
        }
        self.mentions = mentions;
    }

    /// The sites that the mutants of a constant need an arm in, with its own. `None` if a mention lies in no site.
    pub(super) fn users(&self, constant: SiteId) -> Option<Users> {
        let (spec, mut users) = (&self.switching.spec, Users::new());
        let (mut waiting, mut seen) = (vec![constant], vec![constant]);
        while let Some((file, number)) = waiting.pop() {
            let (layout, site) = (&self.layouts[file], &self.layouts[file].sites[number]);
            let (name_span, own_suffix) = (site.constant?.name, &spec.mentions.as_ref()?.copy_suffix);
            let name = layout.source.text(name_span);
            let suffix = fill(spec.site[site.kind].mention.as_ref()?, &[("name", &name), ("mutant", "@{mutant}")]);
            users.entry((file, number)).or_default().push((name_span.end, own_suffix.clone()));
            for &(file, span) in self.mentions.get(&*name)? {
                let layout = &self.layouts[file];
                let holds_all = |&site: &usize| {
                    let site = &layout.sites[site];
                    site.constant.is_some() || spec.site[site.kind].takes == Some(EditKind::Any)
                };
                // The arm of the outermost function holds a copy of those inside it.
                let user = (file, layout.around(span).filter(holds_all).last()?);
                users.entry(user).or_default().push((span.end, suffix.clone()));
                if layout.sites[user.1].constant.is_some() && !seen.contains(&user) {
                    seen.push(user);
                    waiting.push(user);
                }
            }
        }
        Some(users)
    }

    /// The units that have run, together with the constants that they use.
    pub fn with_constants(&self, mut hits: Vec<usize>) -> Vec<usize> {
        let mut constants: HashMap<usize, Vec<usize>> = HashMap::new();
        for (&constant, users) in &self.users {
            for &user in users.keys() {
                constants.entry(self.unit(user)).or_default().push(self.unit(constant));
            }
        }
        let used = Vec::from_iter(hits.iter().filter_map(|unit| constants.get(unit)).flatten().copied());
        hits.extend(used);
        hits
    }
}
