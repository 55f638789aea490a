//! One build for many mutants: each is a copy of a statement or a body behind a run-time switch.
//! The same sites record which code runs. For interpreted languages that is all they do.

mod control;
pub mod diagnostics;
mod layout;
mod render;
mod spec;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use rayon::prelude::*;

pub use control::{Control, TraceEvent};
use diagnostics::Complaint;
use layout::{Layout, edit_kind};
pub use render::Rendered;
use render::{Part, Setting};
use spec::EditKind;
pub use spec::{Switching, fill};

use crate::discover::{Scanner, Subject};
use crate::mutant::Mutant;
use crate::source::{Diagnostic, Span};

/// In the control table, 0 asks for a trace and 1 is the original.
const FIRST_ARM: u16 = 2;
/// Bytes of copies for one site and for one file. What is over waits for another build.
const SITE_BYTES: usize = 256 << 10;
const FILE_BYTES: usize = 4 << 20;

/// Where a mutant is in a switched build.
#[derive(Clone, Copy, Debug)]
pub struct Seat {
    /// The unit that must run for the mutant to matter.
    pub probe: Option<usize>,
    /// The unit and the arm that switch it on.
    pub switch: Option<(usize, u16)>,
    /// The unit around it that must be on as well.
    guard: Option<usize>,
}

impl Seat {
    /// What to write in the control table to switch the mutant on.
    pub fn arms(&self) -> impl Iterator<Item = (usize, u16)> + use<> {
        self.switch.into_iter().chain(self.guard.map(|unit| (unit, FIRST_ARM)))
    }
}

/// How the build treats warnings.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Strictness {
    #[default]
    Lenient,
    Lints,
    Flow,
}

/// What a failed build has shown.
#[derive(Default)]
pub struct Findings {
    /// With the compiler's message.
    pub unviable: BTreeMap<usize, String>,
    pub misfits: BTreeSet<usize>,
    /// Something will be different in the next build.
    pub is_progress: bool,
}

/// The mutants of one language that are to share a build. They are known by their position in `mutants`.
pub struct Schema<'a> {
    pub switching: &'a Switching,
    mutants: &'a [Mutant],
    layouts: Vec<Layout>,
    /// The file and the kind of edit of each mutant that is still in.
    members: BTreeMap<usize, (usize, EditKind)>,
    pub seats: BTreeMap<usize, Seat>,
    pub strictness: Strictness,
    pub keeps_lines: bool,
    has_canaries: bool,
}

impl<'a> Schema<'a> {
    pub fn new(
        switching: &'a Switching,
        subjects: &[&Subject],
        mutants: &'a [Mutant],
        chosen: &[usize],
        is_built_in: impl Fn(&Mutant) -> bool,
    ) -> Result<Self, Diagnostic> {
        let scanner = Scanner::new(&subjects[0].language, &[])?;
        let mut layouts: Vec<Layout> =
            subjects.par_iter().map(|subject| Layout::new(subject, &scanner, switching)).collect();
        let mut units = 0;
        for layout in &mut layouts {
            layout.first_unit = units;
            units += layout.sites.len();
        }
        let numbers: HashMap<&str, usize> =
            layouts.iter().enumerate().map(|(number, layout)| (&*layout.source.path, number)).collect();
        let member = |&index: &usize| {
            let mutant = &mutants[index];
            (index, (numbers[&*mutant.file], edit_kind(&mutant.original, &mutant.replacement, is_built_in(mutant))))
        };
        let members = chosen.iter().map(member).collect();
        Ok(Self {
            switching,
            mutants,
            layouts,
            members,
            seats: BTreeMap::new(),
            strictness: Strictness::Lenient,
            keeps_lines: false,
            has_canaries: true,
        })
    }

    pub fn units(&self) -> usize {
        self.layouts.iter().map(|layout| layout.sites.len()).sum()
    }

    fn guards(&self) -> impl Iterator<Item = usize> {
        self.layouts
            .iter()
            .flat_map(|layout| (layout.first_unit..).zip(&layout.sites))
            .filter(|(_, site)| site.is_guard)
            .map(|(unit, _)| unit)
    }

    pub fn files(&self) -> impl Iterator<Item = &Arc<str>> {
        self.layouts.iter().map(|layout| &layout.source.path)
    }

