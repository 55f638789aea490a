//! Finds the mutants of one file, and gives each an id that is the same in every version.

use std::collections::HashMap;
use std::sync::Arc;

use super::candidates::{Candidate, Drafter};
use super::identity::Namer;
use super::skipped::skipped;
use super::suppress::Suppressions;
use super::{Discovered, Names, Outline, Scanner};
use crate::language::spec::FIRST_REVISION;
use crate::mutant::{Judged, Status, Verdict};
use crate::source::{Diagnostic, Source, Span};

impl Scanner<'_> {
    /// The mutants of a file that stands alone.
    pub fn mutants(&self, source: &Source) -> Result<Discovered, Diagnostic> {
        let mut names = Names::default();
        names.add(self.language, &source.bytes);
        self.mutants_in_suite(source, &names)
    }

    pub fn mutants_in_suite(&self, source: &Source, names: &Names) -> Result<Discovered, Diagnostic> {
        let code = self.language.code_in(&source.path, &source.bytes);
        let text = self.language.respelled(&code, u32::MAX);
        let tree = self.language.parse_respelled(&text);
        let (outline, matches, comments) = self.scan(source, &tree, self.language.split_conditionals(&code));
        let mut suppressions = Suppressions::new(self.language, source, &comments);
        let drafter = Drafter { scanner: self, source, outline: &outline, matches: &matches, names };
        let candidates = drafter.candidates(&suppressions.no_subject)?;

        let mut namer = Namer::new(source, &outline);
        let first_text = self.language.respelled(&code, FIRST_REVISION);
        let first_ids =
            if first_text == text { HashMap::new() } else { self.first_ids(&drafter, &first_text, &mut namer)? };
        let ids = ids(&candidates, &first_ids, &outline, &mut namer);

        let mut mutants = Vec::new();
        for (Candidate { mut draft, spelling, rules, is_noise, .. }, id) in candidates.into_iter().zip(ids) {
            // Noise is asked about too, so that a comment that suppresses it is not reported as idle.
            let reason = suppressions.reason(draft.span.start, &rules);
            if let Some(spelling) = spelling {
                (draft.span, draft.replacement) = spelling;
            }
            if !is_noise {
                let verdict = reason.map_or_else(Verdict::default, |reason| Verdict::because(Status::Ignored, reason));
                mutants.push(Judged { mutant: namer.place(draft, id), verdict });
            }
        }
        let is_no_subject = |span| {
            suppressions.no_subject.contains(span)
                || self.never.iter().any(|&context| outline.contexts[context].contains(span))
        };
        let skipped = skipped(source, &outline, &matches, is_no_subject);
        Ok(Discovered { mutants, skipped, idle_suppressions: suppressions.idle_lines() })
    }

    /// The ids that the file had before later `[[respell]]` tables changed how it parses. An id depends on the
    /// name and the extent of a function, which the better parse may have changed.
    fn first_ids(&self, current: &Drafter, first_text: &[u8], namer: &mut Namer) -> Result<FirstIds, Diagnostic> {
        let Drafter { source, names, .. } = *current;
        let tree = self.language.parse_respelled(first_text);
        let (outline, matches, comments) = self.scan(source, &tree, Vec::new());
        let drafter = Drafter { scanner: self, source, outline: &outline, matches: &matches, names };
        let mut candidates = drafter.candidates(&Suppressions::new(self.language, source, &comments).no_subject)?;
        candidates.retain(|candidate| candidate.revision == FIRST_REVISION);
        Ok(candidates
            .into_iter()
            .map(|candidate| (candidate.canonical, namer.id(&candidate.draft, &outline)))
            .collect())
    }
}

/// Ids by the canonical form of their edits.
type FirstIds = HashMap<(Span, Vec<u8>), Arc<str>>;

/// Edits that look alike are told apart by their order. Older ones come first, so that newer ones cannot move them.
fn ids(candidates: &[Candidate], first_ids: &FirstIds, outline: &Outline, namer: &mut Namer) -> Vec<Arc<str>> {
    let mut oldest_first: Vec<usize> = (0..candidates.len()).collect();
    oldest_first.sort_by_key(|&index| candidates[index].revision);
    let mut ids = vec![Arc::default(); candidates.len()];
    for index in oldest_first {
        let Candidate { canonical, draft, .. } = &candidates[index];
        ids[index] = first_ids.get(canonical).cloned().unwrap_or_else(|| namer.id(draft, outline));
    }
    ids
}
