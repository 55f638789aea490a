//! Switches in const functions, such as a `const fn` or a `constexpr` one.
//!
//! A function that the compiler may evaluate cannot hold a switch, so its keyword is left out. That changes nothing if
//! the compiler never does evaluate it, and a build that succeeds shows as much. The others get their keyword back.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::Schema;
use super::diagnostics::{CompilerDiagnostic, position};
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
            named = kept.iter().flat_map(|code| names(code)).collect();
            has_kept = true;
        }
    }

    /// The same for the functions that a failed build says it must evaluate. If an error outside the copies is about
    /// constants and names none of them, all get their keyword back.
    pub fn keep_const_refused(
        &mut self,
        kept_lines: &[String],
        rendered: &[Option<Rendered>],
        errors: &[CompilerDiagnostic],
    ) -> bool {
        let Some(refusal) = &self.switching.spec.const_refusal else { return false };
        let named = kept_lines.iter().filter_map(|line| refusal.captures(line.as_bytes())?.get(1));
        let named = named.map(|name| String::from_utf8_lossy(name.as_bytes())).collect::<Vec<_>>().join(" ");
        let is_in_arm = |error: &CompilerDiagnostic| {
            let part = rendered[error.file].as_ref().and_then(|text| text.parts_at(error.line).next());
            matches!(part, Some(Part::Arm(_) | Part::Support | Part::Observing(_) | Part::Observer))
        };
        let blames_keyword =
            |error: &CompilerDiagnostic| error.message.as_ref().is_some_and(|text| text.contains("const"));
        self.keep_const_named(&named)
            || errors.iter().any(|error| blames_keyword(error) && !is_in_arm(error)) && self.keep_all_const()
    }

    /// Code that runs before `main` may be initialising a global that the compiler would have initialised, and that
    /// other globals have read by then. This finds the file and the site of each such unit.
    pub fn const_initialisers(&self, early_hits: &HashSet<usize>) -> Vec<(usize, usize)> {
        let place = |&unit: &usize| {
            let file = self.layout_of(unit);
            let (layout, number) = (&self.layouts[file], unit - self.layouts[file].first_unit);
            let site = layout.sites.get(number)?;
            let may_be_constant = self.switching.spec.site[site.kind].may_be_constant;
            (may_be_constant || layout.const_function_at(site.span).is_some()).then_some((file, number))
        };
        early_hits.iter().filter_map(place).collect()
    }

    /// Leaves these sites, and the const functions around them, to the compiler.
    pub fn keep_const_at(&mut self, sites: &[(usize, usize)]) {
        for &(file, site) in sites {
            let layout = &mut self.layouts[file];
            layout.sites[site].is_banned = true;
            let name = layout.const_function_at(layout.sites[site].span).unwrap_or_default();
            self.keep_const_named(&name);
        }
    }

    /// The members in const functions whose arms have drawn a warning, which the keyword might have made an error.
    pub fn doubted_by_warnings(
        &self,
        kept_lines: &[String],
        rendered: &[Option<Rendered>],
        files: &[PathBuf],
    ) -> Vec<usize> {
        let Some(pattern) = &self.switching.spec.const_warning else { return Vec::new() };
        let member = |line: &String| {
            let groups = pattern.captures(line.as_bytes())?;
            let text = |name: &str| String::from_utf8_lossy(&groups[name]).into_owned();
            let file = position(files, Path::new(&text("file")))?;
            let Part::Arm(index) = rendered[file].as_ref()?.parts_at(text("line").parse().ok()?).next()? else {
                return None;
            };
            self.layouts[file].const_function_at(self.mutants[index].span()).map(|_| index)
        };
        kept_lines.iter().filter_map(member).collect()
    }

    pub fn keep_all_const(&mut self) -> bool {
        self.layouts.iter_mut().flat_map(|layout| layout.keep_const(|_| true)).count() > 0
    }

    /// The members whose arms may do what their function, with its keyword, must not.
    pub fn edits_in_const_functions(&self) -> Vec<usize> {
        let is_in_one = |&(&index, &(file, kind)): &(&usize, &(usize, EditKind))| {
            kind != EditKind::Tokens && self.layouts[file].const_function_at(self.mutants[index].span()).is_some()
        };
        self.members.iter().filter(is_in_one).map(|(&index, _)| index).collect()
    }
}
