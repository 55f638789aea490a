//! The values that pass between the engine and an executor.

use std::sync::Arc;
use std::time::Duration;

use crate::mutant::{Method, Verdict};

/// A position in the suite's list of mutants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MutantId(pub usize);

/// A position in a stage's list of tests. It also names the checkpoint just before that test.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TestId(pub usize);

/// A position in the list of workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkerId(pub usize);

#[derive(Clone, Debug, Default)]
pub struct Test {
    pub name: Arc<str>,
    /// The test's code or data, where the framework tells them. It only helps to prioritise tests.
    pub text: String,
    pub cost: Duration,
    /// The test has passed unmutated with no other test before it.
    pub passes_alone: bool,
}

/// What the engine knows of the executor that is now at work.
#[derive(Clone, Debug)]
pub struct Stage {
    pub method: Method,
    /// The tests in the order in which the suite runs them. It is empty if they cannot be told apart.
    pub tests: Vec<Test>,
    /// The time of a run of no tests.
    pub startup: Duration,
    /// The time of a control run.
    pub whole: Duration,
}

impl Stage {
    /// Whether each worker has a trunk: a process that runs the unmutated suite, and forks at checkpoints.
    pub fn has_trunk(&self) -> bool {
        self.method == Method::Fork
    }
}

/// A mutant that an executor has taken on.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub mutant: MutantId,
    /// The tests that are known to run the mutated code, in order. With a trunk, no earlier test runs it.
    pub covering: Arc<[TestId]>,
    /// The code runs before the first test too, so any test may meet what it has made.
    pub runs_at_load_time: bool,
    /// The names of the tests that killed it in an earlier run.
    pub history: Vec<Arc<str>>,
    /// The text of its line, whose words may point to a test.
    pub line: String,
    /// Why the mutant may matter in a way that this executor cannot show. If it is not killed, it falls back.
    pub doubt: Option<&'static str>,
}

impl Assignment {
    /// An assignment with nothing known about the mutant.
    pub fn new(mutant: MutantId) -> Self {
        Self {
            mutant,
            covering: Arc::new([]),
            runs_at_load_time: false,
            history: Vec::new(),
            line: String::new(),
            doubt: None,
        }
    }
}

/// One thing for a worker to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    /// Runs tests from the worker's checkpoint, or from the start if there is no trunk, until one fails.
    Run(Run),
    /// Takes the trunk to the checkpoint before this test. A new trunk is started if the old one is past it.
    Advance(TestId),
    /// Lets the trunk run to the end of the suite.
    Finish,
}

/// One run of some tests, with one mutant or with none.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub mutant: Option<MutantId>,
    /// The tests to run, in order. `None` stands for all that the suite has left to do.
    pub only: Option<Vec<TestId>>,
    pub limit: Limit,
    /// If this run fails, another will follow, so its output need not say why.
    pub is_first: bool,
}

impl Run {
    /// A run with no mutant, and with all the time that is allowed.
    pub fn unmutated(only: Option<Vec<TestId>>) -> Self {
        Self { mutant: None, only, limit: Limit::Full, is_first: false }
    }
}

/// How long a run may take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// As long as `Short`, but it is also ended as soon as it goes over a limit on work.
    Search,
    /// A few times what these tests usually take. Going over it proves nothing.
    Short,
    /// The suite's time limit.
    Full,
}

/// A verdict, with the output that led to it.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub verdict: Verdict,
    pub log: String,
    /// A fork has failed without drawing on the random numbers that all forks of its trunk share. Another fork of the
    /// same trunk can then repeat the failure.
    pub is_independent: bool,
}

impl Report {
    pub fn new(verdict: Verdict, log: String) -> Self {
        Self { verdict, log, is_independent: false }
    }
}

impl From<Verdict> for Report {
    fn from(verdict: Verdict) -> Self {
        Self::new(verdict, String::new())
    }
}

/// What came of a task.
#[derive(Clone, Debug)]
pub enum Outcome {
    Passed,
    Failed(Report),
    /// The run went over its limit by the clock.
    TimedOut(Report),
    /// The run went over the limit on work, which no busy machine can cause.
    Overworked(Report),
    /// The verdict did not come from the tests. The mutant does not build, for example.
    Decided(Report),
    /// The executor cannot do this exactly. After `Advance`, the trunk has arrived but must not be forked there.
    Declined(&'static str),
    /// The worker's trunk or fork server has gone, and with it the checkpoint.
    Lost(&'static str),
}

impl Outcome {
    /// The report of a failed test, or an empty one for any other outcome.
    pub fn into_failure(self) -> Report {
        if let Self::Failed(report) = self { report } else { Report::default() }
    }
}

/// The engine's answer to a worker that asks for work.
#[derive(Debug, PartialEq)]
pub enum Next {
    Task(Task),
    /// The worker should ask again when another has finished a task.
    Wait,
    Done,
}

/// A change that the engine wants stored or shown.
#[derive(Debug)]
pub enum Update {
    /// The mutant has a verdict that a control run has yet to confirm.
    Provisional(MutantId, Report),
    Final(MutantId, Verdict),
    /// The mutant's verdict, provisional or final, no longer holds.
    Withdrawn(MutantId),
}

/// The unmutated code keeps failing in the plain loop, with this output, so nothing can be judged.
#[derive(Debug)]
pub struct Broken(pub String);
