//! A project's own rules and languages.

use crate::support::{Project, REPOSITORY};

const RULE: &str = r#"language = "php"
[[rule]]
id = "free"
summary = "Give it away."
query = '(return_statement (_) @target @price)'
replace = ["0 * @{price|group}"]
not_inside = ["logging"]
hint = "Check @{price}."
example = [{ code = "return $a - 1;", mutants = ["return 0 * ($a - 1);"] }]
"#;

fn with_rule(text: &str) -> Project {
    let project = Project::price("php test.php");
    project.append("mutate.toml", "rule_files = ['rules/*.toml']\n");
    project.write("rules/money.toml", text);
    project
}

#[test]
fn own_rules_are_run_and_tested() {
    needs!("php");
    let project = with_rule(RULE);
    assert_eq!(project.run("--rule money").count("killed"), 2);
    project.mutate("rules").says("Give it away.");
    with_rule(&RULE.replace("($a - 1);\"", "$a;\""))
        .mutate("rules test")
        .exits(1)
        .says("money.toml:9")
        .says(" 1 failed");
}

#[test]
fn errors_point_into_the_rule_file() {
    for (from, to, place, mend) in [
        ("return_statement", "return_statment", "money.toml:5:11", "`return_statement`"),
        ("@price)'", "@price'", "money.toml:5", "syntax error"),
        ("@price)'", "@price (#like? @price \"a\"))'", "money.toml:5", "unknown predicate"),
        ("@target ", "", "money.toml:5", "@target"),
        ("@{price|", "@{prise|", "money.toml:6", "`price`"),
        ("|group", "|grup", "money.toml:6", "`group`"),
        ("\"logging\"", "\"loging\"", "money.toml:7", "`logging`"),
        ("hint =", "hnit =", "money.toml:8:1", "`hint`"),
        ("\"php\"", "\"pph\"", "money.toml:1", "`php`"),
    ] {
        with_rule(&RULE.replace(from, to)).mutate("list").exits(2).says(place).says(mend);
    }
}

#[test]
fn python_is_added_without_a_rebuild() {
    needs!("cc", "python3");
    let project = Project::example("python-language");
    let metadata = project.sh(&format!("cargo metadata --format-version 1 --locked --filter-platform host-tuple --manifest-path '{REPOSITORY}/Cargo.toml'"));
    let metadata: serde_json::Value = serde_json::from_str(&metadata).unwrap();
    let package = metadata["packages"]
        .as_array()
        .unwrap()
        .iter()
        .find(|package| package["name"] == "tree-sitter-python")
        .unwrap();
    let sources = package["manifest_path"].as_str().unwrap().replace("Cargo.toml", "src");
    project.mutate("list").exits(2).says("cannot load the grammar");
    project.sh(&format!("cc -shared -fPIC -I '{sources}' '{sources}'/*.c -o python/python.so"));
    let ran = project.run("").judged(">=", ">", "survived").judged("-", "+", "killed");
    assert_eq!(ran.mutant(">=", ">")["hint"], "Test the case where total equals 100.");
    project.sh("cp added/* tests");
    project.run("--min-score 100");

    for (code, problem) in [
        ("void* other(void) { return 0; }", "`tree_sitter_python`"),
        ("int old[99] = {3}; void* tree_sitter_python(void) { return old; }", "ABI version 3"),
    ] {
        project.sh(&format!("echo '{code}' | cc -shared -fPIC -x c - -o python/python.so"));
        project.mutate("list").exits(2).says("language.toml:").says(problem);
    }
}
