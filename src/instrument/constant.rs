//! Functions that the compiler may evaluate, such as a `const fn`, cannot hold a switch. One that it never does
//! evaluate means the same without its keyword, and a build that succeeds without it proves that it is such a one.

use std::collections::HashSet;

use super::Schema;
use super::diagnostics::Complaint;
use super::render::{Part, Rendered};
use super::spec::EditKind;

fn names(text: &str) -> impl Iterator<Item = String> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').map(str::to_owned)
}

impl Schema<'_> {
    /// Gives the keyword back to the const functions that `text` names, and to those that they name. False if there are none.
    pub fn keep_const_named(&mut self, text: &str) -> bool {
        let (mut named, mut has_kept): (HashSet<String>, _) = (names(text).collect(), false);
        loop {
            let kept: Vec<String> =
                self.layouts.iter_mut().flat_map(|layout| layout.keep_const(|name| named.contains(name))).collect();
            if kept.is_empty() {
                return has_kept;
            }
            (named, has_kept) = (kept.iter().flat_map(|code| names(code)).collect(), true);
        }
    }

    /// The same for the functions that a failed build says it must evaluate. If an error outside the copies is about
    /// constants and names none of them, all get their keyword back.
    pub fn keep_const_refused(
        &mut self,
        marks: &[String],
        rendered: &[Option<Rendered>],
        errors: &[Complaint],
    ) -> bool {
        let Some(refusal) = &self.switching.spec.const_refusal else { return false };
        let named = marks.iter().filter_map(|line| refusal.captures(line.as_bytes())?.get(1));
        let named = named.map(|name| String::from_utf8_lossy(name.as_bytes())).collect::<Vec<_>>().join(" ");
        let is_in_arm = |error: &Complaint| {
            let part = rendered[error.file].as_ref().and_then(|text| text.parts_at(error.line).next());
            matches!(part, Some(Part::Arm(_) | Part::Support))
        };
        let blames_keyword = |error: &Complaint| error.message.as_ref().is_some_and(|text| text.contains("const"));
        self.keep_const_named(&named)
            || errors.iter().any(|error| blames_keyword(error) && !is_in_arm(error)) && self.keep_all_const()
    }

    pub fn keep_all_const(&mut self) -> bool {
        self.layouts.iter_mut().flat_map(|layout| layout.keep_const(|_| true)).count() > 0
    }

    /// The members whose arms may do what their function, with its keyword, must not.
    pub fn edits_in_const_functions(&self) -> Vec<usize> {
        let is_in_one = |&(&index, &(file, kind)): &(&usize, &(usize, EditKind))| {
            kind != EditKind::Tokens
                && self.layouts[file].made_ordinary().any(|function| function.span.contains(self.mutants[index].span()))
        };
        self.members.iter().filter(is_in_one).map(|(&index, _)| index).collect()
    }
}
