//! CMake projects. They are configured in a copy, with one option after another, until they have tests.

mod file_api;
mod presets;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use path_clean::PathClean;

use super::native::{Build, framework_in, fresh_folder};
use super::{Probe, text_of};
use crate::discover::files;
use crate::framework::regex;
use crate::process::CommandLine;
use file_api::Described;

const CACHE: &str = "CMakeCache.txt";
/// Options that turn tests on, those that turn them off, and those among the first that turn on something else.
const TEST_OPTION: &str = r"(?i)test(?:s|ing|suite)?(?:$|_)|developer_mode";
const NO_TEST_OPTION: &str = r"(?i)(?:^|_)(?:disable|skip|no|without)_(?:\w+_)?(?:unit)?test(?:s|ing)?$";
const OTHER_OPTION: &str = r"(?i)fuzz|bench|perf|valgrind|cover|install|slow|long|system|download|(?:^|_)no_|disable|skip|^(?:cmake|gtest|gmock|catch|doctest)_|latest";
/// Options for parts that no test needs, and that often need a tool of their own.
const EXTRA_OPTION: &str = r"(?i)(?:^|_)(?:docs?|documentation|bench(?:marks?)?|examples?|samples?|fuzz\w*)$";
/// At most this many options, presets or folders are tried in a search for tests.
const MOST_TRIES: usize = 8;

/// One way to configure the project. The folders are relative to it.
#[derive(Clone)]
struct Start {
    /// The arguments that say which sources, which build folder and which preset.
    arguments: Vec<String>,
    folder: String,
    /// A test preset that chooses tests or sets their variables.
    test_preset: Option<String>,
    options: BTreeMap<String, bool>,
}

impl Start {
    fn plain(source: &str, folder: &str) -> Self {
        let arguments = ["-S", source, "-B", folder].map(str::to_owned).into();
        Self { arguments, folder: folder.to_owned(), test_preset: None, options: BTreeMap::new() }
    }

    fn command(&self) -> CommandLine {
        let options =
            self.options.iter().map(|(name, &is_on)| format!("-D{name}={}", if is_on { "ON" } else { "OFF" }));
        CommandLine::of(["cmake".to_owned()].into_iter().chain(self.arguments.clone()).chain(options))
    }

    /// The usual commands, for a project of which nothing more is known.
    fn usual(&self, has_tests: bool) -> Build {
        Build {
            system: "CMake".into(),
            setup: Some(self.command()),
            build: Some(CommandLine::of(["cmake", "--build", &self.folder])),
            test: Some(CommandLine::of(["ctest", "--test-dir", &self.folder])),
            runner: Some("ctest".into()),
            has_tests,
            targets: Vec::new(),
        }
    }
}

pub fn is_in(dir: &Path) -> bool {
    regex(r"(?im)^\s*project\s*\(").is_match(&text_of(&dir.join("CMakeLists.txt")))
}

/// The caches of the project's build folders, the newest first. Those that turn `assert` off come last.
pub fn caches(dir: &Path) -> Vec<PathBuf> {
    let mut walk = walkdir::WalkDir::new(dir).max_depth(3).into_iter();
    let mut caches = Vec::new();
    while let Some(entry) = walk.next() {
        let Some(folder) = entry.ok().filter(|entry| entry.file_type().is_dir()) else { continue };
        let cache = folder.path().join(CACHE);
        if folder.depth() > 0 && (cache.exists() || folder.file_name() == ".git") {
            walk.skip_current_dir();
        }
        if cache.exists() {
            caches.push(cache);
        }
    }
    caches.sort_by_cached_key(|path| {
        let is_release =
            cached(&text_of(path), "CMAKE_BUILD_TYPE").is_some_and(|kind| kind.to_lowercase().contains("rel"));
        (is_release, std::cmp::Reverse(path.metadata().and_then(|file| file.modified()).ok()))
    });
    caches
}

fn cached<'a>(cache: &'a str, name: &str) -> Option<&'a str> {
    cache.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.split_once('=')?.1))
}

