//! Mutants, their verdicts, and the scores that follow from them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::source::Span;

/// One edit to one file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mutant {
    pub id: Arc<str>,
    pub file: Arc<str>,
    pub line: usize,
    pub column: usize,
    pub function: Option<Arc<str>>,
    pub rule: Arc<str>,
    pub start_byte: usize,
    pub end_byte: usize,
    pub original: String,
    pub replacement: String,
    pub hint: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suite: Option<Arc<str>>,
}

impl Mutant {
    pub fn span(&self) -> Span {
        Span::new(self.start_byte, self.end_byte)
    }

    /// The order of every listing: by file, then position.
    pub fn order(&self) -> impl Ord + use<'_> {
        (&self.file, self.start_byte, self.end_byte, &self.replacement, &self.id)
    }

    pub fn location(&self) -> String {
        format!("{}:{}:{}", crate::source::printable_line(&self.file), self.line, self.column)
    }
}

/// What became of a mutant. `docs/verdicts.md` defines each status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Killed,
    Timeout,
    Survived,
    Uncovered,
    Unviable,
    Equivalent,
    Ignored,
    #[default]
    Pending,
}

impl Status {
    pub const ALL: [Status; 8] = [
        Self::Killed,
        Self::Timeout,
        Self::Survived,
        Self::Uncovered,
        Self::Unviable,
        Self::Equivalent,
        Self::Ignored,
        Self::Pending,
    ];

    pub fn is_detected(self) -> bool {
        matches!(self, Self::Killed | Self::Timeout)
    }

    pub fn is_undetected(self) -> bool {
        matches!(self, Self::Survived | Self::Uncovered)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Killed => "killed",
            Self::Timeout => "timeout",
            Self::Survived => "survived",
            Self::Uncovered => "uncovered",
            Self::Unviable => "unviable",
            Self::Equivalent => "equivalent",
            Self::Ignored => "ignored",
            Self::Pending => "pending",
        }
    }
}

/// A mutant's status, with how it was reached and why.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub status: Status,
    /// The verdict comes from an unfinished run, or from an earlier round of `--watch`.
    #[serde(default)]
    pub cached: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// How many tests run the mutated code, where the runner can tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reached: Option<usize>,
    /// The names of those tests, up to [`Verdict::MAX_NAMES`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reached_by: Vec<Arc<str>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub killed_by: Vec<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub judged_by: Option<Method>,
    /// Why a quicker method declined the mutant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Arc<str>>,
    #[serde(flatten)]
    pub explanation: Explanation,
}

/// Why a mutant went undetected, as far as that is known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// A few values of each operand, by its code.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub seen: BTreeMap<String, Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed: Option<Box<Observed>>,
}

/// The reason why no test detects a mutant, which decides the kind of test to write.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// No test runs it.
    NotRun,
    /// It never changed a value, so an input is missing.
    NoDifference,
    /// It changed a value, so an assertion is missing.
    Unchecked,
}

/// The parts from which a finding's advice is made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    /// The mutant's line, or that of the condition or the function that keeps it from running.
    pub line: usize,
    /// A sentence with the values that the tests had there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<String>,
    /// What holds for the missing input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wanted: Option<String>,
    /// What to do, in place of the rule's hint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    /// The test in which the mutant changes a value, or else the one that comes closest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test: Option<Arc<str>>,
}

/// How a verdict was reached.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// The reference loop: edit, build, and run the test command.
    Plain,
    /// A new process ran a build that holds all mutants, with this one switched on.
    Switch,
    /// A process that was running the unmutated suite forked just before a test.
    Fork,
    /// A process that held only the test framework forked, and the child loaded the project.
    ForkServer,
    /// The unmutated suite does not run the code.
    Coverage,
    /// The mutant gives the same value as the original wherever the unmutated suite evaluates it.
    Values,
    /// The compiler or the syntax check refused it.
    Compiler,
}

impl Verdict {
    pub const MAX_NAMES: usize = 25;

    pub fn new(status: Status) -> Self {
        Self { status, ..Self::default() }
    }

    /// Counts the tests that run the mutant, and names the first few, or all.
    pub fn set_reach<'a>(&mut self, tests: impl ExactSizeIterator<Item = &'a Arc<str>>, names_all: bool) {
        self.reached = Some(tests.len()).filter(|&count| count > 0);
        self.reached_by = tests.take(if names_all { usize::MAX } else { Self::MAX_NAMES }).cloned().collect();
    }

    pub fn because(status: Status, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..Self::new(status) }
    }
}

/// A mutant together with its verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judged {
    #[serde(flatten)]
    pub mutant: Mutant,
    #[serde(flatten)]
    pub verdict: Verdict,
}

impl Judged {
    pub fn status(&self) -> Status {
        self.verdict.status
    }

