//! The files through which instrumented code learns what to run and tells what it ran. `docs/runtime.md` has
//! their formats. Their paths are built into the code, so a process needs no environment to find them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Schema;
use super::spec::fill;
use crate::language::support_file;
use crate::source::{Doing, SystemError};

/// Runtimes may read the table in chunks of this many units.
const CHUNK: usize = 256;
/// A loop or a call is over its limit when it has run this many times as often as in the unmutated suite.
const WORK_FACTOR: f64 = 100.0;

const LONGEST_TRACE: u64 = 1 << 20;

/// One line of the trace.
pub enum TraceEvent {
    /// This unit has run.
    Hit(usize),
    /// The same, where that may have been before `main`.
    EarlyHit(usize),
    /// A process has loaded this file as code.
    Load(PathBuf),
    /// A sample of an observation point.
    Value(usize, String),
    Begin,
    /// A test has ended. It shares fixtures with the others of its group.
    End {
        time: Duration,
        group: String,
        name: String,
        text: String,
    },
    Fail(String),
    /// The next failure owes nothing to the random numbers that the process has inherited.
    Independent,
    /// A fork has run the tests that it was asked for.
    Stop,
}

impl TraceEvent {
    fn parse(line: &str) -> Option<Self> {
        Some(match line.split('\t').collect::<Vec<_>>()[..] {
            ["load", path] => Self::Load(path.into()),
            ["value", unit, sample] => Self::Value(unit.parse().ok()?, sample.into()),
            ["begin"] => Self::Begin,
            ["end", seconds, group, name, text] => {
                let time = Duration::try_from_secs_f64(seconds.parse().ok()?).unwrap_or_default();
                Self::End { time, group: group.into(), name: name.into(), text: text.into() }
            }
            ["fail", name] => Self::Fail(name.into()),
            ["independent"] => Self::Independent,
            ["stop"] => Self::Stop,
            _ => match line.split_once(' ') {
                Some((unit, _)) => Self::EarlyHit(unit.parse().ok()?),
                None => Self::Hit(line.parse().ok()?),
            },
        })
    }
}

/// One worker's files for switching mutants on, setting limits on work, and reading the trace.
pub struct Switches {
    table: (PathBuf, File),
    /// The runtime, for a language that loads it from a file.
    pub runtime: PathBuf,
    /// An empty file for each part of the code that a build may leave out.
    pub markers: Vec<PathBuf>,
    trace: PathBuf,
    limits: PathBuf,
    /// Instrumented code adds to this file while a loop or a call is over its limit.
    pub overruns: PathBuf,
    /// The table that has every unit traced.
    tracing: Vec<u16>,
    counters: usize,
    values: Vec<(&'static str, String)>,
    /// The units that are switched on. It is `None` while all are traced.
    active: Option<Vec<usize>>,
    /// How much of the trace has been read.
    read: u64,
    /// The units among all hits so far that may have run before `main`.
    pub early_hits: HashSet<usize>,
}

impl Switches {
    /// Makes the files in `folder`. At first every unit is traced and all limits are zero, so that all work is
    /// reported.
    pub fn new(folder: &Path, schema: &Schema) -> Result<Self, SystemError> {
        let spec = &schema.switching.spec;
        let [table, trace, limits, overruns] =
            ["switches", "trace", "limits", "overruns"].map(|name| folder.join(name));
        let runtimes = [&spec.support, &schema.switching.observing.spec.runtime];
        let [support, observer] = runtimes.map(|file| folder.join(Path::new(file).file_name().unwrap_or_default()));
        let markers = Vec::from_iter((0..schema.conditionals()).map(|number| folder.join(format!("marker-{number}"))));
        for marker in &markers {
            // An empty file might be opened and not read, which its access time would not show.
            fs::write(marker, "\n").doing("write", marker)?;
        }
        let (units, counters) = ((schema.units() / CHUNK + 1) * CHUNK, schema.counters() + 1);
        let append = rustix::fs::OFlags::WRONLY | rustix::fs::OFlags::APPEND;
        let paths = [
            ("switches", &table),
            ("trace", &trace),
            ("limits", &limits),
            ("overruns", &overruns),
            ("support", &support),
            ("observer", &observer),
        ];
        let numbers = [
            ("units", units),
            ("counters", counters),
            ("slots", super::SLOTS),
            ("uncounted", spec.uncounted),
            ("append", append.bits() as usize),
        ];
        let values = paths.map(|(name, path)| (name, format!("{path:?}")));
        let mut values = Vec::from(values);
        values.extend(numbers.map(|(name, number)| (name, number.to_string())));
        values.push(("runtime", fill(&spec.runtime, &[("support", &format!("{support:?}"))])));
        let mut tracing = vec![0; units];
        for unit in schema.guards() {
            tracing[unit] = super::FIRST_ARM;
        }
        let table = (table.clone(), File::create(&table).doing("write", &table)?);
        let mut switches = Self {
            table,
            runtime: support.clone(),
            markers,
            trace,
            limits,
            overruns,
            tracing,
            counters,
            values,
            active: Some(Vec::new()),
            read: 0,
            early_hits: HashSet::new(),
        };
        if spec.footer.is_empty() {
            for (path, runtime) in [support, observer].iter().zip(runtimes) {
                fs::write(path, fill(support_file(runtime), &switches.values())).doing("write", path)?;
            }
        }
        switches.clear_limits()?;
        switches.start_trace()?;
        Ok(switches)
    }

