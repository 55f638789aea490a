//! Comments that tell us, or another mutation tester, to leave code alone.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use crate::language::Language;
use crate::language::spec::Effect;
use crate::rule::Rule;
use crate::source::{Source, Span, SpanSet, abridge};

/// A `mutate:` directive, which stands at the start of a comment or of one of its lines.
static OURS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)(?:^[^a-zA-Z0-9`\n]*|(?://|#)[ \t]*)mutate:[ \t]*(ignore|off|on)(?-u:\b)([^\r\n]*)")
        .expect("a valid regex")
});

struct Suppression {
    span: Span,
    /// Ids and families; all rules if empty.
    rules: Vec<String>,
    reason: String,
    /// The line of one of our own comments, until it has suppressed something.
    idle_line: Option<usize>,
    silent: bool,
}

pub struct Suppressions {
    /// They are sorted by their start.
    all: Vec<Suppression>,
    /// How many of them begin at or before the last offset that was asked about, and which of those have not ended.
    begun: usize,
    active: Vec<usize>,
    /// The code whose mutants are not even listed, such as tests and generated files.
    pub no_subject: SpanSet,
}

impl Suppressions {
    pub fn new(language: &Language, source: &Source, comments: &[Node]) -> Self {
        let comment_ids: HashSet<usize> = comments.iter().map(Node::id).collect();
        let mut all: Vec<Suppression> = Vec::new();
        let mut open: Vec<(bool, usize)> = Vec::new();
        for comment in comments {
            for (effect, mut suppression) in directives(language, source, *comment) {
                let ours = suppression.idle_line.is_some();
                match effect {
                    Effect::On => {
                        for (_, index) in open.extract_if(.., |(opener, _)| *opener == ours) {
                            all[index].span.end = comment.end_byte();
                        }
                        continue;
                    }
                    Effect::Off => open.push((ours, all.len())),
                    _ => {}
                }
                suppression.span = extent(effect, source, *comment, &comment_ids);
                all.push(suppression);
            }
        }
        let no_subject = SpanSet::new(all.extract_if(.., |found| found.silent).map(|found| found.span).collect());
        all.sort_by_key(|suppression| suppression.span.start);
        Self { all, begun: 0, active: Vec::new(), no_subject }
    }

    /// Why the mutant that starts at `offset` is ignored. Offsets must come in order.
    pub fn reason(&mut self, offset: usize, rules: &[&Rule]) -> Option<String> {
        while self.all.get(self.begun).is_some_and(|next| next.span.start <= offset) {
            self.active.push(self.begun);
            self.begun += 1;
        }
        self.active.retain(|&index| offset < self.all[index].span.end);
        let mut reason = None;
        for &index in &self.active {
            let suppression = &mut self.all[index];
            let is_named = |name: &String| rules.iter().any(|rule| rule.answers_to(name));
            if suppression.rules.is_empty() || suppression.rules.iter().any(is_named) {
                suppression.idle_line = None;
                reason = Some(suppression.reason.clone());
            }
        }
        reason
    }

    pub fn idle_lines(&self) -> Vec<usize> {
        self.all.iter().filter_map(|suppression| suppression.idle_line).collect()
    }
}

fn directives(language: &Language, source: &Source, comment: Node) -> Vec<(Effect, Suppression)> {
    let bytes = source.slice(comment.byte_range().into());
    let new = |reason: String| Suppression {
        span: Span::default(),
        rules: Vec::new(),
        reason,
        idle_line: None,
        silent: false,
    };
    let mut found = Vec::new();
    if memchr::memmem::find(bytes, b"mutate:").is_some() {
        for (_, [word, rest]) in OURS.captures_iter(&String::from_utf8_lossy(bytes)).map(|groups| groups.extract()) {
            let rest = rest.trim_end().trim_end_matches("*/");
            let (names, reason) = rest.split_once("--").map_or((rest, ""), |(names, reason)| (names, reason.trim()));
            let mut suppression = new(if reason.is_empty() { format!("mutate: {word}") } else { reason.to_owned() });
            suppression.rules =
                names.split([',', ' ', '\t', '[', ']']).filter(|name| !name.is_empty()).map(str::to_owned).collect();
            suppression.idle_line = Some(source.line_of(comment.start_byte()));
            let effect = match word {
                "off" => Effect::Off,
                "on" => Effect::On,
                _ => Effect::Here,
            };
            found.push((effect, suppression));
        }
    }
    let marker = language.spec.marker.iter().find_map(|marker| Some((marker, marker.pattern.find(bytes)?)));
    if let Some((marker, text)) = marker {
        found.push((marker.effect, Suppression { silent: marker.silent, ..new(abridge(text.as_bytes(), 80)) }));
    }
    found
}

fn extent(effect: Effect, source: &Source, comment: Node, comment_ids: &HashSet<usize>) -> Span {
    let line = source.line_of(comment.start_byte());
    let follows_code = || !source.line_before(comment.start_byte()).trim().is_empty();
    match effect {
        Effect::Line => source.line_span(line),
        Effect::Here if follows_code() => source.line_span(line),
        Effect::NextLine => source.line_span(source.line_of(comment.end_byte() - 1) + 1),
        Effect::Here | Effect::Next => {
            let mut siblings = std::iter::successors(comment.next_named_sibling(), Node::next_named_sibling);
            siblings
                .find(|node| !comment_ids.contains(&node.id()))
                .map_or(Span::default(), |node| node.byte_range().into())
        }
        Effect::Parent => comment.parent().map_or(source.whole(), |parent| parent.byte_range().into()),
        Effect::Off | Effect::On => Span::new(source.line_span(line).start, source.bytes.len()),
        Effect::File => source.whole(),
    }
}
