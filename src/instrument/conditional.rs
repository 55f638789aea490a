//! Code that a build may leave out: a file, a branch of `#if`, an item behind `cfg`, or a polyfill.
//!
//! Each part of a compiled file gets a **marker**, an empty file that the compiler must open if it compiles that part.

use std::collections::HashSet;
use std::path::Path;

use tree_sitter::Tree;

use super::Schema;
use super::layout::Layout;
use super::spec::{Switching, fill};
use crate::discover::Outline;
use crate::mutant::Mutant;
use crate::source::{Source, Span, abridge};

/// A part of a file that a build may leave out.
pub struct Conditional {
    span: Span,
    /// Where its marker goes.
    pub offset: usize,
    /// The position of its `[[conditional]]` table in `switch.toml`.
    pub kind: usize,
    /// The text of its condition. It is `None` for the whole file.
    label: Option<Span>,
    /// The build has refused its marker, so it counts as compiled.
    pub is_banned: bool,
}

impl Conditional {
    /// Outer before inner. A condition on the whole file comes before the file itself.
    pub fn all(source: &Source, tree: &Tree, outline: &Outline, switching: &Switching) -> Vec<Self> {
        let mut all = Vec::new();
        switching.conditionals.run(tree.root_node(), &source.bytes, |found| {
            let Some(scope) = found.span("scope") else { return };
            let (kind, is_root) = (found.owner, scope == tree.root_node().byte_range().into());
            let Some(past) = found.span("past") else {
                return all.push(Self {
                    span: source.whole(),
                    offset: source.bytes.len(),
                    kind,
                    label: None,
                    is_banned: false,
                });
            };
            let span = Span::new(scope.start, found.span("before").map_or(scope.end, |before| before.start));
            let span = if is_root && span == scope { source.whole() } else { span };
            if !outline.errors.overlaps(source.line_span(source.line_of(past.end - 1))) {
                all.push(Self { span, offset: past.end, kind, label: found.span("label"), is_banned: false });
            }
        });
        // An optional capture matches with and without its node, and the shorter span is the right one.
        all.sort_by_key(|conditional| (conditional.offset, conditional.span.size()));
        all.dedup_by_key(|conditional| (conditional.offset, conditional.kind));
        all.sort_by_key(|conditional| {
            (conditional.span.outer_first(), conditional.label.is_none(), conditional.offset)
        });
        all
    }
}

/// The conditionals of a file whose markers a build has never opened.
fn left_out<'a>(layout: &'a Layout, opens: &[usize]) -> impl Iterator<Item = &'a Conditional> {
    let counted = layout.conditionals.iter().zip(&opens[layout.first_conditional..]);
    counted.filter(|(conditional, opens)| **opens == 0 && !conditional.is_banned).map(|(conditional, _)| conditional)
}

impl Schema<'_> {
    pub fn conditionals(&self) -> usize {
        self.layouts.iter().map(|layout| layout.conditionals.len()).sum()
    }

    /// The innermost part around a mutant that a condition in its file may leave out.
    pub fn conditional_around(&self, mutant: &Mutant) -> Option<Span> {
        let labelled = self.layout_named(&mutant.file)?.conditionals.iter().filter(|one| one.label.is_some());
        labelled.map(|conditional| conditional.span).rfind(|span| span.contains(mutant.span()))
    }

    /// Why a build that has opened each marker this often has not compiled a mutant, if it has not.
    pub fn why_not_compiled(&self, mutant: &Mutant, opens: &[usize]) -> Option<String> {
        let layout = self.layout_named(&mutant.file)?;
        let conditional = left_out(layout, opens).find(|conditional| conditional.span.contains(mutant.span()))?;
        let declaration = || self.left_out_declaration(&mutant.file, opens);
        let cause = self.reason(layout, conditional).or_else(declaration);
        let cause = cause.as_deref().unwrap_or("no module or target of the build includes its file");
        Some(format!("this build does not compile it: {cause}"))
    }

    fn reason(&self, layout: &Layout, conditional: &Conditional) -> Option<String> {
        let label = abridge(layout.source.slice(conditional.label?), 120);
        Some(fill(self.switching.spec.conditional[conditional.kind].reason.as_ref()?, &[("label", &label)]))
    }

    /// Why the declaration that would take in a file is not compiled, if that stands in a file above it.
    fn left_out_declaration(&self, file: &str, opens: &[usize]) -> Option<String> {
        let (pattern, path) = (self.switching.spec.file_declaration.as_ref()?, Path::new(file).with_extension(""));
        let is_above =
            |layout: &&Layout| Path::new(&*layout.source.path).parent().is_some_and(|folder| path.starts_with(folder));
        for layout in self.layouts.iter().filter(is_above) {
            for conditional in left_out(layout, opens) {
                let name = pattern.captures(layout.source.slice(conditional.span)).and_then(|groups| groups.get(1));
                if name.is_some_and(|name| path.iter().any(|part| part.as_encoded_bytes() == name.as_bytes())) {
                    return self.reason(layout, conditional);
                }
            }
        }
        None
    }

    /// The units of the test for a polyfill, and of the polyfill that holds a member.
    pub(super) fn polyfill_units(&self, mutant: usize) -> Option<[usize; 2]> {
        let layout = &self.layouts[self.members[&mutant].0];
        let is_polyfill = |&site: &usize| self.switching.spec.site[layout.sites[site].kind].is_polyfill;
        let site = layout.around_with_guards(self.mutants[mutant].span()).find(is_polyfill)?;
        Some([layout.sites[site].parent?, site].map(|site| layout.first_unit + site))
    }

    /// Whether a member is in a polyfill that was not defined, given the units that the suite has run.
    pub fn is_unused_polyfill(&self, mutant: usize, reached: &HashSet<usize>) -> bool {
        self.polyfill_units(mutant).is_some_and(|[test, body]| reached.contains(&test) && !reached.contains(&body))
    }

    pub(super) fn layout_named(&self, file: &str) -> Option<&Layout> {
        let position = self.layouts.binary_search_by_key(&file, |layout| &layout.source.path).ok()?;
        Some(&self.layouts[position])
    }
}
