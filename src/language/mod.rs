//! Languages: a grammar, and a `language.toml` that says all that the engine knows of it.

mod grammar;
mod query;
pub mod spec;

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use include_dir::{Dir, include_dir};
use tree_sitter::{Parser, Tree};

pub use query::{Found, QuerySet, QueryText};
use spec::LanguageSpec;

use crate::source::{Diagnostic, Document};

static GRAMMARS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/grammars");

/// Code that is put into copies of the project, by its path under `grammars/`.
pub fn support_file(path: &str) -> &'static str {
    embedded(path).expect("an embedded support file")
}

pub fn embedded(path: &str) -> Option<&'static str> {
    GRAMMARS.get_file(path).and_then(|file| file.contents_utf8())
}

pub struct Language {
    pub spec: LanguageSpec,
    pub document: Document,
    pub grammar: tree_sitter::Language,
}

impl Language {
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    pub fn owns(&self, path: &Path) -> bool {
        has_extension(path, &self.spec.extensions) || self.is_header(path)
    }

    pub fn is_header(&self, path: &Path) -> bool {
        has_extension(path, &self.spec.headers)
    }

    pub fn parse(&self, bytes: &[u8]) -> Tree {
        let mut parser = Parser::new();
        parser.set_language(&self.grammar).expect("the grammar's ABI was checked when it was loaded");
        parser.parse(self.respelled(bytes), None).expect("a parser with a language and no deadline")
    }

    /// The same bytes at the same offsets, but for those that mislead the grammar.
    fn respelled<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut text = Cow::Borrowed(bytes);
        for respell in &self.spec.respell {
            for part in respell.pattern.captures_iter(bytes).filter_map(|found| found.get(1)) {
                let visible = text.to_mut()[part.range()].iter_mut().filter(|byte| **byte != b'\n');
                visible.for_each(|byte| *byte = respell.with as u8);
            }
        }
        text
    }

    pub fn query_text<'a>(&self, query: &'a toml::Spanned<String>) -> QueryText<'a> {
        QueryText { text: query.get_ref(), place: self.document.place(query.span()) }
    }
}

pub fn has_extension(path: &Path, extensions: &[impl AsRef<str>]) -> bool {
    // Case matters only in one letter: `.C` is C++, and `.c` is not.
    let is_same =
        |found: &std::ffi::OsStr, known: &str| found == known || known.len() > 1 && found.eq_ignore_ascii_case(known);
    path.extension().is_some_and(|extension| extensions.iter().any(|known| is_same(extension, known.as_ref())))
}

/// The built-in languages and the project's own.
pub struct Languages(Vec<Arc<Language>>);

impl Languages {
    /// Each of `own` is a `language.toml`, or the folder that holds one.
    pub fn load(own: &[impl AsRef<Path>]) -> Result<Self, Diagnostic> {
        let mut languages = Vec::new();
        for path in own.iter().map(AsRef::as_ref) {
            let path = if path.is_dir() { path.join("language.toml") } else { path.to_owned() };
            let document = Document::read(&path)?;
            let spec: LanguageSpec = document.parse_toml()?;
            let grammar = grammar::load(&spec, &document, path.parent().unwrap_or(&path))?;
            languages.push(Arc::new(Language { spec, document, grammar }));
        }
        for (name, grammar) in grammar::built_in() {
            let path = format!("{name}/language.toml");
            let document = Document::new(&format!("grammars/{path}"), support_file(&path));
            languages.push(Arc::new(Language { spec: document.parse_toml()?, document, grammar }));
        }
        Ok(Self(languages))
    }

    pub fn built_in() -> Self {
        Self::load(&[] as &[&Path]).expect("the built-in languages are valid")
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Language>> {
        self.0.iter()
    }

    pub fn of(&self, path: &Path) -> Option<&Arc<Language>> {
        self.iter().find(|language| language.owns(path))
    }

    pub fn named(&self, name: &str) -> Option<&Arc<Language>> {
        self.iter().find(|language| language.name() == name)
    }
}
