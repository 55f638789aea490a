//! What a parsed file holds besides mutants: functions, comments, contexts and parse errors.

use std::sync::Arc;

use tree_sitter::Node;

use crate::language::Found;
use crate::source::{Source, Span, SpanSet, abridge};

/// Which of the language's queries found a [`Function`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Function,
    Container,
    Label,
}

/// A function, or a container of functions such as a class.
#[derive(Clone, Debug)]
pub struct Function {
    pub span: Span,
    pub name: Option<Span>,
    pub signature: Option<Span>,
    pub returns: Option<Span>,
    pub body: Option<Span>,
    pub is_container: bool,
    /// With the names of what encloses it. A closure has that of its function.
    pub qualified: Option<Arc<str>>,
    /// The same without the names of labels.
    pub(super) name_in_id: Option<Arc<str>>,
    kind: Kind,
    parent: Option<usize>,
}

impl Function {
    pub(super) fn new(found: &Found, kind: Kind, shift: impl Fn(Span) -> Span) -> Option<Self> {
        let is_container = kind != Kind::Function;
        let span = |name| found.span(name).map(&shift);
        Some(Self {
            span: span(if is_container { "scope" } else { "function" })?,
            name: span("name"),
            signature: span("signature"),
            returns: span("returns"),
            body: span("body"),
            is_container,
            qualified: None,
            name_in_id: None,
            kind,
            parent: None,
        })
    }
}

#[derive(Default)]
pub struct Outline {
    /// Outer before inner.
    functions: Vec<Function>,
    pub(super) contexts: Vec<SpanSet>,
    pub comments: SpanSet,
    pub errors: SpanSet,
}

impl Outline {
    pub(super) fn new(
        source: &Source,
        root: Node,
        mut functions: Vec<Function>,
        contexts: Vec<Vec<Span>>,
        comments: Vec<Span>,
        unparsed: Vec<Span>,
    ) -> Self {
        // Where several patterns match one function, the one that says most holds.
        functions.sort_by_key(|function| {
            (
                function.span.outer_first(),
                function.name.is_none(),
                function.returns.is_none(),
                function.signature.is_none(),
            )
        });
        functions.dedup_by_key(|function| function.span);
        let mut open: Vec<usize> = Vec::new();
        for index in 0..functions.len() {
            while open.pop_if(|outer| !functions[*outer].span.contains(functions[index].span)).is_some() {}
            let outer = open.last().map(|&outer| &functions[outer]);
            let name = functions[index].name.map(|name| abridge(source.slice(name), 200));
            let name_in_id = name.as_deref().filter(|_| functions[index].kind != Kind::Label);
            (functions[index].qualified, functions[index].name_in_id) = (
                qualify(outer.and_then(|outer| outer.qualified.clone()), name.as_deref()),
                qualify(outer.and_then(|outer| outer.name_in_id.clone()), name_in_id),
            );
            functions[index].parent = open.last().copied();
            open.push(index);
        }
        let errors = SpanSet::new([parse_errors(root, &functions), unparsed].concat());
        Self {
            functions,
            contexts: contexts.into_iter().map(SpanSet::new).collect(),
            comments: SpanSet::new(comments),
            errors,
        }
    }

    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| !function.is_container)
    }

    /// The functions and containers around `span`, innermost first.
    pub fn around(&self, span: Span) -> impl Iterator<Item = &Function> {
        let last_begun = self.functions.partition_point(|function| function.span.start <= span.start).checked_sub(1);
        let chain = std::iter::successors(last_begun, |&index| self.functions[index].parent);
        chain.map(|index| &self.functions[index]).filter(move |function| function.span.contains(span))
    }

    pub fn function_at(&self, span: Span) -> Option<&Function> {
        self.around(span).find(|function| !function.is_container)
    }

    pub fn named_function_at(&self, span: Span) -> Option<&Function> {
        self.around(span).find(|function| !function.is_container && function.name.is_some())
    }

    pub fn container_at(&self, span: Span) -> Option<&Function> {
        self.around(span).find(|function| function.kind == Kind::Container)
    }

    /// The name by which reports know the code: that of the nearest named function or label.
    pub(super) fn name_at(&self, span: Span) -> Option<Arc<str>> {
        self.around(span)
            .find(|function| function.kind != Kind::Container && function.name.is_some())?
            .qualified
            .clone()
    }
}

fn qualify(outer: Option<Arc<str>>, name: Option<&str>) -> Option<Arc<str>> {
    match (outer, name) {
        (Some(outer), Some(name)) if outer.len() < 400 => Some(format!("{outer}::{name}").into()),
        (outer, name) => name.map(Arc::from).or(outer),
    }
}

/// The code that did not parse. An error node may swallow most of a file, so the functions that parsed inside it are
/// left out.
fn parse_errors(root: Node, functions: &[Function]) -> Vec<Span> {
    let holds_function = |span: Span| {
        let next = functions.partition_point(|function| function.span.start < span.start);
        functions.get(next).is_some_and(|function| span.contains(function.span))
    };
    let mut errors = Vec::new();
    let mut doubtful = vec![root];
    while let Some(node) = doubtful.pop() {
        let span = Span::from(node.byte_range());
        if node.is_missing() {
            errors.push(Span::new(span.start.saturating_sub(1), span.start));
        } else if node.is_error() && !holds_function(span) {
            errors.push(span);
        } else if node.has_error() {
            for child in node.children(&mut node.walk()) {
                let span = Span::from(child.byte_range());
                if node.is_error() && !child.is_extra() && !holds_function(span) {
                    errors.push(span);
                } else if child.has_error() {
                    doubtful.push(child);
                }
            }
        }
    }
    errors
}