/// The ways to try, in order: what the user has configured, the usual preset, no preset, and then the rest.
fn starts(dir: &Path) -> Vec<Start> {
    let (mut presets, mut starts) = (presets::read(dir), Vec::new());
    for path in caches(dir) {
        let (cache, folder) = (text_of(&path), path.parent().unwrap_or(dir));
        // The project may have been moved since, with its build folder.
        let homes = cached(&cache, "CMAKE_CACHEFILE_DIR").zip(cached(&cache, "CMAKE_HOME_DIRECTORY"));
        let Some((then, home)) = homes else { continue };
        let source = folder.join(files::relative(then.as_ref(), home.as_ref())).clean();
        let [source, folder] =
            [&source, folder].map(|path| files::relative(dir, path)).map(|path| Path::new(&path).clean());
        let (source, folder) = (source.to_string_lossy(), folder.to_string_lossy());
        if let Some(position) = presets.iter().position(|(_, preset)| preset.folder == folder) {
            starts.push(presets.remove(position).1);
        } else if [".", "test", "tests"].contains(&&*source) {
            starts.push(Start::plain(&source, &folder));
        }
    }
    let is_usual = |name: &str| ["default", "dev", "debug", "test", "tests"].contains(&name.to_lowercase().as_str());
    let is_only = presets.len() == 1;
    starts.extend(presets.extract_if(.., |(name, _)| is_only || is_usual(name)).map(|(_, start)| start));
    starts.push(Start::plain(".", fresh_folder(dir)));
    let own_projects = ["tests", "test"].into_iter().filter(|folder| is_in(&dir.join(folder)));
    starts.extend(own_projects.map(|folder| Start::plain(folder, fresh_folder(dir))));
    starts.extend(presets.into_iter().map(|(_, start)| start).take(MOST_TRIES));
    starts
}

pub fn describe(dir: &Path, probe: &mut dyn Probe) -> Build {
    // If no way finds tests, one that failed to configure is preferred, since its error tells the user most.
    let (mut failed, mut untested) = (None, None);
    for start in starts(dir) {
        let is_preset = start.arguments[0] == "--preset";
        match find_tests(dir, start, probe) {
            Ok(build) if build.has_tests => return build,
            Ok(build) => {
                untested.get_or_insert(build);
            }
            Err(start) if !is_preset => {
                failed.get_or_insert(start.usual(true));
            }
            Err(_) => {}
        }
        probe.reset();
    }
    failed.or(untested).unwrap_or_else(|| Start::plain(".", fresh_folder(dir)).usual(false))
}

/// Changes options until the project configures and has tests. The error is the way in which it failed to configure.
fn find_tests(dir: &Path, mut start: Start, probe: &mut dyn Probe) -> Result<Build, Start> {
    let (mut failed, mut best, mut latest): (_, Option<Build>, Option<(String, bool)>) = (None, None, None);
    for _ in 0..MOST_TRIES {
        let described = file_api::configure(dir, &start.folder, &start.command(), probe);
        let cache = text_of(&probe.copy_of(&dir.join(&start.folder).join(CACHE)));
        let untried = |pattern: &str, is_on: bool, start: &Start| {
            let mut names = options(dir, &cache, pattern, is_on);
            names.retain(|name| !start.options.contains_key(name));
            names
        };
        let extras = untried(EXTRA_OPTION, true, &start);
        match described {
            None if !extras.is_empty() => {
                start.options.extend(extras.into_iter().map(|name| (name, false)));
                continue;
            }
            None => {
                failed.get_or_insert(start.clone());
                let Some((name, value)) = latest.take() else { break };
                start.options.insert(name, !value);
            }
            Some(described) => {
                let build = commands(dir, &start, &cache, described, probe);
                if build.has_tests && build.runner.as_deref() == Some("ctest") {
                    return Ok(build);
                }
                // Programs that only look like tests are kept as the best so far, until an option brings registered
                // tests or other programs.
                if best.as_ref().is_none_or(|best| build.has_tests && build.test != best.test) {
                    best = Some(build);
                }
            }
        }
        let other = regex(OTHER_OPTION);
        let to_turn_on = untried(TEST_OPTION, false, &start).into_iter().filter(|name| !other.is_match(name));
        let to_turn_off = untried(NO_TEST_OPTION, true, &start).pop();
        latest = to_turn_off.map(|name| (name, false)).or(to_turn_on.min_by_key(String::len).map(|name| (name, true)));
        let Some((name, value)) = latest.clone() else { break };
        start.options.insert(name, value);
    }
    match (failed, best) {
        (failed, Some(build)) if failed.is_none() || build.has_tests => Ok(build),
        (failed, _) => Err(failed.unwrap_or(start)),
    }
}

/// The names of the options that match and are on, or off. A variable that is only tested counts as one that is off.
fn options(dir: &Path, cache: &str, pattern: &str, is_on: bool) -> Vec<String> {
    let truth = |value: &str| ["ON", "TRUE", "YES", "Y", "1"].contains(&value.trim().to_uppercase().as_str());
    let entries = cache.lines().filter_map(|line| line.split_once(":BOOL="));
    let mut names = Vec::from_iter(entries.filter(|(_, value)| truth(value) == is_on).map(|(name, _)| name.to_owned()));
    if !is_on {
        let lists = text_of(&dir.join("CMakeLists.txt"));
        let condition = regex(r"(?i:\bif\s*\(|\bAND\s|\bOR\s)\s*([A-Za-z]\w+)\s*(?:\)|AND|OR)");
        let tested = condition.captures_iter(&lists).map(|groups| groups[1].to_owned());
        names.extend(tested.filter(|name| cached(cache, name).is_none()));
    }
    let pattern = regex(pattern);
    names.retain(|name| pattern.is_match(name));
    names
}

