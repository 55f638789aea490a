//! Proves a mutant equivalent by compiling it and the original with the user's own commands, optimised, and finding
//! that the code is the same.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::{Ledger, RunError, Target, Worker, in_each, write_script};
use crate::discover::Scanner;
use crate::instrument::fill;
use crate::language::spec::Pattern;
use crate::language::{Language, QuerySet, QueryText};
use crate::mutant::{Mutant, Status, Verdict};
use crate::process::{Job, recording};
use crate::sandbox::{Access, After};
use crate::source::{Doing, Span, SpanSet};

/// Tries to prove each undetected mutant equivalent, on all workers.
pub async fn run(ledger: &Ledger<'_>, workers: &mut [Worker<'_>], order: &[usize]) -> Result<(), RunError> {
    ledger.phase("compiling the survivors with optimisation");
    let plan = ledger.plan;
    let mut by_file: BTreeMap<_, Vec<(usize, &Mutant)>> = BTreeMap::new();
    for &index in order.iter().filter(|&&index| ledger.status(index).is_undetected()) {
        by_file.entry(&ledger.mutants[index].file).or_default().push((index, &ledger.mutants[index]));
    }
    for (file, mutants) in by_file {
        let target = &plan.targets[file];
        let spec = Spec::of(&target.subject.language);
        let queue = RefCell::new(VecDeque::from_iter(mutants.iter().map(|(index, _)| *index)));
        let next = || queue.borrow_mut().pop_front().filter(|_| !ledger.is_out_of_time());
        let prove = async |worker: &mut Worker| {
            let mut prover = None;
            while let Some(index) = next() {
                if let Some(spec) = spec.as_ref().filter(|_| prover.is_none()) {
                    prover = Some(Prover::new(worker, spec, target, &mutants).await?);
                }
                let mut verdict = ledger.verdicts.borrow()[index].clone();
                if let Some(prover) = &mut prover
                    && prover.is_equivalent(worker, index, &ledger.mutants[index]).await?
                {
                    verdict = Verdict {
                        status: Status::Equivalent,
                        reason: Some("it compiles to the same optimised code".into()),
                        ..verdict
                    };
                }
                ledger.revise(index, verdict)?;
            }
            Ok(worker.restore()?)
        };
        in_each(workers, prove).await?;
    }
    ledger.lap("proving equivalence");
    Ok(())
}

/// The keys of a built-in language's `proof.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// A query for code that is compiled anew wherever it is used.
    opaque: Spanned<String>,
    /// Functions with this in them, or in their attributes, are left alone too.
    refuse: Pattern,
    /// Text that is put before a function, so that the compiler emits it.
    #[serde(default)]
    keep: String,
    /// A statement that no compiler accepts, and whose error repeats `@{name}`. Putting it in each function shows which
    /// functions a command compiles.
    forced_error: String,
    record: Record,
    compiler: Vec<Compiler>,
}

/// How to make a build record its compile commands: through a script, or in a log of quoted words.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    script: (String, String),
    env: BTreeMap<String, String>,
    log_folder: Option<Pattern>,
}

/// How to turn one compiler's command into one that optimises.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Compiler {
    when: Pattern,
    drop: Pattern<true>,
    /// Matches a flag, or a flag and the word after it.
    drop_with_value: Pattern<true>,
    add: Vec<String>,
    /// With such an argument, the code is compared both as it is and with `checks`.
    lacks_checks: Pattern,
    checks: Vec<String>,
}

impl Spec {
    pub fn of(language: &Language) -> Option<(Self, QuerySet)> {
        let document = language.descriptor("proof.toml")?;
        let spec: Self = document.parse_toml().expect("a built-in proof.toml is valid");
        let query = QueryText { text: spec.opaque.get_ref(), place: document.place(spec.opaque.span()) };
        let opaque = QuerySet::new(&language.grammar, &[query]).unwrap_or_else(|error| panic!("{error}"));
        Some((spec, opaque))
    }

