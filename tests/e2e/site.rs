//! SQL over a site's archives: folders, packed files, S3, the prompt and the cookbook.

use crate::generated::Plan;
use crate::support::*;
use crate::terminal::Terminal;
use serde_json::{Value, json};
use std::fs;
use std::process::{Command, Stdio};

const DAY_NS: i64 = 86_400_000_000_000;

/// `site/2027/mon`, `site/2027/tue`, and `wed` as a packed file.
pub fn site(lab: &Lab) {
    for (name, day) in ["2027/mon", "2027/tue", "wed"].into_iter().zip(0..) {
        Plan { start_ns: Plan::default().start_ns + day * DAY_NS, ..Plan::default() }
            .write(&lab.path("site").join(name));
    }
    succeed(&mut lab.command("tracecap pack site/wed -o site/wed.tracecap"));
    fs::remove_dir_all(lab.path("site/wed")).unwrap();
}

fn rows(command: &mut Command, query: &str) -> Value {
    serde_json::from_slice(&succeed(command.args(["--format", "json", "-c", query])).stdout).unwrap()
}

#[test]
fn filters_leave_other_files_untouched_and_damage_is_named() {
    let lab = Lab::as_caller();
    site(&lab);
    fs::write(lab.path("site/2027/mon/mpi_calls/n1.00000.parquet"), "damaged").unwrap();
    let later = format!("start_ns >= {}", Plan::default().start_ns + DAY_NS);
    for (filter, calls) in
        [("run = 'tue'", 28_800), ("run LIKE '%e%'", 57_600), ("host = 'n0'", 43_200), (&*later, 57_600)]
    {
        assert_eq!(
            rows(
                &mut lab.command("tracecap sql site/"),
                &format!("SELECT count(*) AS n FROM mpi_calls WHERE {filter}")
            ),
            json!([{"n": calls}]),
            "{filter}"
        );
    }
    fs::write(lab.path("site/2027/tue/archive.json"), "{").unwrap();
    let output = outcome(
        lab.command("tracecap sql site --format csv -c")
            .arg("SELECT run, count(*) FROM mpi_calls GROUP BY 1 ORDER BY 1"),
    );
    assert_eq!(
        (output.status.code(), text(&output.stdout).lines().skip(1).collect()),
        (Some(1), vec!["mon,14400", "wed,28800"])
    );
    assert_says(
        output.stderr,
        &["LEFT OUT: site/2027/tue/archive.json is damaged", "n1.00000.parquet is damaged"],
    );
}

#[test]
fn archives_of_one_name_stay_apart_and_a_window_skips_row_groups() {
    let lab = Lab::as_caller();
    ["a/run", "b/run"]
        .iter()
        .for_each(|name| Plan { steps: 20_000, ..Plan::default() }.write(&lab.path(name)));
    assert_eq!(
        rows(&mut lab.command("tracecap sql a b a/run"), "SELECT run FROM runs ORDER BY 1"),
        json!([{"run": "a/run"}, {"run": "b/run"}])
    );
    let window = format!(
        "SELECT count(*) AS n FROM mpi_calls WHERE start_ns BETWEEN {0} AND {0} + 50000000",
        Plan::default().start_ns
    );
    let plan = rows(&mut lab.command("tracecap sql a"), &format!("EXPLAIN ANALYZE {window}"));
    assert_says(plan.to_string(), &["row_groups_pruned_statistics=30 total → 2 matched"]);
    assert_eq!(
        rows(&mut lab.command("tracecap sql a"), &window),
        rows(&mut lab.command("tracecap sql a"), &window.replace("start_ns", "abs(start_ns)"))
    );
}

#[test]
fn a_query_larger_than_memory_spills() {
    let lab = Lab::as_caller();
    Plan { steps: 60_000, hosts: 1, ..Plan::default() }.write(&lab.path("run"));
    let sorted = "SELECT max(place) AS n FROM (SELECT row_number() OVER (ORDER BY duration_ns, start_ns, call_site) AS place FROM mpi_calls)";
    let joined = "SELECT count(a.call_site || b.function) AS n FROM mpi_calls a JOIN mpi_calls b USING (rank, start_ns)";
    for query in [sorted, joined] {
        assert_eq!(rows(&mut lab.command("tracecap sql --memory 100M"), query), json!([{"n": 2_880_000}]));
    }
    let plan = rows(&mut lab.command("tracecap sql --memory 100M"), &format!("EXPLAIN ANALYZE {sorted}"))
        .to_string();
    assert!(plan.split("spill_count=").skip(1).any(|rest| !rest.starts_with('0')), "{plan}");
}

#[test]
fn the_prompt_completes_remembers_and_can_be_interrupted() {
    let lab = Lab::as_caller();
    Plan::default().write(&lab.path("run"));
    let sql = Terminal::open(&lab, "trap : INT; tracecap sql; tracecap sql");
    sql.shows(&["sql>"]);
    sql.write("SELECT count(*)")
        .press("Enter")
        .write("FROM mpi_ca")
        .press("Tab")
        .write(";")
        .press("Enter")
        .shows(&["FROM mpi_calls", "28800"]);
    sql.write("SELECT max(value % 7) FROM range(1000000000000);").press("Enter").shows(&["range("]);
    sql.press("C-c").shows(&["cancelled\nsql>"]);
    sql.press("C-l C-d").shows(&["leaves.\nsql>"]);
    sql.press("Up Up Enter").shows(&["28800"]);
    fs::write(lab.path("saved.sql"), "\u{feff}-- what there is\r\nSHOW TABLES;\r\ndescribe MPI_CALLS;\r\n")
        .unwrap();
    let described = succeed(&mut lab.command("tracecap sql -f saved.sql --format csv")).stdout;
    assert_says(
        described,
        &[
            "stalls,derived,",
            "start_ns,int64,ns since 1970,When the call began.",
            "bytes,int64 or null,bytes,",
        ],
    );
}

