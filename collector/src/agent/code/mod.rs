//! From addresses in a process to rows of the `code` table.

mod module;
mod symbols;

pub use symbols::Symbols;

use super::output::Batch;
use foldhash::{HashMap, HashSet};
use framehop::{MayAllocateDuringUnwind, Unwinder};
use module::{Bytes, Module};
use procfs::process::{MMPermissions, MMapPath, Process};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tracecap_schemas::tables::{Code, is_gpu_driver};
use tracecap_schemas::{Text, identity};
use tracecap_wire::record::NAMED_SITE;

/// Samples in generated code match no module however often the maps are read.
const MIN_REREAD_INTERVAL: Duration = Duration::from_millis(200);
const MAX_FRAMES: usize = 200;

/// A row of `code`, and the module that can name it.
pub struct Place {
    code: Code,
    module: Option<Arc<Module>>,
    is_call_site: bool,
}

/// What all the host's processes share.
#[derive(Default)]
pub struct Catalogue {
    modules: HashMap<(String, u64), Arc<Module>>,
    recorded: HashSet<i64>,
}

impl Catalogue {
    fn record(&mut self, batch: &mut Batch, id: i64, place: impl FnOnce() -> Place) -> i64 {
        if self.recorded.insert(id) {
            let place = place();
            batch.add(std::slice::from_ref(&place.code));
            batch.places.push(place);
        }
        id
    }
}

struct Region {
    addresses: Range<u64>,
    offset: u64,
    module: Arc<Module>,
    /// Whether the unwinder has been given its tables.
    unwinds: bool,
}

/// Where a thread was: its registers, and the top of its stack.
pub struct Stack<'a> {
    pub registers: crate::arch::Registers,
    pub top: &'a [u8],
}

/// One process's executable mappings.
#[derive(Default)]
pub struct AddressSpace {
    regions: Vec<Region>,
    /// When reading the maps last failed to place an address.
    missed_at: Option<Instant>,
    sites: HashMap<u64, i64>,
    unwinder: framehop::UnwinderNative<Bytes, MayAllocateDuringUnwind>,
    cache: framehop::CacheNative<MayAllocateDuringUnwind>,
}

impl AddressSpace {
    pub fn read(&mut self, process: &Process, catalogue: &mut Catalogue) {
        for map in
            process.maps().into_iter().flatten().filter(|map| map.perms.contains(MMPermissions::EXECUTE))
        {
            let path = match &map.pathname {
                MMapPath::Path(path) => path.to_string_lossy().into_owned(),
                MMapPath::Vdso => module::VDSO.into(),
                _ => continue,
            };
            let addresses = map.address.0..map.address.1;
            if self
                .region(addresses.start)
                .is_some_and(|known| known.addresses == addresses && known.module.path == path)
            {
                continue;
            }
            let open = || Arc::new(Module::open(process.pid, path.clone()));
            let module = catalogue.modules.entry((path.clone(), map.inode)).or_insert_with(open).clone();
            // Regions that are gone stay until something takes their place, for the samples still to be read.
            for old in self.regions.extract_if(.., |old| {
                old.addresses.start < addresses.end && addresses.start < old.addresses.end
            }) {
                self.unwinder.remove_module(old.addresses.start);
                self.sites.retain(|address, _| !old.addresses.contains(address));
            }
            let at = self.regions.partition_point(|region| region.addresses.start < addresses.start);
            self.regions.insert(at, Region { addresses, offset: map.offset, module, unwinds: false });
        }
    }

    fn region(&self, address: u64) -> Option<&Region> {
        let after = self.regions.partition_point(|region| region.addresses.start <= address);
        self.regions[..after].last().filter(|region| region.addresses.contains(&address))
    }

    /// The file name of the library or executable that holds an address.
    pub fn module_name(
        &mut self,
        address: u64,
        process: &Process,
        catalogue: &mut Catalogue,
    ) -> Option<Text> {
        self.reread_for(address, process, catalogue);
        self.region(address).map(|region| region.module.name.clone())
    }

    fn reread_for(&mut self, address: u64, process: &Process, catalogue: &mut Catalogue) {
        if self.region(address).is_none()
            && self.missed_at.is_none_or(|at| at.elapsed() > MIN_REREAD_INTERVAL)
        {
            self.read(process, catalogue);
            self.missed_at = self.region(address).is_none().then(Instant::now);
        }
    }

    /// The shared libraries' paths.
    pub fn libraries(&self) -> impl Iterator<Item = &str> {
        self.regions.iter().map(|region| region.module.path.as_str()).filter(|path| path.contains(".so"))
    }

