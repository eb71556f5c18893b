//! Jobs behave as they do untraced.

use crate::support::*;
use std::fs;
use std::os::unix::fs::MetadataExt;

/// Returns what it printed.
#[track_caller]
fn same_as_untraced(lab: &Lab, job: &str) -> String {
    lab.clear();
    let plain = succeed(&mut lab.command(job));
    lab.clear();
    let traced = succeed(&mut lab.command(&format!("tracecap run --no-report -o run -- {job}")));
    assert_eq!([text(&traced.stdout), text(&traced.stderr)], [text(&plain.stdout), text(&plain.stderr)]);
    text(&traced.stdout)
}

#[test]
fn forks_threads_signals_and_closed_descriptors() {
    let lab = Lab::new();
    for (mpi, preload) in [(Mpi::OpenMpi, ""), (Mpi::Mpich, "env LD_PRELOAD=libjemalloc.so.2")] {
        let job = mpi.run(2, &lab.build(mpi, "tests/programs/habits.c"));
        let said = same_as_untraced(&lab, &job);
        assert_eq!(said, "children 0, forked 3, spawned 1, sum 39800, signals 25, descriptor 3\n");
        assert_eq!(lab.assert_whole()["run"]["messages"], 400);
        lab.clear();
        let output = succeed(
            &mut lab.command(&mpi.run(2, &format!("{preload} tracecap run --no-report -o run -- ./habits"))),
        );
        assert_eq!(text(&output.stdout), said);
        assert_eq!(lab.number("SELECT count(*) FROM mpi_calls WHERE function = 'MPI_Sendrecv'"), 400);
    }
}

#[test]
fn another_tool_sees_every_call_too() {
    let lab = Lab::new();
    let tool = lab.build_with("mpicc.mpich -shared -fPIC", "tests/programs/other_tool.c");
    let program = lab.build(Mpi::Mpich, "tests/programs/counter.c");
    assert_says(
        same_as_untraced(&lab, &Mpi::Mpich.run(1, &format!("-genv LD_PRELOAD {tool} {program} 9 0"))),
        &["the other tool saw 9"],
    );
    assert_eq!(
        lab.number(
            "SELECT count(*) FROM mpi_calls WHERE function = 'MPI_Allreduce' AND call_site LIKE '%counter.c%'"
        ),
        9
    );
}

#[test]
fn spawned_ranks() {
    let lab = Lab::new();
    lab.take_in("tests/programs/spawn.py");
    assert_eq!(
        same_as_untraced(&lab, &Mpi::OpenMpi.run(1, "--mca mpi_yield_when_idle 1 /usr/bin/python3 spawn.py")),
        "total 3\n"
    );
    assert_eq!(
        (lab.number("SELECT count(mpi_library) FROM processes"), &lab.report()["run"]["state"]),
        (3, &"finished".into())
    );
}

#[test]
fn slurm_prologs() {
    let lab = Lab::as_caller();
    fs::write(lab.path("prolog"), "#!/bin/sh\necho export FROM_PROLOG=$(expr 6 + 1)\n").unwrap();
    let rank =
        format!("sh -c 'echo $FROM_PROLOG; exec {} 5 0'", lab.build(Mpi::Mpich, "tests/programs/counter.c"));
    let script = format!(
        "chmod +x prolog; UCX_TLS=tcp,self salloc -Q -N 2 tracecap run --no-report -o run -- srun --mpi=pmi2 --prolog=/bin/true --task-prolog=$PWD/prolog {rank}"
    );
    let output = lab.under_slurm(&script);
    assert_eq!(text(&output.stdout), "7\n7\ntotal 10\n");
    assert_eq!(lab.assert_whole()["run"]["processes"], 2);
}

#[test]
fn static_and_32_bit_programs_are_watched_from_outside() {
    let lab = Lab::new();
    for (flags, why) in [("-static", "linked statically"), ("-m32", "32-bit")] {
        let program = lab.build_with(&format!("cc {flags}"), "tests/programs/no_mpi.c");
        let run = "tracecap run --no-report -o run --";
        for line in [
            format!("{run} {}", Mpi::OpenMpi.run(1, &program)),
            Mpi::Mpich.run(2, &format!("{run} {program}")),
        ] {
            let output = lab.start(&line).wait_with_output().unwrap();
            assert_eq!(
                (text(&output.stderr), text(&output.stdout).lines().next()),
                (String::new(), Some("finished"))
            );
            let report = lab.report();
            assert_eq!(report["run"]["ranks"], if line.starts_with(run) { 1 } else { 2 });
            assert_says(report["findings"][0].to_string(), &["io-wait", "the.lock"]);
            assert_says(report["not_seen"].to_string(), &[why]);
            assert_eq!(report["profile"]["hottest_functions"][0]["function"], "crunch");
        }
    }
}

