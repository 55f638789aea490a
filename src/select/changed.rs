//! The lines changed since the merge base, asked of git.
//!
//! File names come from git's NUL-separated lists and never from a patch, whose headers depend on
//! the user's settings and can be imitated by content.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::scope::{ALL_LINES, Lines};
use crate::source::Diagnostic;

const USUAL_BASES: [&str; 4] = ["origin/main", "origin/master", "main", "master"];
const DIFF: [&str; 6] = ["diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-relative", "--find-renames=30%"];

pub struct Changes {
    git: Git,
    /// What the changes are measured from, for a reader.
    pub base: String,
    /// The merge base, unless there is no commit yet.
    commit: Option<String>,
    /// Each changed file by absolute path, with its path at the base unless it is new.
    files: BTreeMap<PathBuf, Option<PathBuf>>,
}

struct Git(PathBuf);

impl Git {
    fn run<S: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = S>) -> Result<Vec<u8>, Diagnostic> {
        let mut command = Command::new("git");
        // `git diff` would otherwise rewrite the user's index.
        command.args(["--literal-pathspecs", "-c", "diff.autoRefreshIndex=false"]).args(arguments);
        command.current_dir(&self.0).env_remove("GIT_DIFF_OPTS").stdin(Stdio::null());
        let output = command.output().map_err(|error| Diagnostic::new(format!("`--changed` needs git: {error}")))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        Err(Diagnostic::new(format!("`--changed` cannot ask git: {}", String::from_utf8_lossy(&output.stderr).trim())))
    }

    fn line(&self, arguments: &[&str]) -> Option<String> {
        Some(String::from_utf8_lossy(&self.run(arguments).ok()?).trim().to_owned())
    }

    fn commit(&self, name: &str) -> Option<String> {
        self.line(&["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{name}^{{commit}}")])
    }

    fn merge_base(&self, wanted: Option<&str>) -> Result<(String, String), Diagnostic> {
        let remotes = self.line(&["remote"]).unwrap_or_default();
        let remote = remotes.lines().find(|remote| *remote == "origin").or(remotes.lines().next());
        let fetch = |name: &str| {
            let remote = remote.unwrap_or("origin");
            let branch = name.strip_prefix(&format!("{remote}/")).unwrap_or(name);
            let deepen = if self.line(&["rev-parse", "--is-shallow-repository"]).as_deref() == Some("true") {
                " --unshallow"
            } else {
                ""
            };
            format!(
                "run `git fetch{deepen} {remote} {branch}:refs/remotes/{remote}/{branch}`, then use --base {remote}/{branch}"
            )
        };
        let default_branch =
            remote.and_then(|remote| self.line(&["symbolic-ref", "--short", &format!("refs/remotes/{remote}/HEAD")]));
        let names: Vec<String> = match wanted {
            Some(name) => {
                [name.to_owned()].into_iter().chain(remote.map(|remote| format!("{remote}/{name}"))).collect()
            }
            None => default_branch
                .into_iter()
                .filter(|name| !self.is_only_checkout(name))
                .chain(USUAL_BASES.map(str::to_owned))
                .collect(),
        };
        let Some((name, tip)) = names.iter().find_map(|name| Some((name, self.commit(name)?))) else {
            let problem = wanted
                .map_or("this repository has no main or master branch to compare with".into(), |name| {
                    format!("the base `{name}` is not in this repository")
                });
            return Err(Diagnostic::new(problem)
                .help(format!("name another with --base, or {}", fetch(wanted.unwrap_or("main")))));
        };
        let unrelated =
            || Diagnostic::new(format!("HEAD and `{name}` have no commit in common in this clone")).help(fetch(name));
        Ok((name.clone(), self.line(&["merge-base", "HEAD", &tip]).ok_or_else(unrelated)?))
    }

    /// A clone of one branch may take that branch for the remote's default, and find no change.
    fn is_only_checkout(&self, name: &str) -> bool {
        let fetched = self.line(&["config", "--get-regexp", r"^remote\..*\.fetch$"]).unwrap_or_default();
        !fetched.contains('*') && self.commit(name) == self.commit("HEAD")
    }
}

