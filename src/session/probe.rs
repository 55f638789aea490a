//! A confined copy of a project that has no settings yet, in which its build system is asked about it.

use std::path::{Path, PathBuf};

use super::plan::{SandboxSettings, blueprint, find_mechanism};
use crate::config::Settings;
use crate::execute::{RunError, StandaloneSandbox};
use crate::language::Languages;
use crate::process::CommandLine;
use crate::project::Probe;
use crate::sandbox::cache::{Cache, Claim};
use crate::source::Document;

/// The copy is made when the first command needs it, and removed at the end.
pub struct CopyProbe<'a> {
    root: &'a Path,
    /// If it is false, every command counts as failed.
    may_run: bool,
    opened: Option<(StandaloneSandbox, Claim)>,
}

impl<'a> CopyProbe<'a> {
    pub fn new(root: &'a Path, may_run: bool) -> Self {
        Self { root, may_run, opened: None }
    }

    fn open(&self) -> Result<(StandaloneSandbox, Claim), RunError> {
        let claim = Cache::open()?.claim(self.root)?;
        let sandbox_settings =
            SandboxSettings { cache: &claim.folder, mechanism: find_mechanism(&claim.folder)?.0, copies_all: false };
        // The name keeps this copy apart from those of the workers, which hold builds worth keeping.
        let settings = Settings::parse(&Document::new("", "[[suite]]\nname = '.probe'"), self.root)?;
        let languages = Languages::built_in();
        let languages = Vec::from_iter(languages.iter().map(|language| &**language));
        let blueprint = blueprint(self.root, &settings.suites[0], &languages, &Default::default(), &sandbox_settings)?;
        Ok((StandaloneSandbox::open(blueprint)?, claim))
    }
}

impl Probe for CopyProbe<'_> {
    fn run(&mut self, dir: &Path, command: &CommandLine) -> Option<String> {
        if self.opened.is_none() && std::mem::take(&mut self.may_run) {
            // Whatever keeps a copy from being made will stop the run too, and is reported there.
            self.opened = self.open().inspect_err(|error| tracing::debug!(%error, "no copy to probe")).ok();
        }
        let finished = self.opened.as_mut()?.0.run(dir, command).ok()?;
        tracing::debug!(%command, end = %finished.end, output = finished.output, "probed");
        finished.succeeded().then_some(finished.output)
    }

    fn copy_of(&self, path: &Path) -> PathBuf {
        self.opened.as_ref().map(|(standalone, _)| standalone.sandbox.behind(path)).unwrap_or_default()
    }

    fn original_of(&self, path: &Path) -> PathBuf {
        let below =
            self.opened.as_ref().and_then(|(standalone, _)| path.strip_prefix(standalone.sandbox.mirror()).ok());
        below.map_or(path.to_owned(), |below| Path::new("/").join(below))
    }

    fn reset(&mut self) {
        self.opened.take_if(|(standalone, _)| standalone.sandbox.reset().is_err());
    }

    fn cache_file(&self, dir: &Path) -> Option<PathBuf> {
        let name = &blake3::hash(dir.as_os_str().as_encoded_bytes()).to_hex()[..12];
        Some(Cache::open().ok()?.folder_of(self.root).join(format!("build-{name}.json")))
    }
}
