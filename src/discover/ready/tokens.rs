//! A file as its tokens, which is what is left when formatting and comments are set aside.

use std::collections::HashSet;
use std::sync::Arc;

use crate::discover::{Function, Outline, Scanner};
use crate::language::{Language, QuerySet};
use crate::source::{Source, Span, abridge};

pub struct Parsed {
    pub source: Arc<Source>,
    pub outline: Outline,
    pub tokens: Vec<Span>,
    pub has_errors: bool,
    declarations: Vec<Span>,
}

impl Parsed {
    pub fn new(language: &Language, source: Arc<Source>, scanner: &Scanner, declarations: &QuerySet) -> Self {
        let tree = language.parse(&source.bytes);
        let mut declared = Vec::new();
        declarations.run(tree.root_node(), &source.bytes, |found| declared.extend(found.span("declaration")));
        let (outline, tokens) = (scanner.outline(&source, &tree), tokens(&source, &tree));
        Self { outline, tokens, has_errors: tree.root_node().has_error(), declarations: declared, source }
    }

    fn texts(&self, span: Span) -> impl Iterator<Item = &[u8]> {
        let first = self.tokens.partition_point(|token| token.start < span.start);
        self.tokens[first..]
            .iter()
            .take_while(move |token| token.end <= span.end)
            .map(|&token| self.source.slice(token))
    }

    /// The tokens in `span`, sorted as [`likeness`] needs them.
    pub fn words(&self, span: Span) -> Vec<&[u8]> {
        let mut words: Vec<_> = self.texts(span).collect();
        words.sort_unstable();
        words
    }

    pub fn token_hash(&self, file: &str) -> blake3::Hash {
        blake3::hash(&[file.as_bytes()].into_iter().chain(self.texts(self.source.whole())).collect::<Vec<_>>().join(&0))
    }

    fn named(&self) -> impl Iterator<Item = (&Function, Span)> {
        self.outline.functions().filter_map(|function| Some((function, function.span.joined(function.name?))))
    }

    /// Each named function, with its name where that stands outside it.
    pub fn functions(&self) -> impl Iterator<Item = Span> {
        self.named().map(|(_, span)| span)
    }

    pub fn outermost(&self) -> impl Iterator<Item = Span> {
        let mut end = 0;
        self.functions().filter(move |span| {
            let is_outside = span.start >= end;
            end = end.max(span.end);
            is_outside
        })
    }

    pub fn lone_function(&self) -> Option<Span> {
        self.outermost().next().filter(|_| self.outermost().count() == 1)
    }

    pub fn name_of(&self, function: Span) -> Option<&[u8]> {
        Some(
            self.source.slice(
                self.outline
                    .around(Span::new(function.end - 1, function.end))
                    .find(|inner| inner.name.is_some_and(|name| inner.span.joined(name) == function))?
                    .name?,
            ),
        )
    }

    fn headers(&self) -> impl Iterator<Item = Span> {
        self.named().filter_map(|(function, span)| Some(Span::new(span.start, function.body?.start)))
    }

    /// The first of `ours` whose tokens are those of none of `theirs`.
    fn first_new(
        &self,
        mut ours: impl Iterator<Item = Span>,
        original: &Parsed,
        theirs: impl Iterator<Item = Span>,
    ) -> Option<&[u8]> {
        let known: HashSet<Vec<&[u8]>> = theirs.map(|span| original.texts(span).collect()).collect();
        ours.find(|&span| !known.contains(&self.texts(span).collect::<Vec<_>>())).map(|span| self.source.slice(span))
    }

    pub fn new_header(&self, original: &Parsed) -> Option<&[u8]> {
        self.first_new(self.headers(), original, original.headers())
    }

    /// Why the code in `span` is no valid mutant, if it declares what the original does not.
    pub fn new_declaration(&self, span: Span, original: &Parsed) -> Option<String> {
        let ours = self.declarations.iter().copied().filter(|declaration| span.contains(*declaration));
        let added = self.first_new(ours, original, original.declarations.iter().copied())?;
        Some(format!("it adds an include, an import or a type: {}", abridge(added, 80)))
    }
}

/// The leaves of the tree that are not comments, and any text that lies between leaves.
fn tokens(source: &Source, tree: &tree_sitter::Tree) -> Vec<Span> {
    let mut tokens = Vec::new();
    let mut cursor = tree.walk();
    let mut end = source.whole().start;
    loop {
        let node = cursor.node();
        let is_comment = node.is_extra() && !node.is_error();
        if !is_comment && cursor.goto_first_child() {
            continue;
        }
        let (gap, leaf) = (Span::new(end.min(node.start_byte()), node.start_byte()), Span::from(node.byte_range()));
        let is_line_end = source.slice(leaf).iter().all(|byte| b"\r\n".contains(byte));
        if !source.slice(gap).trim_ascii().is_empty() {
            tokens.push(gap);
        }
        if !is_comment && !is_line_end {
            tokens.push(Span::new(leaf.start, leaf.end - usize::from(source.slice(leaf).ends_with(b"\r"))));
        }
        end = end.max(leaf.end);
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return tokens;
            }
        }
    }
}

/// The share of two sorted lists that they have in common, from 0 to 1.
pub fn likeness(one: &[&[u8]], other: &[&[u8]]) -> f64 {
    let mut rest = other.iter().peekable();
    let is_shared = |word: &&&[u8]| {
        while rest.next_if(|next| next < word).is_some() {}
        rest.next_if(|next| next == word).is_some()
    };
    2.0 * one.iter().filter(is_shared).count() as f64 / (one.len() + other.len()).max(1) as f64
}
