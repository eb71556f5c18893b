//! Two real workers, on the two test hosts.

use crate::support::*;
use std::fs;

const START: &str = r#"
for host in node0 node1; do
    $TWO_HOSTS_RSH $host "cd $PWD; HOME=$HOME ./tracecap worker --cluster cluster --listen 0.0.0.0 >$host.log 2>&1 & echo \$! >$host.pid"
done
until [ "$(cat node?.log | grep -c listens)" = 2 ]; do sleep 0.05; done
"#;

fn with_workers(lab: &Lab, script: &str) -> std::process::Output {
    succeed(lab.program(in_repository("tests/beds/two-hosts")).args([
        "--",
        "timeout",
        "120",
        "sh",
        "-ec",
        &format!("{START}{script}"),
    ]))
}

#[test]
fn the_same_rows_as_locally_and_the_analysis_is_shared() {
    let lab = Lab::as_caller();
    crate::site::site(&lab);
    (0..8).for_each(|nth| {
        crate::generated::Plan { steps: 30_000, ..Default::default() }
            .write(&lab.path(&format!("site/long-{nth}")))
    });
    let queries = "SELECT run, cause, lost_s FROM findings ORDER BY 1, 2;\n\
                   SELECT run, function, count(*), sum(duration_ns), max(start_ns) FROM mpi_calls GROUP BY 1, 2 ORDER BY 1, 2;\n\
                   SELECT run, rank, peer_rank FROM connections WHERE role = 'connect' ORDER BY 1, 2;\n\
                   SELECT blamed_rank, count(*) FROM stalls JOIN runs USING (run) GROUP BY 1 ORDER BY 1;";
    fs::write(lab.path("queries"), queries).unwrap();
    let shared = with_workers(
        &lab,
        "tracecap sql site --cluster cluster -f queries; tracecap sql site --cluster cluster -c 'EXPLAIN ANALYZE SELECT rank, count(*) FROM mpi_calls GROUP BY 1' >plan",
    );
    assert_eq!(text(&shared.stdout), text(&succeed(&mut lab.command("tracecap sql site -f queries")).stdout));
    assert_says(fs::read(lab.path("plan")).unwrap(), &["DistributedExec"]);
    ["node0.log", "node1.log"]
        .iter()
        .for_each(|log| assert_says(fs::read(lab.path(log)).unwrap(), &["worked out findings of"]));
}

#[test]
fn a_killed_worker_gives_an_error_and_no_short_answer() {
    let lab = Lab::as_caller();
    (0..4).for_each(|nth| {
        crate::generated::Plan { steps: 60_000, hosts: 1, ..Default::default() }
            .write(&lab.path(&format!("site/{nth}")))
    });
    let script = r#"
        used() { cut -d' ' -f14 /proc/$(cat node1.pid)/stat; }
        (before=$(used); until [ $(used) -gt $((before + 10)) ]; do sleep 0.01; done; kill -KILL $(cat node1.pid)) &
        query="SELECT count(*) AS n FROM mpi_calls WHERE regexp_replace(call_site || start_ns, '(.)(.)', '\2\1', 'g') <> ''"
        tracecap sql site --cluster cluster --format csv -c "$query" || echo failed
        tracecap sql site --cluster cluster --format csv -c "SELECT count(*) AS n FROM mpi_calls WHERE duration_ns > 0"
    "#;
    let output = with_workers(&lab, script);
    assert_eq!(text(&output.stdout), "failed\nn\n11520000\n");
    assert_says(output.stderr, &["a worker"]);
}

#[test]
fn a_worker_keeps_to_loopback_and_to_those_who_know_its_secret() {
    let lab = Lab::as_caller();
    (0..2).for_each(|nth| crate::generated::Plan::default().write(&lab.path(&format!("site/{nth}"))));
    let workers = [(); 2].map(|()| lab.start("tracecap worker --cluster cluster"));
    let entries = || tracecap_schemas::archive::layout::list(&lab.path("cluster"), "worker");
    wait_until("both listen", || entries().len() == 2);
    assert!(entries().iter().all(|entry| fs::read_to_string(entry).unwrap().starts_with("127.0.0.1:")));
    succeed(&mut lab.command("cp -a cluster other"));
    fs::write(lab.path("other/secret"), "0".repeat(64)).unwrap();
    let refused = outcome(lab.command("tracecap sql site --cluster other -c").arg("SELECT * FROM findings"));
    assert_eq!((refused.status.code(), text(&refused.stdout)), (Some(1), String::new()));
    assert_says(refused.stderr, &["another cluster"]);
    for worker in workers {
        signal(worker.id().into(), rustix::process::Signal::TERM);
        assert!(!text(&worker.wait_with_output().unwrap().stderr).contains("worked out"));
    }
    assert_eq!(entries().len(), 0);
    succeed(&mut lab.command("chmod 755 cluster"));
    assert_says(outcome(&mut lab.command("tracecap worker --cluster cluster")).stderr, &["others can reach"]);
}
