//! What the errors of a switched build say about its mutants and its sites.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Schema;
use super::diagnostics::CompilerDiagnostic;
use super::render::{Part, Rendered};

/// What a failed build has shown.
#[derive(Default)]
pub struct Rejections {
    /// The mutants that would not compile as a plain edit either, each with the compiler's message.
    pub unviable: BTreeMap<usize, String>,
    /// The mutants whose arms do not compile, though a plain edit might. They fall back to the plain loop.
    pub unswitchable: BTreeSet<usize>,
    /// Something will be different in the next build.
    pub is_progress: bool,
}

/// The diagnostics to act on. An error that lies in an arm is that arm's fault, so the places from which its template
/// is used are left out.
fn relevant_diagnostics<'a>(
    rendered: &[Option<Rendered>],
    diagnostics: &'a [CompilerDiagnostic],
) -> Vec<&'a CompilerDiagnostic> {
    let is_in_copy = |diagnostic: &&CompilerDiagnostic| {
        let part = rendered[diagnostic.file].as_ref().and_then(|text| text.parts_at(diagnostic.line).next());
        matches!(part, Some(Part::Arm(_) | Part::Observing(_)))
    };
    let errors = diagnostics.chunk_by(|one, next| one.error == next.error);
    errors.flat_map(|places| places.iter().find(is_in_copy).map_or(places, std::slice::from_ref)).collect()
}

impl Schema<'_> {
    /// Takes out of the next build what the compiler has refused.
    pub fn learn(&mut self, rendered: &[Option<Rendered>], diagnostics: &[CompilerDiagnostic]) -> Rejections {
        let mut rejections = Rejections::default();
        let mut doubtful_sites = BTreeSet::new();
        let (mut bad_support, mut banned) = (BTreeSet::new(), BTreeSet::new());
        let (mut bad_counters, mut refused_observers) = (BTreeSet::new(), Vec::new());
        for CompilerDiagnostic { file, line, message, .. } in relevant_diagnostics(rendered, diagnostics) {
            let parts: Vec<Part> = rendered[*file].iter().flat_map(|text| text.parts_at(*line)).collect();
            match parts.first() {
                Some(&Part::Observing(site)) => refused_observers.push((*file, site)),
                Some(Part::Observer) => self.observes = false,
                Some(&Part::Marker(marker)) => self.layouts[*file].conditionals[marker].is_banned = true,
                _ => {}
            }
            if matches!(parts.first(), Some(Part::Observing(_) | Part::Observer | Part::Marker(_))) {
                tracing::debug!(file = %self.layouts[*file].source.path, line, error = message, "observing code is refused");
                rejections.is_progress = true;
                continue;
            }
            let is_unviable = |message: &&String| {
                self.switching.spec.unviable.as_ref().is_some_and(|pattern| pattern.is_match(message.as_bytes()))
            };
            let shows_unviable =
                |site: usize| self.switching.spec.site[self.layouts[*file].sites[site].kind].shows_unviable;
            if !matches!(parts.first(), Some(Part::Arm(_))) {
                let counters = rendered[*file].iter().flat_map(|text| &text.counters);
                bad_counters.extend(counters.filter(|(at, _)| at == line).map(|(_, counter)| (*file, *counter)));
            }
            match (parts.first(), parts.get(1)) {
                // A function that mentions the mutant's constant may mean something else by the name.
                (Some(&Part::Arm(index)), Some(&Part::Site(site))) if self.own_site(index) != Some((*file, site)) => {
                    banned.extend(self.own_site(index));
                }
                (Some(&Part::Arm(index)), Some(&Part::Site(site))) => {
                    if let Some(message) =
                        message.as_ref().filter(|message| shows_unviable(site) && is_unviable(message))
                    {
                        rejections.unviable.insert(index, message.clone());
                    }
                    // Where arms must agree on a type, the compiler names only one of those that do not.
                    if shows_unviable(site) {
                        rejections.unswitchable.insert(index);
                    } else {
                        banned.insert((*file, site));
                    }
                }
                (Some(&Part::Site(site)), _) => {
                    let sites =
                        parts.iter().filter_map(|part| if let Part::Site(site) = part { Some(*site) } else { None });
                    // Where arms must agree on a type, the original is at fault if an arm comes first.
                    let disagreeing = sites.clone().find(|&site| !shows_unviable(site));
                    banned.insert((*file, disagreeing.unwrap_or(site)));
                    doubtful_sites.extend(sites.map(|site| self.layouts[*file].first_unit + site));
                }
                (Some(Part::Support), _) => {
                    bad_support.insert(*file);
                }
                _ => {}
            }
        }
        // An error outside the arms, or in every one of several, is not the mutants' doing.
        let mut arms: HashMap<usize, (usize, usize)> = HashMap::new();
        for (index, (unit, _)) in
            self.placements.iter().filter_map(|(index, placement)| Some((index, placement.switch?)))
        {
            let (all, failed) = arms.entry(unit).or_default();
            *all += 1;
            *failed += usize::from(rejections.unswitchable.contains(index));
        }
        let is_sure =
            |unit: usize| !doubtful_sites.contains(&unit) && (arms[&unit].0 < 4 || arms[&unit].1 < arms[&unit].0);
        let has_spare_table = |&file: &usize| self.layouts[file].table + 1 < self.switching.spec.tables.len();
        let is_support_sound = bad_support.iter().all(has_spare_table);
        rejections.unviable.retain(|index, _| {
            is_support_sound && self.placements[index].switch.is_some_and(|(unit, _)| is_sure(unit))
        });
        rejections.unswitchable.retain(|index| !rejections.unviable.contains_key(index));
        rejections.is_progress |= !(rejections.unswitchable.is_empty()
            && rejections.unviable.is_empty()
            && banned.is_empty()
            && bad_counters.is_empty()
            && bad_support.is_empty());
        for (file, site) in banned {
            self.layouts[file].sites[site].is_banned = true;
        }
        for (file, counter) in bad_counters {
            self.layouts[file].counters[counter].is_banned = true;
        }
        for (file, site) in refused_observers {
            self.layouts[file].sites[site].observes = false;
        }
        for file in bad_support {
            let layout = &mut self.layouts[file];
            if layout.table + 1 < self.switching.spec.tables.len() {
                layout.table += 1;
            } else {
                for site in &mut layout.sites {
                    site.is_banned = true;
                }
            }
        }
        for &index in rejections.unviable.keys().chain(&rejections.unswitchable) {
            self.remove(index);
        }
        rejections
    }

    /// After errors that are in no site, gives up constants, then observation and markers, and then the files that
    /// the errors are in.
    pub fn abandon(&mut self, diagnostics: &[CompilerDiagnostic]) -> bool {
        if self.keep_constants() {
            return true;
        }
        if self.observes || self.has_markers {
            self.observes = false;
            self.has_markers = false;
            return true;
        }
        let is_usable = |file: &usize| self.layouts[*file].sites.iter().any(|site| !site.is_banned);
        let files: BTreeSet<usize> = diagnostics.iter().map(|diagnostic| diagnostic.file).filter(is_usable).collect();
        for &file in &files {
            for site in &mut self.layouts[file].sites {
                site.is_banned = true;
            }
        }
        !files.is_empty()
    }
}
