//! A project in a temporary folder, and what `mutate` says of it.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// Leaves the test if a program or a file is missing, which is a failure under CI.
macro_rules! needs {
    ($($name:expr),+) => {
        if !($(crate::support::has($name))&&+) {
            return;
        }
    };
}

pub fn has(name: &str) -> bool {
    let is_there = which::which(name).is_ok() || Path::new(name).is_absolute() && Path::new(name).exists();
    if !is_there {
        assert!(std::env::var_os("CI").is_none(), "{name} is missing; .ci/install installs it");
        // Past the harness, which hides what a passing test prints.
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        std::io::stderr().write_all(format!("SKIPPED {test}: {name} is missing\n").as_bytes()).unwrap();
    }
    is_there
}

pub const GTEST: &str = "/usr/include/gtest/gtest.h";

/// Of its mutants, the three at the boundary survive [`WEAK_TEST`].
pub const PRICE: &str = "<?php\nfunction price($total) {\n    if ($total >= 100) {\n        return $total - 10;\n    }\n    return $total;\n}\n";
pub const WEAK_TEST: &str =
    "<?php\nrequire __DIR__ . '/price.php';\nexit(price(50) === 50 && price(150) === 140 ? 0 : 1);\n";
pub const STRONG_TEST: &str = "<?php\nrequire __DIR__ . '/price.php';\nexit(price(99) === 99 && price(100) === 90 && price(150) === 140 ? 0 : 1);\n";

/// A folder of settings with which Debian's PHP loads only the extensions that the tests use, and so starts in less
/// than half the time.
fn lean_php() -> Option<String> {
    static FOLDER: LazyLock<Option<String>> = LazyLock::new(|| {
        which::which("php").ok().filter(|php| php.starts_with("/usr/bin") && Path::new("/etc/php").exists())?;
        let extensions = "pdo xml ctype dom mbstring pdo_sqlite phar posix sqlite3 tokenizer xmlwriter".split(' ');
        let lines: String = extensions.map(|name| format!("extension={name}\n")).collect();
        // Every user can read it there.
        let folder = std::env::temp_dir().join(format!("mutate-tests-php-{}", rustix::process::geteuid().as_raw()));
        fs::create_dir_all(&folder).ok()?;
        fs::write(folder.join("lean.ini"), format!("zend_extension=opcache\n{lines}")).ok()?;
        Some(folder.display().to_string())
    });
    FOLDER.clone()
}

/// The user that root's tests become, to be an ordinary one.
const NOBODY: u32 = 65534;

/// What the system that `mutate` runs on allows, and who runs it.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(target_os = "macos", allow(dead_code))]
pub struct System {
    pub has_namespaces: bool,
    pub has_landlock: bool,
    /// macOS has neither of these two. Without them, Linux takes the paths that macOS does.
    pub has_events: bool,
    pub has_subreaper: bool,
    pub drops_root: bool,
}

impl Default for System {
    fn default() -> Self {
        Self { has_namespaces: true, has_landlock: true, has_events: true, has_subreaper: true, drops_root: false }
    }
}

impl System {
    /// Both ways to confine, each as root and as an ordinary user.
    pub fn all() -> impl Iterator<Item = Self> {
        let is_root = rustix::process::geteuid().is_root();
        if !is_root {
            std::io::stderr().write_all(b"SKIPPED the runs as root: these tests run as an ordinary user\n").unwrap();
        }
        let ways = [(true, false), (false, false), (true, true), (false, true)].into_iter();
        ways.filter(move |&(_, drops_root)| is_root || !drops_root).map(|(has_namespaces, drops_root)| Self {
            has_namespaces,
            drops_root,
            ..Self::default()
        })
    }

    /// Both ways to confine, for what does not depend on who runs it.
    pub fn both() -> impl Iterator<Item = Self> {
        [true, false].into_iter().map(|has_namespaces| Self { has_namespaces, ..Self::default() })
    }

    fn impose(self, command: &mut Command) {
        #[cfg(target_os = "linux")]
        self.refuse_calls(command);
        if self.drops_root {
            command.uid(NOBODY).gid(NOBODY);
        }
    }

    /// Refuses the system calls that this system lacks, as Docker's default profile does.
    #[cfg(target_os = "linux")]
    fn refuse_calls(self, command: &mut Command) {
        use seccompiler::{
            BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
        };
        let calls = [
            (libc::SYS_unshare, self.has_namespaces),
            (libc::SYS_landlock_create_ruleset, self.has_landlock),
            (libc::SYS_inotify_init1, self.has_events),
            (libc::SYS_pidfd_open, self.has_events),
        ];
        let mut refused: BTreeMap<_, _> =
            calls.iter().filter(|(_, has)| !has).map(|&(call, _)| (call, Vec::new())).collect();
        if !self.has_subreaper {
            let option = libc::PR_SET_CHILD_SUBREAPER as u64;
            let is_option = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, option).unwrap();
            refused.insert(libc::SYS_prctl, vec![SeccompRule::new(vec![is_option]).unwrap()]);
        }
        if !refused.is_empty() {
            let (refusal, machine) =
                (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH.try_into().unwrap());
            let filter: BpfProgram =
                SeccompFilter::new(refused, SeccompAction::Allow, refusal, machine).unwrap().try_into().unwrap();
            unsafe { command.pre_exec(move || seccompiler::apply_filter(&filter).map_err(std::io::Error::other)) };
        }
    }
}

