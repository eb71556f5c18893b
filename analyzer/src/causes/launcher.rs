//! How to tell the job's own launcher where to put ranks.

use tracecap_schemas::tables::Process;

#[derive(Clone, Copy)]
pub enum Launcher {
    OpenMpi,
    Hydra,
    IntelHydra,
    Slurm,
    Unknown,
}

impl Launcher {
    pub fn of(process: &Process) -> Self {
        let is_intel = process.mpi_library.as_ref().is_some_and(|library| library.contains("Intel"));
        match process.launch.split('-').next() {
            Some("openmpi") => Self::OpenMpi,
            Some("hydra") if is_intel => Self::IntelHydra,
            Some("hydra") => Self::Hydra,
            Some("slurm") => Self::Slurm,
            _ => Self::Unknown,
        }
    }

    /// What gives each rank so many cores of its own.
    pub fn bind(self, cores: i32) -> String {
        match (self, cores) {
            (Self::OpenMpi, 1) => "`mpirun --map-by core --bind-to core`".into(),
            (Self::OpenMpi, _) => format!("`mpirun --map-by slot:PE={cores} --bind-to core`"),
            (Self::Hydra, 1) => "`mpirun -bind-to core`".into(),
            (Self::Hydra, _) => format!("`mpirun -bind-to core:{cores}`"),
            (Self::IntelHydra, 1) => "`I_MPI_PIN_DOMAIN=core`".into(),
            (Self::IntelHydra, _) => format!("`I_MPI_PIN_DOMAIN={cores}`"),
            (Self::Slurm, _) => format!("`srun --cpus-per-task={cores} --cpu-bind=cores`"),
            (Self::Unknown, _) => "`taskset` or your launcher's binding option".into(),
        }
    }

    /// What starts so many ranks on each host.
    pub fn ranks_per_host(self, ranks: usize) -> String {
        match self {
            Self::OpenMpi => format!("`mpirun --map-by ppr:{ranks}:node`"),
            Self::Hydra | Self::IntelHydra => format!("`mpirun -ppn {ranks}`"),
            Self::Slurm => format!("`srun --ntasks-per-node={ranks}`"),
            Self::Unknown => "your launcher's option for that".into(),
        }
    }
}
