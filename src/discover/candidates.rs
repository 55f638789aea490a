//! From the matches of the rules' queries to the distinct edits of a file.

use std::collections::{HashMap, HashSet};

use super::enumerations::enumerated;
use super::identity::Draft;
use super::matches::{Matches, RuleMatch};
use super::scanner::{CompiledRule, Role, Scanner};
use super::{MAX_MUTANTS_PER_FILE, Names, Outline, splice};
use crate::rule::{Bindings, Effect, Rule};
use crate::source::{Diagnostic, Source, Span, SpanSet};

/// Longer replacements only repeat a huge expression, and would make listing quadratic.
const MAX_REPLACEMENT_BYTES: usize = 8 << 10;

/// An edit that gets an id. It is planted unless it is noise.
pub struct Candidate<'a> {
    /// The edit as its rule writes it, from which the id is made.
    pub draft: Draft,
    /// The edit as it is planted, if a `[[spelling]]` table changes it.
    pub spelling: Option<(Span, String)>,
    /// The same for any two edits that give the same file.
    pub canonical: (Span, Vec<u8>),
    /// All the rules that give this file.
    pub rules: Vec<&'a Rule>,
    pub revision: u32,
    pub is_noise: bool,
    superseded_by: Vec<&'a str>,
    target: Span,
    /// The position of its rule in the scanner.
    rank: usize,
}

/// One parse of a file, with all that its queries found.
pub struct Drafter<'a, 'file> {
    pub scanner: &'file Scanner<'a>,
    pub source: &'file Source,
    pub outline: &'file Outline,
    pub matches: &'file Matches,
    pub names: &'file Names,
}

/// The matches of the queries that refinements have, by query and target.
type RefinementMatches<'a> = HashMap<(usize, Span), Vec<&'a RuleMatch>>;

