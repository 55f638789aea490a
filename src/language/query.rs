//! Compiles and checks many tree-sitter queries, and runs them all in one pass over a tree.

use rayon::prelude::*;
use tree_sitter::{
    CaptureQuantifier, Node, Query, QueryCapture, QueryCursor, QueryError, QueryErrorKind, QueryPredicateArg,
    StreamingIterator,
};

use crate::source::{Diagnostic, Place, Span};

/// A query's cost grows with the square of the depth that it covers, so deep trees go in layers.
const LAYER_DEPTH: u32 = 48;

/// Compiling takes most of the time of a small run, so a set with this many queries is compiled in two parts at once.
const MANY_QUERIES: usize = 40;

pub struct QueryText<'a> {
    pub text: &'a str,
    pub place: Place,
}

/// `(#kind? @capture kind...)` and its negation.
struct KindTest {
    capture: u32,
    kinds: Vec<Box<str>>,
    wanted: bool,
}

struct Pattern {
    owner: usize,
    kind_tests: Vec<KindTest>,
}

/// Some of the queries, compiled as one.
struct Part {
    query: Query,
    patterns: Vec<Pattern>,
}

/// Queries that run together. Each is known by its position, which its matches have as their `owner`.
pub struct QuerySet(Vec<Part>);

/// One match of one of the queries.
pub struct Found<'a, 'tree> {
    /// The position of the query in the set.
    pub owner: usize,
    pub captures: &'a [QueryCapture<'tree>],
    names: &'a [&'a str],
}

impl<'tree> Found<'_, 'tree> {
    fn nodes(&self, name: &str) -> impl Iterator<Item = Node<'tree>> {
        self.captures
            .iter()
            .filter(move |capture| self.names[capture.index as usize] == name)
            .map(|capture| capture.node)
    }

    pub fn node(&self, name: &str) -> Option<Node<'tree>> {
        self.nodes(name).next()
    }

    /// From the first node captured under this name to the last.
    pub fn span(&self, name: &str) -> Option<Span> {
        self.nodes(name).map(|node| Span::from(node.byte_range())).reduce(Span::joined)
    }

    /// The capture `@target`, or the code between `@after` and `@before` without the comments at its ends.
    pub fn target(&self) -> Option<Span> {
        self.span("target").or_else(|| {
            let first = std::iter::successors(self.node("after")?.next_sibling(), Node::next_sibling)
                .find(|node| !node.is_extra())?;
            let last = std::iter::successors(self.node("before")?.prev_sibling(), Node::prev_sibling)
                .find(|node| !node.is_extra())?;
            (first.start_byte() < last.end_byte() && first.start_byte() <= last.start_byte())
                .then(|| Span::new(first.start_byte(), last.end_byte()))
        })
    }

    /// The capture `name`, or what lies between `@after` and `@before`.
    pub fn region(&self, name: &str) -> Option<Span> {
        self.span(name).or_else(|| Some(Span::new(self.span("after")?.end, self.span("before")?.start)))
    }
}

impl Part {
    /// `first_owner` is the position of the first of these queries in the set.
    fn new(grammar: &tree_sitter::Language, texts: &[QueryText], first_owner: usize) -> Result<Self, Diagnostic> {
        let mut joined = String::new();
        let mut starts = Vec::new();
        for query in texts {
            starts.push(joined.len());
            joined.push_str(query.text);
            joined.push('\n');
        }
        // After an error each query is compiled alone, since an open bracket in one would be reported in the next.
        let query = Query::new(grammar, &joined).map_err(|error| {
            let alone = |query| Some(explain(grammar, query, Query::new(grammar, query.text).err()?));
            texts.iter().rev().find_map(alone).unwrap_or_else(|| Diagnostic::new(error.to_string()))
        })?;
        let mut patterns = Vec::new();
        for index in 0..query.pattern_count() {
            let owner = starts.partition_point(|&start| start <= query.start_byte_for_pattern(index)) - 1;
            let kind_tests = kind_tests(grammar, &query, index, &texts[owner].place)?;
            patterns.push(Pattern { owner: first_owner + owner, kind_tests });
        }
        Ok(Self { query, patterns })
    }

    fn run<'tree>(&self, layers: &[Node<'tree>], text: &[u8], visit: &mut impl FnMut(Found<'_, 'tree>)) {
        let mut cursor = QueryCursor::new();
        cursor.set_max_start_depth(Some(LAYER_DEPTH));
        for &layer in layers {
            let mut matches = cursor.matches(&self.query, layer, text);
            while let Some(found) = matches.next() {
                let pattern = &self.patterns[found.pattern_index];
                let holds = |test: &KindTest| {
                    let mut nodes = found.nodes_for_capture_index(test.capture);
                    nodes.all(|node| test.kinds.iter().any(|kind| **kind == *node.kind()) == test.wanted)
                };
                if pattern.kind_tests.iter().all(holds) {
                    visit(Found {
                        owner: pattern.owner,
                        captures: found.captures(),
                        names: self.query.capture_names(),
                    });
                }
            }
        }
    }
}

impl QuerySet {
    pub fn new(grammar: &tree_sitter::Language, texts: &[QueryText]) -> Result<Self, Diagnostic> {
        let size = if texts.len() < MANY_QUERIES { MANY_QUERIES } else { texts.len().div_ceil(2) };
        let compile = |(number, texts)| Part::new(grammar, texts, number * size);
        let parts: Vec<_> = texts.par_chunks(size).enumerate().map(compile).collect();
        parts.into_iter().collect::<Result<_, _>>().map(Self)
    }

