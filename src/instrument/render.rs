//! The text of a switched file, and what each of its lines is there for.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use super::layout::{Layout, Site};
use super::spec::{Switching, fill};
use crate::language::support_file;
use crate::mutant::Mutant;
use crate::observe::{Point, Side};
use crate::source::Span;

/// What a line of a switched file belongs to, so that a compiler's error can be traced to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    /// The copy for this mutant.
    Arm(usize),
    Site(usize),
    Support,
    /// The copy of this site in which values are observed.
    Observing(usize),
    /// The runtime that observes them.
    Observer,
    /// The marker of this conditional.
    Marker(usize),
}

/// What is the same in every file that one worker builds.
pub struct Setting<'a> {
    pub switching: &'a Switching,
    /// `@{support}`, `@{switches}`, `@{trace}` and the like.
    pub values: Vec<(&'a str, &'a str)>,
    pub keeps_lines: bool,
    pub observes: bool,
    /// The file of each conditional's marker. It is empty if there are to be no markers.
    pub markers: &'a [PathBuf],
}

/// The instrumented text of one file.
#[derive(Default)]
pub struct Rendered {
    pub text: Vec<u8>,
    /// Inner before outer.
    parts: Vec<(RangeInclusive<usize>, Part)>,
    /// The line of each copy of a counter, with its position in the layout.
    pub counters: Vec<(usize, usize)>,
    lines: usize,
}

impl Rendered {
    fn push(&mut self, bytes: &[u8]) {
        self.lines += memchr::memchr_iter(b'\n', bytes).count();
        self.text.extend(bytes);
    }

    fn line(&self) -> usize {
        self.lines + 1
    }

    fn part(&mut self, part: Part, text: &str) {
        let first = self.line();
        self.push(text.as_bytes());
        if !text.is_empty() {
            self.parts.push((first..=self.line() - usize::from(text.ends_with('\n')), part));
        }
    }

    /// What a line belongs to, innermost first.
    pub fn parts_at(&self, line: usize) -> impl Iterator<Item = Part> {
        self.parts.iter().filter(move |(lines, _)| lines.contains(&line)).map(|(_, part)| *part)
    }
}

/// One copy of a site, for the mutant at position `index`.
#[derive(Clone)]
pub struct Arm<'a> {
    pub index: usize,
    pub mutant: &'a Mutant,
    /// The mutant's edit lies in this site. Otherwise the site only mentions the constant that it is in.
    pub has_edit: bool,
    /// The offsets at which the names of constants end, each with the template that makes it name the mutant's copy.
    pub suffixes: &'a [(usize, String)],
}

impl Arm<'_> {
    /// The changes to the site's text, in order.
    fn edits(&self) -> Vec<(Span, String)> {
        let edit = self.has_edit.then(|| (self.mutant.span(), self.mutant.replacement.clone()));
        let is_replaced =
            |offset: usize| self.has_edit && self.mutant.start_byte < offset && offset <= self.mutant.end_byte;
        let suffix = |(offset, template): &(usize, String)| {
            (Span::new(*offset, *offset), fill(template, &[("mutant", &self.index.to_string())]))
        };
        let mut edits =
            Vec::from_iter(self.suffixes.iter().filter(|(offset, _)| !is_replaced(*offset)).map(suffix).chain(edit));
        edits.sort_by_key(|(span, _)| span.start);
        edits
    }
}

/// What goes between two tokens, with its position in the layout.
#[derive(Clone, Copy)]
enum Insertion {
    Counter(usize),
    Marker(usize),
    /// What the site of a constant has before its class.
    BeforeContainer(usize),
}

/// What goes around a span.
enum Wrapper<'a> {
    /// A site, with its arms in order.
    Site(usize, &'a [Arm<'a>]),
    /// The text before and after an observed expression.
    Operand(String, String),
}

struct Writer<'a> {
    out: Rendered,
    layout: &'a Layout,
    setting: &'a Setting<'a>,
    file: String,
    /// By offset.
    insertions: Vec<(usize, Insertion)>,
    /// The observed points, by their start.
    points: Vec<(usize, &'a Point)>,
}

