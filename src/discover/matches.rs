//! Runs a scanner's queries over a file, and over the code inside its macros.

use std::ops::Range;

use tree_sitter::{Node, Tree};

use super::scanner::{Role, Scanner};
use super::{Function, Outline, outline::Kind};
use crate::language::spec::FIRST_REVISION;
use crate::language::{Found, overwrite, respell};
use crate::source::{Source, Span, SpanSet};

/// A match of the query of a rule or of a refinement.
pub struct RuleMatch {
    pub role: usize,
    pub target: Span,
    pub level: Level,
    captures: Range<usize>,
}

/// Which parse a match comes from.
#[derive(Clone, Copy)]
pub struct Level {
    /// How many `[[embed]]` tables lie between it and the file.
    pub depth: usize,
    /// The latest revision among those tables.
    pub revision: u32,
}

/// All that the queries found in one file.
#[derive(Default)]
pub struct Matches {
    pub rule_matches: Vec<RuleMatch>,
    /// The macros, and the parts of them that could be parsed.
    pub macros: Vec<Span>,
    pub parsed_again: Vec<Span>,
    /// The syntax of macros that was hidden from the parser. No edit may touch it.
    pub hidden: Vec<Span>,
    /// The values of constants.
    pub constants: Vec<Span>,
    /// For each depth, the code that is only tokens there.
    bare: Vec<Vec<Span>>,
    functions: Vec<Function>,
    contexts: Vec<Vec<Span>>,
    embedded: Vec<(usize, Span, Level)>,
    captures: Vec<(u32, Span)>,
}

impl Matches {
    pub fn captures(&self, rule_match: &RuleMatch) -> &[(u32, Span)] {
        &self.captures[rule_match.captures.clone()]
    }

    /// For each depth, where a match is no more than a token of a macro. A deeper parse may have shown that.
    pub fn bare_tokens(&self) -> Vec<SpanSet> {
        (0..self.bare.len()).map(|depth| SpanSet::new(self.bare[depth..].concat())).collect()
    }
}

impl Scanner<'_> {
    /// The outline, the matches and the comments. `unparsed` is code that counts as an error though it has a tree.
    pub(super) fn scan<'tree>(
        &self,
        source: &Source,
        tree: &'tree Tree,
        unparsed: Vec<Span>,
    ) -> (Outline, Matches, Vec<Node<'tree>>) {
        let mut matches =
            Matches { contexts: vec![Vec::new(); self.language.spec.contexts.len()], ..Matches::default() };
        let mut comments = Vec::new();
        let level = Level { depth: 0, revision: FIRST_REVISION };
        self.queries.run(tree.root_node(), &source.bytes, |found| match self.roles[found.owner] {
            Role::Comments => comments.extend(found.node("comment")),
            _ => self.record(&found, &mut matches, source.whole(), source.whole().start, level),
        });
        if !matches.embedded.is_empty() {
            self.scan_embedded(source, &mut matches);
        }
        comments.sort_by_key(Node::start_byte);
        comments.dedup();
        let spans = comments.iter().map(|comment| comment.byte_range().into()).collect();
        let (functions, contexts) = (std::mem::take(&mut matches.functions), std::mem::take(&mut matches.contexts));
        (Outline::new(source, tree.root_node(), functions, contexts, spans, unparsed), matches, comments)
    }

    /// Parses the code that the `[[embed]]` tables have found, such as a macro's arguments, and runs the queries on it.
    fn scan_embedded(&self, source: &Source, matches: &mut Matches) {
        // What is overwritten for one macro stays so for the macros inside it.
        let mut code = source.bytes.clone();
        while let Some((index, span, outer)) = matches.embedded.pop() {
            let embed = &self.language.spec.embed[index];
            if let Some(context) = self.hidden_contexts[index] {
                for &hidden in matches.contexts[context].iter().filter(|hidden| span.contains(**hidden)) {
                    overwrite(&mut code, hidden, embed.hide_with.unwrap_or(' ') as u8);
                    matches.hidden.push(hidden);
                }
            }
            let respelled = respell(&embed.respell, &code[span.range()], u32::MAX).into_owned();
            code[span.range()].copy_from_slice(&respelled);
            let (before, after) = embed.wrap.split_once("{}").unwrap_or_default();
            let text = [before.as_bytes(), &respelled, after.as_bytes()].concat();
            let inner = self.language.parse(&text);
            if !inner.root_node().has_error() {
                let level = Level { depth: outer.depth + 1, revision: outer.revision.max(embed.revision) };
                matches.parsed_again.push(span);
                self.queries
                    .run(inner.root_node(), &text, |found| self.record(&found, matches, span, before.len(), level));
            }
        }
    }

    /// Stores one match by its query's role. The parsed text holds the file's `region` from its own offset `origin`.
    fn record(&self, found: &Found, matches: &mut Matches, region: Span, origin: usize, level: Level) {
        let parsed = Span::new(origin, origin + region.size());
        let shift = |span: Span| Span::new(span.start + region.start - origin, span.end + region.start - origin);
        if found.captures.iter().any(|capture| !parsed.contains(capture.node.byte_range().into())) {
            return;
        }
        let scope = || found.region("scope").map(shift);
        match self.roles[found.owner] {
            Role::Comments => {}
            Role::Functions => matches.functions.extend(Function::new(found, Kind::Function, shift)),
            Role::Containers => matches.functions.extend(Function::new(found, Kind::Container, shift)),
            Role::Labels => matches.functions.extend(Function::new(found, Kind::Label, shift)),
            Role::Macros => matches.macros.extend(scope()),
            Role::Constants => matches.constants.extend(scope()),
            Role::Tokens => {
                matches.bare.resize(matches.bare.len().max(level.depth + 1), Vec::new());
                matches.bare[level.depth].extend(scope());
            }
            Role::Context(index) => matches.contexts[index].extend(scope()),
            Role::Embed(index) => matches.embedded.extend(scope().map(|span| (index, span, level))),
            Role::Rules(_) => {
                let Some(target) = found.target() else { return };
                let first = matches.captures.len();
                for capture in found.captures {
                    let span = shift(capture.node.byte_range().into());
                    match matches.captures[first..].iter_mut().find(|(index, _)| *index == capture.index) {
                        Some((_, known)) => *known = known.joined(span),
                        None => matches.captures.push((capture.index, span)),
                    }
                }
                let captures = first..matches.captures.len();
                matches.rule_matches.push(RuleMatch { role: found.owner, target: shift(target), level, captures });
            }
        }
    }
}
