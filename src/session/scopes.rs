//! Which files and lines the options of a run leave in scope.

use std::path::{Path, PathBuf};

use super::{Project, Selection};
use crate::discover::files::{self, Files};
use crate::select::changed::Changes;
use crate::select::{PathScope, Scope};
use crate::source::{Diagnostic, nearest};

impl Project {
    /// The files and lines that the paths on the command line name.
    pub(super) fn path_scope(&self, paths: &[PathScope], files: &Files) -> Result<Scope, Diagnostic> {
        if paths.is_empty() {
            return Ok(Scope::whole(files.keys()));
        }
        let (dir, mut scope) = (&self.settings.dir, Scope::default());
        for path in paths {
            // Infection's --filter also takes a bare file name.
            let name = files::relative(&super::current_folder()?, &path.path);
            let is_named = |file: &str| {
                if path.path.exists() {
                    path.covers(&dir.join(file))
                } else {
                    [file.as_ref(), &*Path::new(file).with_extension("")].iter().any(|file| file.ends_with(&name))
                }
            };
            let mut covered = files.keys().filter(|file| is_named(file)).peekable();
            if covered.peek().is_none() {
                let problem = format!(
                    "`{name}` {}",
                    if path.path.exists() { "is not among the `sources`, or is excluded" } else { "does not exist" }
                );
                let nearest = nearest(&name, files.keys().map(String::as_str)).unwrap_or_default();
                return Err(Diagnostic::new(problem).help(format!("the nearest source is `{nearest}`")));
            }
            for file in covered {
                scope.add(file, path.lines.clone());
            }
        }
        Ok(scope)
    }

    /// The files that `--file`, `--exclude` and `-p` leave.
    pub(super) fn glob_scope(&self, selection: &Selection, files: &Files) -> Result<Scope, Diagnostic> {
        let (dir, here) = (&self.settings.dir, super::current_folder()?);
        let [wanted, unwanted] = [&selection.files, &selection.excludes]
            .map(|globs| Vec::from_iter(globs.iter().map(|glob| files::at_any_depth(glob).into())));
        let (is_wanted, is_unwanted) = (files::matcher(&here, &wanted)?, files::matcher(&here, &unwanted)?);
        let mut folders = Vec::new();
        for suite in self
            .settings
            .suites
            .iter()
            .filter(|suite| !selection.packages.is_empty() && super::commands::is_cargo(suite))
        {
            folders.extend(crate::project::cargo::folders_of(&suite.dir, &selection.packages)?);
        }
        let is_left = |file: &&String| {
            let path = path_clean::clean(dir.join(file));
            (wanted.is_empty() || path.ancestors().any(&is_wanted))
                && !path.ancestors().any(&is_unwanted)
                && (folders.is_empty() || folders.iter().any(|folder| path.starts_with(folder)))
        };
        if !files.keys().any(|file| is_left(&file)) {
            return Err(Diagnostic::new("--file, --exclude and --package leave no source")
                .help(format!("globs start at {}; `mutate list` shows the sources", here.display())));
        }
        Ok(Scope::whole(files.keys().filter(is_left)))
    }

    pub(super) fn changed_scope(&self, changes: &Changes, files: &Files) -> Result<Scope, Diagnostic> {
        let mut scope = Scope::default();
        for file in files.keys() {
            for lines in changes.lines(&self.settings.dir.join(file))? {
                scope.add(file, lines);
            }
        }
        Ok(scope)
    }

    pub(super) fn explain_empty_diff(&self, changes: &Changes, sources: &Files, sources_changed: bool) -> String {
        let dir = &self.settings.dir;
        let is_other_code = |path: &&PathBuf| {
            self.catalogue.languages.of(path).is_some() && !sources.contains_key(&files::relative(dir, path))
        };
        let others_changed = changes
            .paths(dir)
            .filter(is_other_code)
            .any(|path| changes.lines(path).is_ok_and(|lines| !lines.is_empty()));
        let retest = "To see whether new tests kill the last run's survivors: mutate run --survivors";
        match (sources_changed, others_changed) {
            (false, false) => format!("nothing to mutate: no source line has changed since {}", changes.base),
            (false, true) => format!("nothing to mutate: only tests have changed since {}. {retest}", changes.base),
            (true, _) => format!(
                "nothing to mutate: the lines changed since {} hold only tests or code that no rule applies to. {retest}",
                changes.base
            ),
        }
    }
}