    fn part_of(&self, owner: usize) -> Option<&Part> {
        self.0.iter().find(|part| part.patterns.last().is_some_and(|last| owner <= last.owner))
    }

    /// The name of a capture in a match of the query at `owner`.
    pub fn capture_name(&self, owner: usize, index: u32) -> &str {
        self.part_of(owner).map_or("", |part| part.query.capture_names()[index as usize])
    }

    /// The names that each pattern of a query captures.
    pub fn captures_of(&self, owner: usize) -> Vec<Vec<&str>> {
        let Some(Part { query, patterns }) = self.part_of(owner) else { return Vec::new() };
        let names = |index: usize| {
            let quantified = query.capture_names().iter().zip(query.capture_quantifiers(index));
            quantified.filter(|(_, count)| **count != CaptureQuantifier::Zero).map(|(name, _)| *name).collect()
        };
        (0..patterns.len()).filter(|&index| patterns[index].owner == owner).map(names).collect()
    }

    pub fn run<'tree>(&self, root: Node<'tree>, text: &[u8], mut visit: impl FnMut(Found<'_, 'tree>)) {
        let layers = layer_roots(root);
        for part in &self.0 {
            part.run(&layers, text, &mut visit);
        }
    }
}

/// The root, and every node at a multiple of the layer depth. A match on a border is seen twice.
fn layer_roots(root: Node) -> Vec<Node> {
    let mut roots = Vec::new();
    let mut cursor = root.walk();
    let mut depth = 0;
    loop {
        let node = cursor.node();
        if depth % LAYER_DEPTH == 0 {
            roots.push(node);
        }
        let reaches_next_layer = node.descendant_count() as u32 > LAYER_DEPTH - depth % LAYER_DEPTH;
        if reaches_next_layer && cursor.goto_first_child() {
            depth += 1;
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return roots;
            }
            depth -= 1;
        }
    }
}

fn node_kinds(grammar: &tree_sitter::Language) -> impl Iterator<Item = &str> {
    (0..grammar.node_kind_count() as u16)
        .filter(|&id| grammar.node_kind_is_visible(id))
        .filter_map(|id| grammar.node_kind_for_id(id))
}

/// Tree-sitter passes over predicates that it does not know, so they are refused here.
fn kind_tests(
    grammar: &tree_sitter::Language,
    query: &Query,
    pattern: usize,
    place: &Place,
) -> Result<Vec<KindTest>, Diagnostic> {
    let unknown = |name: &str| {
        Diagnostic::new(format!("unknown predicate `#{name}`"))
            .at(&place.narrowed(&format!("#{name}")))
            .help("use #eq?, #match?, #any-of? or #kind?, or their #not- forms")
    };
    if !query.property_settings(pattern).is_empty() {
        return Err(unknown("set!"));
    }
    if let Some((_, positive)) = query.property_predicates(pattern).first() {
        return Err(unknown(if *positive { "is?" } else { "is-not?" }));
    }
    let mut tests = Vec::new();
    for predicate in query.general_predicates(pattern) {
        let wanted = match &*predicate.operator {
            "kind?" => true,
            "not-kind?" => false,
            other => return Err(unknown(other)),
        };
        let malformed = || {
            Diagnostic::new("this predicate takes a capture, then node kinds").at(&place.narrowed(&predicate.operator))
        };
        let Some((QueryPredicateArg::Capture(capture), rest)) = predicate.args.split_first() else {
            return Err(malformed());
        };
        let mut kinds = Vec::new();
        for argument in rest {
            let QueryPredicateArg::String(kind) = argument else { return Err(malformed()) };
            if !node_kinds(grammar).any(|known| known == &**kind) {
                return Err(Diagnostic::unknown("node kind", kind, node_kinds(grammar)).at(&place.narrowed(kind)));
            }
            kinds.push(kind.clone());
        }
        tests.push(KindTest { capture: *capture, kinds, wanted });
    }
    Ok(tests)
}

fn explain(grammar: &tree_sitter::Language, query: &QueryText, error: QueryError) -> Diagnostic {
    let rest = query.text.get(error.offset..).unwrap_or_default().lines().next().unwrap_or_default();
    let name = error.message.trim_matches('"');
    let place = query.place.narrowed(rest);
    let fields = (1..=grammar.field_count() as u16).filter_map(|id| grammar.field_name_for_id(id));
    match error.kind {
        QueryErrorKind::NodeType => {
            Diagnostic::unknown("node kind", name, node_kinds(grammar)).at(&place.narrowed(name))
        }
        QueryErrorKind::Field => Diagnostic::unknown("field", name, fields).at(&place.narrowed(name)),
        QueryErrorKind::Capture => Diagnostic::new(format!("unknown capture `@{name}`")).at(&place.narrowed(name)),
        QueryErrorKind::Structure => Diagnostic::new("this pattern can match no tree of the grammar")
            .at(&place)
            .help("check the order of the children and their field names"),
        QueryErrorKind::Syntax => {
            Diagnostic::new("the query has a syntax error").at(&place).help("check its brackets and quotes")
        }
        _ => Diagnostic::new(format!("bad predicate in the query: {}", error.message)).at(&query.place),
    }
}