impl<'a, 'file> Drafter<'a, 'file> {
    /// The distinct edits of the file, in order of position. There are none in `no_subject`.
    pub fn candidates(&self, no_subject: &SpanSet) -> Result<Vec<Candidate<'a>>, Diagnostic> {
        let Self { scanner, source, outline, matches, .. } = *self;
        let (bare, hidden) = (matches.bare_tokens(), SpanSet::new(matches.hidden.clone()));
        let mut refinement_matches = RefinementMatches::new();
        for rule_match in
            matches.rule_matches.iter().filter(|rule_match| scanner.refining_roles.contains(&rule_match.role))
        {
            refinement_matches.entry((rule_match.role, rule_match.target)).or_default().push(rule_match);
        }
        let mut candidates = Vec::new();
        for rule_match in &matches.rule_matches {
            let off_limits = no_subject.contains(rule_match.target)
                || bare.get(rule_match.level.depth).is_some_and(|tokens| tokens.contains(rule_match.target))
                || rule_match.level.depth > 0 && hidden.overlaps(rule_match.target)
                || outline.errors.overlaps(rule_match.target)
                || matches.captures(rule_match).iter().any(|(_, span)| outline.errors.overlaps(*span));
            if !off_limits {
                self.draft(rule_match, &refinement_matches, &mut candidates);
            }
            if candidates.len() > MAX_MUTANTS_PER_FILE {
                let problem =
                    format!("{} has more than {MAX_MUTANTS_PER_FILE} mutants, the limit for one file", source.path);
                return Err(Diagnostic::new(problem).help("add it to `exclude`, or choose fewer `rules`"));
            }
        }
        self.mark_noise(&mut candidates);
        Ok(distinct(candidates))
    }

    /// Adds the candidates that the rules make of one match.
    fn draft(
        &self,
        rule_match: &RuleMatch,
        refinement_matches: &RefinementMatches,
        candidates: &mut Vec<Candidate<'a>>,
    ) {
        let Self { scanner, source, outline, .. } = *self;
        let Role::Rules(sharers) = &scanner.roles[rule_match.role] else { return };
        if sharers.is_empty() {
            return;
        }
        let slice = |span: Option<Span>| span.map_or(&[][..], |span| source.slice(span));
        let mut bindings = Bindings::default();
        bindings
            .bind("function", slice(outline.named_function_at(rule_match.target).and_then(|function| function.name)));
        bindings.bind("returns", slice(outline.function_at(rule_match.target).and_then(|function| function.returns)));
        bindings.bind("container", slice(outline.container_at(rule_match.target).and_then(|container| container.name)));
        bindings.bind("target", source.slice(rule_match.target));
        self.bind_captures(rule_match, &mut bindings);
        let within = |&context: &usize| outline.contexts[context].contains(rule_match.target);
        for &rank in sharers {
            let compiled = &scanner.rules[rank];
            let CompiledRule { rule, inside, not_inside, .. } = compiled;
            if not_inside.iter().any(within) || !inside.iter().all(within) {
                continue;
            }
            for template in rule.replacements(&mut bindings) {
                for text in template.expand(&bindings, &scanner.types, MAX_REPLACEMENT_BYTES) {
                    let Some((span, replacement)) = finish(source, rule_match.target, text.clone()) else { continue };
                    let mut candidate = Candidate {
                        canonical: splice::canonical(&source.bytes, span, replacement.as_bytes()),
                        draft: Draft { span, replacement, rule: rule.id.clone(), hint: String::new() },
                        spelling: None,
                        rules: vec![*rule],
                        revision: rule.revision.max(rule_match.level.revision),
                        is_noise: false,
                        superseded_by: Vec::new(),
                        target: rule_match.target,
                        rank,
                    };
                    self.refine(&mut candidate, compiled, &bindings, &text, refinement_matches);
                    if candidate.draft.hint.is_empty() {
                        candidate.draft.hint = rule.hint.sentence(&bindings, &text);
                    }
                    candidates.push(candidate);
                }
            }
        }
    }

    fn bind_captures<'b>(&self, rule_match: &RuleMatch, bindings: &mut Bindings<'b>)
    where
        'file: 'b,
    {
        for &(index, span) in self.matches.captures(rule_match) {
            bindings.bind(self.scanner.queries.capture_name(rule_match.role, index), self.source.slice(span));
        }
    }

    /// Applies the rule's refinements. Of several hints or spellings, the first that applies is used.
    fn refine(
        &self,
        candidate: &mut Candidate<'a>,
        rule: &CompiledRule<'a>,
        bindings: &Bindings,
        replacement: &[u8],
        refinement_matches: &RefinementMatches,
    ) {
        let target = candidate.target;
        for compiled in &rule.refinements {
            let refinement = compiled.refinement;
            if !compiled.inside.iter().all(|&context| self.outline.contexts[context].contains(target)) {
                continue;
            }
            let rule_matches: Vec<Option<&RuleMatch>> = match compiled.role {
                Some(role) => refinement_matches
                    .get(&(role, target))
                    .into_iter()
                    .flatten()
                    .map(|rule_match| Some(*rule_match))
                    .collect(),
                None => vec![None],
            };
            for rule_match in rule_matches {
                let mut bindings = bindings.clone();
                bindings.bind("replacement", replacement);
                if let Some(rule_match) = rule_match {
                    self.bind_captures(rule_match, &mut bindings);
                }
                if !refinement.applies(&mut bindings)
                    || refinement
                        .unless_named
                        .iter()
                        .any(|(name, list)| self.names.has(list.get_ref(), bindings.get(name)))
                {
                    continue;
                }
                match &refinement.effect {
                    Effect::Hint(text) if candidate.draft.hint.is_empty() => {
                        candidate.draft.hint = text.sentence(&bindings, replacement);
                    }
                    Effect::Spelling(text) if candidate.spelling.is_none() => {
                        let span = rule_match.and_then(|rule_match| self.capture(rule_match, "edit")).unwrap_or(target);
                        let text = text.expand(&bindings, &self.scanner.types, MAX_REPLACEMENT_BYTES).pop();
                        let text = text.filter(|_| !self.outline.errors.overlaps(span));
                        candidate.spelling = text.and_then(|text| finish(self.source, span, text));
                    }
                    Effect::Noise { superseded_by } => {
                        candidate.is_noise |= superseded_by.is_empty();
                        candidate.superseded_by.extend(superseded_by.iter().map(String::as_str));
                    }
                    Effect::Hint(_) | Effect::Spelling(_) => {}
                }
            }
        }
    }

    fn capture(&self, rule_match: &RuleMatch, name: &str) -> Option<Span> {
        let mut captures = self.matches.captures(rule_match).iter();
        captures
            .find(|(index, _)| self.scanner.queries.capture_name(rule_match.role, *index) == name)
            .map(|(_, span)| *span)
    }

    /// Marks what the language calls noise for all rules, and what another rule does better at the same place.
    fn mark_noise(&self, candidates: &mut [Candidate<'a>]) {
        let enumerated = SpanSet::new(enumerated(self.source, self.matches.constants.clone()));
        let planted = candidates.iter().filter(|candidate| !candidate.is_noise);
        let places: HashSet<(usize, &str)> =
            planted.map(|candidate| (candidate.target.start, &*candidate.rules[0].id)).collect();
        for candidate in candidates {
            let target = candidate.target;
            candidate.is_noise |= enumerated.contains(target)
                || self.scanner.noise.iter().any(|&context| self.outline.contexts[context].contains(target))
                || candidate.superseded_by.iter().any(|&rule| places.contains(&(target.start, rule)));
        }
    }
}

/// Keeps one candidate for each resulting file, in order of position. The oldest stands for the others, so that its id
/// lasts.
fn distinct(mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    candidates.sort_by_key(|one| (one.revision, one.draft.span.size(), one.rank, one.draft.span.start));
    let mut seen = HashMap::with_capacity(candidates.len());
    let mut kept: Vec<Candidate> = Vec::with_capacity(candidates.len());
    for candidate in candidates {
        let first = *seen.entry(candidate.canonical.clone()).or_insert(kept.len());
        match kept.get_mut(first) {
            Some(first) => first.rules.extend(candidate.rules),
            None => kept.push(candidate),
        }
    }
    kept.sort_by(|one, other| {
        (one.draft.span, &one.draft.replacement).cmp(&(other.draft.span, &other.draft.replacement))
    });
    kept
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
