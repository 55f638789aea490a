//! Options that several subcommands share.

use std::path::PathBuf;

use crate::config::Percentage;
use crate::select::patch::Patch;
use crate::select::{PathScope, ShardChoice};
use crate::session::{Selection, current_folder};
use crate::source::Diagnostic;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Output {
    Text,
    Json,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Which mutants")]
pub struct Which {
    /// Files or folders, each with an optional line or range of lines
    #[arg(value_name = "PATH[:LINE[-LINE]]")]
    paths: Vec<String>,
    /// Paths, as Infection takes them
    #[arg(long, value_name = "PATH,PATH", value_delimiter = ',')]
    filter: Vec<String>,
    /// Only the files that match
    #[arg(short, long = "file", value_name = "GLOB")]
    files: Vec<String>,
    /// Not the files that match
    #[arg(short, long = "exclude", value_name = "GLOB")]
    excludes: Vec<String>,
    /// Only the functions that match, with or without their class
    #[arg(long = "function", value_name = "GLOB")]
    functions: Vec<String>,
    /// Only the lines that this diff adds or changes; "-" reads it from stdin
    #[arg(short = 'D', long, value_name = "FILE")]
    in_diff: Option<PathBuf>,
    /// Only these Cargo packages, with their own tests
    #[arg(short, long = "package", value_name = "NAME")]
    packages: Vec<String>,
    /// Cargo features to turn on
    #[arg(short = 'F', long, value_name = "FEATURES")]
    features: Vec<String>,
    /// Turn all Cargo features on
    #[arg(long)]
    all_features: bool,
    /// Turn the default Cargo features off
    #[arg(long)]
    no_default_features: bool,
    /// Only lines changed since the merge base, uncommitted and untracked ones included
    #[arg(long, visible_alias = "git-diff-lines")]
    changed: bool,
    /// The branch to compare with; implies --changed [default: the remote's default branch, else main or master]
    #[arg(long, visible_alias = "git-diff-base", value_name = "REF")]
    base: Option<String>,
    /// Only these rules or families; a leading "-" drops one
    #[arg(long = "rule", value_name = "ID", value_delimiter = ',', allow_hyphen_values = true)]
    rules: Vec<String>,
    /// Only these mutants
    #[arg(long = "id", value_name = "ID", value_delimiter = ',')]
    ids: Vec<String>,
    /// Only the mutants that the last run left undetected
    #[arg(long)]
    survivors: bool,
    /// Only these suites
    #[arg(long = "suite", value_name = "NAME", value_delimiter = ',')]
    pub suites: Vec<String>,
    /// The ready-made mutants in this folder, in place of the rules'
    #[arg(long, value_name = "DIR", conflicts_with = "rules")]
    mutants: Option<PathBuf>,
    /// A random sample of this many
    #[arg(long, value_name = "N")]
    sample: Option<std::num::NonZeroUsize>,
    /// Another seed draws another sample
    #[arg(long, value_name = "N", default_value_t = 0, requires = "sample")]
    seed: u64,
    /// Part K of N, from 1; "auto" asks Slurm, Kubernetes or GitLab
    #[arg(long, value_name = "K/N")]
    shard: Option<String>,
}

impl Which {
    pub fn for_cargo(&self) -> Vec<String> {
        let mut words = Vec::from_iter(self.packages.iter().flat_map(|name| ["-p", name]));
        words.extend(self.features.iter().flat_map(|features| ["--features", features]));
        if self.all_features {
            words.push("--all-features");
        }
        if self.no_default_features {
            words.push("--no-default-features");
        }
        words.into_iter().map(str::to_owned).collect()
    }

    pub fn resolve(&self) -> Result<Selection, Diagnostic> {
        let here = current_folder()?;
        let paths = self.paths.iter().chain(self.filter.iter().filter(|path| !path.is_empty()));
        Ok(Selection {
            paths: paths.map(|path| PathScope::parse(path, &here)).collect::<Result<_, _>>()?,
            files: self.files.clone(),
            excludes: self.excludes.clone(),
            packages: self.packages.clone(),
            functions: self.functions.clone(),
            patch: self.in_diff.as_deref().map(Patch::read).transpose()?,
            changed: self.changed || self.base.is_some(),
            base: self.base.clone(),
            rules: self.rules.clone(),
            ids: self.ids.clone(),
            survivors: self.survivors,
            ready_made: self.mutants.clone(),
            sample: self.sample.map(Into::into),
            seed: self.seed,
            shard: self
                .shard
                .as_ref()
                .map(|text| ShardChoice::parse(text, |name| std::env::var(name).ok()))
                .transpose()?,
        })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Gates")]
pub struct Gates {
    /// Exit 1 if the score is below this percentage
    #[arg(long, visible_alias = "min-msi", value_name = "N")]
    pub min_score: Option<Percentage>,
    /// Exit 1 if the score of the code that tests reach is below this percentage
    #[arg(long, visible_alias = "min-covered-msi", value_name = "N")]
    pub min_covered_score: Option<Percentage>,
    /// Exit 1 if an undetected mutant is not in mutate.accepted
    #[arg(long)]
    pub no_new_survivors: bool,
}

impl From<&Gates> for crate::store::Thresholds {
    fn from(gates: &Gates) -> Self {
        let (min_score, min_covered_score) =
            (gates.min_score.map(|score| score.0), gates.min_covered_score.map(|score| score.0));
        Self { min_score, min_covered_score, no_new_survivors: gates.no_new_survivors }
    }
}
