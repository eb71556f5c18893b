//! A loaded ELF object's dynamic symbols and relocations, read in place.

use libc::{Elf64_Phdr, Elf64_Sym, c_int, c_void, dl_phdr_info};
use std::ffi::CStr;
use std::ops::Range;
use std::slice::from_raw_parts;

const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_SONAME: usize = 14;
const DT_VERSYM: usize = 0x6fff_fff0;
const DT_VERDEF: usize = 0x6fff_fffc;
const DT_VERNEED: usize = 0x6fff_fffe;
/// In a symbol's version: it is not the default one.
const HIDDEN_VERSION: u16 = 0x8000;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_RELACOUNT: usize = 0x6fff_fff9;
const STB_WEAK: u8 = 2;

/// Valid while the object stays loaded. `find_map` holds the loader's lock, and the probe itself never goes.
#[derive(Clone, Copy)]
pub struct Object {
    base: usize,
    path: &'static CStr,
    headers: &'static [Elf64_Phdr],
    symbols: *const Elf64_Sym,
    strings: usize,
}

/// The parts of a `DT_GNU_HASH` table.
struct GnuHash {
    buckets: &'static [u32],
    first_symbol: usize,
    hashes: *const u32,
}

impl GnuHash {
    /// The symbol indices in the chain that starts at `first`.
    fn chain(&self, first: u32) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(first as usize).filter(|&index| index != 0), |&index| {
            // SAFETY: every index in a chain has a hash, whose low bit ends the chain.
            (unsafe { self.hashes.add(index - self.first_symbol).read() } & 1 == 0).then_some(index + 1)
        })
    }
}

/// # Safety
/// `at` holds a `T`.
unsafe fn read<T>(at: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { (at as *const T).read_unaligned() }
}

/// # Safety
/// `first` starts a list in which each entry has, at `link`, the distance to the next or zero.
unsafe fn linked(first: usize, link: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(first), move |&at| {
        // SAFETY: the caller's promise.
        Some(at + unsafe { read::<u32>(at + link) } as usize).filter(|&next| next != at)
    })
}

impl Object {
    /// Visits the loaded objects in the loader's order.
    pub fn find_map<T>(mut visit: impl FnMut(Object) -> Option<T>) -> Option<T> {
        type Visit<'a> = &'a mut dyn FnMut(Object) -> bool;
        unsafe extern "C" fn each(info: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
            // SAFETY: the loader passes a valid description, and `visit` is the closure below.
            unsafe { Object::new(&*info).is_some_and(|object| (*visit.cast::<Visit>())(object)).into() }
        }
        let mut found = None;
        let mut visit: Visit = &mut |object| {
            found = visit(object);
            found.is_some()
        };
        // SAFETY: `visit` outlives the iteration.
        unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
        found
    }

