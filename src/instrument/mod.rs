//! Mutant schemata: one text of a file that holds many mutants, so that they share a build.
//!
//! A **site** is a statement or a body that can be wrapped. Its **arms** are copies of it, one for each mutant, and a
//! run-time **switch** chooses between them and the original. A site also serves as a **probe**, which records that its
//! code ran. **Counters** record how often loops and functions run. The runtime knows each site by a number, its
//! **unit**.

mod conditional;
mod constant;
pub mod diagnostics;
mod layout;
mod learn;
mod mentions;
mod observation;
mod render;
mod spec;
mod switches;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use rayon::prelude::*;

use layout::{Layout, edit_kind};
use mentions::{Mentions, Users};
pub use observation::SLOTS;
pub use render::Rendered;
use render::{Arm, Setting};
use spec::EditKind;
pub use spec::{Stack, Switching, fill};
pub use switches::{Switches, TraceEvent, units_in};

use crate::discover::{Scanner, Subject};
use crate::language::Language;
use crate::mutant::Mutant;
use crate::source::Span;

/// In the table of switches, 0 asks for a trace and 1 is the original.
const FIRST_ARM: u16 = 2;
/// The arm of the copy in which values are observed.
const OBSERVING_ARM: u16 = u16::MAX;
/// The most bytes that the arms of one site, and of one file, may take. Mutants beyond that wait for another build.
const SITE_BYTES: usize = 256 << 10;
const FILE_BYTES: usize = 4 << 20;

/// The position of a file, and that of a site in it.
type SiteId = (usize, usize);

/// Where a mutant is in a switched build.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    /// The unit that must run for the mutant to matter.
    pub probe: Option<usize>,
    /// The unit and the arm that switch it on.
    pub switch: Option<(usize, u16)>,
    /// The unit around it that must be on as well. While a guard is off, its function runs a copy with no switches.
    guard: Option<usize>,
    /// The unit at the start of the named function around it.
    pub entry: Option<usize>,
}

/// All the queries that instrumenting a language needs. Compiling them takes much of a small run, so it is done once.
pub struct Instrumenter<'a> {
    pub language: &'a Arc<Language>,
    pub switching: Switching,
    scanner: Scanner<'a>,
}

impl<'a> Instrumenter<'a> {
    /// Only built-in languages can be instrumented.
    pub fn of(language: &'a Arc<Language>) -> Option<Self> {
        let (switching, scanner) = rayon::join(|| Switching::of(language), || Scanner::new(language, &[]));
        Some(Self { language, switching: switching?, scanner: scanner.ok()? })
    }
}

/// The mutants of one language that are to share a build. They are known by their position in `mutants`.
pub struct Schema<'a> {
    instrumenter: &'a Instrumenter<'a>,
    pub switching: &'a Switching,
    mutants: &'a [Mutant],
    layouts: Vec<Layout>,
    /// The file and the kind of edit of each mutant that is still in.
    members: BTreeMap<usize, (usize, EditKind)>,
    pub placements: BTreeMap<usize, Placement>,
    /// The site and the number of each arm that a constant's mutant has in the code that mentions the constant.
    other_arms: HashMap<usize, Vec<(SiteId, u16)>>,
    mentions: Mentions,
    /// The users of each constant that holds a placed mutant, if it is switched where it is mentioned.
    users: HashMap<SiteId, Users>,
    pub keeps_lines: bool,
    /// The code has observation points, and markers that show what is compiled. A build may refuse either.
    pub observes: bool,
    pub has_markers: bool,
}

impl<'a> Schema<'a> {
    pub fn new(
        instrumenter: &'a Instrumenter,
        subjects: &[&Subject],
        mutants: &'a [Mutant],
        chosen: &[usize],
        is_built_in: impl Fn(&Mutant) -> bool,
    ) -> Self {
        let Instrumenter { switching, scanner, .. } = instrumenter;
        let mut layouts: Vec<Layout> =
            subjects.par_iter().map(|subject| Layout::new(subject, scanner, switching)).collect();
        let (mut units, mut counters) = (0, 0);
        for layout in &mut layouts {
            layout.first_unit = units;
            layout.first_counter = counters;
            units += layout.sites.len();
            counters += layout.counters.len();
        }
        let mut conditionals = 0;
        for layout in &mut layouts {
            layout.points.first_unit = units;
            layout.first_conditional = conditionals;
            units += layout.points.all.len();
            conditionals += layout.conditionals.len();
        }
        let numbers: HashMap<&str, usize> =
            layouts.iter().enumerate().map(|(number, layout)| (&*layout.source.path, number)).collect();
        let member = |&index: &usize| {
            let mutant = &mutants[index];
            (index, (numbers[&*mutant.file], edit_kind(&mutant.original, &mutant.replacement, is_built_in(mutant))))
        };
        let members = chosen.iter().map(member).collect();
        let (placements, other_arms, mentions, users) = Default::default();
        let mut schema = Self {
            instrumenter,
            switching,
            mutants,
            layouts,
            members,
            placements,
            other_arms,
            mentions,
            users,
            keeps_lines: false,
            observes: true,
            has_markers: true,
        };
        schema.keep_unmutated_constants();
        let evaluated = schema.layouts.iter().flat_map(Layout::fixed_text).collect::<Vec<_>>().join(" ");
        schema.keep_const_named(&evaluated);
        schema
    }