#[test]
fn ranks_in_a_container_are_traced_where_its_libc_allows() {
    let lab = Lab::new();
    let program = lab.build(Mpi::Mpich, "tests/programs/counter.c");
    let images = format!(
        "for image in image old; do mkdir -p $image/usr $image/etc $image/tmp $image/proc $image/sys $image/dev $image/var/tmp; \
         install -D /dev/null $image/.singularity.d/env/99-base.sh; done; cp -d /bin /lib /lib64 image; \
         mkdir old/bin; cp -a {0}/lib64 old; cp {0}/usr/bin/getconf old/bin",
        in_repository("target/glibc-2.17/x86_64-conda-linux-gnu/sysroot").display()
    );
    succeed(lab.command("sh -ec").arg(images));
    let apptainer = from_conda("apptainer", "apptainer");
    let inside = |options: &str| {
        format!("{apptainer} -s exec {options} -B /usr,/etc/alternatives,/etc/ld.so.cache image")
    };
    for (ranks, options) in [(2, ""), (1, "--cleanenv --pid")] {
        let launcher = if ranks == 2 {
            Mpi::Mpich.run(2, "-genv UCX_TLS tcp,self -genv MPIR_CVAR_NOLOCAL 1")
        } else {
            String::new()
        };
        assert_eq!(
            same_as_untraced(&lab, &format!("{launcher} {} {program} 50 100", inside(options))),
            format!("total {}\n", 50 * ranks)
        );
        assert_eq!(lab.assert_whole()["run"]["mpi_calls"], 52 * ranks);
        assert_eq!(lab.number("SELECT count(*) FROM mpi_calls JOIN processes USING (process) WHERE tid <> pid OR call_site NOT LIKE '%counter.c%'"), 0);
    }

    // A static shell, and one that the probe would keep from starting.
    for shell in ["/bin/busybox", "old/bin/getconf"] {
        succeed(&mut lab.command(&format!("cp {shell} old/bin/sh")));
        lab.clear();
        let output = succeed(&mut lab.command(&format!(
            "tracecap run -o run -- {apptainer} -s exec old /bin/getconf GNU_LIBC_VERSION"
        )));
        assert_eq!(text(&output.stdout), "glibc 2.17\n");
        assert_says(output.stderr, &["No process was traced"]);
    }
}

#[test]
fn an_archive_is_private_unless_it_is_shared() {
    let lab = Lab::new();
    let job = format!("{} 5 0", Mpi::Mpich.run(1, &lab.build(Mpi::Mpich, "tests/programs/counter.c")));
    for (option, mode) in [("", 0o700), ("--group", 0o750)] {
        lab.clear();
        succeed(lab.command("sh -c").arg(format!("umask 077; tracecap run -o run {option} -- {job}")));
        assert_eq!(lab.path("run").metadata().unwrap().mode() & 0o777, mode);
        assert_eq!(
            text(&succeed(&mut lab.command("find run -mindepth 1 ( ! -perm -040 -o -perm /022 )")).stdout),
            ""
        );
    }
    for wrong in ["GROUP=nobody-has-this", "DURATION=soon", "MAX_SIZE=20", "HANG_AFTER=0", "ON_HANG=maybe"] {
        let output =
            outcome(&mut lab.command(&format!("env TRACECAP_{wrong} tracecap run -- touch started")));
        assert!(output.status.code() == Some(2) && !lab.path("started").exists(), "{wrong}");
    }
}

#[test]
fn the_probe_is_not_unpacked_where_others_could_replace_it() {
    let lab = Lab::new();
    succeed(&mut lab.command("mkdir -m 777 open"));
    succeed(&mut lab.command("mkdir own"));
    let output = succeed(
        lab.command("sh -c")
            .arg("XDG_CACHE_HOME=$PWD/open TMPDIR=$PWD/own tracecap run -- printenv LD_PRELOAD"),
    );
    assert!(
        text(&output.stdout).starts_with(&*lab.path("own").to_string_lossy()),
        "{}",
        text(&output.stdout)
    );
}
