//! From the matches of the rules' queries to the distinct edits of a file.

use std::collections::{HashMap, HashSet};

use super::enumerations::enumerated;
use super::identity::Draft;
use super::matches::{Matches, Site};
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
type Details<'a> = HashMap<(usize, Span), Vec<&'a Site>>;

impl<'a, 'file> Drafter<'a, 'file> {
    /// In order of position. There are none in `no_subject`.
    pub fn candidates(&self, no_subject: &SpanSet) -> Result<Vec<Candidate<'a>>, Diagnostic> {
        let Self { scanner, source, outline, matches, .. } = *self;
        let (bare, hidden) = (matches.bare_tokens(), SpanSet::new(matches.hidden.clone()));
        let mut details = Details::new();
        for site in matches.sites.iter().filter(|site| scanner.refining_roles.contains(&site.role)) {
            details.entry((site.role, site.target)).or_default().push(site);
        }
        let mut candidates = Vec::new();
        for site in &matches.sites {
            let off_limits = no_subject.contains(site.target)
                || bare.get(site.level.depth).is_some_and(|tokens| tokens.contains(site.target))
                || site.level.depth > 0 && hidden.overlaps(site.target)
                || outline.errors.overlaps(site.target)
                || matches.captures(site).iter().any(|(_, span)| outline.errors.overlaps(*span));
            if !off_limits {
                self.draft(site, &details, &mut candidates);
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

    fn draft(&self, site: &Site, details: &Details, candidates: &mut Vec<Candidate<'a>>) {
        let Self { scanner, source, outline, .. } = *self;
        let Role::Rules(sharers) = &scanner.roles[site.role] else { return };
        if sharers.is_empty() {
            return;
        }
        let slice = |span: Option<Span>| span.map_or(&[][..], |span| source.slice(span));
        let mut bindings = Bindings::default();
        bindings.bind("function", slice(outline.named_function_at(site.target).and_then(|function| function.name)));
        bindings.bind("returns", slice(outline.function_at(site.target).and_then(|function| function.returns)));
        bindings.bind("container", slice(outline.container_at(site.target).and_then(|container| container.name)));
        bindings.bind("target", source.slice(site.target));
        self.bind_captures(site, &mut bindings);
        let within = |&context: &usize| outline.contexts[context].contains(site.target);
        for &rank in sharers {
            let compiled = &scanner.rules[rank];
            let CompiledRule { rule, inside, not_inside, .. } = compiled;
            if not_inside.iter().any(within) || !inside.iter().all(within) {
                continue;
            }
            for template in rule.replacements(&mut bindings) {
                for text in template.expand(&bindings, &scanner.types, MAX_REPLACEMENT_BYTES) {
                    let Some((span, replacement)) = finish(source, site.target, text.clone()) else { continue };
                    let mut candidate = Candidate {
                        canonical: splice::canonical(&source.bytes, span, replacement.as_bytes()),
                        draft: Draft { span, replacement, rule: rule.id.clone(), hint: String::new() },
                        spelling: None,
                        rules: vec![*rule],
                        revision: rule.revision.max(site.level.revision),
                        is_noise: false,
                        superseded_by: Vec::new(),
                        target: site.target,
                        rank,
                    };
                    self.refine(&mut candidate, compiled, &bindings, &text, details);
                    if candidate.draft.hint.is_empty() {
                        candidate.draft.hint = rule.hint.sentence(&bindings, &text);
                    }
                    candidates.push(candidate);
                }
            }
        }
    }

    fn bind_captures<'b>(&self, site: &Site, bindings: &mut Bindings<'b>)
    where
        'file: 'b,
    {
        for &(index, span) in self.matches.captures(site) {
            bindings.bind(self.scanner.queries.capture_name(site.role, index), self.source.slice(span));
        }
    }

    /// Applies the rule's refinements. Of several hints or spellings, the first that applies is used.
    fn refine(
        &self,
        candidate: &mut Candidate<'a>,
        rule: &CompiledRule<'a>,
        bindings: &Bindings,
        replacement: &[u8],
        details: &Details,
    ) {
        let target = candidate.target;
        for compiled in &rule.refinements {
            let refinement = compiled.refinement;
            if !compiled.inside.iter().all(|&context| self.outline.contexts[context].contains(target)) {
                continue;
            }
            let sites: Vec<Option<&Site>> = match compiled.role {
                Some(role) => details.get(&(role, target)).into_iter().flatten().map(|site| Some(*site)).collect(),
                None => vec![None],
            };
            for site in sites {
                let mut bindings = bindings.clone();
                bindings.bind("replacement", replacement);
                if let Some(site) = site {
                    self.bind_captures(site, &mut bindings);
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
                        let span = site.and_then(|site| self.capture(site, "edit")).unwrap_or(target);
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

    fn capture(&self, site: &Site, name: &str) -> Option<Span> {
        let mut captures = self.matches.captures(site).iter();
        captures.find(|(index, _)| self.scanner.queries.capture_name(site.role, *index) == name).map(|(_, span)| *span)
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

/// In order of position, one for each resulting file. The oldest stands for the others, so that its id lasts.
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