    pub fn units(&self) -> usize {
        self.layouts.iter().map(|layout| layout.sites.len() + layout.points.all.len()).sum()
    }

    pub fn counters(&self) -> usize {
        self.layouts.iter().map(|layout| layout.counters.len()).sum()
    }

    /// The units of all the sites that are guards.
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

    /// The files that hold a mutant.
    pub fn switched_files(&self) -> impl Iterator<Item = &Arc<str>> {
        let files: BTreeSet<usize> = self.placements.keys().map(|index| self.members[index].0).collect();
        files.into_iter().map(|file| &self.layouts[file].source.path)
    }

    pub fn file_of(&self, unit: usize) -> &Arc<str> {
        &self.layouts[self.layout_of(unit)].source.path
    }

    fn unit(&self, (file, site): SiteId) -> usize {
        self.layouts[file].first_unit + site
    }

    /// The site and the number of each arm of a placed mutant. The site that holds its edit comes first.
    fn sites_and_arms(&self, mutant: usize) -> impl Iterator<Item = (SiteId, u16)> {
        let file = self.members[&mutant].0;
        let own =
            self.placements[&mutant].switch.map(|(unit, arm)| ((file, unit - self.layouts[file].first_unit), arm));
        own.into_iter().chain(self.other_arms.get(&mutant).into_iter().flatten().copied())
    }

    /// The site that holds a placed mutant's edit.
    fn own_site(&self, mutant: usize) -> Option<SiteId> {
        self.sites_and_arms(mutant).next().map(|(site, _)| site)
    }

    /// What to write in the table of switches to switch a placed mutant on.
    pub fn arms(&self, mutant: usize) -> Vec<(usize, u16)> {
        let arms = self.sites_and_arms(mutant).map(|(site, arm)| (self.unit(site), arm));
        arms.chain(self.placements[&mutant].guard.map(|unit| (unit, FIRST_ARM))).collect()
    }

    /// The position of the layout that holds a unit.
    fn layout_of(&self, unit: usize) -> usize {
        self.layouts.partition_point(|layout| layout.first_unit <= unit) - 1
    }

    pub fn members(&self) -> impl Iterator<Item = usize> {
        self.members.keys().copied()
    }

    pub fn remove(&mut self, mutant: usize) {
        self.members.remove(&mutant);
        self.placements.remove(&mutant);
    }

    /// The outermost function around a mutant, or else its own span.
    pub fn extent(&self, mutant: usize) -> Span {
        self.layouts[self.members[&mutant].0].extent(self.mutants[mutant].span())
    }

    /// The line at which the named function around a mutant begins.
    pub fn function_line(&self, mutant: usize) -> Option<usize> {
        let layout = &self.layouts[self.members[&mutant].0];
        Some(layout.source.line_of(layout.outline.named_function_at(self.mutants[mutant].span())?.name?.start))
    }

    /// Leaves all other files as they are. They are known by their position in [`Self::files`].
    pub fn instrument_only(&mut self, is_instrumented: impl Fn(usize) -> bool) {
        for (file, layout) in self.layouts.iter_mut().enumerate() {
            for site in &mut layout.sites {
                site.is_banned = !is_instrumented(file);
            }
        }
        self.arrange();
    }

    /// How many times larger its arms make the function that grows most.
    pub fn growth(&self) -> u64 {
        let mut copied: HashMap<(usize, Span), usize> = HashMap::new();
        for ((file, site), _) in self.placements.keys().flat_map(|&mutant| self.sites_and_arms(mutant)) {
            let span = self.layouts[file].sites[site].span;
            *copied.entry((file, self.layouts[file].extent(span))).or_default() += span.size();
        }
        copied.into_iter().map(|((_, function), bytes)| 3 + bytes / function.size().max(1)).max().unwrap_or(1) as u64
    }

