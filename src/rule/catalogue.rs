//! All the rules there are, and the choice among them.

use std::path::Path;
use std::sync::Arc;

use include_dir::{Dir, include_dir};
use serde::Deserialize;
use toml::Spanned;

use super::refinement::{Refinement, RefinementSpec, Table};
use super::{Rule, RuleSpec};
use crate::language::{Inheritance, Language, Languages};
use crate::source::{Diagnostic, Document, Place};

static MUTATORS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/mutators");

/// In a choice, this name stands for the rules that are on by default.
const DEFAULTS: &str = "default";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleFile {
    language: Option<Spanned<String>>,
    rule: Vec<RuleSpec>,
    #[serde(default)]
    hint: Vec<RefinementSpec>,
    #[serde(default)]
    noise: Vec<RefinementSpec>,
    #[serde(default)]
    spelling: Vec<RefinementSpec>,
}

pub struct Catalogue {
    pub languages: Languages,
    pub rules: Vec<Arc<Rule>>,
    built_in: usize,
}

/// The ids and families of the rules to use. A name with a leading `-` drops its rules.
#[derive(Clone, Debug, Default)]
pub struct Choice(pub Vec<(String, Option<Place>)>);

impl Catalogue {
    pub fn load(languages: Languages, own_files: &[impl AsRef<Path>]) -> Result<Self, Diagnostic> {
        let mut catalogue = Self { languages, rules: Vec::new(), built_in: 0 };
        let text = |file: &'static include_dir::File| file.contents_utf8().expect("rule files are UTF-8");
        let built_in: Vec<_> = catalogue.languages.iter().filter(|one| one.spec.grammar.is_none()).cloned().collect();
        for language in built_in {
            let inheritance = Inheritance::of(language.name());
            let folder = inheritance.as_ref().map_or(language.name(), |inheritance| &inheritance.base);
            for file in MUTATORS.get_dir(folder).into_iter().flat_map(Dir::files) {
                let path = Path::new(language.name()).join(file.path().file_name().unwrap_or_default());
                let (name, own) = (format!("mutators/{}", path.display()), MUTATORS.get_file(&path).map_or("", text));
                let document = match &inheritance {
                    Some(inheritance) => inheritance.combine(&name, text(file), own, &language.grammar),
                    None => Document::new(&name, own),
                };
                catalogue.add(&path, &document, Some(&language))?;
            }
        }
        catalogue.built_in = catalogue.rules.len();
        for path in own_files {
            catalogue.add(path.as_ref(), &Document::read(path.as_ref())?, None)?;
        }
        Ok(catalogue)
    }

    pub fn own_rules(&self) -> impl Iterator<Item = &Arc<Rule>> {
        self.rules[self.built_in..].iter()
    }

    /// Adds the rules of one file. The file's name is their family, and its folder names the language unless the file
    /// does.
    fn add(&mut self, path: &Path, document: &Document, built_in: Option<&Arc<Language>>) -> Result<(), Diagnostic> {
        let file: RuleFile = document.parse_toml()?;
        let names = || self.languages.iter().map(|language| language.name());
        let folder = path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let language = match &file.language {
            Some(name) => self.languages.named(name.get_ref()).ok_or_else(|| {
                Diagnostic::unknown("language", name.get_ref(), names()).at(&document.place(name.span()))
            })?,
            None => built_in.or(self.languages.named(&folder)).ok_or_else(|| {
                let help = format!(
                    "begin the file with language = \"NAME\", one of {}",
                    names().collect::<Vec<_>>().join(", ")
                );
                Diagnostic::new("the rule file does not say its language").at(&document.place(0..0)).help(help)
            })?,
        };
        let family = path.file_stem().unwrap_or_default().to_string_lossy();
        let mut rules: Vec<Rule> = Vec::new();
        for spec in file.rule {
            let earlier = rules.iter().rfind(|rule| *rule.id == **spec.id.get_ref());
            rules.push(Rule::new(spec, &family, language, document, earlier)?);
        }
        for (table, specs) in [(Table::Hint, file.hint), (Table::Noise, file.noise), (Table::Spelling, file.spelling)] {
            specs.into_iter().try_for_each(|spec| refine(&mut rules, spec, table, document))?;
        }
        self.rules.extend(rules.into_iter().map(Arc::new));
        Ok(())
    }

    /// Refuses a name that is neither an id nor a family.
    pub fn check_name(&self, name: &str, place: Option<&Place>) -> Result<(), Diagnostic> {
        if self.rules.iter().any(|rule| rule.answers_to(name)) {
            return Ok(());
        }
        let known = self.rules.iter().flat_map(|rule| [&*rule.id, rule.family.as_str()]);
        Err(Diagnostic::unknown("rule or family", name, known).at(place))
    }

    pub fn choose(&self, choice: &Choice) -> Result<Vec<Arc<Rule>>, Diagnostic> {
        let (mut wanted, mut dropped) = (Vec::new(), Vec::new());
        for (entry, place) in &choice.0 {
            let name = entry.strip_prefix(['-', '!']).unwrap_or(entry);
            if name != DEFAULTS {
                self.check_name(name, place.as_ref())?;
            }
            if name == entry {
                wanted.push(name);
            } else {
                dropped.push(name);
            }
        }
        let by_default = wanted.is_empty() || wanted.contains(&DEFAULTS);
        let chosen = |rule: &&Arc<Rule>| {
            let named = wanted.contains(&&*rule.id);
            let implied = rule.on_by_default && (by_default || wanted.contains(&rule.family.as_str()));
            !dropped.contains(&&*rule.id) && (named || implied && !dropped.contains(&rule.family.as_str()))
        };
        Ok(self.rules.iter().filter(chosen).cloned().collect())
    }
}

/// Gives a refinement to the rules that it names, which must be in its own file.
fn refine(rules: &mut [Rule], spec: RefinementSpec, table: Table, document: &Document) -> Result<(), Diagnostic> {
    let ids = spec.rules.get_ref().clone();
    if let Some(id) = ids.iter().find(|id| !rules.iter().any(|rule| *rule.id == **id.get_ref())) {
        let known = rules.iter().map(|rule| &*rule.id);
        return Err(Diagnostic::unknown("rule of this file", id.get_ref(), known).at(&document.place(id.span())));
    }
    let refinement = Arc::new(Refinement::new(spec, table, document)?);
    for rule in rules.iter_mut().filter(|rule| ids.iter().any(|id| *rule.id == **id.get_ref())) {
        rule.refinements.push(refinement.clone());
    }
    Ok(())
}
