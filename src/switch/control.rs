//! The files through which switched code learns what to run and tells what it ran.
//!
//! Their paths are built into the code, so a process needs no environment to find them.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Schema;
use super::spec::fill;
use crate::language::support_file;
use crate::source::{Doing, SystemError};

/// The support code reads the table in chunks of this many units.
const CHUNK: usize = 256;

pub enum TraceEvent {
    Hit(usize),
    /// From a warm worker: the project is loaded, and the tests are next.
    Loaded,
    /// A test begins: its group, whose fixtures it shares, and its name.
    Begin(String, String),
    /// The running test's code or data.
    Text(String),
    /// The test has changed this place, which was empty or not.
    Change(String, bool),
    End(Duration),
}

pub struct Control {
    path: PathBuf,
    file: File,
    pub trace: PathBuf,
    /// The table that has every unit traced.
    tracing: Vec<u16>,
    values: Vec<(&'static str, String)>,
    /// The units that are switched on; `None` while all are traced.
    active: Option<Vec<usize>>,
}

impl Control {
    /// It starts out tracing.
    pub fn new(folder: &Path, schema: &Schema) -> Result<Self, SystemError> {
        let spec = &schema.switching.spec;
        let (path, trace) = (folder.join("control"), folder.join("trace"));
        let support = folder.join(Path::new(&spec.support).file_name().unwrap_or_default());
        let units = (schema.units() / CHUNK + 1) * CHUNK;
        let append = rustix::fs::OFlags::WRONLY | rustix::fs::OFlags::APPEND;
        let paths = [("control", &path), ("trace", &trace), ("support", &support)]
            .map(|(name, path)| (name, format!("{path:?}")));
        let values =
            paths.into_iter().chain([("units", units.to_string()), ("append", append.bits().to_string())]).collect();
        let mut tracing = vec![0; units];
        schema.guards().for_each(|unit| tracing[unit] = super::FIRST_ARM);
        let mut control = Self {
            file: File::create(&path).doing("write", &path)?,
            path,
            trace,
            tracing,
            values,
            active: Some(Vec::new()),
        };
        if spec.footer.is_empty() {
            fs::write(&support, fill(support_file(&spec.support), &control.values())).doing("write", &support)?;
        }
        control.start_trace()?;
        Ok(control)
    }

    /// A mutant that clears temporary files may have removed the control file.
    pub fn is_in_place(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() > 0)
    }

    pub(super) fn values(&self) -> Vec<(&str, &str)> {
        self.values.iter().map(|(name, value)| (*name, value.as_str())).collect()
    }

    fn write(&self, first: usize, picks: &[u16]) -> Result<(), SystemError> {
        let bytes: Vec<u8> = picks.iter().flat_map(|pick| pick.to_ne_bytes()).collect();
        self.file.write_all_at(&bytes, first as u64 * 2).doing("write", &self.path)
    }

    pub fn start_trace(&mut self) -> Result<(), SystemError> {
        if self.active.take().is_some() {
            self.write(0, &self.tracing)?;
        }
        fs::write(&self.trace, "").doing("write", &self.trace)
    }

    /// Switches on these arms and no others.
    pub fn activate(&mut self, arms: &[(usize, u16)]) -> Result<(), SystemError> {
        match self.active.replace(arms.iter().map(|(unit, _)| *unit).collect()) {
            Some(units) => units.iter().try_for_each(|&unit| self.write(unit, &[1]))?,
            None => self.write(0, &vec![1; self.tracing.len()])?,
        }
        arms.iter().try_for_each(|&(unit, arm)| self.write(unit, &[arm]))
    }

    /// What has been recorded since the trace was started.
    pub fn events(&self) -> Result<Vec<TraceEvent>, SystemError> {
        let event = |line: &str| match line.split_once('\t') {
            Some(("begin", test)) => {
                test.split_once('\t').map(|(group, name)| TraceEvent::Begin(group.to_owned(), name.to_owned()))
            }
            Some(("text", text)) => Some(TraceEvent::Text(text.to_owned())),
            Some((word @ ("fills" | "changes"), place)) => Some(TraceEvent::Change(place.to_owned(), word == "fills")),
            None if line == "loaded" => Some(TraceEvent::Loaded),
            Some(("end", seconds)) => Duration::try_from_secs_f64(seconds.parse().ok()?).ok().map(TraceEvent::End),
            _ => line.parse().ok().map(TraceEvent::Hit),
        };
        Ok(self.traced()?.lines().filter_map(event).collect())
    }

    /// The units that were run, once for each process that ran them.
    pub fn hits(&self) -> Result<Vec<usize>, SystemError> {
        Ok(self.traced()?.lines().filter_map(|line| line.parse().ok()).collect())
    }

    fn traced(&self) -> Result<String, SystemError> {
        Ok(String::from_utf8_lossy(&fs::read(&self.trace).doing("read", &self.trace)?).into_owned())
    }
}
