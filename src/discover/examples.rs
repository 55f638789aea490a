//! Runs the examples that stand beside the rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;

use super::Scanner;
use crate::language::Language;
use crate::rule::Rule;
use crate::source::{Diagnostic, Source};

/// The number of examples, and those that failed. An error is a rule that does not compile.
pub fn run_examples(rules: &[Arc<Rule>]) -> Result<(usize, Vec<Diagnostic>), Diagnostic> {
    let mut forms: BTreeMap<_, Vec<Arc<Rule>>> = BTreeMap::new();
    for rule in rules {
        forms.entry((&rule.document.name, &rule.id)).or_default().push(rule.clone());
    }
    let failures: Vec<Vec<_>> = forms.par_iter().map(|(_, forms)| run_rule(forms)).collect::<Result<_, _>>()?;
    Ok((rules.iter().map(|rule| rule.examples.len()).sum(), failures.concat()))
}

fn run_rule(forms: &[Arc<Rule>]) -> Result<Vec<Diagnostic>, Diagnostic> {
    let Rule { language, document, id, .. } = &*forms[0];
    let scanner = Scanner::new(language, forms)?;
    let mut failures = Vec::new();
    for example in forms.iter().flat_map(|rule| &rule.examples) {
        let place = document.place(example.span());
        let Some((before, whole, after)) = as_file(language, example.get_ref().code.as_bytes()) else {
            failures.push(
                Diagnostic::new(format!("an example of `{id}` does not parse as {}", language.name())).at(&place),
            );
            continue;
        };
        let source = Source::new("example", whole);
        let found = scanner.mutants(&source)?.mutants;
        let code = |mutant: &crate::mutant::Mutant| {
            let file = source.edited(mutant.span(), &mutant.replacement);
            String::from_utf8_lossy(file.get(before..file.len() - after).unwrap_or(&file)).into_owned()
        };
        let mut actual: Vec<String> = found.iter().map(|judged| code(&judged.mutant)).collect();
        let mut expected = example.get_ref().mutants.clone();
        actual.sort();
        expected.sort();
        if actual != expected {
            let problem = format!("an example of `{id}` gives other mutants than it lists");
            failures.push(Diagnostic::new(problem).at(&place).help(format!("it gives {actual:?}")));
        }
    }
    Ok(failures)
}

/// A piece of code as a file that parses, with the lengths of what was put before and after it.
pub(super) fn as_file(language: &Language, code: &[u8]) -> Option<(usize, Vec<u8>, usize)> {
    language.spec.fragments.iter().find_map(|fragment| {
        let (before, after) = fragment.split_once("{}")?;
        let whole = [before.as_bytes(), code, after.as_bytes()].concat();
        (!language.parse(&whole).root_node().has_error()).then_some((before.len(), whole, after.len()))
    })
}