    /// The optimising versions of a compile command.
    fn optimised(&self, job: &Job, out: &str) -> Vec<Job> {
        let Some(compiler) = self.compiler.iter().find(|compiler| compiler.when.is_match(job.argv[0].as_bytes()))
        else {
            return Vec::new();
        };
        let (mut argv, mut words) = (Vec::new(), job.argv.iter().peekable());
        while let Some(word) = words.next() {
            let with_next = format!("{word} {}", words.peek().map_or("", |next| next.as_str()));
            if [word, &with_next].iter().any(|text| compiler.drop_with_value.is_match(text.as_bytes())) {
                words.next();
            } else if !compiler.drop.is_match(word.as_bytes()) {
                argv.push(word.clone());
            }
        }
        argv.extend(compiler.add.iter().map(|word| fill(word, &[("out", out)])));
        let lacks_checks = job.argv.iter().any(|word| compiler.lacks_checks.is_match(word.as_bytes()));
        let variants = [Some([&argv[..], &compiler.checks].concat()), lacks_checks.then_some(argv)];
        variants
            .into_iter()
            .flatten()
            .map(|argv| Job {
                argv,
                timeout: Some(Duration::from_secs(600)),
                keep_pattern: Some("mutate_forced_error_".into()),
                ..job.clone()
            })
            .collect()
    }
}

/// One file, ready to have its mutants compared.
pub struct Prover<'a> {
    target: &'a Target,
    /// The file with room for each replacement, so that no line or column moves.
    reference: Vec<u8>,
    /// The function of each mutant that can be compared, and its room in the reference.
    rooms: HashMap<usize, (usize, Span)>,
    /// Each command that compiles the file: the functions that it compiles, and its code once known.
    commands: Vec<(Job, Vec<usize>, Option<blake3::Hash>)>,
}

impl<'a> Prover<'a> {
    pub async fn new(
        worker: &mut Worker<'_>,
        (spec, opaque): &(Spec, QuerySet),
        target: &'a Target,
        mutants: &[(usize, &Mutant)],
    ) -> Result<Self, RunError> {
        let (source, language) = (&target.subject.source, &target.subject.language);
        let tree = language.parse(&source.bytes);
        let outline = Scanner::new(language, &[])?.outline(source, &tree);
        let mut generic = Vec::new();
        opaque.run(tree.root_node(), &source.bytes, |found| generic.extend(found.span("scope")));
        let generic = SpanSet::new(generic);

        let is_between_tokens = |offset: usize| {
            tree.root_node().descendant_for_byte_range(offset - 1, offset).is_some_and(|node| {
                node.end_byte() == offset || node.child_count() > 0 && source.bytes[offset - 1] == b' '
            })
        };
        let (mut insertions, mut forced_errors, mut functions) =
            (BTreeMap::<usize, String>::new(), BTreeMap::new(), HashMap::new());
        for &(index, mutant) in mutants {
            let Some(function) = outline
                .around(mutant.span())
                .filter(|function| !function.is_container && function.name.is_some())
                .last()
            else {
                continue;
            };
            let Some(body) = function.body.filter(|body| {
                body.contains(mutant.span()) && is_between_tokens(mutant.end_byte) && !generic.overlaps(function.span)
            }) else {
                continue;
            };
            let attributes = source.bytes[..function.span.start]
                .iter()
                .rposition(|byte| b"{};".contains(byte))
                .map_or(0, |end| end + 1);
            let attributes = source.text(Span::new(attributes, function.span.start));
            let is_refused = |text: &[u8]| spec.refuse.is_match(text);
            if is_refused(source.slice(function.span))
                || attributes.lines().any(|line| line.trim_start().starts_with("#[") && is_refused(line.as_bytes()))
            {
                continue;
            }
            insertions.insert(function.span.start, spec.keep.clone());
            forced_errors.insert(
                body.start + 1,
                fill(&spec.forced_error, &[("name", &format!("mutate_forced_error_{}_", body.start))]),
            );
            let room = insertions.entry(mutant.end_byte).or_default();
            room.push_str(&" ".repeat(mutant.replacement.len().saturating_sub(mutant.span().size() + room.len())));
            functions.insert(index, (body.start, mutant.span()));
        }
        let moved = |offset: usize| offset + insertions.range(..=offset).map(|(_, text)| text.len()).sum::<usize>();
        let rooms = functions
            .into_iter()
            .map(|(index, (function, span))| (index, (function, Span::new(moved(span.start), moved(span.end)))))
            .collect();
        let mut prover = Self { target, reference: inserted(&source.bytes, &insertions), rooms, commands: Vec::new() };
        if prover.rooms.is_empty() {
            return Ok(prover);
        }

        let recorded = prover.record(worker, spec).await?;
        worker.edit(target, inserted(&source.bytes, &forced_errors).into())?;
        let out = worker.empty("optimised")?.join("code");
        for job in recorded.iter().flat_map(|job| spec.optimised(job, &out.to_string_lossy())) {
            let errors = worker.run(&job, Access::Isolated).await?.kept_lines.concat();
            let compiled: Vec<usize> = forced_errors
                .keys()
                .map(|offset| offset - 1)
                .filter(|start| errors.contains(&format!("mutate_forced_error_{start}_")))
                .collect();
            if !compiled.is_empty() {
                prover.commands.push((job, compiled, None));
            }
        }
        // Most mutants differ at once, so the command without the tests, which is quickest, goes first.
        prover.commands.sort_by_key(|(job, ..)| job.argv.iter().any(|word| word == "--test"));
        Ok(prover)
    }

