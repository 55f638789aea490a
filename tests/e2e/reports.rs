//! Each format is valid, shows what was tested, and keeps users' text as text.

use serde_json::{Value, json};

use crate::support::{Project, REPOSITORY, WEAK_TEST};

const FILE: &str = "a <b>,%:`c`.php";
const SOURCE: &str = "<?php\nfunction price($total) {\n    $a = '😀é'; if ($total >= 100) {\n        return $total - 10;\n    }\n\
    $b = '</script><script>alert(1)</script> ]]> ``` \x1b[31m\n::error::boom';\n    return $total;\n}\n";

fn hostile() -> Project {
    let config = "sources = ['a*.php']\ntest = 'echo $TOKEN; php test.php'\nenv = { TOKEN = 'very-secret' }\n[reports]\nhtml = 'out/page.html'\nsarif = 'out/sarif'\n";
    let project = Project::named(
        "top/sub",
        &[
            (FILE, SOURCE),
            ("test.php", &WEAK_TEST.replace("price.php", FILE)),
            ("mutate.toml", config),
            ("../.git/HEAD", ""),
        ],
    );
    project.run("");
    project.write(FILE, "<?php // edited since");
    for format in ["text", "json", "stryker", "markdown", "junit", "github", "gitlab"] {
        project.mutate(&format!("report {format} -o out/{format}")).exits(0);
    }
    project
}

#[test]
fn text_stays_text_in_every_format() {
    needs!("php", "python3");
    let project = hostile();
    let json = |name: &str| serde_json::from_str::<Value>(&project.read(&format!("out/{name}"))).unwrap();
    assert_eq!(
        project.sh("cat out/* | grep -c -e very-secret -e 'edited since' -e \"$(printf '\\033')\" || true").trim(),
        "0"
    );

    let stryker = json("stryker");
    let boundary = stryker["files"][FILE]["mutants"]
        .as_array()
        .unwrap()
        .iter()
        .find(|mutant| mutant["mutatorName"] == "boundary")
        .unwrap();
    assert_eq!(
        boundary["location"],
        json!({ "start": { "line": 3, "column": 28 }, "end": { "line": 3, "column": 30 } })
    );
    assert_eq!(stryker["files"][FILE]["source"], SOURCE);
    assert_eq!(
        json("sarif")["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "sub/a%20%3Cb%3E%2C%25%3A%60c%60.php"
    );
    assert_eq!(json("gitlab")[0]["location"]["path"], format!("sub/{FILE}"));

    let undetected = json("json")["summary"]["survived"].as_u64().unwrap() as usize;
    let findings = json("json")["findings"].as_array().unwrap().len();
    let github = project.read("out/github");
    assert_eq!(
        github.lines().filter(|line| line.starts_with("::warning file=sub/a <b>%2C%25%3A`c`.php,")).count(),
        findings
    );
    assert_eq!(github.lines().count(), findings);
    let failures = project.sh(
        "python3 -c 'import xml.etree.ElementTree as x; print(len(x.parse(\"out/junit\").findall(\".//failure\")))'",
    );
    assert_eq!(failures.trim(), undetected.to_string());
    let markdown = project.read("out/markdown");
    assert!(
        markdown.contains("````text")
            && markdown.split("````").step_by(2).all(|prose| !prose.contains("<script>") && !prose.contains("<b>")),
        "{markdown}"
    );
    project.mutate(&format!("report text -o '{FILE}'")).exits(2).says("one of the sources");
}

#[test]
fn the_page_the_schemas_and_the_viewer() {
    needs!("php", "node", "chromium", &format!("{REPOSITORY}/tests/reports/node_modules"));
    let project = hostile();
    let large = Project::new(&[("a.R", &"x > y\n".repeat(10_000))]);
    large.run("a.R --test true --budget 1ns");
    large.write(
        ".mutate/last.json",
        large.read(".mutate/last.json").replace("\"status\":\"pending\"", "\"status\":\"survived\""),
    );
    large.mutate(&format!("report html -o '{}/out/large.html'", project.dir.display())).exits(0);
    project.sh(&format!("node '{REPOSITORY}/tests/reports/check.js' \"$PWD/out\" \"$(command -v chromium)\""));
}
