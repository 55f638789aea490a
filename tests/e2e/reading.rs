//! Code that a grammar cannot read by itself: macros, conditionals, documents and modules.

use crate::support::{Project, REPOSITORY};

/// The files hold code whose mutants were since respelled, renamed, dropped or joined by ones that look alike.
#[test]
fn released_ids_are_kept() {
    let project = Project::new(&[]);
    let released = |name: &str| std::fs::read_to_string(format!("{REPOSITORY}/tests/formats/ids-1/{name}")).unwrap();
    for name in ["a.cpp", "a.R", "a.php", "a.rs"] {
        project.write(name, released(name));
    }
    let listed = project.list(".");
    let [ids, files, lines, rules] = ["id", "file", "line", "rule"].map(|key| listed.values(key));
    let current: Vec<String> =
        (0..ids.len()).map(|n| format!("{} {}:{} {}", ids[n], files[n], lines[n], rules[n])).collect();
    for line in released("ids.txt").lines() {
        assert!(current.iter().any(|known| known == line), "{line}");
    }
    for name in ["Account::over", "Account::half", "Shop::$cents::get", "Tree::find", "add"] {
        assert!(listed.distinct("function").contains(&name.into()), "{name}");
    }
}

#[test]
fn what_is_skipped_is_counted_and_listed() {
    let code = "int f(int n) {\n#ifdef WIDE\n  if (n > 8) {\n#else\n  if (n > 4) {\n#endif\n    n *= 2;\n  }\n  return n > 3;\n}\n\
        #define IS_BIG(n) ((n) > 9)\n";
    let project = Project::new(&[("a.cpp", code)]);
    assert_eq!(project.list("a.cpp").distinct("line"), ["7", "9"]);
    let expected = serde_json::json!([
        { "file": "a.cpp", "line": 2, "lines": 5, "cause": "unparsed" },
        { "file": "a.cpp", "line": 11, "lines": 1, "cause": "macro" },
    ]);
    assert_eq!(project.list("a.cpp --skipped").json()["skipped"], expected);
    project.mutate("list a.cpp --skipped").says("a.cpp:2-6: could not be parsed");
    project.write("original", code);
    let run = project.mutate("run a.cpp --rule boundary --test 'cmp a.cpp original'").exits(0);
    run.says("5 lines that could not be parsed and 1 line in macros");
}

#[test]
fn cr_line_ends_and_cpp_modules_are_read() {
    let project = Project::new(&[
        ("a.cpp", "// c\rbool f(int t) {\r  return t > 1;\r}\r"),
        (
            "b.cppm",
            "module;\n#include <vector>\nexport module b;\nimport std;\nexport bool g(int t) { return t > 1; }\n",
        ),
    ]);
    assert_eq!(project.list(". --rule boundary").never_says("skipped").values("line"), ["3", "5"]);
}

#[test]
fn rust_modules_are_followed_by_path_and_left_out_if_only_tests_use_them() {
    let code = "fn f(a: u8) -> bool { a > 1 }\n";
    let project = Project::new(&[
        ("mutate.toml", "sources = ['src']"),
        ("src/lib.rs", "#[path = \"../shared/mod.rs\"]\npub mod shared;\n#[cfg(test)]\nmod support;\nmod made;\n"),
        ("src/made.rs", "impl Unit { fn new() -> Self { g() } }\nimpl Other { fn new() -> Self { g() } }\n"),
        ("src/support.rs", &format!("mod deeper;\n{code}")),
        ("src/support/deeper.rs", code),
        ("shared/mod.rs", "mod inner;\n#[derive(Clone, Default)]\npub struct Unit;\n"),
        ("shared/inner.rs", code),
        ("shared/unused.rs", code),
    ]);
    assert_eq!(project.list("").distinct("file"), ["shared/inner.rs", "src/made.rs"]);
    assert_eq!(project.list("src/made.rs").values("function"), ["Unit::new"], "another file gives the default");
}

const REPORT: &str = "---\ntitle: a > b\n---\nIt's a > b.\n\n```{r setup}\nbig <- function(x) x > 10\n```\n\n\
    ```{r, eval = FALSE}\na > b\n```\n\n```{r}\n#| eval: false\na > b\n```\n\n```r\na > b\n```\n";

#[test]
fn the_chunks_of_documents_that_tests_run_are_mutated() {
    let test = "text <- readLines('report.Rmd')\n\
        eval(parse(text = text[which(text %in% c('```{r}', '```{r setup}')) + 1]))\nstopifnot(big(20))";
    let project = Project::new(&[
        ("mutate.toml", "sources = ['.']\ntest = 'Rscript tests/run.R'\nrules = ['comparison']"),
        ("tests/run.R", test),
        ("report.Rmd", REPORT),
        ("README.qmd", REPORT),
    ]);
    let listed = project.list("");
    assert_eq!((listed.distinct("file"), listed.distinct("line")), (vec!["report.Rmd".into()], vec!["7".into()]));
    needs!("Rscript");
    project.agreed("").judged(">", "<", "killed").judged(">", ">=", "survived");
}

#[test]
fn hints_name_the_role_of_a_literal() {
    let code = "<?php function f($row, $limit = 5) { if ($row['cents'] > 100) return in_array($row, $all, true); }";
    let listed = Project::new(&[("a.php", code)]).list("a.php");
    for (original, replacement, words) in [
        ("5", "6", "without $limit"),
        ("'cents'", "''", "of $row"),
        ("100", "99", "$row['cents'] at 100"),
        ("true", "false", "$strict"),
    ] {
        let hint = listed.mutant(original, replacement)["hint"].to_string();
        assert!(hint.contains(words), "{hint}");
    }
}
