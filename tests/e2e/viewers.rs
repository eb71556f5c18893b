//! The HTML page in a real browser, and the Perfetto trace under Perfetto's own definitions.

use crate::generated::Plan;
use crate::support::*;
use crate::terminal::Terminal;
use serde_json::{Value, json};
use std::fs;

const HOSTILE: &str = "</script></i></code>\"'><img src=x onerror=document.title='owned'><script>document.title='owned'</script>";

/// Zooms as a user would, and puts what it then finds into the title.
const VISITOR: &str = r#"<script>{
const canvas = [...document.querySelectorAll("canvas")].at(-1), shown = () => document.querySelector("output").value, title = document.title;
const colours = new Set(new Uint32Array(canvas.getContext("2d").getImageData(150, 20, canvas.width - 150, canvas.height - 20).data.buffer));
const whole = shown();
canvas.dispatchEvent(new WheelEvent("wheel", { deltaY: -1 }));
const zoomed = shown();
document.querySelector("li button").click();
document.title = [title, colours.has(0xff005ed5), whole != zoomed, shown(), document.images.length, document.scripts.length, performance.getEntriesByType("resource").length].join("|");
}</script>"#;

fn browse(lab: &Lab, line: &str) -> String {
    let page = text(&succeed(&mut lab.command(line)).stdout);
    assert!(page.len() < 5_000_000, "{} bytes", page.len());
    fs::write(lab.path("page.html"), page + VISITOR).unwrap();
    let mut browser = lab.command("chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync --user-data-dir=profile --dump-dom");
    browser
        .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
        .arg(format!("file://{}", lab.path("page.html").display()));
    text(&succeed(&mut browser).stdout)
}

#[test]
fn pages_draw_zoom_and_keep_names_as_text() {
    let lab = Lab::as_caller();
    Plan { thief: HOSTILE, ..Plan::default() }.write(&lab.path("bad"));
    Plan { theft: (10, 0), ..Plan::default() }.write(&lab.path("good"));
    for (line, title) in [("report bad", "bad"), ("compare good bad", "bad against good")] {
        let page = browse(&lab, &format!("tracecap {line} --format HTML"));
        assert_says(
            &page,
            &[
                &format!("<title>{title}|true|true|Showing 0.02"),
                "s.|0|2|0</title>",
                "&lt;img src=x",
                "Connects in flight",
                "Registered memory of rank 0",
                "first data",
                "Point-to-point",
            ],
        );
    }
}

#[test]
fn a_page_stays_small_whatever_the_archive() {
    let lab = Lab::as_caller();
    Plan {
        ranks: 4096,
        hosts: 64,
        steps: 30,
        thief: "\"".repeat(100_000).leak(),
        theft: (1, 500_000),
        ..Plan::default()
    }
    .write(&lab.path("run"));
    assert!(succeed(&mut lab.command("tracecap compare run run --format html")).stdout.len() < 5_000_000);
    assert_says(browse(&lab, "tracecap report run --format html --ranks 2000-3000"), &["|true|true|"]);
}

fn exported(lab: &Lab, options: &str) -> Value {
    let _ = fs::remove_file(lab.path("trace"));
    succeed(&mut lab.command(&format!("tracecap export run --format perfetto -o trace {options}")));
    let mut python = lab.program(in_repository("target/python/bin/python"));
    serde_json::from_slice(
        &succeed(python.arg(in_repository("tests/programs/read_perfetto.py")).arg("trace")).stdout,
    )
    .unwrap()
}

#[test]
fn perfetto_gets_ranks_cpus_connections_and_arrows() {
    let lab = Lab::as_caller();
    Plan::default().write(&lab.path("run"));
    let all = exported(&lab, "");
    assert_says(all["tracks"].to_string(), &["\"n1\"", "\"rank 7\"", "CPU 3 of n1", "transport of rank 2"]);
    let slices = &all["slices"];
    assert_eq!(
        [&all["arrows"], &slices["MPI_Isend"], &slices["updatedb"], &slices["connect to rank 3"]],
        [9600, 9600, 20, 1]
    );
    assert_eq!(slices["preempted: cpu-contention (updatedb) on rank 5"], 20);
    let part = exported(&lab, "--from 10ms --to 20ms --ranks 0-1");
    assert_eq!(
        (&part["span"], part["tracks"].to_string().contains("rank 2")),
        (&json!([10_000_000, 20_000_000]), false)
    );
    assert!((170..180).contains(&part["arrows"].as_i64().unwrap()), "{part}");

    lab.trace(&Mpi::OpenMpi.run(2, &lab.build(Mpi::OpenMpi, "tests/programs/families.c")));
    assert_eq!(exported(&lab, "")["arrows"], lab.number("SELECT count(recv_ns) FROM messages"));
}

#[test]
fn long_work_shows_progress_and_ctrl_c_leaves_nothing_behind() {
    let lab = Lab::as_caller();
    Plan { steps: 200_000, ..Plan::default() }.write(&lab.path("run"));
    let terminal = Terminal::open(&lab, "trap : INT; tracecap export run -o trace");
    wait_until("a progress bar shows", || terminal.screen().contains("analysing"));
    terminal.press("C-c").shows(&["ended with 130"]);
    let left = succeed(&mut lab.command("find . -type f ( -name trace -o -name .* )")).stdout;
    assert_eq!(text(&left), "");
}
