//! Which mutants there are, and which are left out.

use std::sync::Arc;

use mutate::discover::Scanner;
use mutate::language::Languages;
use mutate::rule::Catalogue;
use mutate::source::Source;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::{PRICE, Project};

fn catalogue() -> Catalogue {
    Catalogue::load(Languages::built_in(), &[] as &[&str]).unwrap()
}

#[test]
fn every_rule_has_examples_of_both_kinds_and_they_hold() {
    Project::new(&[]).mutate("rules test").exits(0).says(" 0 failed");
    let rules = catalogue().rules;
    for rule in rules.iter().filter(|rule| !rule.is_inherited()) {
        let forms = rules.iter().filter(|other| other.id == rule.id && Arc::ptr_eq(&other.language, &rule.language));
        let kinds: Vec<bool> =
            forms.flat_map(|form| &form.examples).map(|example| example.get_ref().mutants.is_empty()).collect();
        assert!(kinds.contains(&true) && kinds.contains(&false), "{} {}", rule.language.name(), rule.id);
    }
}

/// Functions of random statements, with and without spaces between their tokens.
fn programs(language: &'static str) -> impl Strategy<Value = String> {
    let (sigil, not_equal) = if language == "php" { ("$", "!==") } else { ("", "!=") };
    let leaf = prop::sample::select(vec!["a", "b", "0", "1", "0x1e", "2.5", "f(a)", "abs(b)", "min(a, 1)", "\"é\""]);
    let leaf = leaf
        .prop_map(move |leaf| leaf.replace("(a", &format!("({sigil}a")).replace("(b", &format!("({sigil}b")))
        .prop_map(move |leaf| if leaf.len() == 1 && leaf.as_str() > "9" { format!("{sigil}{leaf}") } else { leaf });
    let expression = leaf.prop_recursive(3, 12, 2, move |inner| {
        let operator = prop::sample::select(vec!["+", "-", "*", "/", "&&", "||"]);
        let comparison = prop::sample::select(vec![">", ">=", "<=", "==", not_equal]);
        let space = prop::sample::select(vec!["", " "]);
        prop_oneof![
            (inner.clone(), operator, space.clone(), inner.clone())
                .prop_map(|(left, operator, space, right)| format!("{left}{space}{operator}{space}{right}")),
            (inner.clone(), comparison, space, inner.clone())
                .prop_map(|(left, operator, space, right)| format!("({left}{space}{operator}{space}{right})")),
            inner.clone().prop_map(|operand| format!("(-({operand}))")),
            inner.prop_map(|operand| format!("(!{operand})")),
        ]
    });
    let (forms, frame) = match language {
        "cpp" => (
            vec![
                "a = #;",
                "if (#) g(a); else return #;",
                "while (#) { b += #; }",
                "for (int x : v) if (#) break;",
                "return # ? a : b;",
            ],
            "int f(int a, int b) {\n#\n}\n",
        ),
        "r" => (
            vec![
                "a[1] <- #",
                "if (#) g(a) else return(#)",
                "while (#) { b <<- # }",
                "for (x in v) if (#) next",
                "ifelse(#, a, b)",
            ],
            "f <- function(a, b) {\n#\n}\n",
        ),
        "php" => (
            vec![
                "$o->a = #;",
                "if (#) return #;",
                "while (#) { $b += #; }",
                "foreach ($v as $x) { if (#) break; }",
                "g([#, $b], (int) $a . $b);",
            ],
            "<?php function f($a, $b): int {\n#\n}\n",
        ),
        _ => (
            vec!["a = #;", "if # { return #; }", "while # { b += #; }", "for x in 0..(#) { g(x) }", "let v = vec![#];"],
            "fn f(a: i8, b: i8) -> i8 {\n#\n0 }\n",
        ),
    };
    let statement =
        (prop::sample::select(forms), expression).prop_map(|(form, expression)| form.replace('#', &expression));
    prop::collection::vec(statement, 1..4).prop_map(move |statements| frame.replace('#', &statements.join("\n")))
}

#[test]
fn no_mutant_breaks_the_syntax_or_changes_nothing_or_strays_from_its_span() {
    let catalogue = catalogue();
    for name in ["cpp", "r", "php", "rust"] {
        let language = catalogue.languages.named(name).unwrap();
        let scanner = Scanner::new(language, &catalogue.rules).unwrap();
        let config = Config { cases: 60, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() };
        let property = |program: String| {
            prop_assume!(!language.parse(program.as_bytes()).root_node().has_error());
            let source = Source::new("a", program.clone().into());
            let mut seen = std::collections::HashSet::from([source.bytes.clone()]);
            for mutant in scanner.mutants(&source).unwrap().mutants.into_iter().map(|judged| judged.mutant) {
                let mutated = source.edited(mutant.span(), &mutant.replacement);
                prop_assert_eq!(&program[mutant.span().range()], &mutant.original);
                prop_assert!(
                    mutated.starts_with(&source.bytes[..mutant.start_byte])
                        && mutated.ends_with(&source.bytes[mutant.end_byte..])
                );
                prop_assert!(
                    !language.parse(&mutated).root_node().has_error(),
                    "{}",
                    String::from_utf8_lossy(&mutated)
                );
                prop_assert!(seen.insert(mutated), "{:?} gives a file that there is already", mutant);
            }
            Ok(())
        };
        TestRunner::new(config).run(&programs(name), property).unwrap();
    }
}

