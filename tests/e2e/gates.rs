//! Gates, accepted mutants, and runs of part of the work.

use crate::support::{PRICE, Project, REPOSITORY, STRONG_TEST};

#[test]
fn accepted_survivors_pass_and_new_ones_do_not() {
    needs!("php");
    let project = Project::price("php test.php");
    project.mutate("run --no-new-survivors").exits(1).says("3 new survivors");
    project.mutate("accept").exits(0).says("3 added");
    project.write(
        "mutate.accepted",
        project.read("mutate.accepted").replacen("reason = \"\"", "# see the pricing rules\nreason = \"legacy\"", 1),
    );
    project.write("price.php", PRICE.replace("<?php\n", "<?php\n// Prices.\n\n"));
    project.mutate("run --no-new-survivors").exits(0).says("3 undetected mutants stand in mutate.accepted");
    project.mutate("report text --all").says("(accepted)");
    project.mutate("accept").says("0 added");
    assert!(
        ["reason = \"legacy\"", "# see the pricing rules", "version = 1"]
            .iter()
            .all(|kept| project.read("mutate.accepted").contains(kept))
    );

    project.append("price.php", "function big($a) { return $a; }\n");
    project.mutate("run --no-new-survivors").exits(1).says("1 new survivor");
    project.write("price.php", PRICE);
    project.write("test.php", STRONG_TEST);
    project.mutate("run --no-new-survivors").exits(0).says("3 accepted mutants now killed");
    project.write("price.php", PRICE.replace(">= 100", "> 99"));
    project.mutate("run").says("3 accepted mutants gone");
    project.mutate("accept").says("3 dropped");
    project.write("mutate.accepted", "version = 2");
    project.mutate("run").exits(2).says("upgrade");
}

#[test]
fn pending_mutants_pass_no_gate() {
    let project = Project::price("true");
    assert_eq!(project.run("--budget 1ns").distinct("status"), ["pending"]);
    for gate in ["--min-score 1", "--min-covered-score 1", "--no-new-survivors"] {
        project.mutate(&format!("run --budget 1ns {gate}")).exits(1).says("pending");
    }
}

#[test]
fn a_budget_is_spread_over_functions() {
    needs!("php");
    let project = Project::price("sleep 0.25; php test.php");
    project.append("price.php", &PRICE.replace("<?php", "").replace("price", "cost"));
    let ran = project.run("--plain -j1 --budget 2500ms");
    let judged: Vec<_> = ran.mutants().into_iter().filter(|mutant| mutant["status"] != "pending").collect();
    let of_price = judged.iter().filter(|mutant| mutant["function"] == "price").count();
    assert!(ran.count("pending") > 0 && of_price.abs_diff(judged.len() - of_price) <= 1);
}

#[test]
fn a_sample_is_seeded_and_has_an_interval() {
    needs!("php");
    let project = Project::price("php test.php");
    let ran = project.run("--sample 5");
    assert_eq!(ran.values("id"), project.list("--sample 5").values("id"));
    assert_ne!(ran.values("id"), project.list("--sample 5 --seed 1").values("id"));
    let json = ran.json();
    let [low, score, high] = [&json["score_interval"][0], &json["summary"]["score"], &json["score_interval"][1]]
        .map(|number| number.as_f64().unwrap());
    assert!(low <= score && score <= high + 1e-9 && low < high);
    project.mutate("run --sample 5").says("95% confidence interval");
}

#[test]
fn shards_merge_into_the_whole_run() {
    needs!("php");
    let shard = |index: usize, change: &str| {
        let mut machine = Project::price("php test.php");
        machine.append("mutate.toml", "min_score = 90\n");
        machine.sh(change);
        machine.env.extend([("CI_NODE_INDEX".into(), index.to_string()), ("CI_NODE_TOTAL".into(), "3".into())]);
        machine.run("--shard auto")
    };
    let project = Project::price("php test.php");
    let sizes = [1, 2, 3].map(|index| {
        let ran = shard(index, "");
        project.write(&format!("../{index}.json"), &ran.stdout);
        ran.mutants().len()
    });
    assert!(sizes[0] - sizes[2] <= 1);
    let merged =
        project.mutate("merge ../3.json ../1.json ../2.json --format json").exits(1).says("below the required 90%");
    project.mutate("report text").says("Tests pass $total = 50 and 150.");
    assert_eq!(merged.mutants(), project.run("").mutants());
    project.mutate("merge ../1.json ../2.json ../3.json --min-score 50").exits(0);

    project.mutate("merge ../1.json ../3.json").exits(2).says("missing shard 2/3");
    project.mutate("merge ../1.json ../2.json ../2.json ../3.json").exits(2).says("repeated");
    for (change, problem) in
        [("echo >>test.php", "different sources"), ("echo 'timeout = \"1m\"' >>mutate.toml", "different settings")]
    {
        project.write("../2.json", shard(2, change).stdout);
        project.mutate("merge ../1.json ../2.json ../3.json").exits(2).says(problem);
    }
    project.sh("head -c 200 ../1.json >../2.json");
    project.mutate("merge ../1.json ../2.json ../3.json").exits(2).says("2.json is not a whole result");
}

#[test]
fn files_of_the_first_format_open_whole() {
    let project = Project::price("true");
    project.sh(&format!("mkdir .mutate; cp '{REPOSITORY}/tests/formats/result-1.json' .mutate/last.json; cp '{REPOSITORY}/tests/formats/accepted-1.toml' mutate.accepted"));
    let (result, accepted) = (project.read(".mutate/last.json"), project.read("mutate.accepted"));
    let mut expected: serde_json::Value = serde_json::from_str(&result).unwrap();
    expected["run"]["flaky_tests"] = serde_json::json!([]);
    let mut written = project.mutate("report json").exits(0).json();
    let findings = written.as_object_mut().unwrap().remove("findings").unwrap();
    assert_eq!((written, &findings[0]["mutants"]), (expected, &serde_json::json!(["fa51f9887d7f"])));
    project.mutate("accept").exits(0);
    assert_eq!(project.read("mutate.accepted"), accepted);
}
