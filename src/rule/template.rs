//! Text with `@{capture|filter}` holes.

use toml::Spanned;

use super::filter::Filter;
use crate::language::Language;
use crate::source::{Diagnostic, Document, Place, abridge};

/// Characters of code that a hint quotes for one capture.
const HINT_CODE: usize = 60;
/// How deep a type is taken apart, and how many of its values are used.
const TYPE_DEPTH: usize = 6;
const VALUES_PER_TYPE: usize = 6;

/// The text of each capture. A capture that matched nothing is empty.
#[derive(Clone, Default)]
pub struct Bindings<'a>(Vec<(&'a str, &'a [u8])>);

impl<'a> Bindings<'a> {
    pub fn bind(&mut self, name: &'a str, text: &'a [u8]) {
        self.0.push((name, text));
    }

    pub fn get(&self, name: &str) -> &'a [u8] {
        self.0.iter().rfind(|(bound, _)| *bound == name).map_or(&[], |(_, text)| text)
    }
}

#[derive(Clone)]
enum Part {
    Text(String),
    Hole { name: String, filters: Vec<Filter> },
}

#[derive(Clone)]
pub struct Template {
    parts: Vec<Part>,
    place: Place,
}

impl Template {
    pub fn new(text: &Spanned<String>, document: &Document) -> Result<Self, Diagnostic> {
        let place = document.place(text.span());
        let mut parts = Vec::new();
        let mut rest = text.get_ref().as_str();
        while let Some((before, after)) = rest.split_once("@{") {
            let (hole, after) = after
                .split_once('}')
                .ok_or_else(|| Diagnostic::new("this `@{` is never closed").at(&place.narrowed("@{")))?;
            let mut words = hole.split('|').map(str::trim);
            let name = words.next().unwrap_or_default().to_owned();
            let filters = words.map(|word| Filter::parse(word).map_err(|error| error.at(&place.narrowed(word))));
            parts.extend([
                Part::Text(before.to_owned()),
                Part::Hole { name, filters: filters.collect::<Result<_, _>>()? },
            ]);
            rest = after;
        }
        parts.push(Part::Text(rest.to_owned()));
        Ok(Self { parts, place })
    }

    pub fn check_names(&self, known: &[&str]) -> Result<(), Diagnostic> {
        self.parts.iter().try_for_each(|part| match part {
            Part::Hole { name, .. } if !known.contains(&name.as_str()) => {
                Err(Diagnostic::unknown("capture", name, known.iter().copied())
                    .at(&self.place.narrowed(&format!("@{{{name}"))))
            }
            _ => Ok(()),
        })
    }

    /// Every text that the template stands for: a filter may give none, or several.
    /// There is none if a capture that it repeats is longer than `limit`.
    pub fn expand(&self, bindings: &Bindings, types: &TypeValues, limit: usize) -> Vec<Vec<u8>> {
        let too_long = |part: &Part| matches!(part, Part::Hole { name, .. } if bindings.get(name).len() > limit);
        if self.parts.iter().any(too_long) { Vec::new() } else { self.expand_at(bindings, types, 0) }
    }

    fn expand_at(&self, bindings: &Bindings, types: &TypeValues, depth: usize) -> Vec<Vec<u8>> {
        let mut texts = vec![Vec::new()];
        for part in &self.parts {
            match part {
                Part::Text(fixed) => {
                    for text in &mut texts {
                        text.extend(fixed.bytes());
                    }
                }
                Part::Hole { name, filters } => {
                    let mut values = vec![bindings.get(name).to_vec()];
                    for filter in filters {
                        values =
                            values.iter().flat_map(|value| filter.apply(value, |name| types.of(name, depth))).collect();
                    }
                    texts =
                        texts.iter().flat_map(|text| values.iter().map(|value| [&text[..], value].concat())).collect();
                }
            }
        }
        texts
    }

    /// The template as a sentence, with long code cut short.
    pub fn sentence(&self, bindings: &Bindings, replacement: &[u8]) -> String {
        let mut sentence = String::new();
        for part in &self.parts {
            match part {
                Part::Text(fixed) => sentence.push_str(fixed),
                Part::Hole { name, filters } => {
                    let mut code =
                        abridge(if name == "replacement" { replacement } else { bindings.get(name) }, HINT_CODE);
                    for filter in filters {
                        if let Some(value) = filter.apply(code.as_bytes(), |_| Vec::new()).first() {
                            code = String::from_utf8_lossy(value).into_owned();
                        }
                    }
                    sentence.push_str(if code.is_empty() && name == "function" { "this code" } else { &code });
                }
            }
        }
        sentence
    }
}

/// A language's `[[values]]` tables: from the name of a type to expressions of that type.
pub struct TypeValues<'a>(Vec<(&'a regex::bytes::Regex, Vec<Template>)>);

impl<'a> TypeValues<'a> {
    pub fn new(language: &'a Language) -> Result<Self, Diagnostic> {
        let mut tables = Vec::new();
        for table in &language.spec.values {
            let templates = table
                .values
                .iter()
                .map(|text| Template::new(text, &language.document))
                .collect::<Result<Vec<_>, _>>()?;
            let groups: Vec<&str> = table.pattern.capture_names().flatten().collect();
            templates.iter().try_for_each(|template| template.check_names(&groups))?;
            tables.push((&*table.pattern, templates));
        }
        Ok(Self(tables))
    }

    fn of(&self, name: &[u8], depth: usize) -> Vec<Vec<u8>> {
        let name = name.trim_ascii();
        let outline = hide_nested_commas(name);
        let table =
            self.0.iter().find_map(|(pattern, templates)| Some((pattern, pattern.captures(&outline)?, templates)));
        let Some((pattern, groups, templates)) = table.filter(|_| depth < TYPE_DEPTH) else { return Vec::new() };
        let mut bindings = Bindings::default();
        for group in pattern.capture_names().flatten() {
            bindings.bind(group, groups.name(group).map_or(&[], |part| &name[part.range()]));
        }
        templates
            .iter()
            .flat_map(|template| template.expand_at(&bindings, self, depth + 1))
            .take(VALUES_PER_TYPE)
            .collect()
    }
}

/// Leaves only the commas of the outermost brackets, so that a regex can split on them.
fn hide_nested_commas(name: &[u8]) -> Vec<u8> {
    let mut depth = 0;
    let hide = |&byte: &u8| {
        depth += i32::from(b"<([".contains(&byte)) - i32::from(b">)]".contains(&byte));
        if byte == b',' && depth > 1 { b' ' } else { byte }
    };
    name.iter().map(hide).collect()
}
