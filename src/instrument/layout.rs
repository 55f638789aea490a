//! The places in one file where a probe or a switch can go.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::conditional::Conditional;
use super::spec::{EditKind, Switching};
use crate::discover::{Outline, Scanner, Subject};
use crate::language::spec::Pattern;
use crate::mutant::Mutant;
use crate::observe::Points;
use crate::source::{Source, Span, SpanSet};

/// A place where a probe or a switch can go.
pub struct Site {
    pub span: Span,
    /// The position of its `[[site]]` table in `switch.toml`.
    pub kind: usize,
    pub returns: Option<Span>,
    /// The constant that it defines, outside all functions.
    pub constant: Option<Constant>,
    /// How many modules lie between it and the support code.
    pub depth: usize,
    pub is_guard: bool,
    /// The build has shown that it cannot be used.
    pub is_banned: bool,
    /// It has a copy in which values are observed, unless the build has refused that.
    pub observes: bool,
    pub parent: Option<usize>,
}

/// The name and the initial value of a constant, or of another global variable.
#[derive(Clone, Copy)]
pub struct Constant {
    pub name: Span,
    pub value: Span,
}

/// A place at which the runs of a loop's body or of a function are counted.
pub struct Counter {
    pub offset: usize,
    /// The position of its `[[counter]]` table in `switch.toml`.
    pub kind: usize,
    /// The function whose calls it counts. It is left out if that function has no mutant.
    pub function: Option<Span>,
    pub depth: usize,
    pub is_banned: bool,
}

/// A function or a constant that the compiler can no longer evaluate once it holds switches.
pub struct ConstItem {
    pub span: Span,
    pub name: Span,
    /// The site that hides the function's keyword, or that replaces the constant.
    pub site: usize,
}

/// The sites, counters, observation points and conditionals of one file.
pub struct Layout {
    pub source: Arc<Source>,
    pub outline: Outline,
    /// Outer before inner.
    pub sites: Vec<Site>,
    /// The unit number of the first site.
    pub first_unit: usize,
    /// In the order of the text.
    pub counters: Vec<Counter>,
    pub first_counter: usize,
    pub points: Points,
    /// Outer before inner.
    pub conditionals: Vec<Conditional>,
    pub first_conditional: usize,
    /// Which of the spec's tables its support code uses.
    pub table: usize,
    /// The names of the labels that a `goto` can jump to.
    pub labels: SpanSet,
    /// The text in which the name of a constant is no use of it, and in which it is one that no arm can change.
    pub inert: SpanSet,
    pub opaque: SpanSet,
    fixed: SpanSet,
    evaluated: Vec<Span>,
    const_items: Vec<ConstItem>,
}

