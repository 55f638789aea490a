//! The generated pages are what the binary generates, and the others name what exists.

use std::fs::read_to_string;

use crate::support::{Project, REPOSITORY};

#[test]
fn generated_pages_are_current() {
    for (command, page) in
        [("rules --format markdown", "docs/rule-reference.md"), ("init --schema", "docs/mutate.schema.json")]
    {
        let is_current =
            Project::new(&[]).mutate(command).stdout == read_to_string(format!("{REPOSITORY}/{page}")).unwrap();
        assert!(is_current, "run: mutate {command} > {page}");
    }
}

#[test]
fn every_flag_is_documented() {
    let page = read_to_string(format!("{REPOSITORY}/docs/commands.md")).unwrap();
    let flags = regex::Regex::new("--[a-z-]+").unwrap();
    for command in ["run", "list", "show", "init", "report", "accept", "merge", "propose", "rules", "clean"] {
        let help = Project::new(&[]).mutate(&format!("{command} --help")).exits(0).stdout;
        for flag in flags.find_iter(&help) {
            assert!(page.contains(flag.as_str()), "{command} {}", flag.as_str());
        }
    }
}

#[test]
fn the_map_from_infection_names_real_rules() {
    let rules = Project::new(&[]).mutate("rules").stdout;
    let page = read_to_string(format!("{REPOSITORY}/docs/infection.md")).unwrap();
    let named: Vec<&str> = page
        .lines()
        .filter_map(|line| line.split('|').nth(2))
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .collect();
    assert!(named.len() > 30);
    for id in named {
        assert!(
            rules.lines().any(|line| line.starts_with("php") && line.split_whitespace().nth(2) == Some(id)),
            "{id}"
        );
    }
}

/// The text of every file with this extension below a folder of the repository, by its path.
fn texts(folder: &str, extension: &str) -> Vec<(std::path::PathBuf, String)> {
    let paths =
        walkdir::WalkDir::new(format!("{REPOSITORY}/{folder}")).into_iter().flatten().map(|entry| entry.into_path());
    let wanted = paths.filter(|path| path.extension().is_some_and(|found| found == extension));
    wanted.map(|path| (path.clone(), read_to_string(path).unwrap())).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = regex::Regex::new(r"\]\(([\w./-]*)(?:#([\w-]+))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        words.replace(' ', "-").replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "")
    };
    for (page, text) in ["README.md", "CHANGELOG.md", "docs", "examples"].iter().flat_map(|top| texts(top, "md")) {
        for found in link.captures_iter(&text).filter(|found| found[0].contains(['.', '/', '#'])) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_heading = |name: regex::Match| {
                read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == name.as_str())
            };
            assert!(target.exists() && found.get(2).is_none_or(has_heading), "{}: {}", page.display(), &found[0]);
        }
    }
}

#[test]
fn troubleshooting_quotes_real_messages() {
    let source: String = texts("src", "rs").into_iter().map(|(_, text)| text).collect();
    let page = read_to_string(format!("{REPOSITORY}/docs/troubleshooting.md")).unwrap();
    let messages = Vec::from_iter(page.lines().filter_map(|line| line.strip_prefix("| `")?.split("` |").next()));
    assert!(messages.len() > 20);
    for message in messages {
        assert!(source.contains(message), "{message}");
    }
}
