//! The `[[hint]]`, `[[noise]]` and `[[spelling]]` tables of a rule file. Each applies to some of a rule's mutants,
//! and none changes an id.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::{AMBIENT, Bindings, Conditions, Template, excludes, group_names, holds};
use crate::language::QueryText;
use crate::source::{Diagnostic, Document};

#[derive(Clone, Copy)]
pub(super) enum Table {
    Hint,
    Noise,
    Spelling,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RefinementSpec {
    pub rules: Spanned<Vec<Spanned<String>>>,
    query: Option<Spanned<String>>,
    #[serde(default)]
    when: Conditions,
    #[serde(default)]
    unless: Conditions,
    #[serde(default)]
    unless_named: BTreeMap<String, Spanned<String>>,
    #[serde(default)]
    inside: Vec<Spanned<String>>,
    text: Option<Spanned<String>>,
    #[serde(default)]
    superseded_by: Vec<String>,
}

pub enum Effect {
    /// A better hint than the rule's own.
    Hint(Template),
    /// The mutant is not planted. If rules are listed, that holds only where one of them has a mutant.
    Noise { superseded_by: Vec<String> },
    /// A clearer edit with the same behaviour. It replaces `@edit`, or else `@target`.
    Spelling(Template),
}

pub struct Refinement {
    pub effect: Effect,
    pub inside: Vec<Spanned<String>>,
    /// From a capture to a list of `[names]` that must not hold its text.
    pub unless_named: BTreeMap<String, Spanned<String>>,
    pub document: Document,
    query: Option<Spanned<String>>,
    when: Conditions,
    unless: Conditions,
}

impl Refinement {
    pub(super) fn new(spec: RefinementSpec, table: Table, document: &Document) -> Result<Self, Diagnostic> {
        let error = |problem: &str| Diagnostic::new(problem).at(&document.place(spec.rules.span()));
        let effect = match (table, &spec.text) {
            (Table::Noise, None) => Effect::Noise { superseded_by: spec.superseded_by },
            (Table::Noise, Some(_)) => return Err(error("a [[noise]] table takes no `text`")),
            _ if !spec.superseded_by.is_empty() => return Err(error("only a [[noise]] table takes `superseded_by`")),
            (_, None) => return Err(error("this table has no `text`")),
            (Table::Hint, Some(text)) => Effect::Hint(Template::new(text, document)?),
            (Table::Spelling, Some(text)) => Effect::Spelling(Template::new(text, document)?),
        };
        let RefinementSpec { query, when, unless, unless_named, inside, .. } = spec;
        Ok(Self { effect, inside, unless_named, document: document.clone(), query, when, unless })
    }

    /// Its own query, which must match with the same `@target` as the mutant. Without one, the rule's match is used.
    pub fn query(&self) -> Option<QueryText<'_>> {
        self.query.as_ref().map(|query| QueryText { text: query.get_ref(), place: self.document.place(query.span()) })
    }

    /// Refuses names that are not among the `captures` of its query and its rule's.
    pub fn check_captures(&self, captures: &[&str]) -> Result<(), Diagnostic> {
        let conditions = || self.when.iter().chain(&self.unless);
        let mut known = [captures, &AMBIENT, &["target", "replacement"]].concat();
        known.extend(conditions().flat_map(|(_, pattern)| group_names(pattern)));
        if let Some((name, _)) = conditions().find(|(name, _)| !known.contains(&name.get_ref().as_str())) {
            return Err(Diagnostic::unknown("capture", name.get_ref(), known).at(&self.document.place(name.span())));
        }
        match &self.effect {
            Effect::Hint(text) | Effect::Spelling(text) => text.check_names(&known),
            Effect::Noise { .. } => Ok(()),
        }
    }

    /// Whether its conditions hold. Named groups of `when` join `bindings`, and `unless` sees them.
    pub fn applies<'a>(&'a self, bindings: &mut Bindings<'a>) -> bool {
        holds(&self.when, bindings) && !excludes(&self.unless, bindings)
    }
}
