//! JUnit XML: a suite for each file, and a failure for each undetected mutant.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::Report;
use crate::source::{printable, printable_line};

pub fn render(report: &Report) -> String {
    let mut whole = quick_junit::Report::new("mutate");
    for (file, mutants) in report.by_file() {
        let mut suite = TestSuite::new(printable_line(file));
        for judged in mutants {
            let mutant = &judged.mutant;
            let mut status = match judged.status() {
                status if status.is_detected() => TestCaseStatus::success(),
                status if status.is_undetected() && !report.is_accepted(mutant) => {
                    TestCaseStatus::non_success(NonSuccessKind::Failure)
                }
                _ => TestCaseStatus::skipped(),
            };
            let message = if judged.status().is_undetected() {
                super::advice(judged)
            } else {
                judged.verdict.reason.clone().unwrap_or(judged.status().name().into())
            };
            status
                .set_type(judged.status().name())
                .set_message(printable_line(&message))
                .set_description(printable(&report.diff(mutant).to_string()));
            let mut case =
                TestCase::new(printable_line(&format!("{} {} {}", mutant.location(), mutant.rule, mutant.id)), status);
            case.set_classname(printable_line(file));
            suite.add_test_case(case);
        }
        whole.add_test_suite(suite);
    }
    whole.to_string().expect("a report in memory")
}