/// `used` holds each site to write, with its arms in order.
pub fn render(layout: &Layout, number: usize, used: &BTreeMap<usize, Vec<Arm>>, setting: &Setting) -> Rendered {
    let (source, spec, observing) = (&layout.source, &setting.switching.spec, &setting.switching.observing.spec);
    let starts = Vec::from_iter(used.keys().map(|&site| layout.sites[site].span.start));
    let mut writer = Writer::new(layout, number, setting, &starts);
    for &site in used.keys() {
        let Site { span, kind, .. } = layout.sites[site];
        if spec.site[kind].before_container.is_some()
            && let Some(name) = layout.outline.container_at(span).and_then(|container| container.name)
        {
            writer.insertions.push((name.start, Insertion::BeforeContainer(site)));
        }
    }
    writer.insertions.sort_by_key(|(offset, _)| *offset);
    let observes = !writer.points.is_empty();
    writer.copy(Span::new(0, source.whole().start));
    if !used.is_empty() {
        writer.out.part(Part::Support, &writer.fill(&spec.header, &[]));
    }
    if observes {
        writer.out.part(Part::Observer, &writer.fill(&observing.header, &[]));
    }
    writer.restore_line(0);
    let sites = used.iter().map(|(&site, arms)| (layout.sites[site].span, Wrapper::Site(site, arms)));
    let mut wrappers = Vec::from_iter(sites);
    // Where no site has a copy to observe in, the original is observed.
    if !spec.site.iter().any(|site| site.observes) {
        wrappers.extend(writer.operands(source.whole()));
    }
    writer.wrap(source.whole(), wrappers);
    if !spec.footer.is_empty() && !used.is_empty() {
        let table = writer.fill(&spec.tables[layout.table], &[]);
        let code = writer.fill(support_file(&spec.support), &[("table", &table)]);
        writer.out.part(Part::Support, &writer.fill(&spec.footer, &[("code", &code)]));
    }
    if !observing.footer.is_empty() && observes {
        let code = writer.fill(support_file(&observing.runtime), &[]);
        writer.out.part(Part::Observer, &writer.fill(&observing.footer, &[("code", &code)]));
    }
    writer.out
}

/// A file with one mutant edited in, and with no site but all its counters.
pub fn render_edit(layout: &Layout, number: usize, mutant: &Mutant, setting: &Setting) -> Vec<u8> {
    let starts = Vec::from_iter(layout.sites.iter().map(|site| site.span.start));
    let mut writer = Writer::new(layout, number, setting, &starts);
    writer.copy_edited(Span::new(0, layout.source.bytes.len()), &[(mutant.span(), mutant.replacement.clone())]);
    writer.out.text
}

impl<'a> Writer<'a> {
    /// `starts` tells where the sites that are written begin, in order.
    fn new(layout: &'a Layout, number: usize, setting: &'a Setting<'a>, starts: &[usize]) -> Self {
        let has_site = |function: Span| {
            let first_inside = starts.partition_point(|&site| site < function.start);
            starts.get(first_inside).is_some_and(|&site| site < function.end)
        };
        let mut insertions = Vec::new();
        for (index, counter) in layout.counters.iter().enumerate() {
            if !counter.is_banned && !starts.is_empty() && counter.function.is_none_or(has_site) {
                insertions.push((counter.offset, Insertion::Counter(index)));
            }
        }
        if !setting.markers.is_empty() {
            let conditionals = layout.conditionals.iter().enumerate().filter(|(_, conditional)| !conditional.is_banned);
            insertions.extend(conditionals.map(|(index, conditional)| (conditional.offset, Insertion::Marker(index))));
        }
        insertions.sort_by_key(|(offset, _)| *offset);
        let mut points = Vec::from_iter(layout.points.needed().filter(|_| setting.observes && !starts.is_empty()));
        points.sort_by_key(|(_, point)| point.span.start);
        Self { out: Rendered::default(), layout, setting, file: number.to_string(), insertions, points }
    }

    fn fill(&self, template: &str, more: &[(&str, &str)]) -> String {
        fill(template, &[&self.setting.values, more, &[("file", self.file.as_str())]].concat())
    }

