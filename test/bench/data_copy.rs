//! One claim of random bytes that moves between two real members, beside the same rsync run between two directories.

use std::process::Command;
use std::time::{Duration, Instant};

use convoy_api::keys;
use convoy_data_copy::rsync::{OPTIONS, Pass};
use convoy_test::objects::{copying_data, database, on, placed, policy, with};
use convoy_test::{Federation, Value, run, shell, text, total, within};

use crate::meter::{PATIENCE, Use};
use crate::report::Figures;

const FILE_MIB: usize = 64;

fn timed(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

pub fn measure(mib: usize) -> Figures {
    let fed = Federation::start(&["--nodes=1", "--", "--data-copy-rate=0"]);
    let ns = &fed.namespace("copy");
    fed.disks(ns, &[0, 1], 1);
    fed.serve_exec(&[0, 1]);
    let set = with(&database(ns, "db", 1), &copying_data());
    let rule = policy(ns, "db", &[&set], &on(&["member1"]));
    fed.hub.create(&[&rule, &set]);
    let (source, beside) = (fed.files(0, ns, "books-db-0"), fed.dir.join("direct"));
    let fill = format!(r#"cd "$1"; head -c {mib}M /dev/urandom | split -b {FILE_MIB}M; sync -f ."#);
    run(shell(&fill).arg(&source)).ok();

    let rsync = |pass: Pass| {
        run(Command::new("rsync").args(OPTIONS).args(pass.options()).arg(source.join("")).arg(&beside)).ok()
    };
    let flush = || run(Command::new("sync").arg("-f").arg(&source)).ok();
    let direct = timed(|| drop((rsync(Pass::Copy), flush())));
    let checked = timed(|| drop(rsync(Pass::Verify)));
    std::fs::remove_dir_all(&beside).unwrap();
    flush();

    let (before, mut most) = (Use::of_hub(&fed), 0.0_f64);
    let mut while_in = |phases: &[&str]| {
        timed(|| {
            within(PATIENCE, "the next phase", false, || {
                std::thread::sleep(Duration::from_millis(100));
                most = most.max(Use::of_hub(&fed).mib);
                let record: Value =
                    text(&fed.binding(&set)["metadata"]["annotations"][keys::DATA_MOVE]).parse().unwrap_or_default();
                assert!(record["failure"].is_null(), "{record}");
                phases.contains(&text(&record["phase"]))
            });
        })
    };
    fed.hub.edit(&rule, &placed(&on(&["member2"])));
    // The helpers' start costs the same for any size, so it is no part of the throughput.
    let setup = timed(|| {
        let deadline = Instant::now() + PATIENCE;
        while total(&fed.metrics(), "convoy_data_copy_bytes_total") == 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(20));
        }
    });
    let first = while_in(&["", "Preparing"]);
    let stopped = while_in(&["Stopping", "Copying", "Starting"]);
    let (cpu_ms, mib) = (Use::of_hub(&fed).cpu_ms - before.cpu_ms, mib as f64);
    run(Command::new("diff").args(["-r", "-q"]).arg(&source).arg(fed.files(1, ns, "books-db-0"))).ok();
    vec![
        ("rsync alone, MiB/s", mib / direct),
        ("From the policy edit until the helpers run, s", setup),
        ("The first copy, MiB/s", mib / first),
        ("The first copy's share of rsync's throughput", direct / first),
        ("rsync alone with its checksums, s", direct + checked),
        ("The whole move, s", setup + first + stopped),
        ("Of which stopped, s", stopped),
        ("Hub CPU for each GiB, s", cpu_ms / 1000.0 / (mib / 1024.0)),
        ("Hub memory before, MiB", before.mib),
        ("Hub memory at most, MiB", most),
    ]
}
