//! Runs a language's queries and all its rules over a file in one pass.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use tree_sitter::{Node, Tree};

use super::identity::{Draft, Namer};
use super::suppress::Suppressions;
use super::{Discovered, Function, MAX_MUTANTS_PER_FILE, Outline, splice};
use crate::language::{Found, Language, QuerySet};
use crate::mutant::{Judged, Status, Verdict};
use crate::rule::{Bindings, Rule, TypeValues};
use crate::source::{Diagnostic, Source, Span};

/// Longer replacements only repeat a huge expression, and would make listing quadratic.
const MAX_REPLACEMENT_BYTES: usize = 8 << 10;

/// What a query is for.
enum Role {
    Comments,
    Functions,
    Containers,
    Context(usize),
    Embed(usize),
    Rules(Vec<usize>),
}

struct CompiledRule<'a> {
    rule: &'a Rule,
    inside: Vec<usize>,
    not_inside: Vec<usize>,
}

pub struct Scanner<'a> {
    language: &'a Language,
    queries: QuerySet,
    roles: Vec<Role>,
    rules: Vec<CompiledRule<'a>>,
    never: Vec<usize>,
    types: TypeValues<'a>,
}

/// A match of a rule's query.
struct Site {
    role: usize,
    target: Span,
    captures: Range<usize>,
}

#[derive(Default)]
struct Matches {
    functions: Vec<Function>,
    contexts: Vec<Vec<Span>>,
    embedded: Vec<(usize, Span)>,
    sites: Vec<Site>,
    captures: Vec<(u32, Span)>,
}

impl<'a> Scanner<'a> {
    pub fn new(language: &'a Arc<Language>, rules: &'a [Arc<Rule>]) -> Result<Self, Diagnostic> {
        let spec = &language.spec;
        let contexts = |names: &[toml::Spanned<String>], document: &crate::source::Document| {
            let index = |name: &toml::Spanned<String>| {
                spec.contexts.keys().position(|known| known == name.get_ref()).ok_or_else(|| {
                    Diagnostic::unknown("context", name.get_ref(), spec.contexts.keys().map(String::as_str))
                        .at(&document.place(name.span()))
                })
            };
            names.iter().map(index).collect::<Result<Vec<_>, _>>()
        };
        let own = [
            (Role::Comments, &spec.comments),
            (Role::Functions, &spec.functions),
            (Role::Containers, &spec.containers),
        ];
        let (mut roles, mut texts): (Vec<_>, Vec<_>) = own
            .into_iter()
            .filter_map(|(role, query)| Some((role, query.as_ref()?)))
            .chain(spec.contexts.values().enumerate().map(|(index, query)| (Role::Context(index), query)))
            .chain(spec.embed.iter().enumerate().map(|(index, embed)| (Role::Embed(index), &embed.query)))
            .map(|(role, query)| (role, language.query_text(query)))
            .unzip();
        let mut compiled = Vec::new();
        for rule in rules.iter().filter(|rule| Arc::ptr_eq(&rule.language, language)) {
            let query = rule.query();
            let sharer = roles.iter_mut().zip(&texts).find_map(|(role, text)| match role {
                Role::Rules(sharers) if text.text == query.text => Some(sharers),
                _ => None,
            });
            match sharer {
                Some(sharers) => sharers.push(compiled.len()),
                None => {
                    roles.push(Role::Rules(vec![compiled.len()]));
                    texts.push(query);
                }
            }
            let (inside, not_inside) =
                (contexts(&rule.inside, &rule.document)?, contexts(&rule.not_inside, &rule.document)?);
            compiled.push(CompiledRule { rule, inside, not_inside });
        }
        let queries = QuerySet::new(&language.grammar, &texts)?;
        for (owner, role) in roles.iter().enumerate() {
            let patterns = queries.captures_of(owner);
            let required = match role {
                Role::Rules(sharers) => {
                    sharers.iter().try_for_each(|&index| compiled[index].rule.check_captures(&patterns))?;
                    continue;
                }
                Role::Comments => "comment",
                Role::Functions => "function",
                Role::Containers | Role::Context(_) | Role::Embed(_) => "scope",
            };
            if patterns.iter().any(|names| !names.contains(&required) && !names.contains(&"after")) {
                return Err(
                    Diagnostic::new(format!("the query does not capture `@{required}`")).at(&texts[owner].place)
                );
            }
        }
        let never = contexts(&spec.never, &language.document)?;
        Ok(Self { language, queries, roles, rules: compiled, never, types: TypeValues::new(language)? })
    }

