//! PHP projects: libraries, and applications such as Laravel's and Symfony's.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::peers::infection;
use super::sources::globs_for_folders;
use super::{Guess, Kind, Probe, text_of};
use crate::framework::phpunit::CONFIGS;
use crate::framework::{self, regex};
use crate::process::CommandLine;
use crate::source::{Diagnostic, Document};

pub struct Composer;

/// Scripts that call each other are followed this deep.
const DEEPEST: usize = 8;

fn composer(dir: &Path) -> Value {
    serde_json::from_str(&text_of(&dir.join("composer.json"))).unwrap_or_default()
}

fn phpunit_config(dir: &Path) -> Option<PathBuf> {
    CONFIGS.iter().map(|name| dir.join(name)).find(|path| path.exists())
}

impl Kind for Composer {
    fn name(&self) -> &'static str {
        "php"
    }

    fn is_in(&self, dir: &Path) -> bool {
        let has_tests = ["tests", "test", "Tests"].iter().any(|folder| dir.join(folder).is_dir());
        phpunit_config(dir).is_some()
            || infection::file(dir).is_some()
            || has_tests && dir.join("composer.json").exists()
    }

    fn guess(&self, dir: &Path, _: &mut dyn Probe) -> Result<Option<Guess>, Diagnostic> {
        if dir.join("composer.json").exists() {
            let document = Document::read(&dir.join("composer.json"))?;
            serde_json::from_str::<Value>(&document.text)
                .map_err(|error| Diagnostic::new(format!("cannot read {}: {error}", document.name)))?;
        }
        let config = phpunit_config(dir).map(|path| text_of(&path)).unwrap_or_default();
        let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
        let config = roxmltree::Document::parse_with_options(&config, options).ok();
        let listed = |key: &str| config.iter().flat_map(|config| covered(config, key)).collect::<Vec<_>>();
        let mut sources = globs_for_paths(dir, &listed("include"));
        if sources.is_empty() {
            sources = globs_for_folders(dir, &autoloaded(&composer(dir)), &["php"]);
        }
        if sources.is_empty() {
            sources = globs_for_folders(dir, &["src", "lib", "app"], &["php"]);
        }
        let mut guess = Guess::new("a PHP project", sources);
        guess.set_list("exclude", listed("exclude"));

        let steps = script(dir, "test", DEEPEST);
        let mut calls = Vec::from_iter(steps.iter().filter_map(|step| direct_call(dir, step)));
        if calls.is_empty() && is_pest(dir) {
            calls.push("vendor/bin/pest".into());
        }
        let runner = calls.first().and_then(framework::called_by).map_or("phpunit", |runner| runner.name());
        guess.set_runner(runner, dir, joined(calls.iter().map(without_coverage).collect()));
        // Laravel's tests would take the settings of a cached configuration, and so the real database.
        if dir.join("artisan").exists() && dir.join("bootstrap/cache/config.php").exists() {
            guess.set("setup", "php artisan config:clear");
        }
        // Coverage reports are slow to make, and fail the run where PHP has no driver for them.
        let is_report = |node: roxmltree::Node| {
            node.has_tag_name("report") || node.attribute("type").is_some_and(|kind| kind.starts_with("coverage"))
        };
        if config.iter().flat_map(roxmltree::Document::descendants).any(is_report) {
            add_arguments(&mut guess, "--no-coverage");
        }
        infection::carry_over(dir, &mut guess)?;
        Ok((!guess.strings("sources").is_empty()).then_some(guess))
    }

    fn dependencies(&self, dir: &Path) -> Vec<PathBuf> {
        let repositories = composer(dir)["repositories"].as_array().cloned().unwrap_or_default();
        let paths = repositories.iter().filter(|one| one["type"] == "path").filter_map(|one| one["url"].as_str());
        paths
            .filter_map(|path| dir.join(path.trim_end_matches("/*")).canonicalize().ok())
            .filter(|path| !dir.starts_with(path))
            .collect()
    }
}

/// Adds to each call in the guessed test command.
pub fn add_arguments(guess: &mut Guess, arguments: &str) {
    let test = guess.keys.get("test").and_then(toml::Value::as_str).unwrap_or_default();
    let extended = |call: &str| if call.contains(arguments) { call.to_owned() } else { format!("{call} {arguments}") };
    guess.set("test", Vec::from_iter(test.split(" && ").map(extended)).join(" && "));
}

/// Globs for folders, files, and paths with wildcards.
pub fn globs_for_paths(dir: &Path, paths: &[String]) -> Vec<String> {
    let mut globs = globs_for_folders(dir, paths, &["php"]);
    let wild = paths.iter().filter(|path| path.contains('*'));
    globs.extend(wild.map(|path| format!("{}/**/*.php", path.trim_end_matches('/'))));
    globs
}

/// The paths that a `phpunit.xml` includes in its coverage, or excludes from it.
fn covered(config: &roxmltree::Document, key: &str) -> Vec<String> {
    let is_listed = |node: &roxmltree::Node| {
        let names = Vec::from_iter(node.ancestors().skip(1).take(2).map(|above| above.tag_name().name()));
        match names[..] {
            [list, "source" | "coverage" | "whitelist"] => list == key,
            ["whitelist", _] => key == "include",
            _ => false,
        }
    };
    let paths = config.descendants().filter(|node| node.has_tag_name("directory") || node.has_tag_name("file"));
    let path = |node: roxmltree::Node| {
        let path = path_clean::clean(node.text()?.trim()).to_string_lossy().into_owned();
        let suffix = node.attribute("suffix").filter(|suffix| key == "exclude" && *suffix != ".php");
        Some(suffix.map_or(path.clone(), |suffix| format!("{path}/**/*{suffix}")))
    };
    paths.filter(is_listed).filter_map(path).collect()
}

