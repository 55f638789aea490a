//! The rules, as a list and as the reference page that their examples make.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use crate::rule::Rule;
use crate::source::printable_line;

/// The forms of each rule, by language, family and id.
fn grouped(rules: &[Arc<Rule>]) -> BTreeMap<(&str, &str, &str), Vec<&Rule>> {
    let mut groups: BTreeMap<_, Vec<&Rule>> = BTreeMap::new();
    for rule in rules {
        groups.entry((rule.language.name(), rule.family.as_str(), &*rule.id)).or_default().push(rule);
    }
    groups
}

fn summary(rule: &Rule) -> String {
    printable_line(&rule.summary) + if rule.on_by_default { "" } else { " Off by default." }
}

pub fn list(rules: &[Arc<Rule>]) -> String {
    let line = |((language, family, id), forms): ((&str, &str, &str), Vec<&Rule>)| {
        format!("{language:6} {:11} {id:18} {}\n", printable_line(family), summary(forms[0]))
    };
    grouped(rules).into_iter().map(line).collect()
}

pub fn json(rules: &[Arc<Rule>]) -> String {
    let entry = |((language, family, id), forms): ((&str, &str, &str), Vec<&Rule>)| serde_json::json!({ "id": id, "language": language, "family": family, "summary": forms[0].summary, "default": forms[0].on_by_default });
    format!(
        "{}\n",
        serde_json::json!({ "version": 1, "rules": grouped(rules).into_iter().map(entry).collect::<Vec<_>>() })
    )
}

pub fn reference(rules: &[Arc<Rule>]) -> String {
    let mut page = "# Rule reference\n\nWritten by `mutate rules --format markdown` from the rules' examples, which run as tests. \
                    In each example, `-` is the code and each `+` is one of its mutants. Code with no sign is left alone.\n\n\
                    C has those rules of C++ that its syntax allows, with `1`, `0` and `NULL` for `true`, `false` and `nullptr`.\n"
        .to_owned();
    let mut current = "";
    for ((language, family, id), forms) in grouped(rules) {
        if forms[0].is_inherited() {
            continue;
        }
        if current != language {
            current = language;
            let _ = write!(page, "\n## {language}\n");
        }
        let _ = write!(page, "\n### `{id}` ({family})\n\n{}\n\n```diff\n", summary(forms[0]));
        for example in forms.iter().flat_map(|form| &form.examples).map(toml::Spanned::get_ref) {
            let sign = if example.mutants.is_empty() { ' ' } else { '-' };
            let signed = example
                .code
                .lines()
                .map(|line| (sign, line))
                .chain(example.mutants.iter().flat_map(|mutant| mutant.lines()).map(|line| ('+', line)));
            for (sign, line) in signed {
                let _ = writeln!(page, "{sign} {line}");
            }
        }
        page += "```\n";
    }
    page
}
