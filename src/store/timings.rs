//! Where a run's time went.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

pub struct Timings {
    last: Cell<Instant>,
    pub laps: RefCell<Vec<(&'static str, Duration)>>,
}

impl Timings {
    pub fn start() -> Self {
        Self { last: Cell::new(Instant::now()), laps: RefCell::default() }
    }

    /// Puts the time since the last lap down to `activity`.
    pub fn lap(&self, activity: &'static str) {
        self.add(activity, self.last.replace(Instant::now()).elapsed());
    }

    /// Records a time that is part of a lap, and worth knowing by itself.
    pub fn add(&self, activity: &'static str, time: Duration) {
        let mut laps = self.laps.borrow_mut();
        match laps.iter_mut().find(|(known, _)| *known == activity) {
            Some((_, total)) => *total += time,
            None => laps.push((activity, time)),
        }
    }
}