    /// Writes part of the source with its counters and markers. Each goes with the token before it.
    fn copy(&mut self, span: Span) {
        let (layout, spec, mut start) = (self.layout, &self.setting.switching.spec, span.start);
        let first = self.insertions.partition_point(|(offset, _)| *offset <= span.start);
        let end = self.insertions.partition_point(|(offset, _)| *offset <= span.end);
        for position in first..end {
            let (offset, insertion) = self.insertions[position];
            self.out.push(&layout.source.bytes[start..offset]);
            start = offset;
            match insertion {
                Insertion::Counter(index) => {
                    let (counter, number) = (&layout.counters[index], (layout.first_counter + index).to_string());
                    let values = [("counter", &*number), ("outer", &spec.outer.repeat(counter.depth))];
                    self.out.counters.push((self.out.line(), index));
                    self.out.push(self.fill(&spec.counter[counter.kind].text, &values).as_bytes());
                }
                Insertion::BeforeContainer(index) => {
                    let site = &layout.sites[index];
                    let name = site.constant.map(|constant| layout.source.text(constant.name)).unwrap_or_default();
                    let template = spec.site[site.kind].before_container.as_deref().unwrap_or_default();
                    self.out.push(self.fill(template, &[("name", &name)]).as_bytes());
                }
                Insertion::Marker(index) => {
                    let path = format!("{:?}", self.setting.markers[layout.first_conditional + index]);
                    let marker = &spec.conditional[layout.conditionals[index].kind].marker;
                    // It has a line of its own, so that no other error is put down to it.
                    self.out.push(b"\n");
                    self.out.part(Part::Marker(index), &(self.fill(marker, &[("marker", &path)]) + "\n"));
                }
            }
        }
        self.out.push(&layout.source.bytes[start..span.end]);
    }

    /// The same with some spans replaced, which are in order.
    fn copy_edited(&mut self, whole: Span, edits: &[(Span, String)]) {
        let mut copied = whole.start;
        for (span, replacement) in edits {
            self.copy(Span::new(copied, span.start));
            self.out.push(replacement.as_bytes());
            copied = span.end;
        }
        self.copy(Span::new(copied, whole.end));
    }

    /// Writes part of the source with wrappers around spans in it. Of two for one span, the first goes outside.
    fn wrap(&mut self, whole: Span, mut wrappers: Vec<(Span, Wrapper)>) {
        wrappers.sort_by_key(|(span, _)| span.outer_first());
        let (mut open, mut copied): (Vec<(&(Span, Wrapper), usize)>, _) = (Vec::new(), whole.start);
        for next in wrappers.iter().map(Some).chain([None]) {
            let is_past =
                |(outer, _): &mut (&(Span, Wrapper), usize)| next.is_none_or(|next| !outer.0.contains(next.0));
            while let Some(((span, wrapper), first_line)) = open.pop_if(is_past) {
                self.copy(Span::new(copied, span.end));
                copied = span.end;
                match wrapper {
                    Wrapper::Operand(_, after) => self.out.push(after.as_bytes()),
                    Wrapper::Site(site, arms) => {
                        self.site(*site, arms, 1);
                        self.restore_line(span.end);
                        self.out.parts.push((first_line..=self.out.line(), Part::Site(*site)));
                    }
                }
            }
            let Some(next @ (span, wrapper)) = next else { break };
            self.copy(Span::new(copied, span.start));
            copied = span.start;
            open.push((next, self.out.line()));
            match wrapper {
                Wrapper::Operand(before, _) => self.out.push(before.as_bytes()),
                Wrapper::Site(site, arms) => {
                    self.site(*site, arms, 0);
                    self.restore_line(span.start);
                }
            }
        }
        self.copy(Span::new(copied, whole.end));
    }

    /// The wrappers of the observed points within a span.
    fn operands(&self, within: Span) -> Vec<(Span, Wrapper<'a>)> {
        let (source, switching) = (&self.layout.source, self.setting.switching);
        let is_bare = |span: Span| {
            switching.observing.spec.bare_operand.as_ref().is_some_and(|pattern| pattern.is_match(source.slice(span)))
        };
        let first = self.points.partition_point(|(_, point)| point.span.start < within.start);
        let mut wrappers = Vec::new();
        for (unit, point) in self.points[first..].iter().take_while(|(_, point)| point.span.end <= within.end) {
            let spec = &switching.observing.spec.point[point.kind];
            let depth = self.layout.observer_for(point.span).map_or(0, |site| self.layout.sites[site].depth);
            let bare = point.operands.iter().find(|(side, span)| *side != Side::Value && is_bare(*span));
            let (other_side, other) = bare.map_or(("", "".into()), |(side, span)| (side.name(), source.text(*span)));
            let template = if bare.is_some() { &spec.wrap_both } else { &spec.wrap };
            let Some((before, after)) = template.as_ref().and_then(|text| text.split_once("@{original}")) else {
                continue;
            };
            let (unit, outer) = (unit.to_string(), switching.spec.outer.repeat(depth));
            for (side, span) in point.operands.iter().filter(|operand| Some(*operand) != bare) {
                let values = [
                    ("unit", &*unit),
                    ("outer", &outer),
                    ("side", side.name()),
                    ("other_side", other_side),
                    ("other", &other),
                ];
                wrappers.push((*span, Wrapper::Operand(self.fill(before, &values), self.fill(after, &values))));
            }
        }
        wrappers
    }

