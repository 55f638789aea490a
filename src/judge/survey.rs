//! What a traced run in a warm fork has shown of each test.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::legacy::Change;
use super::reach::Test;
use crate::switch::TraceEvent;

#[derive(Clone, Default)]
pub struct Survey {
    pub tests: Vec<Test>,
    /// For each test, the class or the file whose fixtures it shares.
    pub groups: Vec<String>,
    /// Probes passed as the project was loaded.
    pub shared: HashSet<usize>,
    pub whole: Duration,
    /// What a fork takes before and after its tests.
    pub startup: Duration,
}

impl Survey {
    pub fn read(events: Vec<TraceEvent>, whole: Duration) -> Self {
        let mut survey = Self { whole, ..Self::default() };
        let mut positions: HashMap<String, usize> = HashMap::new();
        let mut fixtures: HashMap<String, Vec<usize>> = HashMap::new();
        let (mut current, mut between) = (None::<usize>, Vec::new());
        for event in events {
            match (event, current) {
                (TraceEvent::Hit(probe), Some(test)) => survey.tests[test].probes.push(probe),
                (TraceEvent::Hit(probe), None) => between.push(probe),
                (TraceEvent::Loaded, _) => survey.shared.extend(between.drain(..)),
                (TraceEvent::Begin(group, name), _) => {
                    fixtures.entry(group.clone()).or_default().append(&mut between);
                    current = Some(*positions.entry(name.clone()).or_insert_with(|| {
                        survey.tests.push(Test::named(name.into()));
                        survey.groups.push(group);
                        survey.tests.len() - 1
                    }));
                }
                (TraceEvent::Text(text), Some(test)) => survey.tests[test].text = text,
                (TraceEvent::Change(place, fills), Some(test)) => {
                    survey.tests[test].changes.push(Change { place, fills, is_in_memory: false })
                }
                (TraceEvent::Text(_) | TraceEvent::Change(..), None) => {}
                (TraceEvent::End(time), _) => {
                    current.take().into_iter().for_each(|test| survey.tests[test].cost += time)
                }
            }
        }
        survey.shared.extend(between);
        for (test, group) in survey.tests.iter_mut().zip(&survey.groups) {
            test.probes.extend(&fixtures[group]);
        }
        survey
    }

    pub fn take_costs(&mut self, timed: &Survey) {
        let costs: HashMap<&str, Duration> = timed.tests.iter().map(|test| (&*test.name, test.cost)).collect();
        self.tests.iter_mut().for_each(|test| test.cost = costs.get(&*test.name).copied().unwrap_or(test.cost));
    }
}
