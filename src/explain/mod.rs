//! Why mutants went undetected, and which tests to write: a cause for each, and findings for all of them.

mod advice;
mod difference;
mod findings;
mod rank;
mod request;
mod secrets;
mod seen;

pub use advice::Explainer;
pub use difference::is_proved_same;
pub use findings::{Finding, Step, changed_findings, findings};
pub use request::advice;
pub use secrets::Secrets;

use crate::mutant::Mutant;
use crate::observe::{Points, Spelling};
use crate::source::{Source, Span};

/// A mutant with the code around it.
pub struct MutantContext<'a> {
    pub mutant: &'a Mutant,
    pub source: &'a Source,
    pub points: &'a Points,
    /// The innermost function around it.
    pub function: Span,
    /// The code of which coverage tells whether it has run.
    pub probe: Span,
    pub spelling: &'a Spelling,
}
