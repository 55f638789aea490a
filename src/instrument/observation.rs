//! Which observation points a schema has, and how to turn them on.

use super::{FIRST_ARM, OBSERVING_ARM, Schema};
use crate::explain::MutantContext;
use crate::observe::ObservationPlan;

/// A compiled program observes at most this many points in one run. The table of switches tells each its slot.
pub const SLOTS: usize = 2048;

impl Schema<'_> {
    /// A placed mutant with the code around it, and what there is to ask about it.
    pub fn context(&self, mutant: usize) -> Option<(MutantContext<'_>, ObservationPlan)> {
        let probe = self.placements.get(&mutant)?.probe?;
        let (layout, mutant) = (&self.layouts[self.members[&mutant].0], &self.mutants[mutant]);
        let context = MutantContext {
            mutant,
            source: &layout.source,
            points: &layout.points,
            function: layout.outline.function_at(mutant.span())?.span,
            probe: layout.sites[probe - layout.first_unit].span,
            spelling: &self.switching.observing.spec.spelling,
        };
        let observation_plan =
            layout.points.observation_plan(mutant, context.function, context.source, context.spelling);
        Some((context, observation_plan))
    }

    /// The points that explain a mutant. Those of the conditions around it show why its code may not run.
    pub fn points_for(&self, mutant: usize) -> Vec<usize> {
        let Some((context, observation_plan)) = self.context(mutant) else { return Vec::new() };
        let parts = observation_plan
            .guards
            .iter()
            .flat_map(|(unit, ..)| context.points.parts_of(*unit, context.function, context.source));
        parts.chain(observation_plan.units()).collect()
    }

    pub(super) fn choose_points(&mut self) {
        let needs = self.placements.keys().map(|&mutant| (self.members[&mutant].0, self.points_for(mutant)));
        let needs: Vec<(usize, Vec<usize>)> = needs.collect();
        for point in self.layouts.iter_mut().flat_map(|layout| &mut layout.points.all) {
            point.is_needed = false;
        }
        for (file, units) in needs {
            let points = &mut self.layouts[file].points;
            for unit in units {
                points.all[unit - points.first_unit].is_needed = true;
            }
        }
    }

    /// What to write in the table of switches of a compiled language to observe at most [`SLOTS`] points.
    pub fn observing_arms(&self, points: &[usize]) -> Vec<(usize, u16)> {
        let mut arms = Vec::new();
        for (&unit, slot) in points.iter().zip(FIRST_ARM..).filter(|_| self.observes && !self.keeps_lines) {
            let layout = &self.layouts[self.layouts.partition_point(|layout| layout.points.first_unit <= unit) - 1];
            let point = layout.points.get(unit);
            if let Some(site) = layout.observer_for(point.span).filter(|_| point.is_usable) {
                arms.extend([(unit, slot), (layout.first_unit + site, OBSERVING_ARM)]);
            }
        }
        arms
    }
}