impl Changes {
    pub fn since(dir: &Path, base: Option<&str>) -> Result<Self, Diagnostic> {
        let top = Git(dir.to_owned()).run(["rev-parse", "--show-toplevel"])?;
        let top = Path::new(OsStr::from_bytes(top.strip_suffix(b"\n").unwrap_or(&top)));
        let git = Git(top.canonicalize().unwrap_or_else(|_| top.to_owned()));
        let names = |list: &[u8]| -> Vec<PathBuf> {
            list.split(|&byte| byte == 0)
                .filter(|name| !name.is_empty())
                .map(|name| OsStr::from_bytes(name).into())
                .collect()
        };
        let mut files = BTreeMap::new();
        let mut unversioned = vec!["ls-files", "-z", "--others", "--exclude-standard"];
        let (base, commit) = match git.commit("HEAD") {
            Some(_) => git.merge_base(base).map(|(name, commit)| (name, Some(commit)))?,
            None => ("the start".to_owned(), None),
        };
        if let Some(commit) = &commit {
            let mut fields =
                names(&git.run(DIFF.into_iter().chain(["--name-status", "-z", "-l0", commit, "--"]))?).into_iter();
            while let (Some(status), Some(old)) = (fields.next(), fields.next()) {
                let letter = status.as_os_str().as_bytes()[0];
                let new = if b"RC".contains(&letter) { fields.next().unwrap_or_default() } else { old.clone() };
                files.insert(git.0.join(new), b"MR".contains(&letter).then_some(old));
            }
        } else {
            unversioned.push("--cached");
        }
        files.extend(names(&git.run(unversioned)?).into_iter().map(|name| (git.0.join(name), None)));
        Ok(Self { git, base, commit, files })
    }

    /// The files below `dir` that git takes for changed.
    pub fn paths(&self, dir: &Path) -> impl Iterator<Item = &PathBuf> {
        self.files.keys().filter(move |path| path.starts_with(dir))
    }

    pub fn lines(&self, file: &Path) -> Result<Vec<Lines>, Diagnostic> {
        let file = file.canonicalize().unwrap_or_else(|_| file.to_owned());
        // A changed folder is a submodule, or a repository that git does not track.
        let Some((path, old)) = file.ancestors().find_map(|path| self.files.get_key_value(path)) else {
            return Ok(Vec::new());
        };
        let (Some(old), Some(commit), true) = (old, &self.commit, *path == file) else { return Ok(vec![ALL_LINES]) };
        let options = DIFF.into_iter().chain([
            "--text",
            "--unified=0",
            "--inter-hunk-context=0",
            "--ignore-cr-at-eol",
            commit,
            "--",
        ]);
        let patch = self.git.run(options.map(OsStr::new).chain([old.as_os_str(), file.as_os_str()]))?;
        let lines: Vec<Lines> = patch.split(|&byte| byte == b'\n').filter_map(added_lines).collect();
        // Git takes a file with CR line ends for one line, so it cannot tell which part has changed.
        let is_one_line = || std::fs::read(&file).is_ok_and(|bytes| crate::source::line_end(&bytes) == b'\r');
        Ok(if !lines.is_empty() && is_one_line() { vec![ALL_LINES] } else { lines })
    }
}

/// Content lines all begin with `+`, `-` or `\`, so none can pass for a hunk's header.
fn added_lines(line: &[u8]) -> Option<Lines> {
    let header = String::from_utf8_lossy(line.strip_prefix(b"@@ -")?);
    let added = header.split(' ').nth(1)?.strip_prefix('+')?;
    let (first, count) = added.split_once(',').unwrap_or((added, "1"));
    let (first, count): (usize, usize) = (first.parse().ok()?, count.parse().ok()?);
    (count > 0).then(|| first..=first + count - 1)
}