    /// The compile commands that an edit of the file sets off.
    async fn record(&self, worker: &mut Worker<'_>, spec: &Spec) -> Result<Vec<Job>, RunError> {
        worker.build_unmutated().await?;
        let folder = worker.empty("proof")?;
        let (script, recordings, log) =
            (folder.join(&spec.record.script.0), folder.join("recordings"), folder.join("log"));
        std::fs::create_dir_all(&recordings).doing("create", &recordings)?;
        write_script(&script, &spec.record.script.1)?;
        let places = [("folder", &*folder.to_string_lossy()), ("log", &*log.to_string_lossy())];
        let ask_for_recording = |job: &mut Job| {
            for (name, value) in &spec.record.env {
                job.set(name, fill(value, &places));
            }
        };
        worker.edit(self.target, self.reference.as_slice().into())?;
        let base = worker.job(&worker.test_command().value);
        let has_built = match worker.build_with(ask_for_recording).await? {
            Some(built) => built.succeeded(),
            None => {
                let mut job = base.clone();
                ask_for_recording(&mut job);
                worker.test(&job, After::UnmutatedTests).await?.finished.succeeded()
            }
        };
        let logged = |line: &str| {
            let argv = shlex::split(line)?;
            let folder = argv.iter().find_map(|word| spec.record.log_folder.as_ref()?.captures(word.as_bytes()))?;
            Some(Job { dir: String::from_utf8_lossy(&folder[1]).as_ref().into(), argv: argv.clone(), ..base.clone() })
        };
        let log = std::fs::read_to_string(&log).unwrap_or_default();
        let jobs = recording::recordings(&recordings)
            .into_iter()
            .filter_map(|path| recording::job(&path, &base))
            .chain(log.lines().filter_map(logged));
        Ok(jobs.filter(|_| has_built).collect())
    }

    pub async fn is_equivalent(
        &mut self,
        worker: &mut Worker<'_>,
        index: usize,
        mutant: &Mutant,
    ) -> Result<bool, RunError> {
        let Some(&(function, room)) = self.rooms.get(&index) else { return Ok(false) };
        let blank = self.reference[room.range()].iter().map(|&byte| if byte == b'\n' { byte } else { b' ' });
        let filler = blank
            .enumerate()
            .filter(|&(position, byte)| byte == b'\n' || position >= mutant.replacement.len())
            .map(|(_, byte)| byte);
        let mutated: Vec<u8> = self.reference[..room.start]
            .iter()
            .copied()
            .chain(mutant.replacement.bytes())
            .chain(filler)
            .chain(self.reference[room.end..].iter().copied())
            .collect();
        let mut is_compiled = false;
        for (job, _, known) in self.commands.iter_mut().filter(|(_, functions, _)| functions.contains(&function)) {
            if known.is_none() {
                *known = code(worker, self.target, &self.reference, job).await?;
            }
            if known.is_none() || code(worker, self.target, &mutated, job).await? != *known {
                return Ok(false);
            }
            is_compiled = true;
        }
        Ok(is_compiled)
    }
}

/// Compiles `content` in place of the file, and returns a hash of the code, if it compiles.
async fn code(
    worker: &mut Worker<'_>,
    target: &Target,
    content: &[u8],
    job: &Job,
) -> Result<Option<blake3::Hash>, RunError> {
    worker.edit(target, content.into())?;
    let out = worker.empty("optimised")?.join("code");
    let has_compiled = worker.run(job, Access::Isolated).await?.succeeded();
    Ok(std::fs::read(out).ok().filter(|bytes| has_compiled && !bytes.is_empty()).map(|bytes| blake3::hash(&bytes)))
}

fn inserted(bytes: &[u8], insertions: &BTreeMap<usize, String>) -> Vec<u8> {
    let (mut text, mut copied) = (Vec::new(), 0);
    for (&offset, addition) in insertions {
        text.extend(bytes[copied..offset].iter().chain(addition.as_bytes()));
        copied = offset;
    }
    text.extend(&bytes[copied..]);
    text
}
