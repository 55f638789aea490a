//! The executor for interpreted languages. Tests run in forks of a process that has done their common work.
//!
//! The server holds the test framework and nothing of the project, so its children are the test command in all but
//! their beginning. One child may be the trunk, which runs the unmutated suite and is forked at checkpoints.

mod prepare;
mod standby;
mod survey;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub use prepare::{judge, survey_early};
pub use standby::stand_by;
pub use survey::Survey;

use super::baseline::Baseline;
use super::{Executor, Ledger, RunError, Worker, coverage};
use crate::engine::{MutantId, Outcome, Report, Run, Task, TestId};
use crate::framework::Evidence;
use crate::instrument::{Schema, Switches, TraceEvent, units_in};
use crate::language::support_file;
use crate::mutant::{Status, Verdict};
use crate::process::{End, ExitStatusFrom, Finished, Job, Role};
use crate::sandbox::After;
use crate::source::Doing;

const NO_SWITCH: &str = "the edit cannot be put behind a switch";
const NO_FORK: &str = "the tests could not be forked";
const OTHER_TESTS: &str = "the tests are not the same in every run";
const OTHER_COVERAGE: &str = "the tests do not run the same code in every run";
const UNSAVED_FILES: &str = "the tests leave files that cannot be brought back after a fork";

type Texts<'a> = BTreeMap<&'a Arc<str>, Arc<[u8]>>;

/// Where a worker's trunk stands.
struct Trunk {
    checkpoint: usize,
    /// The units that it has run so far.
    hits: HashSet<usize>,
    /// It was started only to time a fork, and the engine has yet to use it.
    is_spare: bool,
}

/// One worker's fork server, with its trunk if it has one.
struct Forks<'a> {
    ledger: &'a Ledger<'a>,
    baseline: Rc<Baseline>,
    schema: &'a Schema<'a>,
    survey: Rc<Survey>,
    switches: Switches,
    /// The instrumented text of each file that has one.
    texts: Texts<'a>,
    /// The text stays for many runs, so a cache of compiled scripts may keep it.
    is_text_settled: bool,
    folder: PathBuf,
    /// What all forks are run with.
    job: Job,
    trunk: Option<Trunk>,
    /// What was opened and run before the server began to wait. No fork can go back to before that.
    opened_before_server: HashSet<Arc<str>>,
    hits_before_server: HashSet<usize>,
    /// What the framework reported for the last run that came to its end.
    evidence: Evidence,
}

impl<'a> Forks<'a> {
    /// Instruments the worker's copy and starts the server, or says why there can be none.
    async fn start(
        worker: &mut Worker<'_>,
        ledger: &'a Ledger<'a>,
        baseline: &Rc<Baseline>,
        schema: &'a Schema<'a>,
        observes: bool,
    ) -> Result<Result<Self, String>, RunError> {
        worker.stop_server().await;
        let (switches, folder) = (Switches::new(&worker.empty("switch")?, schema)?, worker.empty("server")?);
        worker.restore()?;
        let (survey, texts, job, trunk, opened_before_server, hits_before_server, evidence) = Default::default();
        let mut forks = Self {
            ledger,
            baseline: baseline.clone(),
            schema,
            survey,
            switches,
            texts,
            is_text_settled: true,
            folder,
            job,
            trunk,
            opened_before_server,
            hits_before_server,
            evidence,
        };
        forks.render(observes);
        forks.put_in_place(worker, None)?;

        let mut job = worker.test_job(!worker.plan.matrix)?;
        let (test, folder) = (&worker.test_command().value, &forks.folder);
        if !worker.plan.runner.map_or(Ok(false), |runner| runner.fork_server(test, &mut job, folder))? {
            return Ok(Err("the test command is not a plain call of the runner".into()));
        }
        let runtime = schema.switching.spec.fork_runtime.as_deref().unwrap_or_default();
        for (name, content) in
            [(runtime.rsplit('/').next().unwrap_or_default(), support_file(runtime)), ("request", "")]
        {
            std::fs::write(folder.join(name), content).doing("write", folder)?;
        }
        job.set("MUTATE_SERVER", folder);
        job.set("MUTATE_SWITCH_RUNTIME", &forks.switches.runtime);
        job.set("MUTATE_PRELOAD", worker.plan.blueprint.exchange_folder().join("preload"));
        job.set("MUTATE_COPY", worker.sandbox.seen_top());
        let role = Role::Server { folder: folder.clone(), rewinds_files: schema.switching.spec.rewinds_files };
        let server = Job { role, timeout: Some(baseline.limit * 2), ..job.clone() };
        let supervisor = worker.start_supervisor(worker.access)?;
        let opens = coverage::count_opens(worker, schema);
        let started = worker.server.insert(supervisor).run(&server).await?;
        forks.opened_before_server = coverage::read_files(worker, schema, opens.finish(), &[]);
        forks.hits_before_server = units_in(&forks.events()?);
        worker.clean_up(After::UnmutatedTests)?;
        if started.end != End::Ready {
            let words = started.output.lines().last().filter(|_| started.kept_lines.is_empty());
            return Ok(Err(words.unwrap_or("the runner did not wait to be forked").to_owned()));
        }
        let Job { argv, keep_pattern, cap, disks, .. } = job;
        forks.job = Job { argv, keep_pattern, cap, disks, memory: Some(baseline.memory), ..Job::default() };
        Ok(Ok(forks))
    }

