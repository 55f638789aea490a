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
