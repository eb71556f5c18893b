//! The TUI, driven in tmux. `INSTA_UPDATE=always` renews the snapshots.

use crate::generated::Plan;
use crate::support::*;
use crate::terminal::Terminal;
use insta::assert_snapshot;
use rustix::process::Signal;

fn lab_with(plan: Plan) -> Lab {
    let lab = Lab::as_caller();
    plan.write(&lab.path("run"));
    lab
}

#[test]
fn every_pane() {
    let lab = lab_with(Plan::default());
    let tui = Terminal::open(&lab, "tracecap tui");
    let panes = [
        ("1", "home", "1. cpu-contention"),
        ("2", "timeline", "follow wait"),
        ("3", "profile", "spmv"),
        ("4", "matrix", "Point-to-point"),
        ("5", "sizes", "logarithmic"),
        ("6", "connections", "in flight"),
        ("7", "memory", "locked-memory"),
        ("8", "multicast", "first data"),
        ("0", "status", "Waits for"),
        ("?", "help", "Any key"),
    ];
    tui.shows(&["cpu-contention"]);
    for (key, name, phrase) in panes {
        assert_snapshot!(name, tui.press(key).shows(&[phrase]));
    }
    assert_snapshot!(
        "evidence",
        tui.press("x 1 1 e").shows(&["20 rows"]).lines().take(5).collect::<Vec<_>>().join("\n")
    );
}

#[test]
fn a_wait_is_followed_to_its_first_cause_and_back() {
    let lab = lab_with(Plan::default());
    let tui = Terminal::open(&lab, "tracecap tui");
    tui.shows(&["cpu-contention"]);
    tui.press("Enter").shows(&["Waited 2.0", "First cause: cpu-contention (updatedb) on rank 5"]);
    tui.press(": C-u")
        .write("SELECT rank, start_ns FROM stalls WHERE rank = 0 AND duration_ns > 1e6 ORDER BY 2")
        .press("Enter")
        .shows(&["20 rows"]);
    tui.press("Down Enter").shows(&["Rank 0: MPI_Allreduce at cg.c:45", "8 B", "Matches MPI_Allreduce"]);
    tui.press("f").shows(&["MPI_Waitall at cg.c:44", "Waited 2.0", "on rank 5"]);
    assert_snapshot!("first cause", tui.press("f").shows(&["Rank 5: preempted for 2.00 ms"]));
    tui.press("f").shows(&["it is a first cause"]);
    tui.press("b b").shows(&["Rank 0: MPI_Allreduce"]);
    tui.press("/")
        .write("isend")
        .press("Enter")
        .shows(&["Rank 0: MPI_Isend at cg.c:42, 150 ns, 1.02 kB, peer 1, tag 0"]);
    tui.press("c").shows(&["300 ns from"]);
    tui.press("m").shows(&["Rank 1: MPI_Waitall"]);
    tui.press("3").shows(&["MPI_Waitall at cg.c:44", "ns, 8 calls"]);
    tui.press("2 a /").write("rank 4").press("Enter Up").shows(&["this host's CPUs"]);
    assert_snapshot!(
        "opened",
        tui.press("Enter Down Down Down Down Down Enter").shows(&["CPU 1", "transport"])
    );
}

#[test]
fn thousands_of_ranks_fold_and_keep_one_short_stall_in_sight() {
    let lab = lab_with(Plan {
        ranks: 2048,
        hosts: 16,
        steps: 300,
        theft: (150, 120_000),
        has_transport: false,
        ..Plan::default()
    });
    let screen = Terminal::open(&lab, "tracecap tui").press("2").shows(&["follow wait", "1280-1535"]);
    let marked: Vec<_> = screen.lines().skip(3).take(8).filter(|row| row.contains(['p', 'P'])).collect();
    assert!(marked.len() == 1 && marked[0].contains("1280-1535"), "{screen}");
}