    /// Whether the files are still there. A mutant that clears temporary files may have removed them.
    pub fn is_in_place(&self) -> bool {
        self.table.1.metadata().is_ok_and(|file| file.nlink() > 0)
    }

    /// The values for the holes of a runtime's text.
    pub fn values(&self) -> Vec<(&str, &str)> {
        self.values.iter().map(|(name, value)| (*name, value.as_str())).collect()
    }

    fn write(&self, first: usize, picks: &[u16]) -> Result<(), SystemError> {
        let bytes: Vec<u8> = picks.iter().flat_map(|pick| pick.to_ne_bytes()).collect();
        self.table.1.write_all_at(&bytes, first as u64 * 2).doing("write", &self.table.0)
    }

    /// Switches every mutant off, has every unit traced, and empties the trace.
    pub fn start_trace(&mut self) -> Result<(), SystemError> {
        if self.active.take().is_some() {
            self.write(0, &self.tracing)?;
        }
        self.clear()
    }

    pub fn is_tracing(&self) -> bool {
        self.active.is_none()
    }

    /// Switches on these arms and no others, and empties the trace.
    pub fn activate(&mut self, arms: &[(usize, u16)]) -> Result<(), SystemError> {
        match self.active.replace(arms.iter().map(|(unit, _)| *unit).collect()) {
            Some(units) => units.iter().try_for_each(|&unit| self.write(unit, &[1]))?,
            None => self.write(0, &vec![1; self.tracing.len()])?,
        }
        arms.iter().try_for_each(|&(unit, arm)| self.write(unit, &[arm]))?;
        self.clear()
    }

    /// Starts the trace and the overruns afresh. Emptying a file makes some file systems write it to disk, so a short
    /// trace is only read past.
    fn clear(&mut self) -> Result<(), SystemError> {
        let size = |path: &Path| path.metadata().map_or(u64::MAX, |file| file.len());
        self.read = size(&self.trace);
        if self.read > LONGEST_TRACE {
            self.read = 0;
            fs::write(&self.trace, "").doing("write", &self.trace)?;
        }
        if size(&self.overruns) > 0 {
            fs::write(&self.overruns, "").doing("write", &self.overruns)?;
        }
        Ok(())
    }

    /// What has been recorded since the last call, or since the trace was emptied.
    pub fn events(&mut self) -> Result<Vec<TraceEvent>, SystemError> {
        let mut bytes = Vec::new();
        let mut file = File::open(&self.trace).doing("read", &self.trace)?;
        file.seek(SeekFrom::Start(self.read)).and_then(|_| file.read_to_end(&mut bytes)).doing("read", &self.trace)?;
        self.read += bytes.len() as u64;
        Ok(String::from_utf8_lossy(&bytes).lines().filter_map(TraceEvent::parse).collect())
    }

    /// The units among those events, once for each process that ran them.
    pub fn hits(&mut self, schema: &Schema) -> Result<Vec<usize>, SystemError> {
        let mut hits = Vec::new();
        for event in self.events()? {
            match event {
                TraceEvent::Hit(unit) => hits.push(unit),
                TraceEvent::EarlyHit(unit) => {
                    hits.push(unit);
                    self.early_hits.insert(unit);
                }
                _ => {}
            }
        }
        Ok(schema.with_constants(hits))
    }

    /// The limit for each counter that follows from a run of the unmutated suite with limits of zero.
    pub fn measured_limits(&self, schema: &Schema) -> Result<Vec<f64>, SystemError> {
        let mut counts = vec![0.0; self.counters];
        let text = fs::read_to_string(&self.overruns).doing("read", &self.overruns)?;
        for (counter, passes) in text.lines().filter_map(|line| line.split_once(' ')) {
            if let Some(count) = counter.parse().ok().and_then(|counter: usize| counts.get_mut(counter)) {
                *count += passes.parse().unwrap_or(0.0);
            }
        }
        let uncounted = schema.switching.spec.uncounted.max(1) as f64;
        Ok(counts.into_iter().map(|count| (count + uncounted) * WORK_FACTOR).collect())
    }

    /// Sets all limits to zero, so that all work is reported.
    pub fn clear_limits(&self) -> Result<(), SystemError> {
        self.set_limits(&vec![0.0; self.counters])
    }

    pub fn set_limits(&self, limits: &[f64]) -> Result<(), SystemError> {
        let bytes: Vec<u8> = limits.iter().flat_map(|limit| limit.to_ne_bytes()).collect();
        fs::write(&self.limits, bytes).doing("write", &self.limits)
    }
}

/// The distinct units among events.
pub fn units_in(events: &[TraceEvent]) -> HashSet<usize> {
    events.iter().filter_map(|event| if let TraceEvent::Hit(unit) = event { Some(*unit) } else { None }).collect()
}
