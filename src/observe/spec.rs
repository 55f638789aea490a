//! The keys of a built-in language's `observe.toml`: which expressions are observed, and the text around them.

use serde::Deserialize;
use toml::Spanned;

use crate::language::spec::Pattern;
use crate::language::{Language, QuerySet, QueryText};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// The observer, by its path under `grammars/`. It is written to `@{observer}`, and is the footer's `@{code}`.
    pub runtime: String,
    #[serde(default)]
    pub header: String,
    #[serde(default)]
    pub footer: String,
    /// A query for code in which no expression may be wrapped. The functions in it are exempt.
    unobserved: Spanned<String>,
    /// A query for code that may not be evaluated although its statement runs, or that is only compared with.
    unsure: Spanned<String>,
    /// The return types of functions whose results must not be wrapped.
    pub unobserved_returns: Option<Pattern>,
    /// Operands that would change their meaning in a wrapper. The other operand's `wrap_both` reports them.
    pub bare_operand: Option<Pattern>,
    /// A condition that the build decides, and no input.
    pub fixed_condition: Option<Pattern<true>>,
    pub spelling: Spelling,
    pub point: Vec<PointSpec>,
}

/// How the language writes values.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spelling {
    /// False, then true.
    pub booleans: [String; 2],
    pub null: String,
    /// Single quotes hold a character, and not a string.
    #[serde(default)]
    pub has_characters: bool,
    /// A whole number that is a float is printed with `.0`.
    #[serde(default)]
    pub marks_floats: bool,
    /// Floats are printed with this many significant digits.
    pub digits: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PointSpec {
    query: Spanned<String>,
    pub role: Role,
    /// The text around `@{original}`, with `@{unit}` and `@{side}`: `left`, `right` or `value`.
    /// A point that has none is never observed.
    pub wrap: Option<String>,
    /// The same where the `@{other}` operand, on `@{other_side}`, is bare.
    pub wrap_both: Option<String>,
}

/// What a point's query captures besides `@scope`, the whole expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// A value that its function returns.
    Returned,
    /// A value of which only the truth counts. The code that it guards is `@when_true` or `@when_false`.
    /// An operand of `&&` or `||` also has that `@operator`, and the `@chain` that it forms.
    /// That of a counting loop with no bounds checks has the `@loop`.
    Condition,
    /// A value that is only tested for being null, by the `@operator` of a `@chain`.
    Nullable,
    /// The default of the parameter that is captured as `@operator`. It is only there to be named.
    Default,
    /// `@left`, `@operator` and `@right`. A compound assignment has no `@left`.
    Operation,
}

/// A language's spec, with its queries compiled: the points, then `unobserved` and `unsure`.
pub struct Observing {
    pub spec: Spec,
    pub queries: QuerySet,
}

impl Observing {
    pub fn of(language: &Language) -> Option<Self> {
        let document = language.descriptor("observe.toml")?;
        let spec: Spec = document.parse_toml().expect("a built-in observe.toml is valid");
        let queries = spec.point.iter().map(|point| &point.query).chain([&spec.unobserved, &spec.unsure]);
        let texts: Vec<QueryText> =
            queries.map(|query| QueryText { text: query.get_ref(), place: document.place(query.span()) }).collect();
        let queries = QuerySet::new(&language.grammar, &texts).unwrap_or_else(|error| panic!("{error}"));
        Some(Self { spec, queries })
    }
}
