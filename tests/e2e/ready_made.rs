//! Mutants that a person or a model wrote.

use crate::support::{PRICE, Project};

const FUNCTION: &str =
    "function price($total) {\n  if ($total >= 100) { return $total - 10; } // big\n  return $total;\n}\n";

#[test]
fn only_sound_mutants_are_tested() {
    needs!("php");
    let project = Project::price("php test.php");
    let diff = "--- a/price.php\n+++ b/price.php\n@@ -9,2 +9,7 @@\n-        return $total - 10;\n+        return $total - 11;\n     }\n";
    let cases = [
        ("a-file.php", PRICE.replace(">=", ">").replace('\n', "\r\n"), "survived"),
        ("b-function.php", FUNCTION.replace("$total >= 100", "!($total >= 100)"), "killed"),
        ("c.diff", diff.into(), "killed"),
        ("d-fenced.txt", format!("```php\n{}```\n", FUNCTION.replace("$total - 10", "10 - $total")), "killed"),
        ("e-broken.php", PRICE.replace("- 10", "- )"), "unviable"),
        ("f-twin.php", FUNCTION.replace(">=", ">"), "duplicate of a-file.php"),
        ("g-same.php", FUNCTION.into(), "changes nothing"),
        ("h-two.php", PRICE.replace(">=", ">").replace("- 10", "+ 10"), "more than one place"),
        ("i-two-near.php", PRICE.replace("$total >= 100", "$sum >= 101"), "more than one place"),
        ("j-signature.php", FUNCTION.replace("price($total)", "price($total, $more = 1)"), "signature"),
        ("k-import.php", format!("<?php\nuse Shop\\Tax;\n{}", FUNCTION.replace("10;", "Tax::RATE;")), "an import"),
        ("l-type.php", format!("{PRICE}class Tax {{}}\n"), "a type"),
        ("m-prose.md", "I am sorry, but I cannot help with that.".into(), "no copy"),
        ("n-stale.diff", diff.replace("- 10", "- 12"), "does not apply"),
    ];
    cases.iter().for_each(|(name, text, _)| project.write(&format!("../made/{name}"), text));
    let mutants = project.run("--mutants ../made").mutants();
    assert_eq!(mutants.len(), cases.len());
    for (name, _, expected) in cases {
        let mutant = mutants.iter().find(|mutant| mutant["hint"].as_str().unwrap().contains(name)).unwrap();
        assert!(
            mutant["status"] == expected
                || mutant["status"] == "ignored" && mutant["reason"].as_str().unwrap().contains(expected),
            "{name}: {mutant}"
        );
    }
}

#[test]
fn a_proposal_is_sifted_and_saved() {
    needs!("php");
    let project = Project::price("php test.php");
    let blocks = [
        FUNCTION.replace(">=", ">"),
        FUNCTION.replace("- 10", "* 10"),
        FUNCTION.replace("price(", "cost("),
        FUNCTION.into(),
    ];
    project.write(
        "../reply",
        format!(
            "Sure! Here are some:\n\n{}\nHope that helps.",
            blocks.map(|block| format!("**Mutant**\n```php\n{block}```\n")).concat()
        ),
    );
    let propose =
        |command: &str| project.mutate(&format!("propose price.php:4 --with '{command}' -o made --timeout 1s"));
    propose("cat >$OUT/prompt; cat $OUT/reply")
        .exits(0)
        .says("Kept 2")
        .says("3: rejected: it changes a signature")
        .says("4: rejected: it changes nothing");
    assert!(project.sh("cat $OUT/prompt").contains(PRICE.trim_start_matches("<?php\n")));
    project.run("--mutants made").judged(">=", ">", "survived").judged("-", "*", "killed");

    propose("cat $OUT/reply").exits(2).says("duplicate");
    propose("echo no key >&2; exit 7").exits(2).says("status 7").says("no key");
    propose("sleep 60").exits(2).says("did not end");
    propose("true").exits(2).says("printed nothing");
    project.mutate("propose price.php:1 --with true -o made").exits(2).says("no function");
    project.write("../reply", format!("Here you go:\n\n{}\nThat is all.", FUNCTION.replace("100", "200")));
    propose("cat $OUT/reply").exits(0).says("Kept 1");
}
