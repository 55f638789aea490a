//! The JSON result of a run, which users keep and `merge` joins.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::mutant::{Judged, Method, Tally, Verdict};
use crate::source::Diagnostic;

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Results {
    pub mutants: Vec<Judged>,
    pub run: RunFacts,
}

/// All that a result says besides its mutants.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunFacts {
    /// The hash of each mutated file, as it was tested.
    pub files: BTreeMap<Arc<str>, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<Gate>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_new_survivors: bool,
    /// Ids of the run's mutants that stand in `mutate.accepted`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accepted: Vec<Arc<str>>,
    /// Ids in `mutate.accepted` that no mutant has any more.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gone: Vec<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample: Option<Sample>,
    /// Lines that were skipped because they do not parse.
    pub unparsed_lines: usize,
    /// The code that has no mutants because it does not parse or lies in a macro.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Skipped>,
    /// The tests that failed with no mutant, and then passed.
    pub flaky_tests: BTreeSet<Arc<str>>,
    /// How many mutants the quicker methods left to the plain loop, by the reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub plain_loop: BTreeMap<String, usize>,
    /// `FILE:LINE` of the tests that findings name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub test_places: BTreeMap<Arc<str>, String>,
    /// With `--matrix`, what each test did.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tests: BTreeMap<Arc<str>, TestRecord>,
    /// With `--watch`, how this result differs from the one before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round: Option<Round>,
}

/// How one round of `--watch` differs from the one before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    /// From 1.
    pub number: usize,
    /// The files that have changed since the last result.
    pub saved: Vec<String>,
    /// The ids of the mutants that were undetected in that result, and are detected now.
    pub newly_detected: Vec<Arc<str>>,
    /// The ids of the undetected mutants that were detected in that result, or were not in it.
    pub newly_undetected: Vec<Arc<str>>,
    pub gone: Vec<FindingPlace>,
    pub new: Vec<FindingPlace>,
}

/// Where a finding is or was, and the ids of its mutants.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindingPlace {
    pub file: Arc<str>,
    pub line: usize,
    pub function: Option<Arc<str>>,
    pub mutants: Vec<Arc<str>>,
}

/// Neighbouring lines that were left alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub file: Arc<str>,
    /// The first line, and how many there are.
    pub line: usize,
    pub lines: usize,
    pub cause: SkipCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SkipCause {
    Unparsed,
    Macro,
}

/// Gates from the command line.
#[derive(Clone, Copy, Default)]
pub struct Thresholds {
    pub min_score: Option<f64>,
    pub min_covered_score: Option<f64>,
    pub no_new_survivors: bool,
}

impl RunFacts {
    pub fn skipped_lines(&self, cause: SkipCause) -> usize {
        self.skipped.iter().filter(|region| region.cause == cause).map(|region| region.lines).sum()
    }

    /// Adds the counts of one more suite. Each test's own are complete only with `--matrix`.
    pub fn count(&mut self, verdicts: &[Verdict], has_matrix: bool) {
        for verdict in verdicts {
            if let (Some(Method::Plain), Some(reason)) = (verdict.judged_by, &verdict.fallback) {
                *self.plain_loop.entry(reason.to_string()).or_default() += 1;
            }
            if has_matrix {
                for name in &verdict.reached_by {
                    self.tests.entry(name.clone()).or_default().reached += 1;
                }
                for name in &verdict.killed_by {
                    self.tests.entry(name.clone()).or_default().killed += 1;
                }
            }
        }
    }

    /// Adds the counts of one more shard.
    pub fn add(&mut self, tests: BTreeMap<Arc<str>, TestRecord>, plain_loop: BTreeMap<String, usize>) {
        for (name, record) in tests {
            let sum = self.tests.entry(name).or_default();
            sum.reached += record.reached;
            sum.killed += record.killed;
        }
        for (reason, count) in plain_loop {
            *self.plain_loop.entry(reason).or_default() += count;
        }
    }

    /// A threshold from the command line is for the whole run, and replaces those of its kind.
    pub fn apply_thresholds(&mut self, Thresholds { min_score, min_covered_score, no_new_survivors }: Thresholds) {
        for gate in &mut self.gates {
            if min_score.is_some() {
                gate.min_score = None;
            }
            if min_covered_score.is_some() {
                gate.min_covered_score = None;
            }
        }
        self.gates.push(Gate { suite: None, min_score, min_covered_score });
        self.gates.retain(|gate| gate.min_score.or(gate.min_covered_score).is_some());
        self.no_new_survivors |= no_new_survivors;
    }
}

/// Lowest scores, for one suite or for the whole run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub suite: Option<Arc<str>>,
    pub min_score: Option<f64>,
    pub min_covered_score: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    /// From 1.
    pub index: usize,
    pub count: usize,
    /// The number of mutants in all shards together.
    pub total: usize,
    /// Hashes that are the same for all shards of one run.
    pub sources: String,
    pub settings: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub size: usize,
    pub population: usize,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TestRecord {
    /// Mutants that the test ran.
    pub reached: usize,
    pub killed: usize,
}

impl Results {
    pub fn tally(&self) -> Tally {
        self.mutants.iter().map(Judged::status).collect()
    }

    pub fn sort(&mut self) {
        self.mutants.sort_by(|one, other| one.mutant.order().cmp(&other.mutant.order()));
    }

    /// The 95% Wilson interval of a sample's score, narrowed as the sample nears the whole.
    pub fn score_interval(&self) -> Option<[f64; 2]> {
        let (sample, tally) = (self.run.sample.as_ref()?, self.tally());
        let (share, judged) = (tally.score()? / 100.0, (tally.detected() + tally.undetected()) as f64);
        let unseen = sample.population.saturating_sub(sample.size) as f64 / (sample.population.max(2) - 1) as f64;
        let spread = 1.96_f64.powi(2) * unseen / judged;
        let centre = (share + spread / 2.0) / (1.0 + spread);
        let half = (spread * share * (1.0 - share) + spread * spread / 4.0).sqrt() / (1.0 + spread);
        Some([100.0 * (centre - half).max(0.0), 100.0 * (centre + half).min(1.0)])
    }

    /// The `findings` follow from the mutants, so they are written for readers and never read.
    pub fn to_json(&self, findings: Option<impl Serialize>) -> Vec<u8> {
        #[derive(Serialize)]
        struct Written<'a, Findings> {
            version: u32,
            summary: Tally,
            #[serde(skip_serializing_if = "Option::is_none")]
            score_interval: Option<[f64; 2]>,
            mutants: &'a [Judged],
            #[serde(skip_serializing_if = "Option::is_none")]
            findings: Option<Findings>,
            run: &'a RunFacts,
        }
        let written = Written {
            version: VERSION,
            summary: self.tally(),
            score_interval: self.score_interval(),
            mutants: &self.mutants,
            findings,
            run: &self.run,
        };
        let mut json = serde_json::to_vec(&written).expect("results are plain data");
        json.push(b'\n');
        json
    }

    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let name = path.display();
        let text =
            std::fs::read_to_string(path).map_err(|error| Diagnostic::new(format!("cannot read {name}: {error}")))?;
        let text = text.trim_start_matches('\u{feff}');
        let malformed = |error| {
            Diagnostic::new(format!("{name} is not a whole result: {error}"))
                .help("write one with `mutate run --format json`")
        };
        match serde_json::from_str::<Versioned>(text).map_err(malformed)?.version {
            VERSION => serde_json::from_str(text).map_err(malformed),
            other => Err(Diagnostic::new(format!("{name} has format version {other}; this mutate reads {VERSION}"))
                .help("upgrade mutate")),
        }
    }
}
