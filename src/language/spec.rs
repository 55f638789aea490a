//! The keys of a `language.toml`. `docs/languages.md` describes each.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use regex::bytes::Regex;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

/// Tables that are added after a release state a later `revision`, which keeps them from changing released ids.
pub const FIRST_REVISION: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LanguageSpec {
    pub name: String,
    pub extensions: Vec<String>,
    #[serde(default)]
    pub headers: Vec<String>,
    pub shared_headers: Option<SharedHeaders>,
    pub documents: Option<Documents>,
    pub grammar: Option<Spanned<String>>,
    pub symbol: Option<String>,
    /// Globs for test and vendored files.
    #[serde(default)]
    pub skip: Vec<String>,

    pub comments: Option<Spanned<String>>,
    pub functions: Option<Spanned<String>>,
    /// Classes and the like, which qualify the names of their functions.
    pub containers: Option<Spanned<String>>,
    /// Like `containers`, but their names are only shown, and are no part of an id.
    pub labels: Option<Spanned<String>>,
    /// Code that the grammar leaves as tokens. It is mutated only where an `[[embed]]` table parses it again.
    pub tokens: Option<Spanned<String>>,
    /// The macros to report as skipped, unless a part of them is parsed again.
    pub macros: Option<Spanned<String>>,
    /// The values of named constants, which are left alone if they only number cases.
    pub constants: Option<Spanned<String>>,
    #[serde(default)]
    pub contexts: BTreeMap<String, Spanned<String>>,
    /// Contexts that no rule enters.
    #[serde(default)]
    pub never: Vec<Spanned<String>>,
    /// Contexts whose mutants are numbered but not planted, so that the ids of the others stay as they were.
    #[serde(default)]
    pub noise: Vec<Spanned<String>>,
    /// Lists of names that rules ask about. The group that matches is the name.
    #[serde(default)]
    pub names: BTreeMap<String, Pattern>,
    pub modules: Option<Modules>,
    pub conditionals: Option<Conditionals>,
    /// Files that match can hold no switch.
    pub edit_only: Option<Pattern>,
    #[serde(default)]
    pub respell: Vec<Respell>,
    #[serde(default)]
    pub embed: Vec<Embed>,
    #[serde(default)]
    pub marker: Vec<Marker>,
    #[serde(default)]
    pub values: Vec<Values>,
    /// Code that a ready-made mutant may not add: includes, imports and types.
    pub declarations: Option<Spanned<String>>,
    /// Ways to make a whole file of a piece of code, each around `{}`.
    #[serde(default = "bare_fragment")]
    pub fragments: Vec<String>,

    /// A command that fails if the file named after it does not parse.
    #[serde(default)]
    pub check: Vec<String>,
    /// Lines by which a test command shows that it could not build.
    pub build_failure: Option<Pattern>,
    /// A version of a file, around `{}`, that fails whenever it is loaded.
    pub canary: Option<String>,
    #[serde(default)]
    pub toolchain: Toolchain,
    /// Variables that move build output, and where they must point, from the copy's root.
    #[serde(default)]
    pub output_variables: BTreeMap<String, String>,
    #[serde(default, rename = "package_cache")]
    pub package_caches: Vec<PackageCache>,
    pub warnings: Option<Warnings>,
    pub sanitizer: Option<Sanitizer>,
}

/// How to keep a build from taking warnings for errors.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Warnings {
    /// Each group that matches in a failed build's output names such warnings, but for those in `never`.
    pub as_error: Pattern,
    #[serde(default)]
    pub never: Vec<String>,
    /// What to put at the top of an edited file for each `@{name}`, and what to put after those lines.
    pub line: Option<String>,
    #[serde(default)]
    pub after_lines: String,
    /// A variable, and the script under `grammars/` that it is to name.
    pub wrapper: Option<(String, String)>,
}

/// A sanitizer that prints its `report` and goes on, unless its `variable` holds the `option`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sanitizer {
    pub variable: String,
    pub option: String,
    pub report: Pattern,
}

/// Where a package manager keeps its downloads. Unmutated builds really fill it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackageCache {
    pub program: String,
    /// The variable that names its folder, and the folder if that is not set.
    pub variable: String,
    pub usual: String,
    /// The parts of that folder that hold downloads, and the files that guard them.
    pub folders: Vec<String>,
    #[serde(default)]
    pub locks: Vec<String>,
    /// The names of files that the program writes if it can. The user is not told when those writes are refused.
    #[serde(default)]
    pub optional: Vec<String>,
}

