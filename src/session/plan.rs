//! Makes the plan that a suite's workers share, and the blueprint of their sandboxes, from the suite's settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::choose::SuitePart;
use super::{Project, RunOptions};
use crate::config::{Placed, Suite};
use crate::discover::files;
use crate::execute::{Plan, RunError, Target, names_worker};
use crate::framework;
use crate::language::Language;
use crate::language::spec::PackageCache;
use crate::process::confine::Mechanism;
use crate::process::os::{physical_memory, scopes_signals};
use crate::process::scheduler;
use crate::sandbox::{Blueprint, Requirements, Stamp};
use crate::source::{Diagnostic, Doing};
use crate::store::{accepted, fingerprint};

/// Where and how the sandboxes of a run are made.
pub struct SandboxSettings<'a> {
    /// The project's folder in the cache.
    pub cache: &'a Path,
    pub mechanism: Mechanism,
    pub copies_all: bool,
}

/// The mechanism for the suites that are confined, and a note if it has gaps.
pub fn find_mechanism(cache: &Path) -> Result<(Mechanism, Option<&'static str>), RunError> {
    let mechanism = scheduler()?.block_on(Mechanism::find(&cache.join("stage"))).map_err(|cause| {
        Diagnostic::new(format!("mutants cannot be confined on this system: {cause}"))
            .help("set `confine = false` in mutate.toml to run them with your full rights, best in a container")
    })?;
    let gap = "this system forbids namespaces, and its Landlock is too old to keep mutants from signalling your other processes";
    Ok((mechanism, (mechanism == Mechanism::AccessRules && !scopes_signals()).then_some(gap)))
}

impl Project {
    /// The plan for a suite's workers, and the fingerprint of all that its verdicts are known to depend on.
    pub(super) fn plan(
        &self,
        part: &SuitePart,
        options: &RunOptions,
        sandbox_settings: &SandboxSettings,
    ) -> Result<(Plan, String), RunError> {
        let (dir, suite) = (&self.settings.dir, part.suite);
        let mut targets = BTreeMap::new();
        for subject in &part.subjects {
            let written = dir.join(&*subject.source.path);
            let path = written.canonicalize().doing("read", &written)?;
            targets.insert(subject.source.path.clone(), Target { subject: subject.clone(), path });
        }
        let languages: Vec<_> = part.languages.iter().map(Arc::as_ref).collect();
        let (blueprint, build_fingerprint) = rayon::join(
            || blueprint(dir, suite, &languages, &targets, sandbox_settings),
            || fingerprint::of_build(suite, &languages),
        );
        let blueprint = blueprint?;
        if let Some((name, _)) =
            targets.iter().find(|(_, target)| !blueprint.snapshot.entries.contains_key(&target.path))
        {
            let problem = format!("{name} is outside the folder that is copied, {}", suite.root.display());
            return Err(Diagnostic::new(problem).help("set `root` to a folder that holds all the sources").into());
        }
        let reports = self.settings.reports.iter().filter_map(|(_, file)| file.as_ref().map(path_clean::clean));
        let irrelevant: Vec<PathBuf> =
            reports.chain([dir.join(accepted::FILE_NAME)]).chain(self.config.clone()).collect();
        let files = fingerprint::of_files(&blueprint, &irrelevant);
        let mutants = fingerprint::of_mutants(part.mutants.iter().map(|judged| &judged.mutant));
        let fingerprint = format!(
            "{files} {mutants} {build_fingerprint} {} {}",
            fingerprint::of_tests(suite),
            options.prove_equivalent
        );
        let own_rules = self.catalogue.own_rules().map(|rule| rule.id.clone());
        let plan = Plan {
            suite: suite.clone(),
            runner: framework::of(suite)?,
            targets,
            languages: part.languages.clone(),
            can_share_build: suite.build.is_some() && !may_build_in_worker(suite, &languages, &blueprint),
            blueprint: Arc::new(blueprint),
            build_fingerprint,
            foreign_rules: own_rules.chain([crate::discover::ready::RULE.into()]).collect(),
            plain: options.plain,
            matrix: options.matrix,
            proves_equivalence: options.prove_equivalent,
        };
        Ok((plan, fingerprint))
    }
}

