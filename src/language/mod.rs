//! Languages: a grammar, and a `language.toml` that says all that the engine knows of it.

mod conditionals;
mod grammar;
mod inherit;
#[cfg(target_os = "linux")]
mod loader;
mod query;
pub mod spec;

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use include_dir::{Dir, include_dir};
use tree_sitter::{Parser, Tree};

pub use inherit::Inheritance;
pub use query::{Found, QuerySet, QueryText};
use spec::{FIRST_REVISION, LanguageSpec, Respell};

use crate::source::{Diagnostic, Document, Source, Span};

static GRAMMARS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/grammars");

/// Code that is put into copies of the project, by its path under `grammars/`.
pub fn support_file(path: &str) -> &'static str {
    embedded(path).expect("an embedded support file")
}

fn embedded(path: &str) -> Option<&'static str> {
    GRAMMARS.get_file(path).and_then(|file| file.contents_utf8())
}

/// A TOML file of a built-in language, with all that it inherits.
fn descriptor(language: &str, file: &str, grammar: &tree_sitter::Language) -> Option<Document> {
    let (name, own) = (format!("grammars/{language}/{file}"), embedded(&format!("{language}/{file}")));
    let Some(inheritance) = Inheritance::of(language) else { return Some(Document::new(&name, own?)) };
    let base = embedded(&format!("{}/{file}", inheritance.base))?;
    Some(inheritance.combine(&name, base, own.unwrap_or_default(), grammar))
}

/// A grammar with its `language.toml`.
pub struct Language {
    pub spec: LanguageSpec,
    pub document: Document,
    pub grammar: tree_sitter::Language,
}

impl Language {
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// One of the language's other TOML files, such as `switch.toml`. Only built-in languages have any.
    pub fn descriptor(&self, file: &str) -> Option<Document> {
        descriptor(self.name(), file, &self.grammar).filter(|_| self.spec.grammar.is_none())
    }

    /// The query that colours its code in the page.
    pub fn highlights(&self) -> String {
        let of = |language: &str| embedded(&format!("{language}/highlights.scm")).unwrap_or_default();
        match Inheritance::of(self.name()) {
            Some(inheritance) => inheritance.adapt_query(of(&inheritance.base), &self.grammar),
            None => of(self.name()).to_owned(),
        }
    }

    pub fn owns(&self, path: &Path) -> bool {
        has_extension(path, &self.spec.extensions) || self.is_header(path) || self.is_document(path)
    }

    pub fn is_header(&self, path: &Path) -> bool {
        has_extension(path, &self.spec.headers)
    }

    pub fn is_document(&self, path: &Path) -> bool {
        self.spec.documents.as_ref().is_some_and(|documents| has_extension(path, &documents.extensions))
    }

    /// A file's code. In a document, all but the chunks that run is blanked, so offsets and lines stay the same.
    pub fn code_in<'a>(&self, path: &str, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(documents) = self.spec.documents.as_ref().filter(|_| self.is_document(path.as_ref())) else {
            return Cow::Borrowed(bytes);
        };
        let mut code = bytes.to_vec();
        overwrite(&mut code, Span::new(0, bytes.len()), b' ');
        for chunk in documents.chunk.captures_iter(bytes) {
            if let Some(part) = chunk.get(1).filter(|_| !documents.inert.is_match(&chunk[0])) {
                code[part.range()].copy_from_slice(part.as_bytes());
            }
        }
        Cow::Owned(code)
    }

    /// Whether a file may be rewritten to hold many mutants at once.
    pub fn takes_switches(&self, source: &Source) -> bool {
        let is_edit_only = self.spec.edit_only.as_ref().is_some_and(|pattern| pattern.is_match(&source.bytes));
        !is_edit_only && !self.is_document(Path::new(&*source.path))
    }

    pub fn parse(&self, bytes: &[u8]) -> Tree {
        self.parse_respelled(&self.respelled(bytes, u32::MAX))
    }

    pub fn parse_respelled(&self, text: &[u8]) -> Tree {
        let mut parser = Parser::new();
        parser.set_language(&self.grammar).expect("the grammar's ABI was checked when it was loaded");
        parser.parse(text, None).expect("a parser with a language and no deadline")
    }

    /// The text to give the parser. Code that was known at this revision to mislead the grammar is overwritten, and all
    /// offsets stay the same.
    pub fn respelled<'a>(&self, bytes: &'a [u8], revision: u32) -> Cow<'a, [u8]> {
        let mut text = respell(&self.spec.respell, bytes, revision);
        if let Some(spec) = self.spec.conditionals.as_ref().filter(|_| revision > FIRST_REVISION) {
            for span in conditionals::split_conditionals(spec, bytes).into_iter().flat_map(|split| split.hidden) {
                overwrite(text.to_mut(), span, b' ');
            }
        }
        text
    }

    /// The conditionals that split a statement. The parser sees one branch of each, so they count as unparsed.
    pub fn split_conditionals(&self, bytes: &[u8]) -> Vec<Span> {
        let splits = self.spec.conditionals.iter().flat_map(|spec| conditionals::split_conditionals(spec, bytes));
        splits.map(|split| split.span).collect()
    }

    pub fn query_text<'a>(&self, query: &'a toml::Spanned<String>) -> QueryText<'a> {
        QueryText { text: query.get_ref(), place: self.document.place(query.span()) }
    }
}

/// Applies the tables of this revision and of earlier ones. Those of the first revision all search the file as it
/// is, and each later table searches what the tables before it have left.
pub fn respell<'a>(tables: &[Respell], bytes: &'a [u8], revision: u32) -> Cow<'a, [u8]> {
    let mut text = Cow::Borrowed(bytes);
    for table in tables.iter().filter(|table| table.revision <= revision) {
        let mut changes = Vec::new();
        for groups in table.pattern.captures_iter(if table.revision == FIRST_REVISION { bytes } else { &text }) {
            if table.unless.as_ref().is_none_or(|unless| !unless.is_match(&groups[0])) {
                let parts = groups.iter().skip(1).zip(table.with.chars());
                changes.extend(parts.filter_map(|(group, with)| Some((Span::from(group?.range()), with))));
            }
        }
        for (span, with) in changes {
            overwrite(text.to_mut(), span, with as u8);
        }
    }
    text
}

/// Fills a span with one byte, and leaves its line ends.
pub fn overwrite(text: &mut [u8], span: Span, with: u8) {
    for byte in text[span.range()].iter_mut().filter(|byte| **byte != b'\n') {
        *byte = with;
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
            let document = descriptor(name, "language.toml", &grammar).expect("an embedded language.toml");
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
