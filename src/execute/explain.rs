//! Gives the undetected mutants of a stage their causes, from the coverage and the values of the unmutated suite.

use super::Ledger;
use super::coverage::Coverage;
use crate::explain::{Explainer, Secrets};
use crate::instrument::Schema;
use crate::mutant::{Cause, Explanation, Observed, Status, Verdict};
use crate::source::SystemError;

pub fn explain(ledger: &Ledger, schema: &Schema, coverage: &Coverage, mutants: &[usize]) -> Result<(), SystemError> {
    let secrets = Secrets::new(&ledger.plan.suite.env, &ledger.plan.suite.dir);
    for &index in mutants.iter().filter(|&&index| ledger.status(index).is_undetected()) {
        let mut verdict = ledger.verdicts.borrow()[index].clone();
        let is_reached = coverage.is_reached(schema, index);
        if schema.is_unused_polyfill(index, &coverage.reached) {
            verdict = ignored(&verdict, "it is in a polyfill that is not needed here".into());
        } else if let Some(observed) = uncalled(ledger, schema, coverage, index) {
            verdict.explanation.observed = Some(observed.into());
        } else if let Some((context, mut observation_plan)) = schema.context(index) {
            // A jump can enter a branch whatever its condition.
            observation_plan.guards.retain(|(_, branch, _)| !(is_reached && branch.contains(context.probe)));
            let explainer =
                Explainer { context, observation_plan, observations: &coverage.observations, secrets: &secrets };
            let pattern = schema.switching.observing.spec.fixed_condition.as_ref();
            match pattern.and_then(|pattern| explainer.fixed_condition(pattern)) {
                Some(condition) => {
                    verdict = ignored(&verdict, format!("this build never runs it: it is behind `{condition}`"))
                }
                None => verdict.explanation = explainer.explain(is_reached),
            }
        }
        let Explanation { cause, observed, .. } = &mut verdict.explanation;
        if !is_reached && verdict.status != Status::Ignored {
            *cause = Some(Cause::NotRun);
        }
        if let Some(Observed { test: Some(test), .. }) = observed.as_deref_mut() {
            *test = ledger.without_secrets(test);
        }
        if verdict != ledger.verdicts.borrow()[index] {
            ledger.revise(index, verdict)?;
        }
    }
    Ok(())
}

fn ignored(verdict: &Verdict, reason: String) -> Verdict {
    Verdict { judged_by: verdict.judged_by, ..Verdict::because(Status::Ignored, reason) }
}

/// What there is to say of a mutant if no test calls its function.
pub fn uncalled(ledger: &Ledger, schema: &Schema, coverage: &Coverage, index: usize) -> Option<Observed> {
    let entry = schema.placements[&index].entry.filter(|_| !coverage.is_reached(schema, index))?;
    let function = ledger.mutants[index].function.as_ref().filter(|_| !coverage.reached.contains(&entry))?;
    let advice = Some(format!("No test calls {function}. Add one that does, and check what it returns or changes."));
    Some(Observed { line: schema.function_line(index)?, advice, ..Observed::default() })
}
