//! Mutation rules: a query and a replacement, read from TOML.

mod catalogue;
mod filter;
mod refinement;
mod template;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use toml::Spanned;

pub use catalogue::{Catalogue, Choice};
pub use refinement::{Effect, Refinement};
pub use template::{Bindings, Template, TypeValues};

use crate::language::spec::{FIRST_REVISION, Pattern};
use crate::language::{Inheritance, Language, QueryText};
use crate::source::{Diagnostic, Document};

/// Names that every template may use: the enclosing function's name, its return type, and its class or the like.
pub const AMBIENT: [&str; 3] = ["function", "returns", "container"];

type Conditions = BTreeMap<Spanned<String>, Pattern<true>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleSpec {
    id: Spanned<String>,
    summary: Option<String>,
    query: Spanned<String>,
    #[serde(default)]
    swap: BTreeMap<String, Vec<Spanned<String>>>,
    #[serde(default)]
    replace: Vec<Spanned<String>>,
    #[serde(default)]
    case: Vec<CaseSpec>,
    #[serde(default)]
    when: Conditions,
    #[serde(default)]
    unless: Conditions,
    #[serde(default)]
    inside: Vec<Spanned<String>>,
    #[serde(default)]
    not_inside: Vec<Spanned<String>>,
    #[serde(default)]
    enters: Vec<Spanned<String>>,
    #[serde(default)]
    ignore_case: bool,
    revision: Option<u32>,
    hint: Option<Spanned<String>>,
    #[serde(default)]
    example: Vec<Spanned<Example>>,
    default: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CaseSpec {
    #[serde(default)]
    when: Conditions,
    replace: Vec<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Example {
    pub code: String,
    pub mutants: Vec<String>,
}

struct Case {
    when: Conditions,
    replace: Vec<Template>,
}

/// One `[[rule]]` table. Several may share an id, as forms of one idea.
pub struct Rule {
    pub id: Arc<str>,
    pub family: String,
    pub language: Arc<Language>,
    pub summary: String,
    pub on_by_default: bool,
    pub inside: Vec<Spanned<String>>,
    pub not_inside: Vec<Spanned<String>>,
    /// Those of the language's `never` contexts that this rule is made for.
    pub enters: Vec<Spanned<String>>,
    /// Where two tables give the same mutant, or mutants that look alike, the lower revision keeps its ids.
    pub revision: u32,
    pub refinements: Vec<Arc<Refinement>>,
    pub examples: Vec<Spanned<Example>>,
    pub document: Document,
    query: Spanned<String>,
    when: Conditions,
    unless: Conditions,
    swap: BTreeMap<Vec<u8>, Vec<Template>>,
    /// The target is looked up in `swap` in lower case.
    ignore_case: bool,
    cases: Vec<Case>,
    replace: Vec<Template>,
    pub hint: Template,
}

impl Rule {
    /// `earlier` is the previous form of the same rule, which lends its summary, hint and revision.
    fn new(
        spec: RuleSpec,
        family: &str,
        language: &Arc<Language>,
        document: &Document,
        earlier: Option<&Rule>,
    ) -> Result<Self, Diagnostic> {
        let id_place = document.place(spec.id.span());
        let id = spec.id.get_ref();
        if !id.starts_with(|first: char| first.is_ascii_alphanumeric())
            || id.contains(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_')
        {
            return Err(Diagnostic::new("a rule's id is made of letters, digits, `-` and `_`").at(&id_place));
        }
        let missing = |what: &str| Diagnostic::new(format!("the rule `{id}` has no {what}")).at(&id_place);
        if spec.swap.is_empty() && spec.replace.is_empty() && spec.case.is_empty() {
            return Err(missing("replacement").help("give it `swap`, `replace` or `case`"));
        }
        let templates = |texts: &[Spanned<String>]| {
            texts.iter().map(|text| Template::new(text, document)).collect::<Result<Vec<_>, _>>()
        };
        let mut cases = Vec::new();
        for case in spec.case {
            cases.push(Case { replace: templates(&case.replace)?, when: case.when });
        }
        let swap = spec.swap.iter().map(|(from, to)| Ok((from.clone().into_bytes(), templates(to)?)));
        Ok(Self {
            id: id.as_str().into(),
            family: family.to_owned(),
            language: language.clone(),
            summary: spec.summary.or(earlier.map(|rule| rule.summary.clone())).ok_or_else(|| missing("`summary`"))?,
            hint: match (&spec.hint, earlier) {
                (Some(hint), _) => Template::new(hint, document)?,
                (None, Some(earlier)) => earlier.hint.clone(),
                (None, None) => return Err(missing("`hint`").help("say which test is missing if its mutant survives")),
            },
            on_by_default: spec.default.or(earlier.map(|rule| rule.on_by_default)).unwrap_or(true),
            swap: swap.collect::<Result<_, Diagnostic>>()?,
            cases,
            replace: templates(&spec.replace)?,
            inside: spec.inside,
            not_inside: spec.not_inside,
            enters: spec.enters,
            revision: spec.revision.or(earlier.map(|rule| rule.revision)).unwrap_or(FIRST_REVISION),
            refinements: Vec::new(),
            ignore_case: spec.ignore_case,
            examples: spec.example,
            document: document.clone(),
            query: spec.query,
            when: spec.when,
            unless: spec.unless,
        })
    }

    pub fn query(&self) -> QueryText<'_> {
        QueryText { text: self.query.get_ref(), place: self.document.place(self.query.span()) }
    }

    /// Whether it is a built-in rule of another language, where its examples are.
    pub fn is_inherited(&self) -> bool {
        self.examples.is_empty() && Inheritance::of(self.language.name()).is_some()
    }

    /// Whether `name` is this rule's id or family.
    pub fn answers_to(&self, name: &str) -> bool {
        *self.id == *name || self.family == name
    }

    /// Refuses names that the query's patterns do not capture.
    pub fn check_captures(&self, patterns: &[Vec<&str>]) -> Result<(), Diagnostic> {
        if patterns.is_empty() || patterns.iter().any(|names| !names.contains(&"target") && !names.contains(&"after")) {
            return Err(Diagnostic::new("the query does not capture `@target`")
                .at(&self.query().place)
                .help("put @target after the node to replace, in each pattern"));
        }
        let conditions = || self.cases.iter().flat_map(|case| &case.when).chain(&self.when).chain(&self.unless);
        let groups = conditions().flat_map(|(_, pattern)| group_names(pattern));
        let known: Vec<&str> =
            patterns.iter().flatten().copied().chain(AMBIENT).chain(["target"]).chain(groups).collect();
        if let Some((name, _)) = conditions().find(|(name, _)| !known.contains(&name.get_ref().as_str())) {
            return Err(Diagnostic::unknown("capture", name.get_ref(), known).at(&self.document.place(name.span())));
        }
        let mut replacements =
            self.swap.values().chain(self.cases.iter().map(|case| &case.replace)).chain([&self.replace]).flatten();
        replacements.try_for_each(|template| template.check_names(&known))?;
        self.hint.check_names(&[&known[..], &["replacement"]].concat())
    }

    /// The templates that apply to a match. Named groups of the conditions join `bindings`.
    pub fn replacements<'a>(&'a self, bindings: &mut Bindings<'a>) -> &'a [Template] {
        let target = bindings.get("target");
        let swapped =
            if self.ignore_case { self.swap.get(&target.to_ascii_lowercase()) } else { self.swap.get(target) };
        let otherwise = swapped.unwrap_or(&self.replace);
        if otherwise.is_empty() && self.cases.iter().all(|case| case.replace.is_empty()) {
            return &[];
        }
        if excludes(&self.unless, bindings) || !holds(&self.when, bindings) {
            return &[];
        }
        self.cases.iter().find(|case| holds(&case.when, bindings)).map_or(otherwise, |case| &case.replace)
    }
}

/// The names of a regex's groups. One that plainly has none is not compiled to find that out.
fn group_names(pattern: &Pattern<true>) -> Vec<&str> {
    let has_names = pattern.text.contains("(?<") || pattern.text.contains("(?P<");
    if has_names { pattern.capture_names().flatten().collect() } else { Vec::new() }
}

/// Whether any of the conditions matches.
fn excludes(conditions: &Conditions, bindings: &Bindings) -> bool {
    conditions.iter().any(|(name, pattern)| pattern.is_match(bindings.get(name.get_ref())))
}

/// Whether all the conditions match. Their named groups are added to `bindings`.
fn holds<'a>(conditions: &'a Conditions, bindings: &mut Bindings<'a>) -> bool {
    conditions.iter().all(|(name, pattern)| {
        let text = bindings.get(name.get_ref());
        if pattern.captures_len() == 1 {
            return pattern.is_match(text);
        }
        let Some(groups) = pattern.captures(text) else { return false };
        for group in pattern.capture_names().flatten() {
            bindings.bind(group, groups.name(group).map_or(&[], |part| part.as_bytes()));
        }
        true
    })
}