    pub fn observed(&self) -> Option<&Observed> {
        self.verdict.explanation.observed.as_deref()
    }

    pub fn cause(&self) -> Option<Cause> {
        self.verdict.explanation.cause.or((self.status() == Status::Uncovered).then_some(Cause::NotRun))
    }
}

/// How many mutants have each status.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally([usize; Status::ALL.len()]);

impl Tally {
    pub fn add(&mut self, status: Status) {
        self.0[status as usize] += 1;
    }

    pub fn remove(&mut self, status: Status) {
        self.0[status as usize] -= 1;
    }

    pub fn count(&self, status: Status) -> usize {
        self.0[status as usize]
    }

    pub fn total(&self) -> usize {
        self.0.iter().sum()
    }

    pub fn detected(&self) -> usize {
        self.count(Status::Killed) + self.count(Status::Timeout)
    }

    pub fn undetected(&self) -> usize {
        self.count(Status::Survived) + self.count(Status::Uncovered)
    }

    pub fn score(&self) -> Option<f64> {
        percentage(self.detected(), self.undetected())
    }

    pub fn covered_score(&self) -> Option<f64> {
        percentage(self.detected(), self.count(Status::Survived))
    }
}

pub fn percentage(detected: usize, missed: usize) -> Option<f64> {
    (detected + missed > 0).then(|| 100.0 * detected as f64 / (detected + missed) as f64)
}

/// A score for a reader. It is rounded down, so that 100% means all.
pub fn show_score(score: Option<f64>) -> String {
    score.map_or("-".into(), |score| format!("{:.1}%", (score * 10.0 + 1e-9).floor() / 10.0))
}

impl FromIterator<Status> for Tally {
    fn from_iter<I: IntoIterator<Item = Status>>(statuses: I) -> Self {
        let mut tally = Self::default();
        for status in statuses {
            tally.add(status);
        }
        tally
    }
}

impl Serialize for Tally {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;
        let mut map = serializer.serialize_map(None)?;
        for status in Status::ALL {
            map.serialize_entry(status.name(), &self.count(status))?;
        }
        map.serialize_entry("score", &self.score())?;
        map.serialize_entry("covered_score", &self.covered_score())?;
        map.end()
    }
}

/// What a run tells its observer, such as the progress bar.
pub enum Event<'a> {
    /// Something slow has begun.
    Phase(&'a str),
    Note(&'a str),
    /// This many mutants now wait for a verdict.
    Planned(usize),
    /// The preparations are over.
    Judging,
    /// A mutant's status has changed from the first to the second, perhaps only provisionally.
    Counted(Status, Status),
    /// A verdict is final.
    Judged(&'a Judged),
}

#[cfg(test)]
impl Mutant {
    pub fn stand_in(id: &str, file: &str, function: &str) -> Self {
        let (id, file, function) = (id.into(), file.into(), Some(function.into()));
        Self { id, file, line: 2, column: 3, function, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::Status::*;
    use super::*;

    #[test]
    fn scores_count_only_what_a_test_could_have_caught() {
        let tally: Tally = [Killed, Killed, Timeout, Survived, Uncovered, Unviable, Equivalent, Ignored, Pending]
            .into_iter()
            .collect();
        assert_eq!((tally.score(), tally.covered_score(), tally.total()), (Some(60.0), Some(75.0), 9));
        let nothing: Tally = [Unviable].into_iter().collect();
        assert_eq!((nothing.score(), nothing.covered_score()), (None, None));
    }

    #[test]
    fn a_shown_score_never_flatters() {
        assert_eq!(show_score(percentage(9999, 1)), "99.9%");
        assert_eq!(show_score(percentage(2, 3)), "40.0%");
        assert_eq!(show_score(None), "-");
    }

    #[test]
    fn names_equal_the_json() {
        for status in Status::ALL {
            assert_eq!(serde_json::to_value(status).unwrap(), status.name());
        }
    }

    #[test]
    fn each_status_is_detected_undetected_or_neither() {
        let those =
            |holds: fn(Status) -> bool| Status::ALL.into_iter().filter(|&status| holds(status)).collect::<Vec<_>>();
        assert_eq!(those(Status::is_detected), [Killed, Timeout]);
        assert_eq!(those(Status::is_undetected), [Survived, Uncovered]);
    }

    #[test]
    fn the_summary_has_every_count_and_both_scores() {
        let summary = serde_json::to_value([Killed, Uncovered].into_iter().collect::<Tally>()).unwrap();
        let expected = serde_json::json!({
            "killed": 1, "timeout": 0, "survived": 0, "uncovered": 1, "unviable": 0, "equivalent": 0, "ignored": 0,
            "pending": 0, "score": 50.0, "covered_score": 100.0,
        });
        assert_eq!(summary, expected);
        assert_eq!(Mutant::stand_in("1", "a.R", "f").location(), "a.R:2:3");
    }
}