impl Layout {
    pub fn new(Subject { source, language }: &Subject, scanner: &Scanner, switching: &Switching) -> Self {
        let tree = language.parse(&source.bytes);
        let outline = scanner.outline(source, &tree);
        let (mut sites, mut fixed, mut modules) = (Vec::new(), Vec::new(), Vec::new());
        let (mut const_items, mut counters, mut labels) = (Vec::new(), Vec::new(), Vec::new());
        let (mut inert, mut opaque, mut constants) = (Vec::new(), Vec::new(), HashSet::new());
        let function_of = |span: Span| outline.function_at(span).map(|function| function.span);
        let mut quoted: HashMap<Option<Span>, Vec<Span>> = HashMap::new();
        switching.queries.run(tree.root_node(), &source.bytes, |found| {
            if let Some(kind) = found.owner.checked_sub(switching.spec.site.len() + 6) {
                let function = found.span("function");
                let counter = |past: Span| Counter { offset: past.end, kind, function, depth: 0, is_banned: false };
                return counters.extend(found.span("past").map(counter));
            }
            let end = found.span("within").map(|block| block.end - 1).or(found.span("scope").map(|scope| scope.end));
            let start = found
                .span("past")
                .map(|past| past.end)
                .or(found.span("from").or(found.span("scope")).map(|from| from.start));
            let Some(span) =
                start.zip(end).filter(|(start, end)| start <= end).map(|(start, end)| Span::new(start, end))
            else {
                return;
            };
            let name = found.span("name").map(|declarator| short_name(source, declarator));
            let constant = name.zip(found.span("value")).map(|(name, value)| Constant { name, value });
            let mut whole = found.span("function");
            if constant.is_some() {
                if function_of(span).is_some() {
                    return;
                }
                constants.extend(found.span("scope"));
                whole = found.span("scope").filter(|_| switching.spec.site[found.owner].mention.is_none());
            }
            const_items.extend(whole.zip(name).map(|(whole, name)| (whole, name, span)));
            match found.owner.checked_sub(switching.spec.site.len()) {
                None => sites.push(Site {
                    span,
                    kind: found.owner,
                    returns: found.span("returns"),
                    constant,
                    depth: 0,
                    is_guard: switching.spec.site[found.owner].is_guard,
                    is_banned: false,
                    observes: switching.spec.site[found.owner].observes,
                    parent: None,
                }),
                Some(0) => fixed.push(span),
                Some(1) => modules.push(span),
                Some(2) => quoted.entry(function_of(span)).or_default().push(span),
                Some(3) => labels.push(span),
                Some(4) => inert.push(span),
                Some(_) => opaque.push(span),
            }
        });
        const_items.retain(|(whole, ..)| !outline.errors.overlaps(*whole));
        let wholes: HashSet<Span> = const_items.iter().map(|(whole, ..)| *whole).collect();
        fixed.retain(|span| !wholes.contains(span) || constants.contains(span));
        let mut evaluated = Vec::from_iter(fixed.iter().copied().filter(|span| !constants.contains(span)));
        let (fixed, around_constants) = (SpanSet::new(fixed), SpanSet::new(evaluated.clone()));
        evaluated.extend(sites.iter().filter_map(|site| site.constant).map(|constant| constant.value));
        let opaque = SpanSet::new(opaque);
        let in_text = switching.spec.evaluated.iter().flat_map(|pattern| pattern.find_iter(&source.bytes));
        let is_opaque = |span: &Span| opaque.contains(Span::new(span.start, span.start + 1));
        evaluated.extend(in_text.map(|found| Span::from(found.range())).filter(is_opaque));
        let is_sound = |span: Span| !fixed.contains(span) && !outline.errors.overlaps(span);
        let is_usable = |span: Span| is_sound(span) && outline.function_at(span).is_some();
        let quoted: HashMap<_, _> =
            quoted.into_iter().map(|(function, spans)| (function, SpanSet::new(spans))).collect();
        let is_quoted = |span: Span| quoted.get(&function_of(span)).is_some_and(|spans| spans.contains(span));
        let can_stand = |site: &Site| match &switching.spec.site[site.kind] {
            _ if site.constant.is_some() => {
                !around_constants.contains(site.span) && !outline.errors.overlaps(site.span)
            }
            spec if spec.is_anywhere => is_sound(site.span),
            spec if spec.takes == Some(EditKind::Any) => {
                !fixed.contains(site.span)
                    && function_of(site.span).is_some()
                    && is_whole_body(source, &outline, site.span)
            }
            _ => is_usable(site.span),
        };
        sites.retain(|site| can_stand(site) && !is_quoted(site.span));
        let labels = SpanSet::new(labels);
        sites.retain(|site| switching.spec.site[site.kind].takes == Some(EditKind::Any) || !labels.overlaps(site.span));
        counters.retain(|counter| is_usable(Span::new(counter.offset, counter.offset + 1)));
        counters.sort_by_key(|counter| counter.offset);
        counters.dedup_by_key(|counter| counter.offset);
        // Of two switches for one span the first is tried first, so it goes inside; a probe goes inside both.
        sites.sort_by_key(|site| {
            (
                site.span.outer_first(),
                switching.spec.site[site.kind].takes != Some(EditKind::Any),
                std::cmp::Reverse(site.kind),
            )
        });
        sites.dedup_by_key(|site| (site.span, site.kind));
        modules.sort_unstable();
        modules.dedup();
        for counter in &mut counters {
            let span = Span::new(counter.offset, counter.offset);
            counter.depth = modules.iter().filter(|module| module.contains(span)).count();
        }
        let mut open: Vec<usize> = Vec::new();
        for index in 0..sites.len() {
            let span = sites[index].span;
            while open.pop_if(|outer| !sites[*outer].span.contains(span)).is_some() {}
            sites[index].parent = open.last().copied();
            sites[index].depth = modules.iter().filter(|module| module.contains(span)).count();
            open.push(index);
        }
        let with_site = |(span, name, site): (Span, Span, Span)| {
            let site = sites.binary_search_by_key(&site.outer_first(), |site| site.span.outer_first()).ok()?;
            Some(ConstItem { span, name, site })
        };
        let const_items = const_items.into_iter().filter_map(with_site).collect();
        let points = Points::new(source, &tree, &outline, &switching.observing, is_sound);
        let conditionals = Conditional::all(source, &tree, &outline, switching);
        Self {
            source: source.clone(),
            points,
            conditionals,
            first_conditional: 0,
            outline,
            sites,
            counters,
            first_counter: 0,
            first_unit: 0,
            table: 0,
            labels,
            inert: SpanSet::new(inert),
            opaque,
            fixed,
            evaluated,
            const_items,
        }
    }

