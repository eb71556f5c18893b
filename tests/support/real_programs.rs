//! Real applications, with inputs for two ranks.

use crate::support::*;
use std::fs;

pub struct Program {
    pub name: &'static str,
    pub mpi: Mpi,
    pub command: String,
}

/// Debian's builds, which use Open MPI, with their input made. A large one takes about 10 s, and a small one 2.5 s.
pub fn applications(lab: &Lab, is_large: bool) -> [Program; 4] {
    let (cells, k_points, box_nm, order) = if is_large { (20, 16, 5.9, 3600) } else { (12, 10, 3.7, 1600) };
    let read = |name: &str| fs::read_to_string(in_repository("tests/programs").join(name)).unwrap();
    fs::write(
        lab.path("melt.lammps"),
        read("melt.lammps")
            .replace("0 4 0 4 0 4", &format!("0 {cells} 0 {cells} 0 {cells}"))
            .replace("run 5000", "run 1200"),
    )
    .unwrap();
    fs::write(
        lab.path("silicon.in"),
        read("silicon.in").replace("6 6 6", &format!("{k_points} {k_points} {k_points}")),
    )
    .unwrap();
    let water = "#include \"oplsaa.ff/forcefield.itp\"\n#include \"oplsaa.ff/spce.itp\"\n[ system ]\nwater\n[ molecules ]\n";
    fs::write(lab.path("topol.top"), water).unwrap();
    fs::write(lab.path("grompp.mdp"), "nsteps = 1000\ndt = 0.001\n").unwrap();
    succeed(&mut lab.command(&format!("gmx solvate -box {box_nm} -p -o conf.gro")));
    succeed(&mut lab.command("gmx grompp -maxwarn 5"));
    let hpcc = fs::read_to_string("/usr/share/doc/hpcc/examples/_hpccinf.txt").unwrap();
    fs::write(
        lab.path("hpccinf.txt"),
        hpcc.replace("2            Ps", "1            Ps")
            .replace("1000         Ns", &format!("{order}         Ns")),
    )
    .unwrap();
    [
        ("LAMMPS", "lmp -log none -in melt.lammps"),
        ("Quantum ESPRESSO", "pw.x -in silicon.in"),
        ("GROMACS", "gmx_mpi mdrun -nobackup -dlb no -pin off -ntomp 1"),
        ("HPCC", "hpcc"),
    ]
    .map(|(name, command)| Program { name, mpi: Mpi::OpenMpi, command: command.into() })
}

pub fn solver(lab: &Lab, mpi: Mpi) -> Program {
    let built = lab.build_with(&format!("{} -DSTEPS=14000", mpi.tool("mpicc")), "tests/programs/stencil.c");
    let command = mpi.tool(&built);
    fs::rename(lab.path(&built), lab.path(&command)).unwrap();
    Program { name: "solver", mpi, command }
}
