//! Looks for the reason why the probe saw nothing of a command.

use elf::{ElfStream, abi, endian::AnyEndian, file::Class};
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Any word of the command may be the program, so each that names an executable is looked at.
pub fn explain(command: &[OsString]) -> Option<String> {
    command.iter().find_map(|word| {
        let problem = problem(&which::which(word).ok()?)?;
        Some(format!("{} {problem}", word.display()))
    })
}

pub fn is_32_bit(pid: i32) -> bool {
    let elf = File::open(format!("/proc/{pid}/exe"))
        .ok()
        .and_then(|file| ElfStream::<AnyEndian, _>::open_stream(file).ok());
    elf.is_some_and(|elf| elf.ehdr.class == Class::ELF32)
}

pub fn problem(program: &Path) -> Option<&'static str> {
    let file = File::open(program).ok()?;
    let is_set_id = file.metadata().ok()?.mode() & (libc::S_ISUID | libc::S_ISGID) != 0;
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(file).ok()?;
    if !elf.segments().iter().any(|segment| segment.p_type == abi::PT_INTERP) {
        return Some("is linked statically, so no library can be preloaded into it");
    }
    if elf.ehdr.class == Class::ELF32 {
        return Some("is a 32-bit program, and the probe is 64-bit");
    }
    if is_set_id {
        return Some("is set-user-id or set-group-id, so the loader ignores LD_PRELOAD");
    }
    let (symbols, names) = elf.symbol_table().ok()??;
    let defines_mpi = symbols.iter().any(|symbol| {
        !symbol.is_undefined() && names.get(symbol.st_name as usize).is_ok_and(|name| name == "PMPI_Init")
    });
    defines_mpi.then_some("has its MPI library linked in statically, so its calls cannot be intercepted")
}