/// Each kind of autoloading holds a path, a list of paths, or a map to either.
fn autoloaded(composer: &Value) -> Vec<&str> {
    let mut values = Vec::from(["psr-4", "psr-0", "classmap", "files"].map(|kind| &composer["autoload"][kind]));
    let mut paths = Vec::new();
    while let Some(value) = values.pop() {
        paths.extend(value.as_str().filter(|path| !path.starts_with("database/")));
        values.extend(value.as_array().into_iter().flatten());
        values.extend(value.as_object().into_iter().flat_map(|map| map.values()));
    }
    paths
}

fn is_pest(dir: &Path) -> bool {
    dir.join("vendor/bin/pest").exists() || dir.join("tests/Pest.php").exists()
}

/// The commands of a Composer script, with those of the scripts that it calls. Each has the variables that were set.
fn script(dir: &Path, name: &str, depth: usize) -> Vec<String> {
    let (script, mut steps, mut variables) = (composer(dir)["scripts"][name].take(), Vec::new(), String::new());
    for step in script.as_array().map_or(std::slice::from_ref(&script), Vec::as_slice).iter().filter_map(Value::as_str)
    {
        let step = step.replace("@additional_args", "").replace("@no_additional_args", "");
        let (first, rest) = step.trim().split_once(' ').unwrap_or((step.trim(), ""));
        let found = match first {
            "@putenv" => {
                variables += &format!("{rest} ");
                continue;
            }
            "@php" => vec![format!("php {rest}")],
            "Composer\\Config::disableProcessTimeout" => continue,
            _ if first.starts_with('@') && first != "@composer" && depth > 0 => {
                self::script(dir, &first[1..], depth - 1).into_iter().map(|inner| format!("{inner} {rest}")).collect()
            }
            _ => vec![step.clone()],
        };
        steps.extend(found.iter().map(|step| format!("{variables}{}", step.trim())));
    }
    steps
}

/// The call of PHPUnit or Pest that a command comes down to.
fn direct_call(dir: &Path, command: &str) -> Option<CommandLine> {
    // Composer puts `vendor/bin` on the path.
    let bare = regex(r"^((?:\w+=\S* )*)(phpunit|pest|simple-phpunit)\b");
    let has_own = bare.captures(command).is_some_and(|groups| dir.join("vendor/bin").join(&groups[2]).exists());
    let command = if has_own { bare.replace(command, "${1}vendor/bin/$2") } else { command.into() };
    let program = if is_pest(dir) { "${1}vendor/bin/pest" } else { "${1}vendor/bin/phpunit" };
    // These options of `artisan test` are PHPUnit's own.
    let artisan = regex(
        r"^((?:\w+=\S* )*)php artisan test((?: --(?:testsuite|filter|group|exclude-group)[= ]\S+| tests\S*)*)(?: --ansi)?$",
    );
    let command = CommandLine::from(&*artisan.replace(&command, format!("{program}$2")));
    framework::called_by(&command).filter(|runner| ["phpunit", "pest"].contains(&runner.name())).map(|_| command)
}

/// The same tests in one process, with no coverage report.
fn without_coverage(call: &CommandLine) -> String {
    let unwanted = regex(
        r" (?:--coverage-(?:clover|cobertura|crap4j|filter|html|openclover|php|xml)[= ]|--min[= ]|--processes[= ]|-d ?(?:xdebug|pcov))\S+| --(?:coverage(?:-text)?|path-coverage|parallel|testdox)(?:=\S+)?\b(?<more>-)?|XDEBUG_MODE=\S+ ",
    );
    // A longer option, such as `--testdox-html`, only begins like an unwanted one.
    let rest = |groups: &regex::Captures| groups.name("more").map_or(String::new(), |_| groups[0].to_owned());
    unwanted.replace_all(&call.to_string(), rest).into_owned()
}

/// One command for all the calls. Those that differ only in their test suite become one call, which can be forked.
fn joined(mut calls: Vec<String>) -> Option<CommandLine> {
    calls.dedup();
    let option = regex(r"^(.*) --testsuite[= ]([\w,-]+)(.*)$");
    let parts: Option<Vec<[&str; 3]>> = calls.iter().map(|call| Some(option.captures(call)?.extract().1)).collect();
    let text = match parts.as_deref() {
        Some(all @ [[before, _, after], _, ..])
            if all.iter().all(|[one, _, other]| one == before && other == after) =>
        {
            format!("{before} --testsuite {}{after}", Vec::from_iter(all.iter().map(|[_, suite, _]| *suite)).join(","))
        }
        _ => calls.join(" && "),
    };
    (!text.is_empty()).then_some(CommandLine::Shell(text))
}

/// For `composer test` or `php artisan test`, the one call of PHPUnit or Pest that it makes, if it does no more.
pub fn unwrapped(dir: &Path, command: &CommandLine) -> Option<CommandLine> {
    let text = command.to_string();
    let Some(groups) = regex(r"^composer (?:run |run-script )?([\w:-]+)(?: --( .*))?$").captures(text.trim()) else {
        return direct_call(dir, text.trim()).filter(|_| text.contains("artisan test"));
    };
    let mut steps = script(dir, &groups[1], DEEPEST);
    steps.retain(|step| !step.contains("artisan config:clear") || dir.join("bootstrap/cache/config.php").exists());
    let [only] = &steps[..] else { return None };
    direct_call(dir, &format!("{only}{}", groups.get(2).map_or("", |arguments| arguments.as_str())))
}
