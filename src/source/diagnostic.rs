//! Errors in what the user wrote. Each has a message, and may have a place in a file and advice on how to fix it.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use regex::Regex;
use serde::de::DeserializeOwned;

use super::printable;

/// Settings and rule files are small; anything larger is the wrong file.
const MAX_DOCUMENT_BYTES: u64 = 64 << 20;

/// A text file that errors can point into.
#[derive(Clone, Debug)]
pub struct Document {
    pub name: Arc<str>,
    pub text: Arc<str>,
}

impl Document {
    pub fn new(name: &str, text: &str) -> Self {
        Self { name: name.into(), text: text.trim_start_matches('\u{feff}').into() }
    }

    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        let here = std::env::current_dir().unwrap_or_default();
        let name = path.strip_prefix(here).unwrap_or(path).to_string_lossy();
        if path.metadata().is_ok_and(|file| file.len() > MAX_DOCUMENT_BYTES) {
            return Err(Diagnostic::new(format!("{name} is larger than the limit of 64 MiB")));
        }
        match std::fs::read_to_string(path) {
            Ok(text) => Ok(Self::new(&name, &text)),
            Err(error) => Err(Diagnostic::new(format!("cannot read {name}: {error}"))),
        }
    }

    pub fn place(&self, range: Range<usize>) -> Place {
        Place { document: self.clone(), range }
    }

    pub fn parse_toml<T: DeserializeOwned>(&self) -> Result<T, Diagnostic> {
        toml::from_str(&self.text)
            .map_err(|error| explain_toml(error.message()).at(&self.place(error.span().unwrap_or(0..0))))
    }
}

/// Rewords an error of the TOML parser. Serde lists every known key, where a person needs only the nearest one.
fn explain_toml(message: &str) -> Diagnostic {
    static QUOTED: LazyLock<Regex> = LazyLock::new(|| Regex::new("`([^`]*)`").expect("a valid regex"));
    let what = match message {
        _ if message.starts_with("unknown field") => "key",
        _ if message.starts_with("unknown variant") => "value",
        _ => {
            let plain = message.replace("missing field", "missing key");
            return Diagnostic::new(plain.replace("a sequence", "a list in square brackets"));
        }
    };
    let mut names = QUOTED.captures_iter(message).map(|found| found.extract::<1>().1[0]);
    let unknown = names.next().unwrap_or_default();
    Diagnostic::unknown(what, unknown, names)
}

/// A range of bytes in a document, which an error can underline.
#[derive(Clone, Debug)]
pub struct Place {
    pub document: Document,
    pub range: Range<usize>,
}

impl Place {
    /// The place as a reader is told it, such as `mutate.toml:12`.
    pub fn file_and_line(&self) -> String {
        let name = Path::new(&*self.document.name).file_name().unwrap_or_default().to_string_lossy();
        format!("{name}:{}", 1 + self.document.text[..self.range.start].matches('\n').count())
    }

    /// The first occurrence of `text` in this place, or all of it.
    pub fn narrowed(&self, text: &str) -> Place {
        match self.document.text[self.range.clone()].find(text) {
            Some(offset) if !text.is_empty() => {
                let start = self.range.start + offset;
                self.document.place(start..start + text.len())
            }
            _ => self.clone(),
        }
    }
}

/// An error in the command line or in a file that the user wrote. A compiler's errors are `CompilerDiagnostic`s.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Diagnostic {
    message: String,
    place: Option<Box<Place>>,
    help: Option<String>,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), place: None, help: None }
    }

    /// The error for an unknown name. It suggests the nearest known one.
    pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let error = Self::new(format!("unknown {what} `{name}`"));
        match nearest(name, known) {
            Some(nearest) => error.help(format!("did you mean `{nearest}`?")),
            None => error,
        }
    }

    pub fn at<'a>(mut self, place: impl Into<Option<&'a Place>>) -> Self {
        self.place = place.into().cloned().map(Box::new);
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(place) = &self.place else {
            write!(out, "{}", printable(&self.message))?;
            return self.help.iter().try_for_each(|help| write!(out, "\n  help: {}", printable(help)));
        };
        let snippet = Snippet::source(&*place.document.text)
            .path(&*place.document.name)
            .annotation(AnnotationKind::Primary.span(place.range.clone()));
        let group = Level::ERROR
            .no_name()
            .primary_title(&self.message)
            .element(snippet)
            .elements(self.help.iter().map(|help| Level::HELP.message(printable(help))));
        write!(out, "{}", Renderer::plain().render(&[group]))
    }
}

/// The known name that is fewest edits from `name`.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let distance = |other: &&str| strsim::damerau_levenshtein(&name, &other.to_lowercase());
    known.into_iter().min_by_key(distance)
}