    pub fn file_of(&self, unit: usize) -> &Arc<str> {
        &self.layouts[self.layouts.partition_point(|layout| layout.first_unit <= unit) - 1].source.path
    }

    pub fn members(&self) -> impl Iterator<Item = usize> {
        self.members.keys().copied()
    }

    pub fn remove(&mut self, mutant: usize) {
        self.members.remove(&mutant);
        self.seats.remove(&mutant);
    }

    /// The outermost function around a mutant, or else its own span.
    pub fn extent(&self, mutant: usize) -> Span {
        let span = self.mutants[mutant].span();
        let functions =
            self.layouts[self.members[&mutant].0].outline.around(span).filter(|function| !function.is_container);
        functions.last().map_or(span, |function| function.span)
    }

    /// The code that a mutant's arm stands in for.
    pub fn switched_span(&self, mutant: usize) -> Span {
        let layout = &self.layouts[self.members[&mutant].0];
        self.seats[&mutant]
            .switch
            .map_or(self.mutants[mutant].span(), |(unit, _)| layout.sites[unit - layout.first_unit].span)
    }

    /// Whether a build could refuse the mutant for a warning that its arm would not give.
    pub fn may_hide_warning(&self, mutant: usize) -> bool {
        match self.strictness {
            Strictness::Lenient => false,
            Strictness::Lints => self.members[&mutant].1 != EditKind::Tokens,
            Strictness::Flow => true,
        }
    }

    /// Seats as many members as fit in one build. Returns, and removes, those that never can be switched.
    pub fn arrange(&mut self) -> Vec<usize> {
        let (mut homeless, mut site_loads, mut file_loads) = (Vec::new(), HashMap::new(), vec![0; self.layouts.len()]);
        self.seats.clear();
        for (&index, &(file, kind)) in &self.members {
            let (layout, span) = (&self.layouts[file], self.mutants[index].span());
            let site = layout.switch_for(span, kind, self.switching);
            let probe = layout.probe_for(span, kind, site).map(|site| layout.first_unit + site);
            let guard = layout.guard_for(span).filter(|_| !self.keeps_lines).map(|site| layout.first_unit + site);
            match site {
                None if self.switching.has_arms() => homeless.push(index),
                None => drop(self.seats.insert(index, Seat { probe, guard, switch: None })),
                Some(site) => {
                    let size = layout.sites[site].span.size() + 100;
                    let (arms, bytes) = site_loads.entry(layout.first_unit + site).or_insert((0, 0));
                    if *bytes < SITE_BYTES && file_loads[file] < FILE_BYTES {
                        self.seats.insert(
                            index,
                            Seat { probe, guard, switch: Some((layout.first_unit + site, FIRST_ARM + *arms)) },
                        );
                        (*arms, *bytes, file_loads[file]) = (*arms + 1, *bytes + size, file_loads[file] + size);
                    }
                }
            }
        }
        homeless.iter().for_each(|&index| self.remove(index));
        homeless
    }

    /// The text of each file, in the order of [`Self::files`]. A file with nothing seated has none.
    pub fn render(&self, control: &Control) -> Vec<Option<Rendered>> {
        let mut used: Vec<BTreeMap<usize, Vec<(usize, &Mutant)>>> = vec![BTreeMap::new(); self.layouts.len()];
        for (&index, seat) in &self.seats {
            let file = self.members[&index].0;
            let first = self.layouts[file].first_unit;
            seat.probe.into_iter().chain(seat.guard).for_each(|unit| _ = used[file].entry(unit - first).or_default());
            seat.switch
                .into_iter()
                .for_each(|(unit, _)| used[file].entry(unit - first).or_default().push((index, &self.mutants[index])));
        }
        // Whether a mutant with no probe is loaded at all shows in the other code of its file.
        let unprobed: BTreeSet<usize> = self
            .seats
            .iter()
            .filter(|(_, seat)| seat.probe.is_none())
            .map(|(index, _)| self.members[index].0)
            .collect();
        for file in unprobed {
            self.layouts[file].outermost_sites().for_each(|site| _ = used[file].entry(site).or_default());
        }
        let setting = Setting {
            spec: &self.switching.spec,
            values: control.values(),
            keeps_lines: self.keeps_lines,
            has_canaries: self.has_canaries,
        };
        let file = |(number, layout): (usize, &Layout)| {
            (!used[number].is_empty()).then(|| render::render(layout, number, &used[number], &setting))
        };
        self.layouts.iter().enumerate().map(file).collect()
    }