    /// The code that the compiler evaluates for certain.
    pub fn fixed_text(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.evaluated.iter().map(|&span| self.source.text(span))
    }

    /// That, and all other text in which a constant must stay one.
    pub fn unswitchable_text(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let others = self.opaque.spans().iter().chain(self.outline.errors.spans());
        self.fixed_text().chain(others.map(|&span| self.source.text(span)))
    }

    /// The const items that the compiler cannot evaluate in the switched text.
    pub fn made_ordinary(&self) -> impl Iterator<Item = &ConstItem> {
        self.const_items.iter().filter(|item| !self.sites[item.site].is_banned)
    }

    /// The constants among them.
    pub fn replaced(&self) -> impl Iterator<Item = &ConstItem> {
        self.made_ordinary().filter(|item| self.sites[item.site].constant.is_some())
    }

    /// The name of the const item around `span`, if that has been made ordinary.
    pub fn const_item_at(&self, span: Span) -> Option<String> {
        let item = self.made_ordinary().find(|item| item.span.contains(span))?;
        Some(self.source.text(item.name).into_owned())
    }

    /// Leaves the const items of these names as they are. Returns their code.
    pub fn keep_const(&mut self, is_named: impl Fn(&str) -> bool) -> Vec<String> {
        let named = self.made_ordinary().filter(|item| is_named(&self.source.text(item.name)));
        let spans: Vec<Span> = named.map(|item| item.span).collect();
        let kept = SpanSet::new(spans.clone());
        for site in &mut self.sites {
            site.is_banned |= kept.contains(site.span);
        }
        for counter in &mut self.counters {
            counter.is_banned |= kept.contains(Span::new(counter.offset, counter.offset));
        }
        spans.into_iter().map(|span| self.source.text(span).into_owned()).collect()
    }

    /// The outermost function around `span`, or else `span` itself.
    pub fn extent(&self, span: Span) -> Span {
        self.outline
            .around(span)
            .filter(|function| !function.is_container)
            .last()
            .map_or(span, |function| function.span)
    }

    /// The usable sites around `span`, innermost first.
    pub fn around(&self, span: Span) -> impl Iterator<Item = usize> {
        self.around_with_guards(span).filter(|&index| !self.sites[index].is_guard)
    }

    /// The site that guards `span`. Only the outermost site can, and only if its text is UTF-8, since that is copied.
    pub fn guard_for(&self, span: Span) -> Option<usize> {
        let is_usable = |site: &Site| {
            site.is_guard && site.parent.is_none() && str::from_utf8(self.source.slice(site.span)).is_ok()
        };
        self.around_with_guards(span).last().filter(|&index| is_usable(&self.sites[index]))
    }

    /// The site that runs whenever the named function around `span` is called.
    pub fn entry_for(&self, span: Span) -> Option<usize> {
        let body = self.outline.named_function_at(span)?.body.filter(|body| body.size() >= 2)?;
        let is_whole = |site: Span| body.contains(site) && site.size() + "{}".len() >= body.size();
        // A parameter's default lies outside the body.
        self.around(Span::new(body.start + 1, body.end - 1)).find(|&index| is_whole(self.sites[index].span))
    }

    /// The site whose copy would observe the values in `span`.
    pub fn observer_for(&self, span: Span) -> Option<usize> {
        self.around_with_guards(span).find(|&index| self.sites[index].observes)
    }

    pub fn around_with_guards(&self, span: Span) -> impl Iterator<Item = usize> {
        let last_begun = self.sites.partition_point(|site| site.span.start <= span.start).checked_sub(1);
        let chain = std::iter::successors(last_begun, |&index| self.sites[index].parent);
        chain.filter(move |&index| self.sites[index].span.contains(span) && !self.sites[index].is_banned)
    }

    pub fn outermost_sites(&self) -> impl Iterator<Item = usize> {
        (0..self.sites.len()).filter(|&index| self.sites[index].parent.is_none() && !self.sites[index].is_banned)
    }

