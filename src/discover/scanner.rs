//! Compiles a language's queries and all its rules, so that they can run over a file together.

use std::collections::HashSet;
use std::sync::Arc;

use toml::Spanned;
use tree_sitter::Tree;

use super::Outline;
use crate::language::{Language, QuerySet, QueryText};
use crate::rule::{Refinement, Rule, TypeValues};
use crate::source::{Diagnostic, Document, Source};

/// What a query is for.
pub(super) enum Role {
    Comments,
    Functions,
    Containers,
    Labels,
    Tokens,
    Macros,
    Constants,
    Context(usize),
    Embed(usize),
    /// The rules that share the query. There are none if only refinements use it.
    Rules(Vec<usize>),
}

/// Contexts are known by their position in the language, and queries by their position in `roles`.
pub(super) struct CompiledRule<'a> {
    pub rule: &'a Rule,
    role: usize,
    pub inside: Vec<usize>,
    /// With the language's `never` contexts, but for those that the rule enters.
    pub not_inside: Vec<usize>,
    pub refinements: Vec<CompiledRefinement<'a>>,
}

pub(super) struct CompiledRefinement<'a> {
    pub refinement: &'a Refinement,
    pub role: Option<usize>,
    pub inside: Vec<usize>,
}

/// The compiled queries of one language and its rules.
pub struct Scanner<'a> {
    pub(super) language: &'a Language,
    pub(super) queries: QuerySet,
    pub(super) roles: Vec<Role>,
    pub(super) refining_roles: HashSet<usize>,
    pub(super) rules: Vec<CompiledRule<'a>>,
    pub(super) never: Vec<usize>,
    pub(super) noise: Vec<usize>,
    /// For each `[[embed]]` table, the context that it hides from the parser.
    pub(super) hidden_contexts: Vec<Option<usize>>,
    pub(super) types: TypeValues<'a>,
}

/// The queries of a scanner, while they are gathered.
struct Compiler<'a> {
    language: &'a Language,
    roles: Vec<Role>,
    texts: Vec<QueryText<'a>>,
}

impl<'a> Compiler<'a> {
    fn new(language: &'a Language) -> Self {
        let spec = &language.spec;
        let own = [
            (Role::Comments, &spec.comments),
            (Role::Functions, &spec.functions),
            (Role::Containers, &spec.containers),
            (Role::Labels, &spec.labels),
            (Role::Tokens, &spec.tokens),
            (Role::Macros, &spec.macros),
            (Role::Constants, &spec.constants),
        ];
        let (roles, texts) = own
            .into_iter()
            .filter_map(|(role, query)| Some((role, query.as_ref()?)))
            .chain(spec.contexts.values().enumerate().map(|(index, query)| (Role::Context(index), query)))
            .chain(spec.embed.iter().enumerate().map(|(index, embed)| (Role::Embed(index), &embed.query)))
            .map(|(role, query)| (role, language.query_text(query)))
            .unzip();
        Self { language, roles, texts }
    }

    fn contexts(&self, names: &[Spanned<String>], document: &Document) -> Result<Vec<usize>, Diagnostic> {
        let known = || self.language.spec.contexts.keys().map(String::as_str);
        let index = |name: &Spanned<String>| {
            let unknown = || Diagnostic::unknown("context", name.get_ref(), known()).at(&document.place(name.span()));
            known().position(|known| known == name.get_ref()).ok_or_else(unknown)
        };
        names.iter().map(index).collect()
    }

    /// The position of a query that captures `@target`. Tables with the same query share it.
    fn role_of(&mut self, query: QueryText<'a>) -> usize {
        let mut known = self.roles.iter().zip(&self.texts);
        known.position(|(role, text)| matches!(role, Role::Rules(_)) && text.text == query.text).unwrap_or_else(|| {
            self.roles.push(Role::Rules(Vec::new()));
            self.texts.push(query);
            self.roles.len() - 1
        })
    }

