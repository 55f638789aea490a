//! Infection's choice of mutators, and the places in which it ignores them.

use std::collections::BTreeSet;
use std::path::Path;

use globset::GlobBuilder;
use serde_json::{Map, Value};

use super::strings;
use crate::discover::files;
use crate::framework::regex;
use crate::project::peers::ignore;
use crate::project::{Guess, text_of};

/// The manual's table is the one list of which rules stand for which mutator or profile.
const MANUAL: &str = include_str!("../../../../docs/infection.md");

/// Where a rule stands for several mutators, the code that each of them changes.
const ORIGINALS: &str = r"Plus \+ Minus - Multiplication \* Division / Modulus % Exponentiation \*\* PlusEqual \+= MinusEqual -=
    MulEqual \*= DivEqual /= ModEqual %= PowEqual \*\*= Increment \+\+ Decrement -- BitwiseAnd & BitwiseOr \| BitwiseXor \^
    BitwiseNot ~ ShiftLeft << ShiftRight >> GreaterThan > GreaterThanOrEqualTo >= LessThan < LessThanOrEqualTo <= Equal ==
    NotEqual !=|<> Identical === NotIdentical !== LogicalAnd && LogicalOr \|\| LogicalLowerAnd and LogicalLowerOr or
    TrueValue true FalseValue false Break_ break Continue_ continue CastArray \(array.* CastBool \(bool.* CastFloat \(float.*
    CastInt \(int.* CastObject \(object.* CastString \(string.* PublicVisibility public ProtectedVisibility protected";

/// The rules that stand for a mutator or a profile.
fn rules_for(name: &str) -> Vec<String> {
    let rows = MANUAL.lines().filter_map(|line| line.strip_prefix("| ")?.split_once(" | "));
    let cells = rows.filter(|(names, _)| names.split(", ").any(|known| known == name));
    let cells = cells.filter_map(|(_, rest)| rest.split('|').next());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(str::to_owned).collect()
}

/// A regex for the code that a mutator changes, if its rule changes other code too.
fn original_for(name: &str) -> Option<String> {
    if let Some(function) = name.strip_prefix("Unwrap").filter(|function| *function != "Finally") {
        return Some(format!(r"(?i)^\\?{}\b", regex("([a-z])([A-Z])").replace_all(function, "${1}_?$2")));
    }
    let words = Vec::from_iter(ORIGINALS.split_whitespace());
    let pair = words.chunks(2).find(|pair| pair[0] == name.trim_end_matches("Negotiation"))?;
    Some(format!(r"(?i)^\s*(?:{})\s*$", pair[1]))
}

pub fn carry_over(dir: &Path, file: &str, chosen: &Map<String, Value>, guess: &mut Guess, left: &mut Vec<String>) {
    let mut wanted = BTreeSet::new();
    let everywhere = serde_json::json!({
        "ignore": chosen.get("global-ignore"),
        "ignoreSourceCodeByRegex": chosen.get("global-ignoreSourceCodeByRegex"),
    });
    let mutators = chosen.iter().filter(|(name, _)| !name.starts_with("global-"));
    for (name, settings) in
        [("global-ignore", &everywhere)].into_iter().chain(mutators.map(|(name, value)| (&**name, value)))
    {
        let (is_all, rules) = (["global-ignore", "@default"].contains(&name), rules_for(name));
        if !is_all && rules.is_empty() {
            if *settings != false {
                left.push(format!("the mutator {name}"));
            }
            continue;
        }
        let narrowing =
            [("rules", (!is_all).then(|| rules.clone().into())), ("original", original_for(name).map(Into::into))];
        let mut add = |keys: &[(&str, Option<toml::Value>)]| {
            guess.ignores.push(ignore(&[keys, &narrowing].concat(), &format!("{name} in {file}")));
        };
        if *settings == false {
            if !is_all {
                add(&[]);
            }
            continue;
        }
        wanted.extend(if name == "@default" { vec!["default".to_owned()] } else { rules });
        for pattern in strings(&settings["ignoreSourceCodeByRegex"]) {
            let whole_line = format!(r"^\s*(?:{pattern})\s*$");
            match regex::Regex::new(&whole_line) {
                Ok(_) => add(&[("code", Some(whole_line.into()))]),
                Err(_) => left.push(format!("the regex {pattern}")),
            }
        }
        for pattern in strings(&settings["ignore"]) {
            match place(dir, &pattern) {
                Some(keys) => add(&keys),
                None => left.push(format!("the ignore {pattern}, which names no code")),
            }
        }
        if settings.get("settings").is_some() {
            left.push(format!("the settings of {name}"));
        }
    }
    if wanted.contains("default") {
        wanted.retain(|rule| rule == "default" || rule == "visibility");
    }
    if wanted.iter().any(|rule| rule != "default") {
        guess.set_list("rules", wanted.into_iter().collect());
    }
}

/// The keys of an `[[ignore]]` for `Class`, `Class::method` or `Class::method::line`, each of which may be a glob.
fn place(dir: &Path, pattern: &str) -> Option<[(&'static str, Option<toml::Value>); 3]> {
    let mut parts = pattern.trim_start_matches('\\').split("::");
    let (class, method, line) = (parts.next()?, parts.next(), parts.next());
    let glob = GlobBuilder::new(class).backslash_escape(false).build().ok()?.compile_matcher();
    let namespace = regex(r"\bnamespace\s+([\w\\]+)\s*[;{]");
    let declaration = regex(r"(?m)(?:^|<\?php|;)\s*(?:(?:final|abstract|readonly)\s+)*(?:class|trait|enum)\s+(\w+)");
    let is_ours = |path: &std::path::PathBuf| {
        crate::language::has_extension(path, &["php"]) && !path.starts_with(dir.join("vendor"))
    };
    let mut found = Vec::new();
    for path in files::walk(dir).filter(is_ours) {
        let code = text_of(&path);
        let prefix = namespace.captures(&code).map(|groups| format!("{}\\", &groups[1])).unwrap_or_default();
        if declaration.captures_iter(&code).any(|groups| glob.is_match(format!("{prefix}{}", &groups[1]))) {
            found.push(files::relative(dir, &path));
        }
    }
    found.sort();
    let code = text_of(&dir.join(found.first()?));
    let line = line.and_then(|number| code.lines().nth(number.parse::<usize>().ok()?.checked_sub(1)?));
    let short = class.rsplit('\\').next().filter(|short| !short.contains('*')).unwrap_or("*");
    Some([
        ("file", Some(found.into())),
        ("function", method.map(|method| format!("{short}::{method}").into())),
        ("code", line.map(|line| regex::escape(line.trim()).into())),
    ])
}