#[test]
fn every_question_of_the_cookbook_has_an_answer() {
    let lab = Lab::as_caller();
    site(&lab);
    for (name, sample) in [("hung", "deadlock"), ("locked", "file-lock")] {
        let job = Mpi::Mpich.run(2, &lab.build(Mpi::Mpich, &format!("samples/{sample}.c")));
        outcome(&mut lab.command(&format!(
            "tracecap run -o site/{name} --hang-after {}s --on-hang kill -- {job}",
            if name == "hung" { 2 } else { 60 }
        )));
    }
    let queries = crate::manual::blocks("docs/cookbook.md", "sql");
    assert!(queries.len() >= 20);
    queries.iter().for_each(|query| {
        assert_ne!(rows(&mut lab.command("tracecap sql site"), query), json!([]), "{query}")
    });
}

#[test]
fn archives_in_a_real_s3_server() {
    let lab = Lab::as_caller();
    site(&lab);
    let ports = [(); 8]
        .map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|socket| socket.local_addr().unwrap().port());
    let identities = json!({"identities": [{"name": "test", "credentials": [{"accessKey": "key", "secretKey": "hush"}], "actions": ["Admin", "Read", "List", "Write"]}]});
    fs::write(lab.path("s3.json"), identities.to_string()).unwrap();
    let mut server = lab.command(&format!("{} server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -volume.max=20 -master.volumeSizeLimitMB=64 -s3 -s3.config=s3.json", from_conda("seaweedfs", "weed")));
    let names = [
        "master.port",
        "master.port.grpc",
        "volume.port",
        "volume.port.grpc",
        "filer.port",
        "filer.port.grpc",
        "s3.port",
        "s3.port.grpc",
    ];
    let mut server = server
        .args(names.iter().zip(ports).map(|(name, port)| format!("-{name}={port}")))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let endpoint = format!("http://127.0.0.1:{}", ports[6]);
    let upload = format!(
        "import pyarrow.fs as f; s = f.S3FileSystem(endpoint_override='{endpoint}', access_key='key', secret_key='hush', region='us-east-1', allow_bucket_creation=True); \
         s.create_dir('traces'); f.copy_files('site', 'traces/site', destination_filesystem=s, source_filesystem=f.LocalFileSystem())"
    );
    succeed(&mut lab.command("tracecap report site/2027/mon"));
    fs::write(lab.path("site/2027/tue/samples/n1.parquet"), "damaged").unwrap();
    let mut python = lab.program(in_repository("target/python/bin/python"));
    python.env("AWS_EC2_METADATA_DISABLED", "true").args(["-c", &upload]);
    wait_until("the server takes the archives", || outcome(&mut python).status.success());

    let with_keys = |secret: &str, url: &str| {
        lab.command(&format!("env AWS_ENDPOINT_URL={endpoint} AWS_ACCESS_KEY_ID=key AWS_SECRET_ACCESS_KEY={secret} tracecap sql {url}"))
    };
    for query in [
        "SELECT run, rank, count(*), max(start_ns) FROM mpi_calls WHERE run <> 'tue' GROUP BY 1, 2 ORDER BY 1, 2",
        "SELECT run, cause, lost_s FROM findings WHERE run <> 'tue' ORDER BY 1, 2",
        "SELECT count(*) FROM samples WHERE host = 'n0'",
    ] {
        assert_eq!(
            rows(&mut with_keys("hush", "s3://traces/site/"), query),
            rows(&mut lab.command("tracecap sql site"), query)
        );
    }
    assert_says(
        outcome(with_keys("hush", "s3://traces").args(["-c", "SELECT * FROM samples"])).stderr,
        &["s3://traces/site/2027/tue/, samples/n1.parquet is damaged"],
    );
    assert_says(
        outcome(with_keys("wrong", "s3://traces").args(["-c", "SELECT 1"])).stderr,
        &["cannot list s3://traces"],
    );
    fs::write(lab.path("profiles"), "[site]\r\naws_access_key_id = key\r\naws_secret_access_key = hush\r\n")
        .unwrap();
    // Should the profile be missed, the search for keys must not leave this server.
    let from_profile = format!(
        "env AWS_ENDPOINT_URL={endpoint} AWS_METADATA_ENDPOINT={endpoint} AWS_PROFILE=site AWS_SHARED_CREDENTIALS_FILE=profiles"
    );
    assert_eq!(
        rows(
            &mut lab.command(&format!("{from_profile} tracecap sql s3://traces/site/wed.tracecap")),
            "SELECT run FROM runs"
        ),
        json!([{"run": "wed"}])
    );
    server.kill().and_then(|()| server.wait()).unwrap();
}
