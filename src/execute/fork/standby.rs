//! Fork servers that stay between rounds. They hold nothing of the project, so their children load the saved tests.

use std::rc::Rc;

use super::prepare::run_stages;
use super::{Forks, Survey};
use crate::execute::standby::{RetestRound, Standby, serve};
use crate::execute::{Judge, Rounds, RunError, Worker, in_each};
use crate::instrument::Schema;

struct Servers<'a> {
    executors: Vec<Forks<'a>>,
}

pub async fn stand_by(
    judge: &Judge<'_>,
    workers: &mut [Worker<'_>],
    mut schema: Schema<'_>,
    rounds: &dyn Rounds,
) -> Result<(), RunError> {
    if !judge.ledger.plan.may_fork() {
        return Ok(());
    }
    schema.arrange();
    in_each(workers, Worker::build_unmutated).await?;
    let start = async |worker: &mut Worker| {
        worker
            .reading_early(async |worker| Forks::start(worker, judge.ledger, &judge.baseline, &schema, false).await)
            .await
    };
    let Ok(executors) = in_each(workers, start).await?.into_iter().collect() else { return Ok(()) };
    serve(judge, workers, Servers { executors }, rounds).await
}

impl Standby for Servers<'_> {
    async fn retest<'r>(
        &mut self,
        round: &'r RetestRound<'_>,
        workers: &mut [Worker<'_>],
    ) -> Result<Option<Judge<'r>>, RunError> {
        let measure = async |worker: &mut Worker| {
            worker.restore()?;
            round.measure(worker).await
        };
        let (survey, baseline) = match workers {
            [first, second, ..] => tokio::join!(self.executors[0].survey_again(first), measure(second)),
            _ => (self.executors[0].survey_again(&mut workers[0]).await, measure(&mut workers[0]).await),
        };
        // Tests that fail on the user's own code, in both runs, are red and not flaky.
        let (survey, baseline) = match (survey?, baseline) {
            (None, Err(error)) => return Err(error),
            (Some(survey), Ok(baseline)) => (survey.compared_with(&baseline, &workers[0]), baseline),
            _ => return Ok(None),
        };
        let Some(survey) = survey.map(Rc::new) else { return Ok(None) };
        for (worker, executor) in workers.iter_mut().zip(&mut self.executors) {
            if worker.sandbox.is_damaged {
                return Ok(None);
            }
            executor.put_in_place(worker, None)?;
            executor.switches.set_limits(&survey.limits)?;
            (executor.survey, executor.baseline) = (survey.clone(), baseline.clone());
        }
        let judge = round.judge(baseline, workers.len());
        Ok(run_stages(&judge, workers, &mut self.executors).await.is_ok().then_some(judge))
    }
}

impl Forks<'_> {
    /// Surveys the suite with the observing text, on the server that is running.
    async fn survey_again(&mut self, worker: &mut Worker<'_>) -> Result<Option<Survey>, RunError> {
        self.survey = Rc::default();
        self.switches.clear_limits()?;
        let usual = self.render(true);
        // This text gets a new time, so that no cache of compiled scripts takes it for the usual one.
        self.is_text_settled = false;
        let survey = self.survey(worker).await;
        (self.texts, self.is_text_settled) = (usual, true);
        worker.restore()?;
        Ok(survey?.ok())
    }
}