    unsafe fn new(info: &dl_phdr_info) -> Option<Self> {
        // SAFETY: the loader keeps the name and the headers while the object is loaded.
        let (path, headers) = unsafe {
            (CStr::from_ptr(info.dlpi_name), from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()))
        };
        let object =
            Self { base: info.dlpi_addr as usize, path, headers, symbols: std::ptr::null(), strings: 0 };
        Some(Self { symbols: object.table(DT_SYMTAB)? as _, strings: object.table(DT_STRTAB)?, ..object })
    }

    pub fn path(&self) -> &CStr {
        self.path
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, u32)> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.base + header.p_vaddr as usize;
            (start..start + header.p_memsz as usize, header.p_flags)
        })
    }

    pub fn span(&self) -> Range<usize> {
        self.segments(libc::PT_LOAD).map(|(range, _)| range).reduce(|a, b| a.start..b.end).unwrap_or(0..0)
    }

    fn dynamic(&self, tag: usize) -> Option<usize> {
        let (range, _) = self.segments(libc::PT_DYNAMIC).next()?;
        // SAFETY: the dynamic segment is a mapped array of tag and value.
        let entries = unsafe { from_raw_parts(range.start as *const [usize; 2], range.len() / 16) };
        entries.iter().take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag).map(|entry| entry[1])
    }

    /// The loader relocates these entries, except where the dynamic segment is read-only.
    fn table(&self, tag: usize) -> Option<usize> {
        self.dynamic(tag).map(|value| if value < self.base { self.base + value } else { value })
    }

    fn gnu_hash(&self) -> Option<GnuHash> {
        let table = self.table(DT_GNU_HASH)? as *const u32;
        // SAFETY: the table's layout: four counts, the Bloom filter's 64-bit words, the buckets, the hashes.
        unsafe {
            let [buckets, first_symbol, bloom_words, _] = table.cast::<[u32; 4]>().read().map(|n| n as usize);
            let buckets = from_raw_parts(table.add(4 + 2 * bloom_words), buckets);
            Some(GnuHash { buckets, first_symbol, hashes: buckets.as_ptr_range().end })
        }
    }

    fn symbol(&self, index: usize) -> &'static Elf64_Sym {
        // SAFETY: indices come from the object's own hash table or relocations.
        unsafe { &*self.symbols.add(index) }
    }

    pub fn name(&self, symbol: &Elf64_Sym) -> &'static CStr {
        self.string(symbol.st_name)
    }

    fn string(&self, offset: u32) -> &'static CStr {
        // SAFETY: the object's own tables name things by offsets into its string table.
        unsafe { CStr::from_ptr((self.strings + offset as usize) as _) }
    }

    pub fn address(&self, symbol: &Elf64_Sym) -> usize {
        self.base.wrapping_add(symbol.st_value as usize)
    }

    /// The part of the symbol table that holds all definitions.
    pub fn defined(&self) -> &'static [Elf64_Sym] {
        let indices = match (self.gnu_hash(), self.table(DT_HASH)) {
            (Some(hash), _) => {
                let last = hash.buckets.iter().max().and_then(|&first| hash.chain(first).last());
                last.map_or(0..0, |last| hash.first_symbol..last + 1)
            }
            // SAFETY: the second word of a `DT_HASH` table counts the symbols.
            (None, Some(table)) => 0..(unsafe { (table as *const u32).add(1).read() }) as usize,
            (None, None) => 0..0,
        };
        // SAFETY: the hash table vouches for these indices.
        unsafe { from_raw_parts(self.symbols.add(indices.start), indices.len()) }
    }

    /// The default version of a symbol.
    pub fn lookup(&self, name: &CStr) -> Option<usize> {
        self.lookup_where(name, |version| version & HIDDEN_VERSION == 0)
    }

    pub fn lookup_version(&self, name: &CStr, wanted: &CStr) -> Option<usize> {
        // SAFETY: `Elf64_Verdef`: its index at 4, and the distances to its name's entry at 12 and to the next at 16.
        let index = unsafe {
            let mut definitions = linked(self.table(DT_VERDEF)?, 16);
            let found = definitions
                .find(|&at| self.string(read::<u32>(at + read::<u32>(at + 12) as usize)) == wanted)?;
            read::<u16>(found + 4)
        };
        self.lookup_where(name, |version| version & !HIDDEN_VERSION == index)
    }

    /// The version of `name` that this object was linked against.
    pub fn wanted_version(&self, name: &CStr) -> Option<&'static CStr> {
        let defined = self.defined();
        let count = (defined.as_ptr_range().end as usize - self.symbols as usize) / size_of::<Elf64_Sym>();
        let count = count.max(self.gnu_hash().map_or(0, |hash| hash.first_symbol));
        let symbol = (1..count)
            .map(|index| self.symbol(index))
            .find(|symbol| symbol.st_shndx == 0 && self.name(symbol) == name)?;
        let index = self.version(symbol) & !HIDDEN_VERSION;
        // SAFETY: `Elf64_Verneed` has the distances to its entries at 8 and to the next at 12. Each entry has its
        // index at 6, its name at 8 and the distance to the next at 12.
        unsafe {
            let mut entries = linked(self.table(DT_VERNEED)?, 12)
                .flat_map(|at| linked(at + read::<u32>(at + 8) as usize, 12));
            entries.find(|&at| read::<u16>(at + 6) == index).map(|at| self.string(read(at + 8)))
        }
    }

    pub fn soname(&self) -> Option<&'static CStr> {
        self.dynamic(DT_SONAME).map(|offset| self.string(offset as u32))
    }

    fn version(&self, symbol: &Elf64_Sym) -> u16 {
        let index = (std::ptr::from_ref(symbol) as usize - self.symbols as usize) / size_of::<Elf64_Sym>();
        // SAFETY: the table has an entry for each symbol.
        self.table(DT_VERSYM).map_or(1, |table| unsafe { read(table + 2 * index) })
    }

    fn lookup_where(&self, name: &CStr, has_version: impl Fn(u16) -> bool) -> Option<usize> {
        let defines = |symbol: &&Elf64_Sym| {
            symbol.st_shndx != 0 && self.name(symbol) == name && has_version(self.version(symbol))
        };
        let symbol = match self.gnu_hash() {
            Some(table) => {
                let hash =
                    name.to_bytes().iter().fold(5381u32, |h, &c| h.wrapping_mul(33).wrapping_add(c.into()));
                let first = table.buckets[(hash as usize).checked_rem(table.buckets.len())?];
                table.chain(first).map(|index| self.symbol(index)).find(defines)
            }
            None => self.defined().iter().find(defines),
        };
        symbol.map(|symbol| self.address(symbol))
    }

    /// The slots where the loader stored the address of a weak undefined symbol.
    pub fn weak_references(&self, kinds: &[u32]) -> impl Iterator<Item = (*mut usize, &'static CStr)> {
        let relocations = match (self.table(DT_RELA), self.dynamic(DT_RELASZ)) {
            // SAFETY: the table is a mapped array of offset, info and addend.
            (Some(table), Some(bytes @ 1..)) => unsafe {
                from_raw_parts(table as *const [usize; 3], bytes / 24)
            },
            _ => &[],
        };
        let without_symbol = self.dynamic(DT_RELACOUNT).unwrap_or(0);
        relocations.iter().skip(without_symbol).filter_map(|&[offset, info, _]| {
            let symbol = kinds.contains(&(info as u32)).then(|| self.symbol(info >> 32))?;
            (symbol.st_shndx == 0 && symbol.st_info >> 4 == STB_WEAK)
                .then(|| ((self.base + offset) as *mut usize, self.name(symbol)))
        })
    }

    /// Runs `write` while `range` is writable, unless the system refuses that.
    pub fn patch(&self, range: Range<usize>, write: impl FnOnce()) {
        // SAFETY: no precondition.
        let page_mask = !(unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize - 1);
        let Some((_, flags)) = self.segments(libc::PT_LOAD).find(|(at, _)| at.contains(&range.start)) else {
            return;
        };
        // The loader protects only the whole pages of this segment.
        let sealed = self
            .segments(libc::PT_GNU_RELRO)
            .any(|(at, _)| (at.start..at.end & page_mask).contains(&range.start));
        if flags & libc::PF_W != 0 && !sealed {
            return write();
        }
        let before = libc::PROT_READ | if flags & libc::PF_X != 0 { libc::PROT_EXEC } else { 0 };
        let start = range.start & page_mask;
        // SAFETY: the pages belong to this object, and end with the protection that they had.
        let protect = |protection| unsafe { libc::mprotect(start as _, range.end - start, protection) };
        if protect(before | libc::PROT_WRITE) == 0 {
            write();
            protect(before);
        }
    }
}
