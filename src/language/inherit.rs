//! A built-in language that takes its descriptors and rules from another, as C does from C++.
//!
//! It gets the other's files, less the patterns that its own grammar cannot have, with its own files laid over them.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use toml::{Table, Value};

use super::embedded;
use crate::source::Document;

/// The keys whose value is a query, or a table of queries.
const QUERY_KEYS: [&str; 13] = [
    "query",
    "comments",
    "functions",
    "containers",
    "declarations",
    "macros",
    "constants",
    "contexts",
    "fixed",
    "jump_labels",
    "unobserved",
    "unsure",
    "opaque",
];

/// The keys of an `inherit.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Inheritance {
    /// The name of the language that the files come from.
    pub base: String,
    /// Parts of its queries, and what this grammar has in their place.
    respell: BTreeMap<String, String>,
}

impl Inheritance {
    pub fn of(language: &str) -> Option<Self> {
        embedded(&format!("{language}/inherit.toml")).map(|text| toml::from_str(text).expect("a valid inherit.toml"))
    }

    /// One file, made of the base language's and this language's own.
    pub fn combine(&self, name: &str, base: &str, own: &str, grammar: &tree_sitter::Language) -> Document {
        let parse = |text: &str| text.parse::<Table>().expect("built-in files are valid TOML");
        let mut table = parse(base);
        self.adapt_table(&mut table, false, grammar);
        drop_idle_refinements(&mut table);
        lay_over(&mut table, parse(own), false);
        Document::new(name, &table.to_string())
    }

    /// The patterns of a query that this grammar can match.
    pub fn adapt_query(&self, query: &str, grammar: &tree_sitter::Language) -> String {
        static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#""(?:\\.|[^"\\])*"|[()\[\]?*+]|#[a-z-]+\?|[a-z0-9_@.!-]+:?"#).expect("a valid regex")
        });
        let query = self.respell.iter().fold(query.to_owned(), |query, (from, to)| query.replace(from, to));
        let mut reader = Reader { tokens: TOKEN.find_iter(&query).map(|token| token.as_str()).peekable(), grammar };
        reader.alternatives().join("\n")
    }

    fn adapt_table(&self, table: &mut Table, holds_queries: bool, grammar: &tree_sitter::Language) {
        // The examples are written in the base language.
        table.remove("example");
        for (key, value) in table.iter_mut() {
            let is_query = holds_queries || QUERY_KEYS.contains(&key.as_str());
            match value {
                Value::String(query) if is_query => *query = self.adapt_query(query, grammar),
                Value::Table(inner) => self.adapt_table(inner, is_query, grammar),
                Value::Array(entries) => {
                    for entry in entries.iter_mut().filter_map(Value::as_table_mut) {
                        self.adapt_table(entry, false, grammar);
                    }
                    entries.retain(|entry| entry.get("query").and_then(Value::as_str) != Some(""));
                }
                _ => {}
            }
        }
    }
}

/// A hint, a spelling or a noise table must not name a rule that has been dropped.
fn drop_idle_refinements(file: &mut Table) {
    let rules = file.get("rule").and_then(Value::as_array).into_iter().flatten();
    let ids: Vec<Value> = rules.filter_map(|rule| rule.get("id").cloned()).collect();
    for tables in file.iter_mut().filter_map(|(_, tables)| tables.as_array_mut()) {
        tables.retain_mut(|table| {
            let Some(named) = table.get_mut("rules").and_then(Value::as_array_mut) else { return true };
            named.retain(|id| ids.contains(id));
            !named.is_empty()
        });
    }
}

/// Queries and lists of tables are added to. Any other key is replaced.
fn lay_over(table: &mut Table, own: Table, holds_queries: bool) {
    for (key, value) in own {
        let is_query = holds_queries || QUERY_KEYS.contains(&key.as_str());
        match (table.get_mut(&key), value) {
            (Some(Value::String(query)), Value::String(more)) if is_query => *query += &format!("\n{more}"),
            (Some(Value::Table(inner)), Value::Table(more)) => lay_over(inner, more, is_query),
            (Some(Value::Array(tables)), Value::Array(more)) if more.iter().any(Value::is_table) => tables.extend(more),
            (_, value) => {
                table.insert(key, value);
            }
        }
    }
}

/// Reads a query and writes it again, without what names a node or a field that the grammar lacks.
struct Reader<'a, Tokens: Iterator<Item = &'a str>> {
    tokens: Peekable<Tokens>,
    grammar: &'a tree_sitter::Language,
}

impl<'a, Tokens: Iterator<Item = &'a str>> Reader<'a, Tokens> {
    /// Takes the closing bracket too, if that is what comes next.
    fn is_at_end(&mut self) -> bool {
        self.tokens.peek().is_none() || self.tokens.next_if(|token| [")", "]"].contains(token)).is_some()
    }

    fn alternatives(&mut self) -> Vec<String> {
        let mut kept = Vec::new();
        while !self.is_at_end() {
            kept.extend(self.pattern());
        }
        kept
    }

    /// One pattern with its field, its quantifier and its captures. `None` if it cannot match.
    fn pattern(&mut self) -> Option<String> {
        let field = self.tokens.next_if(|token| token.ends_with(':')).unwrap_or_default();
        let body = match self.tokens.next()? {
            "(" => self.node(),
            "[" => {
                Some(self.alternatives()).filter(|kept| !kept.is_empty()).map(|kept| format!("[{}]", kept.join(" ")))
            }
            token if token.starts_with('"') => self.has_kind(token.trim_matches('"'), false).then(|| token.to_owned()),
            token => Some(token.to_owned()),
        };
        let mut suffix = String::new();
        while let Some(token) = self.tokens.next_if(|token| token.starts_with(['@', '?', '*', '+'])) {
            suffix += &format!(" {token}");
        }
        let has_field = field.is_empty() || self.grammar.field_id_for_name(field.trim_end_matches(':')).is_some();
        match body.filter(|_| has_field) {
            Some(body) => Some(format!("{field} {body}{suffix}")),
            None => suffix.contains(['?', '*']).then(String::new),
        }
    }

    /// What follows an opening parenthesis: a node with its children, a group of patterns, or a predicate.
    fn node(&mut self) -> Option<String> {
        let head = self.tokens.next_if(|token| !token.starts_with(['(', '[', '"'])).unwrap_or_default();
        let (mut parts, mut can_match) = (vec![head.to_owned()], true);
        while !self.is_at_end() {
            if head.starts_with('#') {
                let word = self.tokens.next()?;
                if !head.ends_with("kind?") || word.starts_with('@') || self.has_kind(word, true) {
                    parts.push(word.to_owned());
                }
            } else if let Some(child) = self.pattern() {
                parts.push(child);
            } else {
                can_match = false;
            }
        }
        let is_known = head.is_empty() || head == "_" || head.starts_with('#') || self.has_kind(head, true);
        (can_match && is_known).then(|| format!("({})", parts.join(" ")))
    }

    fn has_kind(&self, kind: &str, is_named: bool) -> bool {
        self.grammar.id_for_node_kind(kind, is_named) != 0
    }
}
