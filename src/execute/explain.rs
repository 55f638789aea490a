//! Gives a stage's undetected mutants their causes.

use super::Ledger;
use crate::explain::{Explainer, Secrets};
use crate::instrument::Schema;
use crate::mutant::{Cause, Explanation, Observed, Status, Verdict};
use crate::observe::Observations;
use crate::source::SystemError;

/// Explains those of the mutants that are undetected.
pub fn explain(
    ledger: &Ledger,
    schema: &Schema,
    mutants: &[usize],
    observations: &Observations,
) -> Result<(), SystemError> {
    let secrets = Secrets::new(&ledger.plan.suite.env, &ledger.plan.suite.dir);
    for &index in mutants.iter().filter(|&&index| needs_explaining(ledger, index)) {
        let Some((scene, inquiry)) = schema.scene(index) else { continue };
        let verdict = ledger.verdicts.borrow()[index].clone();
        let explainer = Explainer { scene, inquiry, observations, secrets: &secrets };
        let mut explanation = explainer.explain(verdict.status == Status::Survived);
        if let Some(Observed { test: Some(test), .. }) = explanation.observed.as_deref_mut() {
            *test = ledger.without_secrets(test);
        }
        if explanation != Explanation::default() {
            ledger.revise(index, Verdict { explanation, ..verdict })?;
        }
    }
    Ok(())
}

/// Nothing more can be observed of a function that no test calls.
pub fn needs_explaining(ledger: &Ledger, index: usize) -> bool {
    let verdict = &ledger.verdicts.borrow()[index];
    verdict.status.is_undetected() && verdict.explanation.observed.is_none()
}

/// The explanation of a mutant in a function that begins at `line`, and that no test calls.
pub fn uncalled(function: &str, line: usize) -> Explanation {
    let advice = Some(format!("No test calls {function}. Add one that does, and check what it returns or changes."));
    let observed = Some(Observed { line, advice, ..Observed::default() }.into());
    Explanation { cause: Some(Cause::NotRun), observed, ..Explanation::default() }
}
