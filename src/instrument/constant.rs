//! Switches in **const items**: a `const fn` or a `constexpr` function, and a constant of C or C++.
//!
//! Code that the compiler may evaluate cannot hold a switch. So such a function loses its keyword, and such a constant
//! is replaced by a call. That changes nothing if the compiler never does evaluate the item, and a build that succeeds
//! shows as much. The others are kept as they are.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::diagnostics::{CompilerDiagnostic, position};
use super::layout::Layout;
use super::mentions::{pattern_for, read_text};
use super::render::{Part, Rendered};
use super::spec::EditKind;
use super::{Schema, SiteId};
use crate::discover::Subject;
use crate::language::has_extension;
use crate::source::Source;

/// The extensions of files that no C or C++ compiler reads.
const DOCUMENTS: [&str; 5] = ["md", "rst", "txt", "html", "accepted"];

fn names(text: &str) -> impl Iterator<Item = String> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').map(str::to_owned)
}

impl Schema<'_> {
    /// Keeps the const items that `text` names as they are, and those that they name. False if there are none.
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

    /// The same for the items that a failed build says it must evaluate. If an error outside the copies is about
    /// constants and names none of them, all are kept.
    pub fn keep_const_refused(
        &mut self,
        kept_lines: &[String],
        rendered: &[Option<Rendered>],
        errors: &[CompilerDiagnostic],
    ) -> bool {
        let Some(refusal) = &self.switching.spec.const_refusal else { return false };
        let named =
            kept_lines.iter().filter_map(|line| refusal.captures(line.as_bytes())?.iter().skip(1).flatten().next());
        let named = named.map(|name| String::from_utf8_lossy(name.as_bytes())).collect::<Vec<_>>().join(" ");
        let is_in_copy = |error: &CompilerDiagnostic| {
            let part = rendered[error.file].as_ref().and_then(|text| text.parts_at(error.line).next());
            match part {
                Some(Part::Site(site)) => self.layouts[error.file].sites[site].constant.is_some(),
                _ => matches!(part, Some(Part::Arm(_) | Part::Support | Part::Observing(_) | Part::Observer)),
            }
        };
        let blames_keyword =
            |error: &CompilerDiagnostic| error.message.as_ref().is_some_and(|text| text.contains("const"));
        let is_unnamed = errors.iter().any(|error| blames_keyword(error) && !is_in_copy(error));
        self.keep_const_named(&named) || is_unnamed && self.keep_all_const()
    }

    /// Code that runs before `main` may be initialising a global that the compiler would have initialised, and that
    /// other globals have read by then. This finds the file and the site of each such unit.
    pub fn const_initialisers(&self, early_hits: &HashSet<usize>) -> Vec<SiteId> {
        let place = |&unit: &usize| {
            let file = self.layout_of(unit);
            let (layout, number) = (&self.layouts[file], unit - self.layouts[file].first_unit);
            let site = layout.sites.get(number)?;
            let may_be_constant = self.switching.spec.site[site.kind].may_be_constant;
            (may_be_constant || layout.const_item_at(site.span).is_some()).then_some((file, number))
        };
        early_hits.iter().filter_map(place).collect()
    }

    /// Leaves these sites, and the const items around them, to the compiler.
    pub fn keep_const_at(&mut self, sites: &[SiteId]) {
        for &(file, site) in sites {
            let layout = &mut self.layouts[file];
            layout.sites[site].is_banned = true;
            let name = layout.const_item_at(layout.sites[site].span).unwrap_or_default();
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
            self.is_in_const_function(index).then_some(index)
        };
        kept_lines.iter().filter_map(member).collect()
    }

    /// Keeps all constants if a build has warned of one. False if it has not.
    pub fn keep_constants_warned_of(&mut self, kept_lines: &[String]) -> bool {
        let Some(pattern) = &self.switching.spec.constant_warning else { return false };
        kept_lines.iter().any(|line| pattern.is_match(line.as_bytes())) && self.keep_constants()
    }

    pub fn keep_all_const(&mut self) -> bool {
        self.layouts.iter_mut().flat_map(|layout| layout.keep_const(|_| true)).count() > 0
    }

    /// The members whose arms may do what their function, with its keyword, must not.
    pub fn edits_in_const_functions(&self) -> Vec<usize> {
        let is_risky = |&index: &usize| self.members[&index].1 != EditKind::Tokens && self.is_in_const_function(index);
        self.members().filter(is_risky).collect()
    }

    fn is_in_const_function(&self, mutant: usize) -> bool {
        let layout = &self.layouts[self.members[&mutant].0];
        layout.const_item_at(self.mutants[mutant].span()).is_some() && !self.is_in_constant(mutant)
    }

    /// Whether a member is in a constant that has a site.
    pub(super) fn is_in_constant(&self, mutant: usize) -> bool {
        let layout = &self.layouts[self.members[&mutant].0];
        layout.around(self.mutants[mutant].span()).any(|site| layout.sites[site].constant.is_some())
    }

    /// Keeps the constants that any of the project's files names where a call could quietly mean something else, as in
    /// a template's arguments. `others` are the files that are not in the schema.
    pub(super) fn keep_needed_constants(&mut self, others: &[&Path]) {
        let text =
            |layout: &Layout| Vec::from_iter(layout.replaced().map(|item| layout.source.text(item.name).into_owned()));
        let constants: HashSet<String> = self.layouts.iter().flat_map(text).collect();
        if constants.is_empty() {
            return;
        }
        let needed_in = |layout: &Layout| {
            let named = layout.unswitchable_text().flat_map(|text| Vec::from_iter(names(&text)));
            Vec::from_iter(named.filter(|name| constants.contains(name)))
        };
        let (mention, instrumenter) = (pattern_for(&constants, None), self.instrumenter);
        let needed_in_other = |path: &&Path| {
            let bytes = read_text(path)?;
            if !mention.is_match(&bytes) || has_extension(path, &DOCUMENTS.map(String::from)) {
                return Some(Vec::new());
            }
            let subject = Subject { source: Source::new("", bytes).into(), language: instrumenter.language.clone() };
            Some(needed_in(&Layout::new(&subject, &instrumenter.scanner, &instrumenter.switching)))
        };
        match others.par_iter().map(needed_in_other).collect::<Option<Vec<_>>>() {
            Some(mut needed) => {
                needed.extend(self.layouts.iter().map(needed_in));
                self.keep_const_named(&needed.concat().join(" "));
            }
            None => _ = self.keep_constants(),
        }
    }

    /// Leaves all constants as they are. False if none has been changed.
    pub fn keep_constants(&mut self) -> bool {
        let is_changed = !self.users.is_empty() || self.layouts.iter().any(|layout| layout.replaced().next().is_some());
        for site in self.layouts.iter_mut().flat_map(|layout| &mut layout.sites) {
            site.is_banned |= site.constant.is_some();
        }
        is_changed
    }

    /// Leaves the constants that hold no mutant as they are, unless one of the same name holds one. A macro takes all
    /// uses of that name.
    pub(super) fn keep_unmutated_constants(&mut self) {
        let name = |(&index, &(file, _)): (&usize, &(usize, EditKind))| {
            self.is_in_constant(index).then(|| self.layouts[file].const_item_at(self.mutants[index].span()))?
        };
        let mutated: HashSet<String> = self.members.iter().filter_map(name).collect();
        for layout in &mut self.layouts {
            let unmutated = layout.replaced().filter(|item| !mutated.contains(&*layout.source.text(item.name)));
            for site in Vec::from_iter(unmutated.map(|item| item.site)) {
                layout.sites[site].is_banned = true;
            }
        }
    }
}
