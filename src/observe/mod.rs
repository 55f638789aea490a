//! Observation of the unmutated code: which expressions tell whether a mutant changes a value, and what they held.
//!
//! An **observation point** is such an expression. Instrumented code reports a few **samples** of each.

mod points;
mod question;
mod spec;
mod value;

use std::collections::HashMap;
use std::sync::Arc;

pub use points::{Point, Points, Side};
pub use question::{ObservationPlan, Question};
pub use spec::{Observing, Role, Spelling};
pub use value::Value;

/// What one evaluation of a point gave. An expression that has no operands gives only `left`.
#[derive(Clone, Debug)]
pub struct Sample {
    pub left: Value,
    pub right: Value,
    /// The first test that gave it, if tests can be told apart.
    pub test: Option<Arc<str>>,
}

/// The samples of one point. They hold the pairs that lie nearest together and farthest apart, in each order.
#[derive(Default)]
pub struct Samples {
    pub all: Vec<Sample>,
    /// The point also had other values.
    pub is_partial: bool,
    positions: HashMap<String, usize>,
}

/// The samples of each point that was evaluated, by its unit.
#[derive(Default)]
pub struct Observations(HashMap<usize, Samples>);

impl Observations {
    /// Takes the text of a `value` line of the trace, which is empty if the point has had too many values.
    pub fn add(&mut self, unit: usize, text: &str, test: Option<&Arc<str>>) {
        let samples = self.0.entry(unit).or_default();
        let Some((left, right)) = text.split_once(' ') else {
            samples.is_partial = true;
            return;
        };
        let position = *samples.positions.entry(text.to_owned()).or_insert(samples.all.len());
        match samples.all.get_mut(position) {
            Some(known) => known.test = known.test.take().or(test.cloned()),
            None => {
                samples.all.push(Sample { left: Value::decode(left), right: Value::decode(right), test: test.cloned() })
            }
        }
    }

    /// Names the test of a sample that is known already.
    pub fn attribute(&mut self, unit: usize, text: &str, test: &Arc<str>) {
        if self.0.get(&unit).is_some_and(|samples| samples.positions.contains_key(text)) {
            self.add(unit, text, Some(test));
        }
    }

    pub fn of(&self, unit: usize) -> Option<&Samples> {
        self.0.get(&unit).filter(|samples| !samples.all.is_empty())
    }
}