    pub fn outline(&self, source: &Source, tree: &Tree) -> Outline {
        self.scan(source, tree).0
    }

    fn scan<'tree>(&self, source: &Source, tree: &'tree Tree) -> (Outline, Matches, Vec<Node<'tree>>) {
        let mut matches =
            Matches { contexts: vec![Vec::new(); self.language.spec.contexts.len()], ..Matches::default() };
        let mut comments = Vec::new();
        self.queries.run(tree.root_node(), &source.bytes, |found| match self.roles[found.owner] {
            Role::Comments => comments.extend(found.node("comment")),
            _ => self.record(&found, &mut matches, source.whole(), source.whole().start),
        });
        while let Some((embed, span)) = matches.embedded.pop() {
            let (before, after) = self.language.spec.embed[embed].wrap.split_once("{}").unwrap_or_default();
            let text = [before.as_bytes(), source.slice(span), after.as_bytes()].concat();
            let inner = self.language.parse(&text);
            if !inner.root_node().has_error() {
                self.queries
                    .run(inner.root_node(), &text, |found| self.record(&found, &mut matches, span, before.len()));
            }
        }
        comments.sort_by_key(Node::start_byte);
        comments.dedup();
        let spans = comments.iter().map(|comment| comment.byte_range().into()).collect();
        let (functions, contexts) = (std::mem::take(&mut matches.functions), std::mem::take(&mut matches.contexts));
        (Outline::new(source, tree.root_node(), functions, contexts, spans), matches, comments)
    }

    /// The parsed text holds the file's `region` from its own offset `origin`.
    fn record(&self, found: &Found, matches: &mut Matches, region: Span, origin: usize) {
        let parsed = Span::new(origin, origin + region.size());
        let shift = |span: Span| Span::new(span.start + region.start - origin, span.end + region.start - origin);
        if found.captures.iter().any(|capture| !parsed.contains(capture.node.byte_range().into())) {
            return;
        }
        match self.roles[found.owner] {
            Role::Comments => {}
            Role::Functions => matches.functions.extend(Function::new(found, false, shift)),
            Role::Containers => matches.functions.extend(Function::new(found, true, shift)),
            Role::Context(index) => matches.contexts[index].extend(found.region("scope").map(shift)),
            Role::Embed(index) => matches.embedded.extend(found.region("scope").map(|span| (index, shift(span)))),
            Role::Rules(_) => {
                let Some(target) = found.target() else { return };
                let first = matches.captures.len();
                for capture in found.captures {
                    let span = shift(capture.node.byte_range().into());
                    match matches.captures[first..].iter_mut().find(|(index, _)| *index == capture.index) {
                        Some((_, held)) => *held = held.joined(span),
                        None => matches.captures.push((capture.index, span)),
                    }
                }
                matches.sites.push(Site {
                    role: found.owner,
                    target: shift(target),
                    captures: first..matches.captures.len(),
                });
            }
        }
    }

    pub fn mutants(&self, source: &Source) -> Result<Discovered, Diagnostic> {
        let tree = self.language.parse(&source.bytes);
        let (outline, matches, comments) = self.scan(source, &tree);
        let mut suppressions = Suppressions::new(self.language, source, &comments);
        let mut drafts = Vec::new();
        for site in &matches.sites {
            let captures = &matches.captures[site.captures.clone()];
            let off_limits = suppressions.no_subject.contains(site.target)
                || self.never.iter().any(|&context| outline.contexts[context].contains(site.target))
                || outline.errors.overlaps(site.target)
                || captures.iter().any(|(_, span)| outline.errors.overlaps(*span));
            if !off_limits {
                self.draft(source, &outline, site, captures, &mut drafts);
            }
            if drafts.len() > MAX_MUTANTS_PER_FILE {
                let problem =
                    format!("{} has more than {MAX_MUTANTS_PER_FILE} mutants, the limit for one file", source.path);
                return Err(Diagnostic::new(problem).help("add it to `exclude`, or choose fewer `rules`"));
            }
        }
        let mut namer = Namer::new(source, &outline);
        let judged = |(draft, rules): (Draft, Vec<&Rule>)| {
            let start = draft.span.start;
            let reason = suppressions.reason(start, &rules);
            let verdict = reason.map_or_else(Verdict::default, |reason| Verdict::because(Status::Ignored, reason));
            Judged { mutant: namer.name(draft), verdict }
        };
        let mutants = self.distinct(source, drafts).into_iter().map(judged).collect();
        Ok(Discovered {
            mutants,
            unparsed: unparsed_lines(source, &outline),
            idle_suppressions: suppressions.idle_lines(),
        })
    }

    fn draft(
        &self,
        source: &Source,
        outline: &Outline,
        site: &Site,
        captures: &[(u32, Span)],
        drafts: &mut Vec<(usize, Draft)>,
    ) {
        let Role::Rules(sharers) = &self.roles[site.role] else { return };
        let slice = |span: Option<Span>| span.map_or(&[][..], |span| source.slice(span));
        let mut bindings = Bindings::default();
        bindings.bind("function", slice(outline.named_function_at(site.target).and_then(|function| function.name)));
        bindings.bind("returns", slice(outline.function_at(site.target).and_then(|function| function.returns)));
        bindings.bind("target", source.slice(site.target));
        captures.iter().for_each(|&(index, span)| bindings.bind(self.queries.capture_name(index), source.slice(span)));
        let within = |&context: &usize| outline.contexts[context].contains(site.target);
        for &index in sharers {
            let CompiledRule { rule, inside, not_inside } = &self.rules[index];
            if not_inside.iter().any(within) || !inside.iter().all(within) {
                continue;
            }
            for template in rule.replacements(&mut bindings) {
                for text in template.expand(&bindings, &self.types, MAX_REPLACEMENT_BYTES) {
                    let hint = rule.hint.sentence(&bindings, &text);
                    if let Some((span, replacement)) = finish(source, site.target, text) {
                        drafts.push((index, Draft { span, replacement, rule: rule.id.clone(), hint }));
                    }
                }
            }
        }
    }

    /// In order of position, one for each resulting file, with all the rules that give it.
    fn distinct(&self, source: &Source, mut drafts: Vec<(usize, Draft)>) -> Vec<(Draft, Vec<&Rule>)> {
        drafts.sort_by_key(|(rule, draft)| (draft.span.size(), *rule, draft.span.start));
        let mut seen = HashMap::with_capacity(drafts.len());
        let mut kept: Vec<(Draft, Vec<&Rule>)> = Vec::with_capacity(drafts.len());
        for (rule, draft) in drafts {
            let first = *seen
                .entry(splice::canonical(&source.bytes, draft.span, draft.replacement.as_bytes()))
                .or_insert(kept.len());
            if first == kept.len() {
                kept.push((draft, Vec::new()));
            }
            kept[first].1.push(self.rules[rule].rule);
        }
        kept.sort_by(|(one, _), (other, _)| (one.span, &one.replacement).cmp(&(other.span, &other.replacement)));
        kept
    }
}