#[test]
fn ids_outlive_changes_elsewhere() {
    let project = Project::new(&[("price.php", PRICE)]);
    let before = project.list("price.php").values("id");
    let changed = PRICE
        .replace("<?php\n", "<?php\n\nfunction other($total) { return $total >= 100; }\n")
        .replace("    if", "    $big = $total >= 100;\n  if");
    project.write("price.php", changed.replace("10;", "10; // a tenth").replace('\n', "\r\n"));
    let after = project.list("price.php --rule=-body").values("id");
    assert_eq!(before.iter().filter(|id| !after.contains(id)).count(), 1, "only the body itself has changed");
}

#[test]
fn rules_are_chosen_by_id_or_family() {
    let project = Project::price("true");
    assert_eq!(project.list("--rule comparison").distinct("rule"), ["boundary", "direction"]);
    project.write("price.php", "<?php class A { public function f($a) { echo $a > $b; } }");
    project.append("mutate.toml", "rules = ['default', 'visibility', '-return', '-direction']\n");
    assert_eq!(project.list("").distinct("rule"), ["boundary", "visibility"]);
}

#[test]
fn a_broken_region_is_skipped_and_counted() {
    let project = Project::new(&[(
        "a.cpp",
        "bool f(int a) { return a > 1; }\nint g() { return ) 2 > @; }\nbool h(int a) { return a > 3; }\n",
    )]);
    assert_eq!(project.list("a.cpp --rule boundary").says("skipped 1 region").values("line"), ["1", "3"]);
}

#[test]
fn a_sum_of_20000_terms_is_listed() {
    let project = Project::new(&[("a.R", &format!("x <- a{}\n", " + a".repeat(19_999)))]);
    assert_eq!(project.list("a.R").mutants().len(), 19_999);
}

#[test]
fn suppressions_ours_and_other_tools() {
    let project = Project::new(&[]);
    // `X` stands for a comparison that is ignored, and `Y` for one that is not.
    for (file, text) in [
        (
            "a.cpp",
            "bool f() {\n g(X); // mutate: ignore\n g(Y);\n // mutate: ignore boundary -- why\n if (a) {\n g(X); }\n /* mutate: off */\n g(X);\n // mutate: on\n g(Y);\n}",
        ),
        (
            "b.cpp",
            "bool f() {\n g(X); // mull-ignore\n // mull-ignore-next\n g(X);\n g(Y);\n // mull-off\n g(X);\n // mull-on\n g(Y);\n}",
        ),
        (
            "a.php",
            "<?php\n/**\n * @infection-ignore-all\n */\nfunction f() { g(X); }\n# mutate: ignore [comparison, logic]\ng(X);\ng(Y);",
        ),
        (
            "a.rs",
            "#[mutants::skip]\n#[inline]\nfn f() { g(X) }\n#[cfg_attr(test, mutants::skip)]\nfn g() { g(X) }\n// mutate: ignore\n/// Docs\n#[inline]\nfn h() { g(X) }\nfn i() { g(Y) }",
        ),
        (
            "a.R",
            "g(X) # nocov\ng(Y)\n# nocov start\ng(X)\n# nocov end\n# mutator:ignore-start\ng(X)\n# mutator:ignore-end\ng(Y)\n# mutate: ignore\nf <- function() {\n X\n}",
        ),
        ("b.R", "g(X)\n# mutator:ignore-file\n"),
    ] {
        project.write(file, text.replace('X', "x > 1").replace('Y', "y > 1"));
        let expected: Vec<&str> =
            text.matches(['X', 'Y']).map(|mark| if mark == "X" { "ignored" } else { "null" }).collect();
        assert_eq!(project.list(&format!("{file} --rule boundary")).values("status"), expected, "{file}");
    }
    assert!(project.list("a.cpp").never_says("matches no mutant").values("reason").contains(&"why".into()));
    project.write("c.R", "g(a) \nx <- a > b # mutate: ignore arithmetic\n");
    project.list("c.R").says("c.R:2: this suppression matches no mutant");
}

#[test]
fn tests_generated_and_vendored_files_are_left_alone() {
    let code = "bool f(int a) { return a > 1; }\n";
    let generated = format!("// @generated\n{code}");
    let files = [
        ("src/a.cpp", code),
        ("src/a_test.cpp", code),
        ("src/third_party/b.cpp", code),
        ("src/c.cpp", &generated),
        ("src/d.cpp", "TEST(A, B) { g(a > 1); }"),
    ];
    let project = Project::new(&files);
    assert_eq!(project.list("src").distinct("file"), ["src/a.cpp"]);
    assert_eq!(project.list("src/third_party").distinct("file"), ["src/third_party/b.cpp"]);
}
