//! A traced thread's ring, mapped into the agent.

use memmap2::MmapRaw;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use tracecap_wire::ring::{Header, Ring};

pub struct Mapping {
    memory: MmapRaw,
    capacity: usize,
}

impl Mapping {
    /// None where the file is no ring.
    pub fn new(file: &OwnedFd) -> Option<Self> {
        let memory = memmap2::MmapOptions::new()
            .populate()
            .map_raw(file)
            .ok()
            .filter(|memory| memory.len() >= Ring::mapped_bytes(1))?;
        let mut mapping = Self { memory, capacity: 1 };
        mapping.capacity = mapping.header().capacity.load(Relaxed) as usize;
        (mapping.capacity.is_power_of_two() && mapping.memory.len() == Ring::mapped_bytes(mapping.capacity))
            .then_some(mapping)
    }

    pub fn header(&self) -> &Header {
        // SAFETY: the mapping is large enough and page-aligned, and the header holds only atomics.
        unsafe { &*self.memory.as_ptr().cast() }
    }

    /// The caller keeps `self` for as long as it uses the result.
    pub fn ring(&self) -> Ring {
        // SAFETY: `new` checked the size.
        unsafe { Ring::new(self.memory.as_mut_ptr(), self.capacity) }
    }
}
