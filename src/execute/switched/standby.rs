//! A switched build that stays between rounds. Only the saved tests are compiled again.

use std::time::SystemTime;

use super::Switched;
use super::prepare::{Attempt, build_schema, new_switches, open, run_stage};
use crate::execute::standby::{RetestRound, Standby, serve};
use crate::execute::{Judge, Rounds, RunError, Worker, instrument};
use crate::instrument::Schema;

struct Builds<'a> {
    schema: &'a Schema<'a>,
    executors: Vec<Switched<'a>>,
    /// The units that any build so far has run.
    build_hits: Vec<usize>,
    /// The other workers have all the programs that the first had built by this time.
    shared_at: SystemTime,
}

pub async fn stand_by(
    judge: &Judge<'_>,
    workers: &mut [Worker<'_>],
    mut schema: Schema<'_>,
    rounds: &dyn Rounds,
) -> Result<(), RunError> {
    // One file of tests may include another, which a build notices only if it records such dependencies.
    let plan = judge.ledger.plan;
    let has_includes = plan.languages.iter().any(|language| !language.spec.headers.is_empty());
    if plan.suite.build.is_none() || has_includes && !workers[0].sandbox.tracks_headers() {
        return Ok(());
    }
    // A test that is saved later may use a constant in any way.
    schema.keep_constants();
    loop {
        let (mut switches, began) = (new_switches(workers, &schema)?, SystemTime::now());
        if !build_schema(judge, &mut workers[0], &mut schema, &switches[0]).await? {
            return Ok(());
        }
        let build_hits = switches[0].hits(&schema)?;
        let first = Switched::open(&mut workers[0], &schema, judge, switches.remove(0)).await?;
        let Some(executors) = open(judge, workers, first, switches, began).await? else { return Ok(()) };
        let initialisers = schema.const_initialisers(&executors[0].switches.early_hits);
        if initialisers.is_empty() {
            let builds = Builds { schema: &schema, executors, build_hits, shared_at: SystemTime::now() };
            return serve(judge, workers, builds, rounds).await;
        }
        drop(executors);
        schema.keep_const_at(&initialisers);
    }
}

impl Standby for Builds<'_> {
    async fn retest<'r>(
        &mut self,
        round: &'r RetestRound<'_>,
        workers: &mut [Worker<'_>],
    ) -> Result<Option<Judge<'r>>, RunError> {
        let (switches, worker) = (&mut self.executors[0].switches, &mut workers[0]);
        // New tests may work harder than the old limits allow, and have yet to show what they run.
        switches.clear_limits()?;
        switches.start_trace()?;
        let opens = worker.sandbox.count_opens(round.retest.files.iter());
        let (built, diagnostics) = instrument::build(worker, self.schema).await?;
        self.build_hits.extend(switches.hits(self.schema)?);
        if built.succeeded() && opens.finish().contains(&0) {
            // The build has not noticed a saved file.
            return Ok(None);
        }
        if built.succeeded() {
            return Ok(self.judge_new_build(round, workers).await.unwrap_or(None));
        }
        // A test may need a constant function that the switch has made an ordinary one.
        if diagnostics.is_empty() && !built.output.contains("const") {
            worker.plan.suite.build.iter().try_for_each(|command| worker.require("build", command, &built))?;
        }
        Ok(None)
    }
}

impl Builds<'_> {
    async fn judge_new_build<'r>(
        &mut self,
        round: &'r RetestRound<'_>,
        workers: &mut [Worker<'_>],
    ) -> Result<Option<Judge<'r>>, RunError> {
        let (schema, focus) = (self.schema, &round.retest.focus);
        let mut first = self.executors.remove(0);
        let others = Vec::from_iter(self.executors.drain(..).map(|executor| executor.switches));
        // A runner that records its programs runs the test command for that, so it needs no baseline first.
        let records = first.selector.is_some_and(|selector| selector.changes_command());
        let baseline = if records { round.usual.clone() } else { round.measure(&mut workers[0]).await? };
        let judge = round.judge(baseline, workers.len());
        if first.selector.is_some_and(|selector| selector.keeps_programs()) && !focus.tests.has_changes_outside_tests()
        {
            first.tests.clear();
            first.list(&mut workers[0]).await?;
        } else {
            first = Switched::open(&mut workers[0], schema, &judge, first.switches).await?;
        }
        first.is_observed = true;
        let Some(executors) = open(&judge, workers, first, others, self.shared_at).await? else { return Ok(None) };
        (self.executors, self.shared_at) = (executors, SystemTime::now());
        for executor in &mut self.executors {
            executor.is_observed = false;
        }
        let is_fit = schema.const_initialisers(&self.executors[0].switches.early_hits).is_empty()
            && focus.due.iter().all(|index| schema.placements.contains_key(index));
        if !is_fit {
            return Ok(None);
        }
        let attempt = run_stage(&judge, workers, &mut self.executors, &focus.due, &self.build_hits, None).await?;
        Ok(matches!(attempt, Attempt::Done { .. }).then_some(judge))
    }
}
