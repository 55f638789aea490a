//! The keys of a built-in language's `switch.toml`: where probes and switches go, and their text.

use serde::Deserialize;
use toml::Spanned;

use crate::language::spec::Pattern;
use crate::language::{Language, QuerySet, QueryText};
use crate::observe::Observing;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// The support code, by its path under `grammars/`. It is written to `@{support}`, and is the footer's `@{code}`.
    pub support: String,
    /// An expression that loads the support code if need be. Templates have it as `@{runtime}`.
    #[serde(default)]
    pub runtime: String,
    /// Alternatives for its `@{table}`, tried in order until one compiles.
    #[serde(default)]
    pub tables: Vec<String>,
    #[serde(default)]
    pub header: String,
    #[serde(default)]
    pub footer: String,
    /// A variable, and the script under `grammars/` that it is to name in a switched build.
    pub compiler_wrapper: Option<(String, String)>,
    /// A directive that gives the code after it its original line number.
    pub line: Option<String>,
    /// A query for code in which nothing can be switched or probed.
    fixed: Option<Spanned<String>>,
    /// Code in `opaque` text that the compiler evaluates, such as a constant in a doctest.
    pub evaluated: Option<Pattern>,
    /// A query for code whose text may be read where it stands. Only the functions in it can hold sites.
    quoted: Option<Spanned<String>>,
    /// A query for each `@scope` that a `goto` can jump to. A label can be copied only with all of its function.
    jump_labels: Option<Spanned<String>>,
    /// Queries for text in which the name of a constant is no use of it, and in which it is one that no arm can change.
    inert: Option<Spanned<String>>,
    opaque: Option<Spanned<String>>,
    pub mentions: Option<MentionSpec>,
    /// What makes the label `@{name}` local to one copy. A site that takes any edit has these as `@{labels}`.
    #[serde(default)]
    pub local_label: String,
    /// A pattern for the whole of a declaration that takes in the file or the folder named in its first group.
    pub file_declaration: Option<Pattern<true>>,
    /// A query for scopes, each of which adds `outer` to the path of the support code.
    modules: Option<Spanned<String>>,
    #[serde(default)]
    pub outer: String,
    pub site: Vec<SiteSpec>,
    pub counter: Vec<CounterSpec>,
    #[serde(default)]
    pub conditional: Vec<ConditionalSpec>,
    /// The runtime lets a counter be passed this often before it reads the counter's limit.
    #[serde(default)]
    pub uncounted: usize,
    /// The runtime traces each file that is loaded as code, so that any other opening of it reads it as data.
    #[serde(default)]
    pub traces_loads: bool,
    /// A word that changes the kind of the whole function that it stands in. No switch can add the first or remove
    /// the last.
    pub function_marker: Option<Pattern>,
    /// A function within an edit that has such a word of its own.
    pub nested_marker: Option<Pattern>,
    /// The linker takes objects from static libraries by the names that the code uses.
    #[serde(default)]
    pub links_by_name: bool,
    /// Code that reads the text of the function named in the first group.
    pub reflection: Option<Pattern>,
    /// For an interpreted language, the code that forks on request, by its path under `grammars/`.
    pub fork_runtime: Option<String>,
    /// After each child, that code puts the offsets of its open files back.
    #[serde(default)]
    pub rewinds_files: bool,
    /// It also tells how each child has ended, which saves the second fork that makes an orphan.
    #[serde(default)]
    pub reports_status: bool,

    /// Which lines of a build's output to keep, and how to read them.
    pub diagnostic_lines: Option<Pattern>,
    pub diagnostic: Option<Pattern>,
    /// Messages that, in an arm, prove its mutant unviable.
    pub unviable: Option<Pattern>,
    /// A line that names, in one of its groups, a const function or a constant that must be left as it is.
    pub const_refusal: Option<Pattern>,
    /// A warning that may be an error in a const function. It has the groups `file` and `line`.
    pub const_warning: Option<Pattern>,
    /// A warning that a switched constant causes, where a mutant of the real one might be an error.
    pub constant_warning: Option<Pattern>,
    pub stack: Option<Stack>,
}

/// How to find and change the mentions of a constant, where its sites have a `mention`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MentionSpec {
    /// A regex with no groups, for text that holds the name of no constant of the project's.
    pub no_mention: String,
    /// Code that puts names together, so that a mention may not be seen.
    pub makes_names: Pattern,
    /// What the copy for a `@{mutant}` has after the name of the constant.
    pub copy_suffix: String,
}