    /// Writes a template, in which `@{plain}` stands for a copy of the span with no site in it.
    fn write(&mut self, template: &str, values: &[(&str, &str)], plain: Span) {
        for (number, part) in template.split("@{plain}").enumerate() {
            if number > 0 {
                self.copy(plain);
            }
            self.out.push(self.fill(part, values).as_bytes());
        }
    }

    fn restore_line(&mut self, offset: usize) {
        if let Some(directive) = self.setting.switching.spec.line.as_ref().filter(|_| self.setting.keeps_lines) {
            self.out.push(fill(directive, &[("line", &self.layout.source.line_of(offset).to_string())]).as_bytes());
        }
    }

    /// The declarations that keep the labels of one copy of a span apart from those of the others. A label that a
    /// mutant removes with all its uses must not be declared.
    fn local_labels(&self, within: Span, mutant: Option<&Mutant>) -> String {
        let source = &self.layout.source;
        let is_kept = |name: &Cow<str>| {
            let Some(mutant) = mutant else { return true };
            let around = [Span::new(within.start, mutant.start_byte), Span::new(mutant.end_byte, within.end)];
            mutant.replacement.contains(&**name) || around.iter().any(|&span| source.text(span).contains(&**name))
        };
        let labels = self.layout.labels.spans();
        let inside = labels[labels.partition_point(|label| label.start < within.start)..].iter();
        let names = inside.take_while(|label| label.end <= within.end).map(|&label| source.text(label)).filter(is_kept);
        let declare = |name| fill(&self.setting.switching.spec.local_label, &[("name", name)]);
        BTreeSet::from_iter(names).iter().map(|name| declare(name)).collect()
    }

    /// Writes the first or second half of a site's text, the original being between them.
    fn site(&mut self, index: usize, arms: &[Arm], half: usize) {
        let (source, site, language) = (&self.layout.source, &self.layout.sites[index], &self.setting.switching.spec);
        let spec = &language.site[site.kind];
        let (unit, outer) = ((self.layout.first_unit + index).to_string(), language.outer.repeat(site.depth));
        let returns = site.returns.map_or(spec.returns.as_str().into(), |span| source.text(span));
        let labels = self.local_labels(site.span, None);
        let [name, value] = site
            .constant
            .map(|constant| [constant.name, constant.value].map(|span| source.text(span)))
            .unwrap_or_default();
        let values = [
            ("unit", &*unit),
            ("outer", &*outer),
            ("returns", &*returns),
            ("labels", &*labels),
            ("name", &*name),
            ("value", &*value),
        ];
        let template = spec.wrap.split("@{original}").nth(half).unwrap_or_default();
        let (before, after) =
            template.split_once("@{arms}").map_or((template, None), |(before, after)| (before, Some(after)));
        self.write(before, &values, site.span);
        let Some((after, (open, close))) = after.zip(spec.arm.as_ref().and_then(|arm| arm.split_once("@{code}")))
        else {
            return;
        };
        let arm = |writer: &mut Self, number: u16, part: Part, code: &dyn Fn(&mut Self)| {
            let mutant =
                arms.get(usize::from(number - super::FIRST_ARM)).filter(|arm| arm.has_edit).map(|arm| arm.mutant);
            let own = [("arm", &*number.to_string()), ("labels", &writer.local_labels(site.span, mutant))];
            writer.out.push(writer.fill(open, &[&own, &values[..]].concat()).as_bytes());
            writer.restore_line(site.span.start);
            let first = writer.out.line();
            code(writer);
            writer.out.parts.push((first..=writer.out.line(), part));
            writer.out.push(writer.fill(close, &values).as_bytes());
        };
        for (number, copy) in (super::FIRST_ARM..).zip(arms) {
            arm(self, number, Part::Arm(copy.index), &|writer| writer.copy_edited(site.span, &copy.edits()));
        }
        if site.observes && !self.operands(site.span).is_empty() {
            let code = |writer: &mut Self| writer.wrap(site.span, writer.operands(site.span));
            arm(self, super::OBSERVING_ARM, Part::Observing(index), &code);
        }
        self.write(after, &values, site.span);
    }
}