    fn code(&self, address: u64, is_call_site: bool, catalogue: &mut Catalogue, batch: &mut Batch) -> i64 {
        let found = self
            .region(address)
            .map(|region| (&region.module, address - region.addresses.start + region.offset));
        let id = identity((found.map(|(module, offset)| (&module.path, offset)), is_call_site));
        catalogue.record(batch, id, || Place {
            code: Code {
                code: id,
                module: found.map(|(module, _)| module.path.as_str().into()),
                offset: found.map(|(_, offset)| offset as i64),
                ..Code::default()
            },
            module: found.map(|(module, _)| module.clone()),
            is_call_site,
        })
    }

    /// The row of `code` for a call's site as the probe gives it.
    pub fn call_site(
        &mut self,
        site: u64,
        process: &Process,
        catalogue: &mut Catalogue,
        batch: &mut Batch,
    ) -> i64 {
        if let Some(&id) = self.sites.get(&site) {
            return id;
        }
        if site & NAMED_SITE == 0 && self.region(site).is_none() {
            self.read(process, catalogue);
        }
        // A return address may already belong to the next line.
        let id = self.code(site.wrapping_sub(1), true, catalogue, batch);
        self.sites.insert(site, id);
        id
    }

    pub fn name_site(
        &mut self,
        site: u64,
        function: &str,
        file: &str,
        line: u32,
        catalogue: &mut Catalogue,
        batch: &mut Batch,
    ) {
        let id = identity((function, file, line));
        let code = Code {
            code: id,
            function: Some(function.into()),
            file: Some(file.into()),
            line: Some(line as i32),
            ..Code::default()
        };
        self.sites
            .insert(site, catalogue.record(batch, id, || Place { code, module: None, is_call_site: true }));
    }

    /// The row of `code` for a sample: the innermost frame that is the program's own, or else the innermost.
    pub fn sample(
        &mut self,
        stack: &Stack,
        process: &Process,
        catalogue: &mut Catalogue,
        batch: &mut Batch,
    ) -> i64 {
        self.reread_for(stack.registers.ip, process, catalogue);
        let mut own = None;
        self.walk(stack, |address, module| {
            own = (!module.is_runtime).then_some(address);
            module.is_runtime
        });
        self.code(own.unwrap_or(stack.registers.ip), false, catalogue, batch)
    }

    /// The GPU driver that a thread sleeps in. Where the runtime is a shared library, the probe times such waits itself.
    pub fn gpu_driver(
        &mut self,
        stack: &Stack,
        process: &Process,
        catalogue: &mut Catalogue,
    ) -> Option<Text> {
        let mut caller = None;
        let unplaced = self.walk(stack, |_, module| {
            caller = Some(module.name.clone());
            module.is_runtime
        });
        // A driver is loaded on first use. The next look will know it.
        unplaced.into_iter().for_each(|address| self.reread_for(address, process, catalogue));
        let is_timed = |path: &str| path.contains("/libcudart") || path.contains("/libamdhip64");
        caller.filter(|name| is_gpu_driver(name) && !self.libraries().any(is_timed))
    }

    /// The rows of `code` for a whole stack, innermost first.
    pub fn frames(
        &mut self,
        stack: &Stack,
        process: &Process,
        catalogue: &mut Catalogue,
        batch: &mut Batch,
    ) -> Vec<i64> {
        self.reread_for(stack.registers.ip, process, catalogue);
        let mut addresses = Vec::new();
        self.walk(stack, |address, _| {
            addresses.push(address);
            addresses.len() < MAX_FRAMES
        });
        addresses.into_iter().map(|address| self.code(address, true, catalogue, batch)).collect()
    }

    /// Visits frames from the innermost, for as long as `visit` returns true. Returns an address that ended the walk by
    /// lying in no known module.
    fn walk(&mut self, stack: &Stack, mut visit: impl FnMut(u64, &Module) -> bool) -> Option<u64> {
        let mut read_word = |address: u64| {
            let rest = address.checked_sub(stack.registers.sp).and_then(|at| stack.top.get(at as usize..));
            rest.and_then(|rest| rest.first_chunk()).map(|word| u64::from_ne_bytes(*word)).ok_or(())
        };
        let mut registers = crate::arch::unwind_registers(stack.registers);
        let mut frame = framehop::FrameAddress::from_instruction_pointer(stack.registers.ip);
        loop {
            let address = frame.address_for_lookup();
            let after = self.regions.partition_point(|region| region.addresses.start <= address);
            let region =
                self.regions[..after].last_mut().filter(|region| region.addresses.contains(&address));
            let Some(region) = region else { return Some(address) };
            if !visit(address, &region.module) {
                return None;
            }
            if !std::mem::replace(&mut region.unwinds, true) {
                let tables = region.module.unwinding(region.addresses.clone(), region.offset);
                tables.into_iter().for_each(|tables| self.unwinder.add_module(tables));
            }
            let caller = self.unwinder.unwind_frame(frame, &mut registers, &mut self.cache, &mut read_word);
            frame = caller.ok().flatten().and_then(framehop::FrameAddress::from_return_address)?;
        }
    }
}