pub(super) fn blueprint(
    dir: &Path,
    suite: &Suite,
    languages: &[&Language],
    targets: &BTreeMap<Arc<str>, Target>,
    sandbox_settings: &SandboxSettings,
) -> Result<Blueprint, RunError> {
    let mut trees = crate::project::dependencies(&suite.dir);
    trees.insert(0, suite.root.clone());
    let name = suite.name.as_ref().map(|name| format!("{}-", &blake3::hash(name.as_bytes()).to_hex()[..6]));
    let caches = languages.iter().flat_map(|language| &language.spec.package_caches).filter(|_| suite.confine);
    // `data/**` names the folder itself too, so that it need not be read.
    let whole = |glob: &Placed<String>| Placed { value: glob.value.trim_end_matches("/**").to_owned(), ..glob.clone() };
    let globs: Vec<_> = suite.no_copy.iter().map(whole).collect();
    let no_copy = files::matcher(dir, &globs)?;
    Ok(Blueprint::new(Requirements {
        folder: sandbox_settings.cache.join(name.unwrap_or_default() + "copy"),
        mechanism: if suite.confine { sandbox_settings.mechanism } else { Mechanism::Off },
        trees,
        left_out: sandbox_settings.cache.parent().into_iter().map(Path::to_owned).collect(),
        ignored: own_outputs(),
        edited: targets.values().map(|target| target.path.clone()).chain([suite.dir.clone(), dir.to_owned()]).collect(),
        no_copy: &no_copy,
        copies_all: sandbox_settings.copies_all,
        is_code: &|path| {
            languages.iter().any(|language| {
                crate::language::has_extension(path, &language.spec.extensions) || language.is_header(path)
            })
        },
        has_no_build: suite.build.is_none(),
        writable: suite.writable.iter().map(|path| writable(dir, &suite.root, path)).collect::<Result<_, _>>()?,
        package_caches: caches.flat_map(|cache| package_cache(cache, suite)).collect(),
        layer_bytes: (physical_memory() / (4 * suite.jobs as u64)).max(256 << 20),
    })?)
}

fn writable(dir: &Path, root: &Path, written: &Placed<String>) -> Result<PathBuf, Diagnostic> {
    let error = |problem: String| Diagnostic::new(problem).at(written.place.as_ref());
    let path = dir.join(expanded(&written.value)).canonicalize().map_err(|cause| {
        error(format!("cannot open `{}`: {cause}", written.value)).help("a `writable` path must exist before the run")
    })?;
    if path.starts_with(root) {
        return Err(error(format!("`{}` is in the project, which is never changed", written.value))
            .help("commands can write to all of their copy, so leave it out"));
    }
    Ok(path)
}

/// A path may begin with `~` for the home folder.
fn expanded(path: &str) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), dirs::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

/// The parts of a package cache that exist. If a command names its program, they are made first.
fn package_cache(cache: &PackageCache, suite: &Suite) -> Vec<PathBuf> {
    let usual = || match (cache.usual.strip_prefix("~/.cache/"), suite.variable("XDG_CACHE_HOME")) {
        (Some(rest), Some(caches)) => Path::new(&caches).join(rest),
        _ => expanded(&cache.usual),
    };
    let folder = suite.variable(&cache.variable).map_or_else(usual, |folder| suite.dir.join(folder));
    if folder.starts_with(&suite.root) {
        return Vec::new();
    }
    if suite.commands().any(|command| command.to_string().contains(&cache.program)) {
        // Where these fail, the program could not have filled the cache either.
        for name in &cache.folders {
            let _ = std::fs::create_dir_all(folder.join(name));
        }
        for name in &cache.locks {
            let _ = std::fs::File::create_new(folder.join(name));
        }
    }
    cache.folders.iter().chain(&cache.locks).filter_map(|name| folder.join(name).canonicalize().ok()).collect()
}

/// Whether a command, or any file that it may run, names a variable that differs between workers.
fn may_build_in_worker(suite: &Suite, languages: &[&Language], blueprint: &Blueprint) -> bool {
    let commands = suite.setup.iter().chain(&suite.build).map(|command| command.value.to_string());
    let files = blueprint.snapshot.entries.keys().cloned().chain(fingerprint::outside_files(suite, languages));
    names_worker(commands.chain(suite.env.values().cloned()), files.collect())
}

/// The files that our stdout and stderr go to, which are no part of the project even if they lie in it.
pub(super) fn own_outputs() -> Vec<(u64, u64)> {
    let files = ["/dev/stdout", "/dev/stderr"].iter().filter_map(|path| std::fs::metadata(path).ok());
    files.map(|file| Stamp::of(&file).inode).collect()
}