    /// Places as many members as fit in one build. Those that never can be switched are returned and removed, but
    /// an interpreted language keeps them with no switch, since it can load an edit at any time.
    pub fn arrange(&mut self) -> Vec<usize> {
        let (mut unplaced, mut file_loads) = (Vec::new(), vec![0; self.layouts.len()]);
        // The number of arms that each site has so far, and their bytes.
        let mut site_loads: HashMap<SiteId, (u16, usize)> = HashMap::new();
        let is_interpreted = self.switching.spec.fork_runtime.is_some();
        (self.placements, self.other_arms, self.users) = Default::default();
        for (index, (file, kind)) in self.members.clone() {
            let (layout, span) = (&self.layouts[file], self.mutants[index].span());
            let keeps_kind = !layout.changes_marker(&self.mutants[index], self.switching);
            let site = layout.switch_for(span, kind, self.switching).filter(|_| keeps_kind);
            let unit = |site: usize| layout.first_unit + site;
            let mut placement = Placement {
                probe: layout.probe_for(span, kind, site).map(unit),
                guard: layout.guard_for(span).filter(|_| !self.keeps_lines).map(unit),
                entry: layout.entry_for(span).map(unit),
                switch: None,
            };
            let sites = site.map(|site| self.sites_to_switch((file, site))).unwrap_or_default();
            let has_room = |site: &SiteId| {
                site_loads.get(site).is_none_or(|(_, bytes)| *bytes < SITE_BYTES) && file_loads[site.0] < FILE_BYTES
            };
            if !sites.is_empty() && sites.iter().all(has_room) {
                for site in sites {
                    let size = self.layouts[site.0].sites[site.1].span.size() + 100;
                    let (arms, bytes) = site_loads.entry(site).or_default();
                    match placement.switch {
                        None => placement.switch = Some((self.unit(site), FIRST_ARM + *arms)),
                        Some(_) => self.other_arms.entry(index).or_default().push((site, FIRST_ARM + *arms)),
                    }
                    *arms += 1;
                    *bytes += size;
                    file_loads[site.0] += size;
                }
            } else if sites.is_empty() && !is_interpreted {
                unplaced.push(index);
            }
            if placement.switch.is_some() || is_interpreted {
                self.placements.insert(index, placement);
            }
        }
        for &index in &unplaced {
            self.remove(index);
        }
        self.choose_points();
        unplaced
    }

    /// The sites that need an arm for an edit in this one, which comes first. It is empty if there can be none.
    fn sites_to_switch(&mut self, site: SiteId) -> Vec<SiteId> {
        if self.switching.spec.site[self.layouts[site.0].sites[site.1].kind].mention.is_none() {
            return vec![site];
        }
        if !self.users.contains_key(&site) {
            let Some(users) = self.users(site) else { return Vec::new() };
            self.users.insert(site, users);
        }
        [site].into_iter().chain(self.users[&site].keys().copied().filter(|&user| user != site)).collect()
    }

    /// For an interpreted language, a mutant's file with the edit made, and with counters to end an endless loop.
    /// `None` for an edit that may be anything, since it could put them in a string.
    pub fn render_edit(&self, mutant: usize, switches: &Switches) -> Option<Vec<u8>> {
        let (file, kind) = self.members[&mutant];
        let setting = Setting { keeps_lines: false, ..self.setting(switches, false) };
        (kind != EditKind::Any).then(|| render::render_edit(&self.layouts[file], file, &self.mutants[mutant], &setting))
    }

    fn setting<'s>(&'s self, switches: &'s Switches, observes: bool) -> Setting<'s> {
        let (keeps_lines, markers) =
            (self.keeps_lines, if self.has_markers && !self.keeps_lines { &switches.markers[..] } else { &[] });
        Setting { switching: self.switching, values: switches.values(), keeps_lines, observes, markers }
    }

    /// The text of each file, in the order of [`Self::files`]. A file with nothing to add has none.
    /// An interpreted language then `observes` in every traced run, and a compiled one on request.
    pub fn render(&self, switches: &Switches, observes: bool) -> Vec<Option<Rendered>> {
        let mut used: Vec<BTreeMap<usize, Vec<Arm>>> = vec![BTreeMap::new(); self.layouts.len()];
        for (&index, placement) in &self.placements {
            let file = self.members[&index].0;
            let first = self.layouts[file].first_unit;
            let probes = [placement.probe, placement.guard, placement.entry].into_iter().flatten();
            for unit in probes.chain(self.polyfill_units(index).into_iter().flatten()) {
                used[file].entry(unit - first).or_default();
            }
            let Some(own) = self.own_site(index) else { continue };
            for (site, _) in self.sites_and_arms(index) {
                let suffixes = self.users.get(&own).map_or(&[][..], |users| &users[&site]);
                let arm = Arm { index, mutant: &self.mutants[index], has_edit: site == own, suffixes };
                used[site.0].entry(site.1).or_default().push(arm);
            }
        }
        // Whether a mutant with no probe is loaded at all shows in the other code of its file.
        let unprobed: BTreeSet<usize> = self
            .placements
            .iter()
            .filter(|(_, placement)| placement.probe.is_none())
            .map(|(index, _)| self.members[index].0)
            .collect();
        for file in unprobed {
            for site in self.layouts[file].outermost_sites() {
                used[file].entry(site).or_default();
            }
        }
        for (file, layout) in self.layouts.iter().enumerate().filter(|_| !self.placements.is_empty()) {
            for item in layout.made_ordinary() {
                used[file].entry(item.site).or_default();
            }
        }
        let setting = self.setting(switches, observes && self.observes && !self.keeps_lines);
        for (file, layout) in self.layouts.iter().enumerate().filter(|_| setting.observes) {
            let observers = layout.points.needed().filter_map(|(_, point)| layout.observer_for(point.span));
            for site in observers {
                used[file].entry(site).or_default();
            }
        }
        let file = |(number, layout): (usize, &Layout)| {
            let has_markers = !setting.markers.is_empty() && !layout.conditionals.is_empty();
            (!used[number].is_empty() || has_markers).then(|| render::render(layout, number, &used[number], &setting))
        };
        self.layouts.iter().enumerate().map(file).collect()
    }
}
