//! The text of a switched file, and what each of its lines is there for.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::layout::Layout;
use super::spec::{Spec, fill};
use crate::mutant::Mutant;
use crate::source::Span;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    /// The copy for this mutant.
    Arm(usize),
    Site(usize),
    Support,
}

/// What is the same in every file that one worker builds.
pub struct Setting<'a> {
    pub spec: &'a Spec,
    /// `@{support}`, `@{switches}`, `@{trace}` and the like.
    pub values: Vec<(&'a str, &'a str)>,
    pub keeps_lines: bool,
}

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

struct Writer<'a> {
    out: Rendered,
    layout: &'a Layout,
    setting: &'a Setting<'a>,
    file: String,
    /// Where the sites that are written begin, in order.
    starts: Vec<usize>,
    copied: usize,
}

/// `used` holds each site to write, with the mutants that it switches in the order of their arms.
pub fn render(
    layout: &Layout,
    number: usize,
    used: &BTreeMap<usize, Vec<(usize, &Mutant)>>,
    setting: &Setting,
) -> Rendered {
    let (source, spec) = (&layout.source, setting.spec);
    let starts = used.keys().map(|&site| layout.sites[site].span.start).collect();
    let mut writer = Writer { out: Rendered::default(), layout, setting, file: number.to_string(), starts, copied: 0 };
    writer.copy_to(source.whole().start);
    writer.out.part(Part::Support, &writer.fill(&spec.header, &[]));
    writer.restore_line(0);
    let mut open: Vec<(usize, usize)> = Vec::new();
    for next in used.keys().map(Some).chain([None]) {
        let is_past = |(site, _): &mut (usize, usize)| {
            next.is_none_or(|&next| !layout.sites[*site].span.contains(layout.sites[next].span))
        };
        while let Some((site, first_line)) = open.pop_if(is_past) {
            writer.copy_to(layout.sites[site].span.end);
            writer.wrapper(site, &used[&site], 1);
            writer.out.parts.push((first_line..=writer.out.line(), Part::Site(site)));
        }
        if let Some(&site) = next {
            writer.copy_to(layout.sites[site].span.start);
            open.push((site, writer.out.line()));
            writer.wrapper(site, &used[&site], 0);
        }
    }
    writer.copy_to(source.bytes.len());
    if !spec.footer.is_empty() {
        let table = writer.fill(&spec.tables[layout.table], &[]);
        let code = writer.fill(crate::language::support_file(&spec.support), &[("table", &table)]);
        writer.out.part(Part::Support, &writer.fill(&spec.footer, &[("code", &code)]));
    }
    writer.out
}

/// A file with one mutant edited in, and with no site but all its counters.
pub fn render_edit(layout: &Layout, number: usize, mutant: &Mutant, setting: &Setting) -> Vec<u8> {
    let starts = layout.sites.iter().map(|site| site.span.start).collect();
    let mut writer = Writer { out: Rendered::default(), layout, setting, file: number.to_string(), starts, copied: 0 };
    writer.copy_to(mutant.start_byte);
    writer.out.push(mutant.replacement.as_bytes());
    writer.copy(Span::new(mutant.end_byte, layout.source.bytes.len()));
    writer.out.text
}

impl Writer<'_> {
    fn fill(&self, template: &str, more: &[(&str, &str)]) -> String {
        fill(template, &[&self.setting.values, more, &[("file", self.file.as_str())]].concat())
    }

    fn copy_to(&mut self, offset: usize) {
        self.copy(Span::new(self.copied, offset));
        self.copied = offset;
    }

    /// Writes part of the source with its counters. Each goes with the token before it.
    fn copy(&mut self, span: Span) {
        let (layout, spec, mut start) = (self.layout, self.setting.spec, span.start);
        let first = layout.counters.partition_point(|counter| counter.offset <= span.start);
        for (index, counter) in (first..).zip(&layout.counters[first..]).take_while(|(_, next)| next.offset <= span.end)
        {
            let has_mutant = |function: Span| {
                let first_inside = self.starts.partition_point(|&site| site < function.start);
                self.starts.get(first_inside).is_some_and(|&site| site < function.end)
            };
            if counter.is_banned || !counter.function.is_none_or(has_mutant) {
                continue;
            }
            let (number, outer) = ((layout.first_counter + index).to_string(), spec.outer.repeat(counter.depth));
            let text = self.fill(&spec.counter[counter.kind].text, &[("counter", &number), ("outer", &outer)]);
            self.out.push(&layout.source.bytes[start..counter.offset]);
            self.out.counters.push((self.out.line(), index));
            self.out.push(text.as_bytes());
            start = counter.offset;
        }
        self.out.push(&layout.source.bytes[start..span.end]);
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
        if let Some(directive) = self.setting.spec.line.as_ref().filter(|_| self.setting.keeps_lines) {
            self.out.push(fill(directive, &[("line", &self.layout.source.line_of(offset).to_string())]).as_bytes());
        }
    }

    /// Writes the first or second half of a site's text, the original being between them.
    fn wrapper(&mut self, index: usize, arms: &[(usize, &Mutant)], half: usize) {
        let (source, site) = (&self.layout.source, &self.layout.sites[index]);
        let spec = &self.setting.spec.site[site.kind];
        let (unit, outer) = ((self.layout.first_unit + index).to_string(), self.setting.spec.outer.repeat(site.depth));
        let returns = site.returns.map_or(spec.returns.as_str().into(), |span| source.text(span));
        let values = [("unit", &*unit), ("outer", &*outer), ("returns", &*returns)];
        let template = spec.wrap.split("@{original}").nth(half).unwrap_or_default();
        let (before, after) =
            template.split_once("@{arms}").map_or((template, None), |(before, after)| (before, Some(after)));
        self.write(before, &values, site.span);
        if let Some((after, (open, close))) = after.zip(spec.arm.as_ref().and_then(|arm| arm.split_once("@{code}"))) {
            for (number, &(position, mutant)) in (super::FIRST_ARM..).zip(arms) {
                self.out.push(self.fill(open, &[&values[..], &[("arm", &number.to_string())]].concat()).as_bytes());
                self.restore_line(site.span.start);
                let first = self.out.line();
                self.copy(Span::new(site.span.start, mutant.start_byte));
                self.out.push(mutant.replacement.as_bytes());
                self.copy(Span::new(mutant.end_byte, site.span.end));
                self.out.parts.push((first..=self.out.line(), Part::Arm(position)));
                self.out.push(self.fill(close, &values).as_bytes());
            }
            self.write(after, &values, site.span);
        }
        self.restore_line(self.copied);
    }
}
