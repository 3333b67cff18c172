//! `convoyctl interpret`, which needs no hub.

use std::fs;

use convoy_test::*;

use crate::scripts::SAMPLE;

fn interpret(arguments: &str) -> Outcome {
    run(convoyctl().current_dir(SAMPLE).arg("interpret").args(arguments.split(' ')))
}

#[test]
fn with_no_scripts_it_gives_the_hubs_verdict_on_health() {
    let verdict = |status: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, format!("apiVersion: example.com/v1\nkind: Store\nstatus: {status}")).unwrap();
        interpret(&format!("--operation InterpretHealth --observed-file {}", file.path().display())).ok()
    };
    assert_eq!(verdict("{phase: Failed}"), "false because status.phase is Failed\n");
    assert_eq!(verdict("{phase: Running}"), "true because nothing in its status tells of trouble\n");
    interpret("--operation Retain").fails_with(&["give -f"]);
}

#[test]
fn interpret_checks_and_runs_scripts_with_no_hub() {
    let checked = interpret("-f scripts.yaml --check").ok();
    assert_mentions(
        &checked,
        &["SOURCE: workerpool\nTARGET: example.com/v1 WorkerPool\nRULERS:\n    Retain:                  PASS\n"],
    );
    assert_mentions(&checked, &["    InterpretStatus:         UNSET\n"]);
    interpret("-f pool.yaml --check").fails_with(&["1 of 1"]);

    let execute = |rest: &str| interpret(&format!("-f scripts.yaml --observed-file pool.yaml --operation {rest}"));
    assert_eq!(
        execute("interpretreplica").ok(),
        "---\n# [1/2] replica:\n8\n---\n# [2/2] requires:\nresourceRequest:\n  cpu: 100m\n"
    );
    assert_eq!(execute("InterpretHealth").ok(), "---\n# [1/1] healthy:\nfalse\n");
    assert_mentions(&execute("ReviseReplica --desired-replica 3").ok(), &["# [1/1] revised:", "size: 3"]);
    assert_mentions(&execute("Retain --desired-file pool.yaml").ok(), &["# [1/1] retained:", "size: 8"]);
    assert_mentions(&execute("InterpretDependency").ok(), &["# [1/1] dependencies:", "name: thumbnails"]);
    execute("Retain").fails_with(&["--desired-file"]);
    execute("InterpretStatus").fails_with(&["statusReflection"]);
    execute("Retain --desired-file https://127.0.0.1/pool.yaml").fails_with(&["URLs are not read"]);

    let reports = tempfile::NamedTempFile::new().unwrap();
    let aggregate = |ready: &str| {
        let item = |name| format!("---\nclusterName: {name}\nhealth: Healthy\nstatus: {{ready: {ready}}}\n");
        fs::write(&reports, item("a") + &item("b")).unwrap();
        execute(&format!("AggregateStatus --status-file {}", reports.path().display()))
    };
    assert_mentions(&aggregate("4").ok(), &["# [1/1] aggregatedStatus:", "ready: 8"]);
    aggregate("many").fails_with(&["Execute AggregateStatus error: ", "line 5"]);
}

#[test]
fn interpret_saves_an_edit_only_if_it_compiles() {
    let dir = tempfile::tempdir().unwrap();
    let (file, original) =
        (dir.path().join("scripts.yaml"), fs::read_to_string(format!("{SAMPLE}/scripts.yaml")).unwrap());
    fs::write(&file, &original).unwrap();
    let edit = |editor: &str| {
        let mut command = convoyctl();
        command.env("KUBE_EDITOR", editor).env("TMPDIR", dir.path());
        run(command.args(["interpret", "--edit", "--show-doc", "-f"]).arg(&file))
    };
    assert_mentions(&edit("true").ok(), &["no changes"]);
    edit("sed -i.old 's/return desired$/return )/'").fails_with(&["the script of Retain: line 3", "your edit is in"]);
    assert_eq!(fs::read_to_string(&file).unwrap(), original);

    edit("sed -i.old s/paused/frozen/g").ok();
    let saved = convoy_manifest::from_yaml(&fs::read_to_string(&file).unwrap()).unwrap();
    assert_eq!(saved, convoy_manifest::from_yaml(&original.replace("paused", "frozen")).unwrap());
    assert_eq!(fs::read_to_string(dir.path().join("scripts.yaml.orig")).unwrap(), original);
}