    /// Takes out of the next build what the compiler has complained of.
    pub fn learn(&mut self, rendered: &[Option<Rendered>], complaints: &[Complaint]) -> Findings {
        let mut findings = Findings::default();
        let mut doubtful_sites = BTreeSet::new();
        let (mut bad_support, mut banned) = (BTreeSet::new(), BTreeSet::new());
        for Complaint { file, line, message } in complaints {
            let parts: Vec<Part> = rendered[*file].iter().flat_map(|text| text.parts_at(*line)).collect();
            let is_proof = |message: &&String| {
                self.switching.spec.proof.as_ref().is_some_and(|proof| proof.is_match(message.as_bytes()))
            };
            match (parts.first(), parts.get(1)) {
                (Some(&Part::Arm(index)), Some(&Part::Site(site))) => {
                    let proves = self.switching.spec.site[self.layouts[*file].sites[site].kind].proves;
                    findings.unviable.extend(
                        message
                            .as_ref()
                            .filter(|message| proves && is_proof(message))
                            .map(|message| (index, message.clone())),
                    );
                    findings.misfits.insert(index);
                    // Where arms must agree on a type, the compiler names only one of those that do not.
                    banned.extend((!proves).then_some((*file, site)));
                }
                (Some(&Part::Site(site)), _) => {
                    banned.insert((*file, site));
                    doubtful_sites.extend(parts.iter().filter_map(|part| {
                        if let Part::Site(site) = part { Some(self.layouts[*file].first_unit + site) } else { None }
                    }));
                }
                (Some(Part::Support), _) => drop(bad_support.insert(*file)),
                (Some(&canary @ (Part::LintCanary | Part::FlowCanary)), _) => {
                    let shown = if canary == Part::FlowCanary { Strictness::Flow } else { Strictness::Lints };
                    self.strictness = if shown > self.strictness { shown } else { self.strictness };
                    findings.is_progress = true;
                }
                _ => {}
            }
        }
        self.has_canaries &= self.strictness == Strictness::Lenient;
        // An error outside the arms, or in every one of several, is not the mutants' doing.
        let mut arms: HashMap<usize, (usize, usize)> = HashMap::new();
        for (index, (unit, _)) in self.seats.iter().filter_map(|(index, seat)| Some((index, seat.switch?))) {
            let (all, failed) = arms.entry(unit).or_default();
            (*all, *failed) = (*all + 1, *failed + usize::from(findings.misfits.contains(index)));
        }
        let is_sure =
            |unit: usize| !doubtful_sites.contains(&unit) && (arms[&unit].0 < 4 || arms[&unit].1 < arms[&unit].0);
        findings.unviable.retain(|index, _| {
            bad_support.is_empty() && self.seats[index].switch.is_some_and(|(unit, _)| is_sure(unit))
        });
        findings.misfits.retain(|index| !findings.unviable.contains_key(index));
        findings.is_progress |= !(findings.misfits.is_empty()
            && findings.unviable.is_empty()
            && banned.is_empty()
            && bad_support.is_empty());
        banned.into_iter().for_each(|(file, site)| self.layouts[file].sites[site].is_banned = true);
        for file in bad_support {
            let layout = &mut self.layouts[file];
            if layout.table + 1 < self.switching.spec.tables.len() {
                layout.table += 1;
            } else {
                layout.sites.iter_mut().for_each(|site| site.is_banned = true);
            }
        }
        findings.unviable.keys().chain(&findings.misfits).for_each(|&index| self.remove(index));
        findings
    }

    /// After errors that are in no site, gives up the files that they are in.
    pub fn abandon(&mut self, complaints: &[Complaint]) -> bool {
        let is_usable = |file: &usize| self.layouts[*file].sites.iter().any(|site| !site.is_banned);
        let files: BTreeSet<usize> = complaints.iter().map(|complaint| complaint.file).filter(is_usable).collect();
        files.iter().for_each(|&file| self.layouts[file].sites.iter_mut().for_each(|site| site.is_banned = true));
        !files.is_empty()
    }
}