    /// Makes the instrumented texts anew, and returns the old ones.
    fn render(&mut self, observes: bool) -> Texts<'a> {
        let rendered = self.schema.files().zip(self.schema.render(&self.switches, observes));
        std::mem::replace(
            &mut self.texts,
            rendered.filter_map(|(file, text)| Some((file, text?.text.into()))).collect(),
        )
    }

    /// Why a mutant must be put in place by editing its file, and not by a switch.
    fn needs_edit(&self, index: usize) -> Option<&'static str> {
        let doubt = self.survey.coverage.doubt(self.ledger, index);
        doubt.or(self.schema.placements[&index].switch.is_none().then_some(NO_SWITCH))
    }

    /// Whether a mutant would already have had its effect when the server began to wait.
    fn precedes_server(&self, index: usize) -> bool {
        match self.needs_edit(index) {
            Some(_) => self.opened_before_server.contains(&self.ledger.mutants[index].file),
            None => self.schema.placements[&index].probe.is_some_and(|probe| self.hits_before_server.contains(&probe)),
        }
    }

    /// Gives every file its instrumented text, but for that of a mutant that needs a real edit.
    fn put_in_place(&self, worker: &mut Worker<'_>, edited: Option<MutantId>) -> Result<(), RunError> {
        let (plan, mutant) = (worker.plan, edited.map(|id| &self.ledger.mutants[id.0]));
        let is_edited = |file: &Arc<str>| mutant.is_some_and(|mutant| mutant.file == *file);
        worker.restore_others(|file| is_edited(file) || self.texts.contains_key(file))?;
        for (file, text) in self.texts.iter().filter(|(file, _)| !is_edited(file)) {
            if self.is_text_settled {
                worker.edit_for_many_runs(&plan.targets[*file], text)?;
            } else {
                worker.edit(&plan.targets[*file], text.clone())?;
            }
        }
        let Some((MutantId(index), mutant)) = edited.zip(mutant) else { return Ok(()) };
        let target = &plan.targets[&mutant.file];
        let can_count = self.texts.contains_key(&mutant.file) && self.needs_edit(index) == Some(NO_SWITCH);
        let counted = if can_count { self.schema.render_edit(index, &self.switches) } else { None };
        let text = counted.unwrap_or_else(|| target.subject.source.edited(mutant.span(), &mutant.replacement));
        Ok(worker.edit(target, text.into())?)
    }

    /// Sends a request to the trunk, or else to the server, and watches the process that serves it.
    async fn request(&mut self, worker: &mut Worker<'_>, words: &str, job: &Job) -> Result<Finished, RunError> {
        let brief = if self.survey.needs_compiler { "" } else { "brief\n" };
        let path = self.folder.join("request");
        let text = format!("{brief}{words}");
        // Emptying the file first would make some file systems write it to disk each time.
        let file = File::options().write(true).create(true).truncate(false).open(&path);
        let write = |mut file: File| file.write_all(text.as_bytes()).and_then(|()| file.set_len(text.len() as u64));
        file.and_then(write).doing("write", &path)?;
        worker.empty("runner")?;
        match &mut worker.server {
            Some(server) => Ok(server.run(job).await?),
            None => Ok(Finished::bare(End::Declined)),
        }
    }

    /// Lets the trunk run to a checkpoint, or to its end. Returns what it has traced on the way, too.
    async fn move_trunk(
        &mut self,
        worker: &mut Worker<'_>,
        goal: Option<usize>,
        more_words: &str,
    ) -> Result<(Outcome, Vec<TraceEvent>, Duration), RunError> {
        let old = self.trunk.take().filter(|trunk| goal.is_none_or(|goal| trunk.checkpoint < goal));
        if old.is_none() {
            self.end_trunk(worker).await?;
        }
        let mut trunk = old.unwrap_or(Trunk { checkpoint: 0, hits: HashSet::new(), is_spare: false });
        self.switches.start_trace()?;
        let until = goal.map(|goal| format!("until\t{goal}\n")).unwrap_or_default();
        let job = Job { role: Role::Trunk, timeout: Some(self.baseline.limit * 4), ..self.job.clone() };
        let finished = self.request(worker, &format!("trunk\norphan\n{until}{more_words}"), &job).await?;
        let (events, time) = (self.events()?, finished.elapsed);
        let ended =
            events.iter().filter_map(|event| if let TraceEvent::End { name, .. } = event { Some(name) } else { None });
        let expected = self.survey.coverage.tests.iter().skip(trunk.checkpoint);
        let is_as_surveyed = ended.zip(expected).all(|(name, test)| **name == *test.name);
        let has_failed = events.iter().any(|event| matches!(event, TraceEvent::Fail(_)));

        let outcome = match (goal, &finished.end) {
            (Some(goal), End::Ready | End::Unforkable(_)) if is_as_surveyed && !has_failed => {
                trunk.checkpoint = goal;
                trunk.hits.extend(units_in(&events));
                self.trunk = Some(trunk);
                match finished.end {
                    End::Unforkable(obstacle) => Outcome::Declined(obstacle.reason()),
                    _ if !worker.sandbox.save_checkpoint()? => Outcome::Declined(UNSAVED_FILES),
                    _ => Outcome::Passed,
                }
            }
            (_, End::Ready | End::Unforkable(_)) if !has_failed => Outcome::Lost(OTHER_TESTS),
            _ => match self.outcome(worker, finished, &events) {
                Outcome::Passed if goal.is_some() || !is_as_surveyed => Outcome::Lost(OTHER_TESTS),
                other => other,
            },
        };
        if self.trunk.is_none() {
            self.end_trunk(worker).await?;
        }
        Ok((outcome, events, time))
    }

    async fn end_trunk(&mut self, worker: &mut Worker<'_>) -> Result<(), RunError> {
        self.trunk = None;
        if let Some(server) = &mut worker.server {
            server.run(&Job { role: Role::EndTrunk, ..self.job.clone() }).await?;
        }
        worker.clean_up(After::MutatedTests)?;
        self.put_in_place(worker, None)
    }

    fn events(&mut self) -> Result<Vec<TraceEvent>, RunError> {
        Ok(if self.switches.is_in_place() { self.switches.events()? } else { Vec::new() })
    }

    fn outcome(&mut self, worker: &mut Worker<'_>, finished: Finished, events: &[TraceEvent]) -> Outcome {
        let failed =
            |event: &TraceEvent| if let TraceEvent::Fail(name) = event { Some(name.as_str().into()) } else { None };
        let killed_by = Vec::from_iter(events.iter().filter_map(failed).collect::<BTreeSet<Arc<str>>>());
        if finished.end == End::Declined || !self.switches.is_in_place() {
            Outcome::Lost(NO_FORK)
        } else if !killed_by.is_empty() {
            let count = |is_it: fn(&&TraceEvent) -> bool| events.iter().filter(is_it).count();
            let is_independent = self.trunk.is_some()
                && count(|event| matches!(event, TraceEvent::Independent))
                    == count(|event| matches!(event, TraceEvent::Fail(_)));
            let log = worker.sandbox.unmirrored(&finished.output);
            Outcome::Failed(Report {
                verdict: Verdict { killed_by, ..Verdict::new(Status::Killed) },
                log,
                is_independent,
            })
        } else if matches!(events.last(), Some(TraceEvent::Stop)) {
            Outcome::Passed
        } else {
            let test_run = worker.test_run(finished);
            self.evidence = test_run.evidence.clone().unwrap_or_default();
            self.baseline.outcome(worker, test_run, self.baseline.endings)
        }
    }

    /// The words that ask a fork for some tests, and the time that those usually take.
    fn selection(&self, only: Option<&[TestId]>) -> (String, Duration) {
        let (tests, checkpoint) =
            (&self.survey.coverage.tests, self.trunk.as_ref().map_or(0, |trunk| trunk.checkpoint));
        let Some(only) = only else {
            let past: Duration = tests[..checkpoint].iter().map(|test| test.cost).sum();
            return (String::new(), self.survey.suite_times.whole.saturating_sub(past));
        };
        let usual = only.iter().map(|test| tests[test.0].cost).sum();
        if only.iter().map(|test| test.0).eq(checkpoint..checkpoint + only.len()) {
            return (format!("until\t{}\n", checkpoint + only.len()), usual);
        }
        let wanted = |test: &TestId| format!("test\t{}\ngroup\t{}\n", tests[test.0].name, self.survey.groups[test.0]);
        (only.iter().map(wanted).collect(), usual)
    }

    /// Does one run in a fork, and brings the files back to where they were. Returns the time that it took too.
    async fn run(&mut self, worker: &mut Worker<'_>, run: &Run) -> Result<(Outcome, Duration), RunError> {
        let edited = run.mutant.filter(|id| self.needs_edit(id.0).is_some());
        let switched = run.mutant.filter(|_| edited.is_none());
        let (mut words, usual) = self.selection(run.only.as_deref());
        if let Some(trunk) = &self.trunk {
            // A run in order is exact only if the mutant could have had no effect so far.
            let has_run = switched
                .and_then(|id| self.schema.placements[&id.0].probe)
                .is_some_and(|probe| trunk.hits.contains(&probe));
            if has_run && run.only.is_none() {
                return Ok((Outcome::Declined(OTHER_COVERAGE), Duration::ZERO));
            }
        } else {
            self.put_in_place(worker, edited)?;
        }
        // Where tests reach outside the sandbox, the framework must be left to clean up after them.
        if !worker.plan.matrix && !self.baseline.has_outside_access {
            words += "quick\n";
        }
        self.switches.activate(&switched.map(|id| self.schema.arms(id.0)).unwrap_or_default())?;
        let status = match run.only {
            _ if self.schema.switching.spec.reports_status => ExitStatusFrom::Parent,
            Some(_) => ExitStatusFrom::Nowhere,
            None => ExitStatusFrom::Adoption,
        };
        if status == ExitStatusFrom::Adoption {
            words += "orphan\n";
        }
        let mut job = Job { role: Role::Fork(status), ..self.job.clone() };
        self.survey.suite_times.apply_limits(run, usual, &self.switches, &mut job);
        let finished = self.request(worker, &words, &job).await?;
        let (events, time) = (self.events()?, finished.elapsed);
        let mut outcome = self.outcome(worker, finished, &events);

        if self.trunk.is_none() {
            worker.clean_up(After::MutatedTests)?;
        } else if !worker.sandbox.is_at_checkpoint() {
            worker.clean_up(After::MutatedTests)?;
            if worker.sandbox.is_damaged || !worker.sandbox.return_to_checkpoint()? {
                outcome = Outcome::Lost(UNSAVED_FILES);
            }
        }
        Ok((outcome, time))
    }

    /// Starts a new server, after a mutant has ended the old one or spoilt its files.
    async fn restart(&mut self, worker: &mut Worker<'_>) -> Result<(), RunError> {
        worker.stop_server().await;
        worker.sandbox.scratch.renew()?;
        worker.clean_up(After::MutatedTests)?;
        worker.build_unmutated().await?;
        self.trunk = None;
        match Self::start(worker, self.ledger, &self.baseline, self.schema, false).await? {
            Ok(new) => *self = Self { survey: self.survey.clone(), ..new },
            Err(_) => self.switches = Switches::new(&worker.empty("switch")?, self.schema)?,
        }
        Ok(self.switches.set_limits(&self.survey.limits)?)
    }
}

impl Executor for Forks<'_> {
    async fn perform(&mut self, worker: &mut Worker<'_>, task: &Task) -> Result<Outcome, RunError> {
        let had_trunk = self.trunk.is_some();
        let is_spare = self.trunk.as_mut().is_some_and(|trunk| std::mem::take(&mut trunk.is_spare));
        let mut outcome = match task {
            Task::Advance(TestId(0)) if is_spare => Outcome::Passed,
            Task::Advance(checkpoint) => self.move_trunk(worker, Some(checkpoint.0), "").await?.0,
            Task::Finish => self.move_trunk(worker, None, "").await?.0,
            Task::Run(run) => self.run(worker, run).await?.0,
        };
        let is_spoilt = worker.sandbox.is_damaged || !worker.sandbox.scratch.is_intact();
        if is_spoilt || matches!(outcome, Outcome::Lost(_)) {
            self.restart(worker).await?;
            if (had_trunk || matches!(task, Task::Advance(_))) && !matches!(outcome, Outcome::Lost(_)) {
                outcome = Outcome::Lost(UNSAVED_FILES);
            }
        }
        Ok(outcome)
    }
}
