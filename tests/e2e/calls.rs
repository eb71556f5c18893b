//! Exact calls, world ranks, sizes and source lines, in every language binding.

use crate::support::*;
use std::collections::BTreeMap;

/// Function, rank, `file:line`, peer and bytes.
type Key = (String, i64, String, Option<i64>, Option<i64>);

/// The calls that a source file's comments state. A count of None is for polls.
fn stated(source: &str, mpi: Mpi) -> BTreeMap<Key, Option<i64>> {
    let (mut calls, name) = (BTreeMap::new(), source.rsplit('/').next().unwrap());
    for (line, number) in std::fs::read_to_string(in_repository(source)).unwrap().lines().zip(1..) {
        let Some((_, note)) = ["// = ", "! = ", "# = "].iter().find_map(|mark| line.split_once(mark)) else {
            continue;
        };
        let [function, ranks, count, peer, bytes, version @ ..] = &note.split(' ').collect::<Vec<_>>()[..]
        else {
            panic!("{source}:{number} has a bad note")
        };
        let exists = version.is_empty() || mpi == Mpi::Mpich;
        for rank in (0..2).filter(|rank| exists && (*ranks == "*" || ranks.parse() == Ok(*rank))) {
            let peer = if *peer == "other" { Some(1 - rank) } else { peer.parse().ok() };
            calls.insert(
                (function.to_string(), rank, format!("{name}:{number}"), peer, bytes.parse().ok()),
                count.parse().ok(),
            );
        }
    }
    calls
}

#[track_caller]
fn assert_as_stated(lab: &Lab, source: &str, mpi: Mpi, caller: &str) {
    let stated = stated(source, mpi);
    let mut traced = BTreeMap::new();
    for row in lab.sql("SELECT function, rank, call_site, peer, bytes, sum(calls) AS n FROM mpi_calls GROUP BY 1, 2, 3, 4, 5") {
        let (function, place) = row["call_site"].as_str().unwrap().rsplit_once(" at ").unwrap();
        assert!(function.contains(caller), "{mpi:?}: {row}");
        let name = row["function"].as_str().unwrap();
        // mpi4py chooses the large-count form wherever the library has one.
        let name = if source.ends_with(".py") { name.trim_end_matches("_c") } else { name }.into();
        let key = (name, row["rank"].as_i64().unwrap(), place.into(), row["peer"].as_i64(), row["bytes"].as_i64());
        let count = row["n"].as_i64().filter(|_| stated.get(&key) != Some(&None));
        traced.insert(key, count);
    }
    let missing: Vec<_> = stated.iter().filter(|(key, count)| traced.get(key) != Some(count)).collect();
    let extra: Vec<_> = traced.iter().filter(|(key, count)| stated.get(key) != Some(count)).collect();
    assert!(
        missing.is_empty() && extra.is_empty(),
        "{mpi:?}, {source}:\nmissing {missing:?}\nextra {extra:?}"
    );
    lab.assert_whole();
}

fn compiled(compiler: &str, flags: &str, source: &str, caller: &str) {
    let lab = Lab::new();
    for mpi in MPIS {
        let program = lab.build_with(format!("{} {flags}", mpi.tool(compiler)).trim(), source);
        lab.trace(&mpi.run(2, &program));
        assert_as_stated(&lab, source, mpi, caller);
        assert_eq!(lab.number("SELECT count(*) FROM messages"), 5);
    }
}

#[test]
fn c() {
    compiled("mpicc", "", "tests/programs/exchange.c", "main");
}

#[test]
fn cpp() {
    compiled("mpicxx", "", "tests/programs/exchange.c", "main");
}

#[test]
fn fortran_include() {
    compiled("mpif90", "-fallow-argument-mismatch", "tests/programs/exchange.F90", "");
}

#[test]
fn fortran_use_mpi() {
    compiled("mpif90", "-DUSE_MPI", "tests/programs/exchange.F90", "");
}

#[test]
fn fortran_2008() {
    compiled("mpif90", "-DUSE_MPI_F08", "tests/programs/exchange.F90", "");
}

#[test]
fn mpi4py_from_debian_and_pypi() {
    let (lab, source) = (Lab::as_caller(), "tests/programs/exchange.py");
    let pypi = in_repository("target/python/bin/python").display().to_string();
    // The wheel asks for MPICH by its usual name, which Debian has changed.
    std::os::unix::fs::symlink("/usr/lib/x86_64-linux-gnu/libmpich.so.12", lab.path("libmpi.so.12")).unwrap();
    let on_mpich = format!("env MPI4PY_MPIABI=mpich LD_LIBRARY_PATH=. {pypi}");
    lab.take_in(source);
    for (mpi, python) in [(Mpi::OpenMpi, "/usr/bin/python3"), (Mpi::OpenMpi, &pypi), (Mpi::Mpich, &on_mpich)]
    {
        lab.trace(&mpi.run(2, &format!("{python} exchange.py")));
        assert_as_stated(&lab, source, mpi, "main");
    }
}

