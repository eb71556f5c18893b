//! What differs between MPI libraries: handle widths, sentinels and the layout of a status.

use crate::loader::{first_definition, next_definition, object_defining};
use std::ffi::{CStr, c_char, c_int};
use tracecap_wire::record::{ANY, NONE, Part, SELF_ROOT};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    OpenMpi,
    Mpich,
    /// That of MPI 5, whichever library is behind it.
    Standard,
}

/// The words that hold any library's status.
pub const STATUS_WORDS: usize = 4;

#[derive(Clone, Copy)]
pub struct Abi {
    family: Family,
    pub world: u64,
    pub comm_self: u64,
    pub comm_null: u64,
    pub request_null: u64,
    type_null: u64,
    pub in_place: usize,
    pub status_ignore: usize,
    any_source: i32,
    root: i32,
    pub cartesian: i32,
    pub graph: i32,
    pub dist_graph: i32,
}

/// What the library calls itself. The standard allows asking before `MPI_Init`.
pub fn library_version() -> String {
    let Some(address) = next_definition(c"PMPI_Get_library_version") else { return String::new() };
    // The largest `MPI_MAX_LIBRARY_VERSION_STRING` is MPICH's 8192.
    let (mut text, mut length) = (vec![0u8; 16384], 0);
    // SAFETY: the function's standard signature, and a buffer that is large enough.
    unsafe {
        let get: unsafe extern "C" fn(*mut c_char, *mut c_int) -> c_int = std::mem::transmute(address);
        get(text.as_mut_ptr().cast(), &mut length);
    }
    CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned()
}

impl Abi {
    pub fn detect() -> Option<Self> {
        if object_defining(c"PMPI_Init", |path| path.contains("libmpi_abi")).is_some() {
            // It leaves the rest of a status to each library, and MPICH's is the one that is known.
            return library_version().contains("MPICH").then_some(Self {
                family: Family::Standard,
                world: 0x101,
                comm_self: 0x102,
                comm_null: 0x100,
                request_null: 0x180,
                type_null: 0x200,
                in_place: 1,
                status_ignore: 0,
                any_source: -1,
                root: -4,
                cartesian: 211,
                graph: 212,
                dist_graph: 213,
            });
        }
        let variable = |name| first_definition(name).map(|address| address as u64);
        if let Some(world) = variable(c"ompi_mpi_comm_world") {
            return Some(Self {
                family: Family::OpenMpi,
                world,
                comm_self: variable(c"ompi_mpi_comm_self")?,
                comm_null: variable(c"ompi_mpi_comm_null")?,
                request_null: variable(c"ompi_request_null")?,
                type_null: variable(c"ompi_mpi_datatype_null")?,
                in_place: 1,
                status_ignore: 0,
                any_source: -1,
                root: -4,
                cartesian: 1,
                graph: 2,
                dist_graph: 3,
            });
        }
        let version = library_version();
        ["MPICH", "MVAPICH", "Intel(R) MPI"].iter().any(|name| version.contains(name)).then_some(Self {
            family: Family::Mpich,
            world: 0x4400_0000,
            comm_self: 0x4400_0001,
            comm_null: 0x0400_0000,
            request_null: 0x2c00_0000,
            type_null: 0x0c00_0000,
            in_place: usize::MAX,
            status_ignore: 1,
            any_source: -2,
            root: -3,
            cartesian: 2,
            graph: 1,
            dist_graph: 3,
        })
    }

    /// A handle that was passed by value.
    #[inline(always)]
    pub fn handle(&self, word: usize) -> u64 {
        if self.family == Family::Mpich { u64::from(word as u32) } else { word as u64 }
    }

    /// # Safety
    /// `array` holds more than `index` handles.
    #[inline(always)]
    pub unsafe fn handle_at(&self, array: usize, index: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe {
            match self.family {
                Family::Mpich => (array as *const u32).add(index).read().into(),
                Family::OpenMpi | Family::Standard => (array as *const u64).add(index).read(),
            }
        }
    }

    /// Whether asking for this type's size is safe. An error there would go to a handler that aborts.
    pub fn is_datatype(&self, handle: u64) -> bool {
        handle != self.type_null
            && match self.family {
                Family::Mpich => handle & 0x3c00_0000 == self.type_null,
                Family::OpenMpi | Family::Standard => handle != 0,
            }
    }

    #[inline(always)]
    pub fn rank(&self, rank: i32) -> i32 {
        match rank {
            0.. => rank,
            _ if rank == self.any_source => ANY,
            _ if rank == self.root => SELF_ROOT,
            _ => NONE,
        }
    }

    /// # Safety
    /// `statuses` holds more than `index` statuses.
    #[inline(always)]
    pub unsafe fn status_at(&self, statuses: usize, index: usize) -> Part {
        // SAFETY: the caller's promise, and each family's public `MPI_Status`.
        let (source, tag, cancelled, bytes) = unsafe {
            match self.family {
                Family::OpenMpi => {
                    let [source, tag, _, cancelled, low, high] =
                        (statuses as *const [u32; 6]).add(index).read();
                    (source, tag, cancelled, u64::from(high) << 32 | u64::from(low))
                }
                Family::Standard => {
                    let [source, tag, _, low, high, ..] = (statuses as *const [u32; 8]).add(index).read();
                    (source, tag, high & 1, u64::from(high >> 1) << 32 | u64::from(low))
                }
                Family::Mpich => {
                    let [low, high, source, tag, _] = (statuses as *const [u32; 5]).add(index).read();
                    (source, tag, high & 1, u64::from(high >> 1) << 32 | u64::from(low))
                }
            }
        };
        let (source, cancelled) = (self.rank(source as i32), (cancelled != 0).into());
        Part { source, tag: (tag as i32).max(ANY), cancelled, bytes, ..Default::default() }
    }
}
