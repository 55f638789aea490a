//! The spans of a source file to colour.

use std::collections::HashMap;
use std::path::Path;

use crate::language::{Languages, QuerySet, QueryText};
use crate::source::{Document, Source, Span};

const CLASSES: [&str; 6] = ["keyword", "comment", "string", "number", "type", "function"];

pub struct Highlighter {
    languages: Languages,
    queries: HashMap<String, QuerySet>,
}

impl Highlighter {
    pub fn new() -> Self {
        Self { languages: Languages::built_in(), queries: HashMap::new() }
    }

    /// The spans to colour, in order and without overlaps, each with its class. There are none for a language that is
    /// not built in.
    pub fn spans(&mut self, source: &Source) -> Vec<(Span, &'static str)> {
        let Some(language) = self.languages.of(Path::new(&*source.path)) else { return Vec::new() };
        let queries = self.queries.entry(language.name().to_owned()).or_insert_with(|| {
            let text = &language.highlights();
            let query = QueryText { text, place: Document::new("highlights.scm", text).place(0..0) };
            QuerySet::new(&language.grammar, &[query]).unwrap_or_else(|error| panic!("{error}"))
        });
        let tree = language.parse(&language.code_in(&source.path, &source.bytes));
        let mut spans = Vec::new();
        queries.run(tree.root_node(), &source.bytes, |found| {
            spans.extend(CLASSES.iter().filter_map(|class| Some((found.span(class)?, *class))))
        });
        // In every grammar, a keyword is a word with no name of its own.
        let mut cursor = tree.walk();
        for index in 0..tree.root_node().descendant_count() {
            cursor.goto_descendant(index);
            let (node, span) = (cursor.node(), Span::from(cursor.node().byte_range()));
            if !node.is_named()
                && span.size() > 1
                && source.slice(span)[1..].iter().all(|byte| byte.is_ascii_alphabetic() || *byte == b'_')
            {
                spans.push((span, CLASSES[0]));
            }
        }
        spans.sort_by_key(|(span, _)| span.outer_first());
        spans.dedup_by(|(next, _), (kept, _)| next.start < kept.end);
        spans
    }
}
