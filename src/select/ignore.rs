//! The `[[ignore]]` tables of `mutate.toml`.

use std::collections::BTreeMap;
use std::path::Path;

use globset::{Glob, GlobSet, GlobSetBuilder};
use regex::bytes::Regex;
use tree_sitter::{Node, Tree};

use super::peer_name::cargo_mutants_name;
use crate::config::{Ignore, Placed};
use crate::discover::{Subject, files};
use crate::mutant::{Judged, Mutant, Status, Verdict};
use crate::rule::Catalogue;
use crate::source::{Diagnostic, Place, Source};

type PathTest<'a> = Box<dyn Fn(&Path) -> bool + 'a>;

/// One table. A key that it leaves out matches every mutant.
struct Entry<'a> {
    table: &'a Ignore,
    file: Option<PathTest<'a>>,
    function: Option<GlobSet>,
    call: Option<GlobSet>,
    code: Option<Regex>,
    original: Option<Regex>,
    cargo_mutants: Option<Regex>,
    /// The ids that its `rules` stand for.
    rules: Option<Vec<&'a str>>,
    has_matched: bool,
}

/// The tables that hold for one suite.
pub struct Ignores<'a> {
    dir: &'a Path,
    entries: Vec<Entry<'a>>,
}

impl<'a> Ignores<'a> {
    pub fn new(dir: &'a Path, tables: &'a [Ignore], catalogue: &'a Catalogue) -> Result<Self, Diagnostic> {
        let mut entries = Vec::new();
        for table in tables {
            let [code, original, cargo_mutants] = [&table.code, &table.original, &table.cargo_mutants]
                .map(|key| key.as_ref().map(line_pattern).transpose());
            let (code, original, cargo_mutants) = (code?, original?, cargo_mutants?);
            let mut entry = Entry {
                table,
                file: None,
                function: None,
                call: None,
                code,
                original,
                cargo_mutants,
                rules: None,
                has_matched: false,
            };
            if !table.file.is_empty() {
                entry.file = Some(Box::new(files::matcher(dir, &table.file)?));
            }
            if !table.function.is_empty() {
                entry.function = Some(function_globs(&table.function)?);
            }
            if !table.call.is_empty() {
                entry.call = Some(function_globs(&table.call)?);
            }
            if !table.rules.is_empty() {
                entry.rules = Some(rule_ids(&table.rules, catalogue)?);
            }
            entries.push(entry);
        }
        Ok(Self { dir, entries })
    }

    /// Marks the mutants of a file that a table matches. The first such table gives the reason.
    pub fn apply(&mut self, Subject { source, language }: &Subject, mutants: &mut [Judged]) {
        let needs_tree = self.entries.iter().any(|entry| entry.cargo_mutants.is_some() || entry.call.is_some());
        let tree = needs_tree.then(|| language.parse(&source.bytes));
        let path = self.dir.join(&*source.path);
        for entry in &mut self.entries {
            if entry.file.as_ref().is_some_and(|matches| !path_clean::clean(&path).ancestors().any(matches)) {
                continue;
            }
            for judged in &mut *mutants {
                if entry.matches(source, tree.as_ref(), &judged.mutant) {
                    entry.has_matched = true;
                    if judged.status() == Status::Pending {
                        judged.verdict = Verdict::because(Status::Ignored, &entry.table.reason);
                    }
                }
            }
        }
    }

    /// The tables that have matched no mutant in any of these suites.
    pub fn idle(suites: &[Self]) -> Vec<&'a Place> {
        let mut tables = BTreeMap::new();
        for Entry { table, has_matched, .. } in suites.iter().flat_map(|suite| &suite.entries) {
            tables.entry(table.place.range.start).or_insert((&table.place, false)).1 |= has_matched;
        }
        tables.into_values().filter(|(_, has_matched)| !has_matched).map(|(place, _)| place).collect()
    }
}

impl Entry<'_> {
    fn matches(&self, source: &Source, tree: Option<&Tree>, mutant: &Mutant) -> bool {
        let has_name =
            |(pattern, tree): (&Regex, _)| pattern.is_match(cargo_mutants_name(source, tree, mutant).as_bytes());
        self.rules.as_ref().is_none_or(|ids| ids.contains(&&*mutant.rule))
            && self.function.as_ref().is_none_or(|globs| is_in_function(globs, mutant))
            && self.call.as_ref().zip(tree).is_none_or(|(globs, tree)| is_in_call(globs, source, tree, mutant))
            && self.original.as_ref().is_none_or(|pattern| pattern.is_match(mutant.original.as_bytes()))
            && self.cargo_mutants.as_ref().zip(tree).is_none_or(has_name)
            && self.code.as_ref().is_none_or(|code| code.is_match(source.slice(source.line_span(mutant.line))))
    }
}

/// In every grammar, the arguments of a call are a node in parentheses that follows the name.
fn is_in_call(globs: &GlobSet, source: &Source, tree: &Tree, mutant: &Mutant) -> bool {
    let innermost = tree.root_node().descendant_for_byte_range(mutant.start_byte, mutant.end_byte);
    std::iter::successors(innermost, Node::parent).any(|node| {
        let (before, own) = source.bytes.split_at(node.start_byte());
        let length = before.iter().rev().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'_').count();
        own.starts_with(b"(") && globs.is_match(&*String::from_utf8_lossy(&before[before.len() - length..]))
    })
}

/// `apply` names `Discount::apply` too, so each ending of the qualified name is tried.
pub fn is_in_function(globs: &GlobSet, mutant: &Mutant) -> bool {
    let mut names = std::iter::successors(mutant.function.as_deref(), |name| Some(name.split_once("::")?.1));
    names.any(|name| globs.is_match(name))
}

pub fn function_globs(globs: &[Placed<String>]) -> Result<GlobSet, Diagnostic> {
    let mut set = GlobSetBuilder::new();
    for Placed { value, place } in globs {
        set.add(Glob::new(value).map_err(|error| {
            Diagnostic::new(format!("`{value}` is not a valid glob: {}", error.kind())).at(place.as_ref())
        })?);
    }
    set.build().map_err(|error| Diagnostic::new(error.to_string()).at(globs[0].place.as_ref()))
}

fn line_pattern(Placed { value, place }: &Placed<String>) -> Result<Regex, Diagnostic> {
    Regex::new(value).map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Diagnostic::new(format!("`{value}` is not a valid regex: {cause}"))
            .at(place.as_ref())
            .help("put a backslash before a bracket or other sign that stands for itself")
    })
}

fn rule_ids<'a>(names: &[Placed<String>], catalogue: &'a Catalogue) -> Result<Vec<&'a str>, Diagnostic> {
    let mut ids = Vec::new();
    for Placed { value, place } in names {
        catalogue.check_name(value, place.as_ref())?;
        ids.extend(catalogue.rules.iter().filter(|rule| rule.answers_to(value)).map(|rule| &*rule.id));
    }
    Ok(ids)
}
