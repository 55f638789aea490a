//! What a person sees while a run is under way.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::text;
use crate::mutant::{Event, Judged, Status, Tally};
use crate::source::{counted, printable_line};

/// The time between two lines of progress in a log.
const LOG_PAUSE: Duration = Duration::from_secs(15);

pub struct Progress {
    /// Hidden unless stderr is a terminal.
    bar: ProgressBar,
    /// The first survivor has yet to be printed.
    awaits_survivor: Cell<bool>,
    accepted: HashSet<Arc<str>>,
    tally: RefCell<Tally>,
    reused: Cell<usize>,
    started: Instant,
    last_line: Cell<Instant>,
}

impl Progress {
    pub fn new(shows_survivor: bool, accepted: HashSet<Arc<str>>) -> Self {
        let bar = if std::io::stderr().is_terminal() { ProgressBar::no_length() } else { ProgressBar::hidden() };
        let (tally, reused) = Default::default();
        Self {
            bar,
            awaits_survivor: shows_survivor.into(),
            accepted,
            tally,
            reused,
            started: Instant::now(),
            last_line: Cell::new(Instant::now()),
        }
    }

    pub fn handle(&self, event: Event) {
        match event {
            Event::Note(text) => self.say(&format!("note: {}", printable_line(text))),
            Event::Phase(text) if self.bar.is_hidden() => self.say(&printable_line(text)),
            Event::Phase(text) => {
                self.set_style("{spinner} {wide_msg} {elapsed}");
                self.bar.set_message(printable_line(text));
                self.bar.enable_steady_tick(Duration::from_millis(120));
            }
            Event::Planned(count) => {
                // A run that starts again plans again.
                self.tally.take();
                self.bar.set_position(0);
                self.bar.set_length(count as u64);
            }
            Event::Judging => {
                self.set_style("{bar:24} {pos}/{len}  {eta} left  {wide_msg}");
                self.bar.set_message(self.counts());
                self.bar.reset_eta();
            }
            Event::Counted(before, after) => self.count(before, after),
            Event::Judged(judged) => self.judged(judged),
        }
    }

    fn set_style(&self, template: &str) {
        self.bar.set_style(ProgressStyle::with_template(template).expect("a valid template").progress_chars("━╸─"));
    }

    fn say(&self, line: &str) {
        self.bar.suspend(|| _ = writeln!(std::io::stderr(), "{line}"));
    }

    fn counts(&self) -> String {
        let tally = self.tally.borrow();
        text::columns(&tally)
            .iter()
            .map(|&status| format!("{} {}", tally.count(status), status.name()))
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn judged(&self, judged: &Judged) {
        self.reused.update(|count| count + usize::from(judged.verdict.cached));
        if judged.status() == Status::Survived
            && !self.accepted.contains(&judged.mutant.id)
            && self.awaits_survivor.take()
        {
            let line = format!("First survivor: {}\n", text::listed(judged));
            self.bar.suspend(|| _ = anstream::stdout().write_all(line.as_bytes()));
        }
    }

    fn count(&self, before: Status, after: Status) {
        if before != Status::Pending {
            self.tally.borrow_mut().remove(before);
        }
        if after != Status::Pending {
            self.tally.borrow_mut().add(after);
        }
        self.bar.set_position(self.tally.borrow().total() as u64);
        if !self.bar.is_hidden() {
            self.bar.set_message(self.counts());
        } else if self.last_line.get().elapsed() > LOG_PAUSE {
            self.last_line.set(Instant::now());
            let left = indicatif::HumanDuration(self.bar.eta());
            self.say(&format!(
                "{}/{}: {}; about {left} left",
                self.bar.position(),
                self.bar.length().unwrap_or(0),
                self.counts()
            ));
        }
    }

    /// Whether there is a terminal to draw on.
    pub fn is_drawn(&self) -> bool {
        !self.bar.is_hidden()
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }

    pub fn finish(&self) {
        self.clear();
        let total = self.tally.borrow().total();
        if total > 0 {
            let reused = if self.reused.get() > 0 {
                format!(", {} of them in the unfinished run before", self.reused.get())
            } else {
                String::new()
            };
            self.say(&format!(
                "judged {} in {:.1}s{reused}",
                counted(total, "mutant"),
                self.started.elapsed().as_secs_f64()
            ));
        }
    }
}