/// The commands for a project that has been configured.
fn commands(dir: &Path, start: &Start, cache: &str, described: Vec<Described>, probe: &mut dyn Probe) -> Build {
    let mut build = start.usual(true);
    let word = regex(r"(?i:(?:^|[^a-z])(?:unit|self|run|g)?test)|[a-z]Test|(?i:tests|[^ae]test)(?:\W|$)");
    let is_test = |one: &&Described| {
        let is_in_tests = |path: &PathBuf| word.is_match(&files::relative(dir, path));
        one.program.is_some() && (word.is_match(&one.target.name) || one.target.sources.iter().any(is_in_tests))
    };
    let other = regex("(?i)fuzz|bench|perf|example");
    let programs = Vec::from_iter(described.iter().filter(is_test).filter(|one| !other.is_match(&one.target.name)));
    let has_configurations = cached(cache, "CMAKE_GENERATOR").is_some_and(|name| name.contains("Multi-Config"));
    let configuration = |flag: &'static str| [flag, "Debug"].into_iter().filter(move |_| has_configurations);

    let mut words = vec!["cmake", "--build", &start.folder];
    words.extend(configuration("--config"));
    let is_excluded = |path: PathBuf| path.ends_with("CMakeLists.txt") && text_of(&path).contains("EXCLUDE_FROM_ALL");
    if !programs.is_empty() && files::walk(dir).any(is_excluded) {
        words.extend(["--target", "all"].into_iter().chain(programs.iter().map(|one| one.target.name.as_str())));
    }
    build.build = Some(CommandLine::of(words));

    if let Some(folder) = folder_with_tests(dir, &start.folder, Vec::from_iter(configuration("-C")), probe) {
        let place = start.test_preset.as_ref().map_or(["--test-dir", &folder], |preset| ["--preset", preset]);
        build.test = Some(CommandLine::of(["ctest"].into_iter().chain(place).chain(configuration("-C"))));
    } else if !programs.is_empty() {
        let call = |one: &&Described| call_in_its_folder(&Path::new(&start.folder).join(one.program.as_ref()?));
        let calls = Vec::from_iter(programs.iter().filter_map(call));
        let each = Vec::from_iter(calls.iter().map(|call| format!("({call})")));
        build.test = Some(CommandLine::Shell(if let [only] = &calls[..] { only.clone() } else { each.join(" && ") }));
        let framework = programs[0].target.sources.iter().find_map(|path| framework_in(path));
        build.runner = framework.filter(|_| calls.len() == 1).map(str::to_owned);
    } else {
        build.has_tests = false;
    }
    Build { targets: described.into_iter().map(|one| one.target).collect(), ..build }
}

/// As CTest would, this starts a program in the folder in which it was built.
fn call_in_its_folder(program: &Path) -> Option<String> {
    let [folder, name] = [program.parent()?.as_os_str(), program.file_name()?].map(|part| part.to_string_lossy());
    Some(format!("cd {} && ./{}", shlex::try_quote(&folder).ok()?, shlex::try_quote(&name).ok()?))
}

/// The outermost part of a build folder in which CTest finds tests. Some projects enable testing only in a sub-folder.
fn folder_with_tests(dir: &Path, folder: &str, flags: Vec<&str>, probe: &mut dyn Probe) -> Option<String> {
    let top = probe.copy_of(&dir.join(folder));
    let walk = walkdir::WalkDir::new(&top).max_depth(3).sort_by_file_name().into_iter();
    let entries = walk.filter_entry(|entry| entry.file_name() != "_deps").flatten();
    let mut lists = Vec::from_iter(entries.filter(|entry| entry.file_name() == "CTestTestfile.cmake"));
    lists.sort_by_key(walkdir::DirEntry::depth);
    let folders =
        lists.iter().filter_map(|list| Some(Path::new(folder).join(list.path().parent()?.strip_prefix(&top).ok()?)));
    folders.map(|folder| folder.clean().to_string_lossy().into_owned()).take(MOST_TRIES).find(|folder| {
        let listing = CommandLine::of(["ctest", "-N", "--test-dir", folder].into_iter().chain(flags.clone()));
        probe.run(dir, &listing).is_some_and(|output| regex("Total Tests: [1-9]").is_match(&output))
    })
}