/// A server on this machine's loopback that answers each caller with `up` or `down`.
pub struct Service {
    pub port: u16,
    is_up: Arc<AtomicBool>,
}

impl Service {
    pub fn start() -> Self {
        let (listener, is_up) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicBool::new(true)));
        let service = Self { port: listener.local_addr().unwrap().port(), is_up: is_up.clone() };
        std::thread::spawn(move || {
            for mut caller in listener.incoming().flatten() {
                let _ = caller.write_all(if is_up.load(Ordering::SeqCst) { b"up\n" } else { b"down\n" });
            }
        });
        service
    }

    pub fn set_up(&self, is_up: bool) {
        self.is_up.store(is_up, Ordering::SeqCst);
    }
}

pub struct Project {
    temp: TempDir,
    pub dir: PathBuf,
    pub env: BTreeMap<String, String>,
    pub system: System,
    /// A command that starts `mutate`.
    pub wrapper: Vec<String>,
}

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Self {
        Self::named("project", files)
    }

    pub fn named(name: &str, files: &[(&str, &str)]) -> Self {
        let temp = tempfile::tempdir().unwrap();
        let mut project = Self {
            dir: temp.path().canonicalize().unwrap().join(name),
            temp,
            env: BTreeMap::new(),
            system: System::default(),
            wrapper: Vec::new(),
        };
        fs::create_dir_all(&project.dir).unwrap();
        project.env.extend(lean_php().map(|folder| ("PHP_INI_SCAN_DIR".to_owned(), folder)));
        files.iter().for_each(|(path, text)| project.write(path, text));
        project
    }

    /// [`PRICE`], tested by `test`, in which `$OUT` is a folder outside the project.
    pub fn price(test: &str) -> Self {
        let project = Self::new(&[("price.php", PRICE), ("test.php", WEAK_TEST)]);
        project.write("mutate.toml", format!("sources = ['price.php']\ntest = '''{test}'''\n"));
        if test.contains("$OUT") { project.sharing() } else { project }
    }

    /// Lets the commands really write to `$OUT`.
    pub fn sharing(self) -> Self {
        self.write("mutate.toml", format!("writable = ['..']\n{}", self.read("mutate.toml")));
        self
    }

    /// How many processes that this project's runs have started are still there.
    pub fn processes(&self) -> usize {
        let variable = format!("OUT={}\0", self.temp.path().display());
        let environments =
            fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| fs::read(entry.path().join("environ")).ok());
        environments.filter(|environment| String::from_utf8_lossy(environment).contains(&variable)).count()
    }

    pub fn example(name: &str) -> Self {
        let project = Self::new(&[]);
        project.sh(&format!("cp -R '{REPOSITORY}/examples/{name}/.' . && rm -rf .mutate target"));
        project
    }

    pub fn outside(&self, name: &str) -> PathBuf {
        self.temp.path().join(name)
    }

    /// How many lines the commands have written to `$OUT/name`.
    pub fn count(&self, name: &str) -> usize {
        fs::read_to_string(self.outside(name)).unwrap_or_default().lines().count()
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.dir.join(path)).unwrap()
    }

    pub fn append(&self, path: &str, text: &str) {
        self.write(path, self.read(path) + text);
    }

    pub fn command(&self, program: &str) -> Command {
        if self.system.drops_root {
            for entry in walkdir::WalkDir::new(self.temp.path()).into_iter().flatten() {
                if entry.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::uid(&file) != NOBODY) {
                    std::os::unix::fs::lchown(entry.path(), Some(NOBODY), Some(NOBODY)).unwrap();
                }
            }
        }
        let mut command = Command::new(program);
        self.system.impose(&mut command);
        command.current_dir(&self.dir).env("XDG_CACHE_HOME", self.outside("cache")).env("OUT", self.temp.path());
        command
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env_remove("CARGO_TARGET_DIR")
            .env_remove("RUSTC_WORKSPACE_WRAPPER")
            .envs(&self.env);
        for name in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"] {
            command.env(name, "test");
        }
        command
    }

    pub fn sh(&self, script: &str) -> String {
        let ran = Ran::from(self.command("sh").args(["-ec", script]).output().unwrap());
        assert_eq!(ran.code, 0, "{script}\n{}{}", ran.stdout, ran.stderr);
        ran.stdout
    }

    pub fn spawn(&self, arguments: &str) -> Child {
        let mut program = env!("CARGO_BIN_EXE_mutate").to_owned();
        if self.system.drops_root {
            // The checkout may be closed to that user.
            let open = self.outside("mutate").display().to_string();
            if !Path::new(&open).exists() {
                assert!(Command::new("cp").args([&program, &open]).status().unwrap().success());
            }
            program = open;
        }
        let words = [&self.wrapper[..], &[program]].concat();
        let mut command = self.command(&words[0]);
        command
            .args(&words[1..])
            .args(shlex::split(arguments).unwrap())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    pub fn mutate(&self, arguments: &str) -> Ran {
        self.spawn(arguments).wait_with_output().unwrap().into()
    }

    /// A run that must succeed, with two workers unless `arguments` say otherwise.
    pub fn run(&self, arguments: &str) -> Ran {
        self.mutate(&format!("run --format json -j2 {arguments}")).exits(0)
    }

    pub fn list(&self, arguments: &str) -> Ran {
        self.mutate(&format!("list --format json {arguments}")).exits(0)
    }

    /// A default run, after showing that it agrees with the plain loop on every mutant.
    pub fn agreed(&self, arguments: &str) -> Ran {
        let (quick, plain) = (self.run(arguments), self.run(&format!("--plain {arguments}")));
        let class = |mutant: &Value| {
            mutant["status"].as_str().unwrap().replace("timeout", "killed").replace("uncovered", "survived")
        };
        assert!(!quick.mutants().is_empty() && quick.mutants().len() == plain.mutants().len());
        for (one, other) in quick.mutants().iter().zip(plain.mutants()) {
            assert_eq!(class(one), class(&other), "{one}\n{}", quick.stderr);
        }
        quick
    }

    /// Every file of the project but our own state, with its content and its time.
    pub fn state(&self) -> BTreeMap<PathBuf, (Vec<u8>, std::time::SystemTime)> {
        let entries =
            walkdir::WalkDir::new(&self.dir).into_iter().filter_entry(|entry| entry.file_name() != ".mutate").flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        files
            .map(|entry| {
                (
                    entry.path().to_owned(),
                    (fs::read(entry.path()).unwrap(), entry.metadata().unwrap().modified().unwrap()),
                )
            })
            .collect()
    }
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.stderr, self.stdout);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in:\n{}\n{}",
            self.stderr,
            self.stdout
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "{text:?} in:\n{}\n{}",
            self.stderr,
            self.stdout
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn mutants(&self) -> Vec<Value> {
        self.json()["mutants"].as_array().unwrap().clone()
    }

    pub fn values(&self, key: &str) -> Vec<String> {
        self.mutants()
            .iter()
            .map(|mutant| mutant[key].as_str().map_or(mutant[key].to_string(), str::to_owned))
            .collect()
    }

    pub fn distinct(&self, key: &str) -> Vec<String> {
        self.values(key).into_iter().collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    pub fn count(&self, status: &str) -> usize {
        self.values("status").iter().filter(|found| *found == status).count()
    }

    #[track_caller]
    pub fn mutant(&self, original: &str, replacement: &str) -> Value {
        let is_it = |mutant: &Value| {
            mutant["original"].as_str().unwrap().trim() == original
                && mutant["replacement"].as_str().unwrap().trim() == replacement
        };
        self.mutants()
            .into_iter()
            .find(is_it)
            .unwrap_or_else(|| panic!("no {original} → {replacement} in {}", self.stdout))
    }

    #[track_caller]
    pub fn judged(self, original: &str, replacement: &str, status: &str) -> Self {
        assert_eq!(self.mutant(original, replacement)["status"], status, "{original} → {replacement}\n{}", self.stderr);
        self
    }

    /// Asserts that a mutant has this status, and was judged by this method.
    #[track_caller]
    pub fn judged_by(self, original: &str, replacement: &str, status: &str, method: &str) -> Self {
        let mutant = self.mutant(original, replacement);
        assert_eq!([&mutant["status"], &mutant["judged_by"]], [status, method], "{mutant}\n{}", self.stderr);
        self
    }

    /// Asserts that no mutant was left to the plain loop.
    #[track_caller]
    pub fn was_quick(self) -> Self {
        let slow: Vec<Value> = self.mutants().into_iter().filter(|mutant| mutant["judged_by"] == "plain").collect();
        assert_eq!(slow, [] as [Value; 0], "{}", self.stderr);
        self
    }

    /// The verdicts that [`WEAK_TEST`] truly gives.
    #[track_caller]
    pub fn has_weak_verdicts(self) -> Self {
        assert_eq!(
            (self.count("survived"), self.count("killed")),
            (3, self.mutants().len() - 3),
            "{}\n{}",
            self.stderr,
            self.stdout
        );
        self.judged(">=", ">", "survived")
    }
}

pub fn wait_until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60), "waited in vain");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn signal(child: &Child, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), signal).unwrap();
}