    fn rule(&mut self, rule: &'a Rule, position: usize, never: &[usize]) -> Result<CompiledRule<'a>, Diagnostic> {
        let role = self.role_of(rule.query());
        if let Role::Rules(sharers) = &mut self.roles[role] {
            sharers.push(position);
        }
        let entered = self.contexts(&rule.enters, &rule.document)?;
        let mut not_inside = self.contexts(&rule.not_inside, &rule.document)?;
        not_inside.extend(never.iter().filter(|context| !entered.contains(context)));
        let mut refinements = Vec::new();
        for refinement in &rule.refinements {
            let (lists, document) = (&self.language.spec.names, &refinement.document);
            if let Some(list) = refinement.unless_named.values().find(|list| !lists.contains_key(list.get_ref())) {
                let unknown = Diagnostic::unknown("list of names", list.get_ref(), lists.keys().map(String::as_str));
                return Err(unknown.at(&document.place(list.span())));
            }
            let inside = self.contexts(&refinement.inside, document)?;
            let role = refinement.query().map(|query| self.role_of(query));
            refinements.push(CompiledRefinement { refinement, role, inside });
        }
        Ok(CompiledRule { rule, role, inside: self.contexts(&rule.inside, &rule.document)?, not_inside, refinements })
    }

    /// Refuses queries that lack a capture which their role or their rules need.
    fn check_captures(&self, queries: &QuerySet, rules: &[CompiledRule]) -> Result<(), Diagnostic> {
        for CompiledRule { rule, role, refinements, .. } in rules {
            let patterns = queries.captures_of(*role);
            rule.check_captures(&patterns)?;
            for CompiledRefinement { refinement, role, .. } in refinements {
                let own = role.map(|role| queries.captures_of(role)).unwrap_or_default();
                refinement.check_captures(&[patterns.concat(), own.concat()].concat())?;
            }
        }
        for (owner, role) in self.roles.iter().enumerate() {
            let required = match role {
                Role::Rules(_) => "target",
                Role::Comments => "comment",
                Role::Functions => "function",
                _ => "scope",
            };
            if queries.captures_of(owner).iter().any(|names| !names.contains(&required) && !names.contains(&"after")) {
                let problem = format!("the query does not capture `@{required}`");
                return Err(Diagnostic::new(problem).at(&self.texts[owner].place));
            }
        }
        Ok(())
    }
}

impl<'a> Scanner<'a> {
    pub fn new(language: &'a Arc<Language>, rules: &'a [Arc<Rule>]) -> Result<Self, Diagnostic> {
        let (spec, document) = (&language.spec, &language.document);
        let mut compiler = Compiler::new(language);
        let never = compiler.contexts(&spec.never, document)?;
        let noise = compiler.contexts(&spec.noise, document)?;
        let mut hidden_contexts = Vec::new();
        for embed in &spec.embed {
            hidden_contexts.push(compiler.contexts(embed.hide.as_slice(), document)?.pop());
        }
        let mut compiled = Vec::new();
        for rule in rules.iter().filter(|rule| Arc::ptr_eq(&rule.language, language)) {
            compiled.push(compiler.rule(rule, compiled.len(), &never)?);
        }
        let queries = QuerySet::new(&language.grammar, &compiler.texts)?;
        compiler.check_captures(&queries, &compiled)?;
        let refining_roles = compiled.iter().flat_map(|rule| &rule.refinements).filter_map(|one| one.role).collect();
        let (roles, types) = (compiler.roles, TypeValues::new(language)?);
        Ok(Self { language, queries, roles, refining_roles, rules: compiled, never, noise, hidden_contexts, types })
    }

    /// The outline for instrumenting a file. One that can hold no switch counts as a parse error from end to end, so
    /// each of its mutants is put in place by an edit.
    pub fn outline(&self, source: &Source, tree: &Tree) -> Outline {
        let unparsed = if self.language.takes_switches(source) {
            self.language.split_conditionals(&source.bytes)
        } else {
            vec![source.whole()]
        };
        self.scan(source, tree, unparsed).0
    }
}