#[test]
fn two_runs_the_mouse_and_resizing() {
    let lab = lab_with(Plan::default());
    Plan { theft: (10, 0), has_transport: false, ..Plan::default() }.write(&lab.path("good"));
    let tui = Terminal::open(&lab, "tracecap tui good run");
    assert_snapshot!("two runs", tui.shows(&["No finding", "cpu-contention"]));
    tui.write("\x1b[<0;9;1M").shows(&["follow wait"]);
    tui.write("\x1b[<0;66;11M").shows(&["> run", "Rank 5: preempted"]);
    tui.write("\x1b[<64;66;11M").shows(&[" from "]);
    for (size, phrase) in
        [(["30", "8"], "Enlarge"), (["41", "12"], "1 Home"), (["200", "60"], "6 Connections")]
    {
        tui.tmux(&["resize-window", "-x", size[0], "-y", size[1]]);
        tui.press("3 4 5 6 7 8 9 0 1 2").shows(&[phrase]);
    }
}

#[test]
fn plain_terminals_and_hostile_names() {
    let lab = lab_with(Plan { thief: "é\x1b]2;owned\x07\x1b[31m", ..Plan::default() });
    let tui = Terminal::open(&lab, "NO_COLOR=1 LANG=C tracecap tui");
    let screen = tui.shows(&["\\u{1b}]2;owned"]);
    assert!(
        screen.is_ascii() && !tui.tmux(&["display", "-p", "#{pane_title}"]).contains("owned"),
        "{screen}"
    );
    let styled = tui.tmux(&["capture-pane", "-pe"]);
    let mut codes = styled.split("\x1b[").skip(1).flat_map(|rest| rest.split('m').next().unwrap().split(';'));
    assert!(codes.all(|code| ["0", "1", "2", "7", "39", "49"].contains(&code)), "{styled:?}");
    assert_snapshot!("ascii", tui.press("2").shows(&["follow wait"]));
}

#[test]
fn the_terminal_is_restored_after_any_exit() {
    let lab = lab_with(Plan::default());
    let modes =
        |tui: &Terminal| tui.tmux(&["display", "-p", "#{alternate_on}#{mouse_any_flag}#{cursor_flag}"]);
    for (ending, status) in [("q", 0), ("C-c", 0), ("signal", 143)] {
        let tui = Terminal::open(
            &lab,
            "before=$(stty -g); sh -c 'echo $$ >pid; exec tracecap tui'; status=$?; [ $(stty -g) = $before ] && (exit $status)",
        );
        tui.shows(&["cpu-contention"]);
        assert_eq!(modes(&tui), "110\n");
        match ending {
            "signal" => signal(
                std::fs::read_to_string(lab.path("pid")).unwrap().trim().parse().unwrap(),
                Signal::TERM,
            ),
            key => _ = tui.press(key),
        }
        tui.shows(&[&format!("ended with {status}")]);
        assert_eq!(modes(&tui), "001\n");
    }
    let tui = Terminal::open(&lab, "tracecap tui absent");
    tui.shows(&["absent does not exist", "ended with 1"]);
    assert_eq!(
        (modes(&tui), outcome(&mut lab.command("tracecap tui")).status.code()),
        ("001\n".into(), Some(2))
    );
}

#[test]
fn a_live_job_is_followed_with_its_status_and_source_lines() {
    let lab = Lab::as_caller();
    let run = lab.start(&format!(
        "tracecap run -o run -- {} sleeping",
        Mpi::Mpich.run(2, &lab.build(Mpi::Mpich, "tests/programs/endings.c"))
    ));
    wait_until("the job runs", || lab.path("ready").exists());
    let tui = Terminal::open(&lab, "tracecap tui");
    tui.shows(&["running for", "stuck-rank"]);
    tui.press("0").shows(&["no rank has moved", "MPI_Barrier at endings.c"]);
    tui.press("/").write("MPI_Barrier").press("Enter").shows(&["never returned", "> MPI_Barrier(WORLD);"]);
    tui.press("f").shows(&["Rank 1: "]);
    std::fs::write(lab.path("go"), "").unwrap();
    assert!(run.wait_with_output().unwrap().status.success());
    tui.shows(&["finished in"]);
}