/// The libraries that Debian lacks, from C and mpi4py. `tests/long` adds the rest, and Fortran.
#[test]
fn other_libraries() {
    let (lab, is_long) = (Lab::as_caller(), std::env::var_os("ALL_MPIS").is_some());
    let libraries = [
        ("openmpi5", "mpicc", "openmpi"),
        ("mpich5", "mpicc", "mpich"),
        ("mpich5", "mpicc_abi", "mpiabi"),
        ("mvapich", "mpicc", "mpich"),
        ("intel-mpi", "mpicc", "mpich"),
    ];
    lab.take_in("tests/programs/exchange.py");
    // MVAPICH has MPICH's ABI, but not the library's name that mpi4py asks for.
    std::os::unix::fs::symlink(in_repository("target/mvapich/lib/libmpi.so"), lab.path("libmpi.so.12"))
        .unwrap();
    for (name, compiler, abi) in libraries.into_iter().take(if is_long { 5 } else { 3 }) {
        let (root, fortran) =
            (in_repository("target").join(name).display().to_string(), from_conda("gfortran", "gfortran"));
        let tool = |tool| {
            format!(
                "env I_MPI_ROOT={root} OMPI_CC=gcc MPICH_CC=gcc OMPI_FC={fortran} MPICH_FC={fortran} I_MPI_F90={fortran} {root}/bin/{tool}"
            )
        };
        let check = |program: &str, source: &str, caller: &str| {
            println!("{name} {compiler} {program}");
            lab.trace(&format!(
                "env LD_LIBRARY_PATH={root}/lib:. MPI4PY_MPIABI={abi} {root}/bin/mpiexec -n 2 {program}"
            ));
            assert_as_stated(&lab, source, if abi == "openmpi" { Mpi::OpenMpi } else { Mpi::Mpich }, caller);
        };
        check(
            &lab.build_with(&tool(compiler), "tests/programs/exchange.c"),
            "tests/programs/exchange.c",
            "main",
        );
        // mpi4py's wheels have no module for the standard ABI.
        if abi != "mpiabi" {
            check(
                &format!("{} exchange.py", in_repository("target/python/bin/python").display()),
                "tests/programs/exchange.py",
                "main",
            );
        }
        if abi != "openmpi" {
            check(
                &lab.build_with(&tool(compiler), "tests/programs/families.c"),
                "tests/programs/families.c",
                "",
            );
        }
        // The standard ABI comes without Fortran, and Intel's package without modules for gfortran.
        let bindings = if !is_long || abi == "mpiabi" { 0 } else { 3 - 2 * usize::from(name == "intel-mpi") };
        for flag in ["-fallow-argument-mismatch", "-DUSE_MPI", "-DUSE_MPI_F08"].into_iter().take(bindings) {
            check(
                &lab.build_with(&format!("{} {flag}", tool("mpif90")), "tests/programs/exchange.F90"),
                "tests/programs/exchange.F90",
                "",
            );
        }
    }
}

#[test]
fn every_family_of_calls() {
    let (lab, source) = (Lab::new(), "tests/programs/families.c");
    for mpi in MPIS {
        let output = lab.trace(&mpi.run(2, &lab.build(mpi, source)));
        assert_as_stated(&lab, source, mpi, "");
        let received: i64 = text(&output.stdout).lines().map(|line| line.parse::<i64>().unwrap()).sum();
        assert_eq!(lab.number("SELECT count(*) FROM messages"), received);
        assert!(
            lab.number("SELECT count(*) FROM mpi_calls WHERE function = 'MPI_Iprobe'") < 1000,
            "polls are not folded"
        );
    }
}

#[test]
fn many_threads_call_at_once() {
    let lab = Lab::new();
    for mpi in MPIS {
        lab.trace(&mpi.run(2, &lab.build(mpi, "tests/programs/threads.c")));
        lab.assert_whole();
        assert_eq!(lab.number("SELECT count(*) FROM messages"), 2 * 4 * 200);
        assert_eq!(lab.number("SELECT count(DISTINCT tid) FROM mpi_calls WHERE function = 'MPI_Isend'"), 8);
    }
}

#[test]
fn threads_side_by_side_take_no_more_than_all_of_the_time() {
    let lab = Lab::new();
    let program = lab.build_with("mpicc.openmpi -pthread", "tests/programs/workloads.c");
    lab.trace(&Mpi::OpenMpi.run(2, &format!("{program} threads 640")));
    let report = lab.report();
    let calls = report["profile"]["hottest_calls"].as_array().unwrap();
    assert_eq!(calls.iter().filter(|call| call["function"] == "MPI_Sendrecv").count(), 1);
    assert!(calls.iter().map(|call| call["share"].as_f64().unwrap()).sum::<f64>() <= 1.0, "{report:#}");
    // All of both ranks' waits, and an agent that never rests.
    assert!(report["capture"]["cost"].as_f64().unwrap() <= 2.0, "{report:#}");
}

#[test]
fn a_function_that_the_library_lacks_looks_absent() {
    let lab = Lab::new();
    for (mpi, expected) in [(Mpi::OpenMpi, "0 0\n"), (Mpi::Mpich, "1 1\n")] {
        assert_eq!(
            text(&lab.trace(&mpi.run(1, &lab.build(mpi, "tests/programs/lookup.c"))).stdout),
            expected
        );
    }
}

#[test]
fn without_debug_information_a_site_is_a_module_and_offset() {
    let lab = Lab::new();
    lab.trace(&Mpi::Mpich.run(2, &lab.build_with("mpicc.mpich -s", "tests/programs/exchange.c")));
    assert_eq!(lab.number("SELECT count(*) FROM mpi_calls WHERE call_site !~ '^exchange\\+0x[0-9a-f]+$'"), 0);
    assert_eq!(lab.number("SELECT count(DISTINCT call_site) FROM mpi_calls"), 10);
}
