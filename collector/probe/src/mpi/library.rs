//! The questions that the probe asks the MPI library. All are local: none sends a message.

use super::abi::Abi;
use crate::loader::next_definition;
use std::ffi::{CStr, c_int};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A function of up to seven word-sized arguments. Those that it does not have, it ignores.
#[derive(Clone, Copy)]
struct Query(unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize, usize) -> c_int);

impl Query {
    fn find(name: &CStr) -> Option<Self> {
        // SAFETY: the address is a function's, and `ask` passes it its own arguments.
        next_definition(name).map(|address| unsafe { std::mem::transmute::<usize, Self>(address) })
    }

    /// Only this file asks, with the arguments that the standard gives each function.
    fn ask<const N: usize>(self, arguments: [usize; N]) -> Option<()> {
        let word = |index: usize| arguments.get(index).copied().unwrap_or(0);
        // SAFETY: see above; handles are ones that the library has just accepted or returned.
        (unsafe { self.0(word(0), word(1), word(2), word(3), word(4), word(5), word(6)) } == 0).then_some(())
    }

    /// Asks a function that takes a handle and returns one value.
    fn about<T: Default>(self, handle: u64) -> Option<T> {
        let mut answer = T::default();
        self.ask([handle as usize, out(&mut answer)]).map(|()| answer)
    }
}

fn out<T: ?Sized>(place: &mut T) -> usize {
    std::ptr::from_mut(place).cast::<u8>() as usize
}

macro_rules! library {
    ($($field:ident = $name:literal,)*) => {
        pub struct Library {
            pub abi: Abi,
            /// Between `MPI_Init` and `MPI_Finalize`, the only time when questions are allowed.
            pub active: AtomicBool,
            $($field: Query,)*
        }

        impl Library {
            /// None where the library's ABI is unknown.
            pub fn get() -> Option<&'static Self> {
                static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
                let find = || Some(Self { abi: Abi::detect()?, active: false.into(), $($field: Query::find($name)?,)* });
                LIBRARY.get_or_init(find).as_ref()
            }
        }
    };
}

library! {
    type_size = c"PMPI_Type_size_x",
    comm_rank = c"PMPI_Comm_rank",
    comm_size = c"PMPI_Comm_size",
    remote_size = c"PMPI_Comm_remote_size",
    test_inter = c"PMPI_Comm_test_inter",
    comm_group = c"PMPI_Comm_group",
    remote_group = c"PMPI_Comm_remote_group",
    translate_ranks = c"PMPI_Group_translate_ranks",
    group_free = c"PMPI_Group_free",
    topo_test = c"PMPI_Topo_test",
    cart_dimensions = c"PMPI_Cartdim_get",
    cart_shift = c"PMPI_Cart_shift",
    graph_degree = c"PMPI_Graph_neighbors_count",
    graph_neighbors = c"PMPI_Graph_neighbors",
    dist_graph_degrees = c"PMPI_Dist_graph_neighbors_count",
    dist_graph_neighbors = c"PMPI_Dist_graph_neighbors",
}

impl Library {
    pub fn type_size(&self, datatype: u64) -> Option<u64> {
        (self.active.load(Relaxed) && self.abi.is_datatype(datatype))
            .then(|| self.type_size.about(datatype))?
    }

    pub fn rank(&self, comm: u64) -> Option<i32> {
        self.comm_rank.about(comm)
    }

    pub fn size(&self, comm: u64) -> Option<i32> {
        self.comm_size.about(comm)
    }

    pub fn is_inter(&self, comm: u64) -> bool {
        self.test_inter.about::<c_int>(comm).is_some_and(|flag| flag != 0)
    }

    /// How many ranks a collective on `comm` exchanges data with.
    pub fn peer_count(&self, comm: u64) -> Option<i32> {
        if self.is_inter(comm) { self.remote_size.about(comm) } else { self.size(comm) }
    }

    /// The world ranks of a communicator's local or remote group; negative for one outside this world.
    pub fn world_ranks(&self, comm: u64, remote: bool) -> Option<Vec<i32>> {
        let (size, group) =
            if remote { (self.remote_size, self.remote_group) } else { (self.comm_size, self.comm_group) };
        let mut ranks: Vec<i32> = (0..size.about(comm)?).collect();
        let mut translated = vec![0; ranks.len()];
        // A 32-bit handle lands in the low half of a zeroed word.
        let (mut group, mut world): (usize, usize) =
            (group.about(comm)?, self.comm_group.about(self.abi.world)?);
        let done = self.translate_ranks.ask([
            group,
            ranks.len(),
            out(&mut ranks[..]),
            world,
            out(&mut translated[..]),
        ]);
        self.group_free.ask([out(&mut group)]);
        self.group_free.ask([out(&mut world)]);
        done.map(|()| translated)
    }

    /// How many neighbours send to this rank, and how many it sends to.
    pub fn degrees(&self, comm: u64) -> Option<(i32, i32)> {
        let (mut sources, mut destinations, mut weighted) = (0, 0, 0);
        match self.topo_test.about::<c_int>(comm)? {
            kind if kind == self.abi.cartesian => {
                self.cart_dimensions.about::<c_int>(comm).map(|n| (2 * n, 2 * n))
            }
            kind if kind == self.abi.graph => {
                self.graph_degree.ask([comm as usize, self.rank(comm)? as usize, out(&mut sources)])?;
                Some((sources, sources))
            }
            kind if kind == self.abi.dist_graph => {
                self.dist_graph_degrees.ask([
                    comm as usize,
                    out(&mut sources),
                    out(&mut destinations),
                    out(&mut weighted),
                ])?;
                Some((sources, destinations))
            }
            _ => None,
        }
    }

    /// The neighbours that send to this rank, as ranks of `comm`.
    pub fn sources(&self, comm: u64) -> Option<Vec<i32>> {
        let (ins, outs) = self.degrees(comm).map(|(ins, outs)| (ins as usize, outs as usize))?;
        let (mut sources, handle) = (vec![0; ins], comm as usize);
        match self.topo_test.about::<c_int>(comm)? {
            kind if kind == self.abi.cartesian => {
                for (dimension, [below, above]) in sources.as_chunks_mut().0.iter_mut().enumerate() {
                    self.cart_shift.ask([handle, dimension, 1, out(below), out(above)])?;
                }
            }
            kind if kind == self.abi.graph => {
                self.graph_neighbors.ask([handle, self.rank(comm)? as usize, ins, out(&mut sources[..])])?;
            }
            _ => {
                let mut unwanted = vec![0; ins.max(outs) + 1];
                let unwanted = out(&mut unwanted[..]);
                self.dist_graph_neighbors.ask([
                    handle,
                    ins,
                    out(&mut sources[..]),
                    unwanted,
                    outs,
                    unwanted,
                    unwanted,
                ])?;
            }
        }
        sources.retain(|&rank| rank >= 0);
        Some(sources)
    }
}
