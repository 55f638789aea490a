//! The flags of Infection and cargo-mutants: those that are taken, and advice for the others.

use std::path::PathBuf;

use crate::report::Format;

#[derive(clap::Args)]
#[command(next_help_heading = "Reports, as Infection names them")]
pub struct Loggers {
    /// Print annotations for GitHub Actions
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    logger_github: Option<bool>,
    /// Write the page to this file
    #[arg(long, value_name = "FILE")]
    logger_html: Option<PathBuf>,
    /// Write a code quality report for GitLab to this file
    #[arg(long, value_name = "FILE")]
    logger_gitlab: Option<PathBuf>,
    /// Write the text to this file
    #[arg(long, value_name = "FILE")]
    logger_text: Option<PathBuf>,
}

impl Loggers {
    /// Puts these in place of the configured reports of the same formats.
    pub fn apply(&self, reports: &mut Vec<(Format, Option<PathBuf>)>) {
        if let Some(is_wanted) = self.logger_github {
            reports.retain(|(format, file)| *format != Format::Github || file.is_some());
            if is_wanted {
                reports.push((Format::Github, None));
            }
        }
        let files = [
            (Format::Html, &self.logger_html),
            (Format::Gitlab, &self.logger_gitlab),
            (Format::Text, &self.logger_text),
        ];
        for (format, file) in files.into_iter().filter(|(_, file)| file.is_some()) {
            reports.retain(|(other, _)| *other != format);
            reports.push((format, file.clone().filter(|file| !file.starts_with("php://"))));
        }
    }
}

/// Flags that ask for what is so in any case, that only save the peers time, or that change how progress looks.
#[derive(clap::Args)]
pub struct Needless {
    #[arg(short, long, hide = true, num_args = 0..=1, require_equals = true)]
    show_mutations: Option<Option<String>>,
    #[arg(short = 'v', short_alias = 'V', long = "verbose", hide = true, action = clap::ArgAction::Count)]
    verbosity: u8,
    #[arg(long = "no-progress", short = 'n', hide = true, action = clap::ArgAction::Count, aliases = [
        "force-progress", "no-interaction", "ansi", "no-ansi", "with-uncovered", "ignore-msi-with-no-mutations",
        "only-covering-test-cases", "skip-initial-tests", "workspace", "no-shuffle", "shuffle", "in-place", "no-times", "caught", "unviable",
    ])]
    switches: u8,
    #[arg(long = "log-verbosity", hide = true, aliases = ["formatter", "coverage", "baseline", "colors", "cap-lints", "jobserver", "gitignore"])]
    settings: Vec<String>,
}

/// Each line has flags that are not taken, and what to use in their place.
const ADVICE: [(&str, &str); 18] = [
    ("--mutators", "use --rule; `mutate rules` lists the rules"),
    ("--only-covered", "use --min-covered-score, which counts only the code that tests reach"),
    ("--git-diff-filter", "use --changed, which takes the changed lines of added and modified files"),
    ("--configuration -c", "use --config with a mutate.toml; `mutate init` makes one from infection.json5"),
    ("--test-framework", "use --runner"),
    ("--initial-tests-php-options", "give the whole command: --test 'php -d OPTION vendor/bin/phpunit'"),
    ("--logger-summary-json --json", "use --format json"),
    ("--dry-run --list --list-files", "use `mutate list`"),
    ("--re --examine-re", "use --function GLOB, or name the files and lines"),
    (
        "--exclude-re --exclude-regex -E --skip-calls",
        "use an [[ignore]] table in mutate.toml, or --exclude GLOB for files",
    ),
    ("--iterate", "use --survivors"),
    ("--output -o", "use [reports] in mutate.toml, or `mutate report FORMAT -o FILE`"),
    ("--annotations", "use --logger-github"),
    ("--timeout-multiplier --minimum-test-timeout", "use --timeout, or `min_timeout` in mutate.toml"),
    (
        "--build-timeout --build-timeout-multiplier",
        "leave it out: a build has ten times its usual time, and a minute more",
    ),
    ("--test-package --test-workspace --profile --cargo-test-arg", "give the whole command: --test 'cargo test ...'"),
    ("--dir -d --manifest-path", "run it in that folder, or use --config FILE"),
    ("--with-timeouts --max-timeouts --static-analysis-tool --noop --check --error", "it has no counterpart here"),
];

/// The error for a flag of a peer, if that is what the command line was refused for.
pub fn advice(error: &clap::Error) -> Option<String> {
    let flag = error
        .get(clap::error::ContextKind::InvalidArg)
        .filter(|_| error.kind() == clap::error::ErrorKind::UnknownArgument)?;
    let flag = flag.to_string();
    let (_, advice) = ADVICE.iter().find(|(flags, _)| flags.split(' ').any(|known| known == flag))?;
    Some(format!("`{flag}` is a flag of another mutation tester\n  help: {advice}"))
}