/// The edit as it is reported, unless it changes nothing but white space.
fn finish(source: &Source, target: Span, text: Vec<u8>) -> Option<(Span, String)> {
    let is_code = |byte: &&u8| !byte.is_ascii_whitespace();
    let original = source.slice(target);
    let only_spacing = original.iter().filter(is_code).eq(text.iter().filter(is_code));
    if original == text || only_spacing && !original.iter().any(|byte| b"\"'".contains(byte)) {
        return None;
    }
    let (span, replacement) = splice::fit(&source.bytes, target, text);
    match String::from_utf8(replacement) {
        Ok(replacement) => Some((span, replacement)),
        // A replacement is text, so bytes of another encoding can only stay where they are.
        Err(error) => {
            let (span, replacement) = splice::trimmed(&source.bytes, span, error.as_bytes());
            Some((span, String::from_utf8(replacement).ok()?))
        }
    }
}

fn unparsed_lines(source: &Source, outline: &Outline) -> Vec<(usize, usize)> {
    let mut regions: Vec<(usize, usize)> = Vec::new();
    for error in outline.errors.spans() {
        let (first, last) = (source.line_of(error.start), source.line_of(error.end.saturating_sub(1).max(error.start)));
        match regions.last_mut() {
            Some((start, count)) if first <= *start + *count => *count = last + 1 - *start,
            _ => regions.push((first, last + 1 - first)),
        }
    }
    regions
}