fn bare_fragment() -> Vec<String> {
    vec!["{}\n".into()]
}

fn first_revision() -> u32 {
    FIRST_REVISION
}

/// Says which headers belong to this language. They belong to an earlier one, unless a file of this one includes them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SharedHeaders {
    /// Its first group is the name of a header.
    pub include: Pattern,
    /// A header with this in it stays the other language's.
    pub unless: Pattern,
}

/// Files of prose with chunks of code in them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Documents {
    pub extensions: Vec<String>,
    /// Its first group is the code.
    pub chunk: Pattern,
    /// Chunks that are shown but not run.
    pub inert: Pattern,
}

/// How one file makes another a module.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Modules {
    /// A declaration with its attributes. The group `name` is the module's name.
    pub declaration: Pattern,
    /// In a declaration, the path of the module's file, as the first group.
    pub path: Pattern,
    /// In a declaration, this shows that only tests use the module.
    pub for_tests: Pattern,
    /// Where a module with no path may be, from the declaring file's folder. The first that exists is used.
    pub files: Vec<String>,
}

/// The conditionals of a preprocessor.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Conditionals {
    /// Directives, comments and strings. The next four tell the directives apart.
    pub tokens: Pattern,
    pub open: Pattern,
    pub never_true: Pattern,
    pub branch: Pattern,
    pub close: Pattern,
    /// The code of a branch that is only part of a statement, though its brackets match.
    pub fragment: Pattern,
}

/// Before parsing, the first group of each match is overwritten with the first character of `with`, and so on.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Respell {
    pub pattern: Pattern,
    pub unless: Option<Pattern>,
    pub with: String,
    #[serde(default = "first_revision")]
    pub revision: u32,
}

/// Code that the grammar leaves as tokens, parsed again inside `wrap`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Embed {
    pub query: Spanned<String>,
    pub wrap: String,
    /// A context that holds the macro's own syntax, and the character to overwrite it with.
    pub hide: Option<Spanned<String>>,
    pub hide_with: Option<char>,
    #[serde(default)]
    pub respell: Vec<Respell>,
    #[serde(default = "first_revision")]
    pub revision: u32,
}

/// A comment that suppresses mutants.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Marker {
    pub pattern: Pattern,
    pub effect: Effect,
    /// The code is no subject at all, so its mutants are not even listed.
    #[serde(default)]
    pub silent: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    /// Its own line if code precedes it, else the next statement or function.
    Here,
    Line,
    NextLine,
    Next,
    /// The node that holds the comment.
    Parent,
    Off,
    On,
    File,
}

/// Expressions that rules can use as values of the types whose names match.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Values {
    #[serde(rename = "type")]
    pub pattern: Pattern<true>,
    pub values: Vec<Spanned<String>>,
}

/// What stored verdicts depend on outside the project.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Toolchain {
    pub programs: Vec<String>,
    pub commands: Vec<Vec<String>>,
    pub variables: Vec<String>,
}

/// A regex that is checked when it is read and compiled when it is first used.
/// With `WHOLE`, it must match all of the text.
pub struct Pattern<const WHOLE: bool = false> {
    pub text: String,
    compiled: OnceLock<Regex>,
}

impl<const WHOLE: bool> Pattern<WHOLE> {
    pub fn new(text: &str) -> Self {
        Self { text: text.to_owned(), compiled: OnceLock::new() }
    }
}

impl<const WHOLE: bool> std::ops::Deref for Pattern<WHOLE> {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        self.compiled.get_or_init(|| {
            let text = if WHOLE { format!("^(?:{})$", self.text) } else { self.text.clone() };
            let mut builder = regex::bytes::RegexBuilder::new(&text);
            builder.unicode(false).dot_matches_new_line(WHOLE).size_limit(usize::MAX);
            builder.build().expect("the regex was checked when it was read")
        })
    }
}

impl<'de, const WHOLE: bool> Deserialize<'de> for Pattern<WHOLE> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let mut parser = regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build();
        parser.parse(&text).map_err(serde::de::Error::custom)?;
        Ok(Self::new(&text))
    }
}