    /// Whether an edit adds a function's first marker, such as PHP's `yield`, or may remove its last.
    pub fn changes_marker(&self, mutant: &Mutant, switching: &Switching) -> bool {
        let Some(marker) = &switching.spec.function_marker else { return false };
        let count = |pattern: &Pattern, text: &str| pattern.find_iter(text.as_bytes()).count();
        let nested = |text: &str| switching.spec.nested_marker.as_ref().map_or(0, |nested| count(nested, text));
        let has_marker = |text: &str| count(marker, text) > nested(text);
        if has_marker(&mutant.original) == has_marker(&mutant.replacement) {
            return false;
        }
        // Only a statement of the same function is sure to be another marker, and not a comment or a string.
        let function = self.outline.function_at(mutant.span()).map(|function| function.span);
        let is_other_marker = |site: &Site| {
            marker.find(self.source.slice(site.span)).is_some_and(|found| found.start() == 0)
                && (site.span.end <= mutant.start_byte || site.span.start >= mutant.end_byte)
                && self.outline.function_at(site.span).map(|function| function.span) == function
        };
        let first =
            self.sites.partition_point(|site| function.is_some_and(|function| site.span.start < function.start));
        let inside = |site: &&Site| function.is_some_and(|function| site.span.start < function.end);
        !self.sites[first..].iter().take_while(inside).any(is_other_marker)
    }

    /// The smallest site that can switch an edit.
    pub fn switch_for(&self, span: Span, edit: EditKind, switching: &Switching) -> Option<usize> {
        self.around(span).find(|&index| {
            let site = &self.sites[index];
            switching.spec.site[site.kind].takes.is_some_and(|takes| takes >= edit)
                && site.constant.is_none_or(|constant| constant.value.contains(span))
        })
    }

    /// A site that must be passed before the edit can make a difference.
    pub fn probe_for(&self, span: Span, edit: EditKind, switch: Option<usize>) -> Option<usize> {
        // A constant may be used before the line that defines it, and a foreign edit may declare one.
        if switch.is_some() && (self.fixed.contains(span) || edit == EditKind::Any) {
            return switch;
        }
        self.around(span).find(|&index| {
            edit != EditKind::Any
                || self.outline.function_at(span).is_some_and(|function| {
                    // Only the function's entry is sure to come before whatever the edit does.
                    self.sites[index].parent.is_none_or(|parent| !function.span.contains(self.sites[parent].span))
                })
        })
    }
}

/// The last word before the parameters or the sizes, such as `size` in `&List<T>::size() const`.
fn short_name(source: &Source, declarator: Span) -> Span {
    let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    let before = source.slice(declarator).split(|byte| b"([".contains(byte)).next().unwrap_or_default();
    let end = before.iter().rposition(is_letter).map_or(0, |last| last + 1);
    let start = before[..end].iter().rposition(|byte| !is_letter(byte)).map_or(0, |other| other + 1);
    Span::new(declarator.start + start, declarator.start + end)
}

/// Whether the text between two braces is sure to be a function's body, so that it can be copied whole. Code that the
/// grammar does not know, such as a macro, leaves no doubt of that unless it has a brace or a directive.
fn is_whole_body(source: &Source, outline: &Outline, body: Span) -> bool {
    let errors = outline.errors.spans();
    let inside = errors[errors.partition_point(|error| error.end <= body.start)..].iter();
    let is_harmless =
        |error: &Span| body.contains(*error) && !source.slice(*error).iter().any(|byte| b"{}#".contains(byte));
    !outline.errors.overlaps(body)
        || source.bytes.get(body.end) == Some(&b'}')
            && inside.take_while(|error| error.start <= body.end).all(is_harmless)
}

/// How much an edit may change, which decides how large a site it needs.
pub fn edit_kind(original: &str, replacement: &str, is_built_in: bool) -> EditKind {
    let class = |text: &str| match text.trim() {
        "true" | "false" => Some('b'),
        text if text.is_empty() || text.contains(['\n', ';', '}', '(']) => None,
        text if text.chars().all(|c| "+-*/%<>=!&|^".contains(c)) => Some('o'),
        text if text.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit()) && !text.contains(' ') => {
            Some('0')
        }
        text => text
            .trim_start_matches('b')
            .chars()
            .next()
            .filter(|quote| "'\"".contains(*quote) && text.ends_with(*quote) && text.matches(*quote).count() == 2),
    };
    match class(original) {
        _ if !is_built_in => EditKind::Any,
        Some(before) if class(replacement) == Some(before) => EditKind::Tokens,
        _ => EditKind::Rules,
    }
}