/// A switched function has a larger frame than the plain one, so an overflow may be the switch's doing.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stack {
    /// What the tests print when the stack overflows.
    pub overflow: Pattern,
    /// The variable that sets the size of a thread's stack, in bytes.
    pub variable: String,
    pub usual_bytes: u64,
}

/// The query captures `@scope`, or `@within` and the node that the site runs `@from` or begins `@past`.
/// A site that hides a keyword also captures the function that is then an ordinary `@function`, and its `@name`.
/// That of a constant outside functions captures its `@name` and its `@value`, which its templates have too.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SiteSpec {
    query: Spanned<String>,
    /// The text around `@{original}`, with `@{arms}` if it can switch.
    pub wrap: String,
    pub arm: Option<String>,
    /// Which edits keep their meaning when only this much is copied.
    pub takes: Option<EditKind>,
    /// It has no arms, and is on whenever one inside it is, or the run is traced.
    #[serde(default)]
    pub is_guard: bool,
    /// It has one more arm, a copy in which values are observed.
    #[serde(default)]
    pub observes: bool,
    /// It holds definitions that are made only where the language lacks them. The site around it is the test for that.
    #[serde(default)]
    pub is_polyfill: bool,
    /// It is only evaluated as the program runs, although it may stand outside all functions.
    #[serde(default)]
    pub is_anywhere: bool,
    /// Without the site, the compiler might have evaluated it, to initialise a global before any code runs.
    #[serde(default)]
    pub may_be_constant: bool,
    /// An error in one of its arms is that arm's own, and so can show a mutant to be unviable. That is not so where the
    /// arms must agree on a type.
    #[serde(default = "yes")]
    pub shows_unviable: bool,
    /// For a constant, what goes after each mention of its `@{name}`, to name the copy for a `@{mutant}`.
    pub mention: Option<String>,
    /// For a constant in a class, what goes before the name of that class, whose methods may use it earlier than it stands.
    pub before_container: Option<String>,
    /// `@{returns}` where the query does not capture it.
    #[serde(default)]
    pub returns: String,
}

/// The query captures the token that the counter goes `@past`, and for a call, the `@function` that it counts.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CounterSpec {
    query: Spanned<String>,
    pub text: String,
}

/// Code that a build may leave out. The query captures its `@scope`, what it ends `@before`, the `@label` that says
/// when it is compiled, and the token that the marker goes `@past`. Without those two, it stands for the whole file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConditionalSpec {
    query: Spanned<String>,
    /// Code that makes the compiler open the file `@{marker}`.
    pub marker: String,
    pub reason: Option<String>,
}

fn yes() -> bool {
    true
}

/// How much an edit may change. A site that can take one kind can also take those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EditKind {
    /// One operator or literal for another.
    Tokens,
    /// Any edit of a built-in rule.
    Rules,
    Any,
}

/// A language's spec, with its queries compiled: the sites, then `fixed`, `modules`, `quoted`, `jump_labels`,
/// `inert` and `opaque`, then the counters.
pub struct Switching {
    pub spec: Spec,
    pub queries: QuerySet,
    pub conditionals: QuerySet,
    pub observing: Observing,
}

impl Switching {
    pub fn of(language: &Language) -> Option<Self> {
        let document = language.descriptor("switch.toml")?;
        let spec: Spec = document.parse_toml().expect("a built-in switch.toml is valid");
        let queries = spec.site.iter().map(|site| Some(&site.query)).chain([
            spec.fixed.as_ref(),
            spec.modules.as_ref(),
            spec.quoted.as_ref(),
            spec.jump_labels.as_ref(),
            spec.inert.as_ref(),
            spec.opaque.as_ref(),
        ]);
        let queries = queries.chain(spec.counter.iter().map(|counter| Some(&counter.query)));
        let compile = |queries: Vec<Option<&Spanned<String>>>| {
            let texts = queries.into_iter().map(|query| QueryText {
                text: query.map_or("", |query| query.get_ref()),
                place: document.place(query.map_or(0..0, Spanned::span)),
            });
            QuerySet::new(&language.grammar, &Vec::from_iter(texts)).unwrap_or_else(|error| panic!("{error}"))
        };
        let conditionals = spec.conditional.iter().map(|conditional| Some(&conditional.query));
        let (queries, (conditionals, observing)) =
            rayon::join(|| compile(queries.collect()), || (compile(conditionals.collect()), Observing::of(language)));
        Some(Self { spec, queries, conditionals, observing: observing? })
    }
}

/// Fills `@{name}` holes in one pass, so that a value is never taken for a template.
pub fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let mut parts = template.split("@{");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = part.split_once('}').expect("a closed hole");
        text.extend([values.iter().find(|(known, _)| *known == name).expect("a known hole").1, rest]);
    }
    text
}
