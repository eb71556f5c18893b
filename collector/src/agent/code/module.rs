//! An executable or library that a traced process has mapped.

use elf::{ElfStream, endian::NativeEndian};
use framehop::ExplicitModuleSectionInfo;
use rustix::process::{Resource, getrlimit};
use std::fs::File;
use std::io::{Cursor, Read, Seek};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use tracecap_schemas::Text;
use tracecap_schemas::tables::is_runtime;

pub const VDSO: &str = "[vdso]";

pub type Bytes = Arc<[u8]>;

pub struct Module {
    pub path: String,
    pub name: Text,
    pub is_runtime: bool,
    /// Held open, so that names come from the file that ran even if it is rebuilt meanwhile.
    file: Option<File>,
    /// Read when a stack first passes through it.
    frames: OnceLock<Option<Frames>>,
}

/// A module's unwind tables.
struct Frames {
    sections: ExplicitModuleSectionInfo<Bytes>,
    /// Its code's stated address less its offset in the file.
    code_shift: u64,
}

impl Frames {
    fn read(image: impl Read + Seek) -> Option<Self> {
        let mut elf = ElfStream::<NativeEndian, _>::open_stream(image)
            .ok()
            .filter(|elf| elf.ehdr.class == elf::file::Class::ELF64)?;
        let code = elf
            .segments()
            .iter()
            .find(|segment| segment.p_type == elf::abi::PT_LOAD && segment.p_flags & elf::abi::PF_X != 0)?;
        let code_shift = code.p_vaddr.wrapping_sub(code.p_offset);
        let mut section = |name| {
            let header = *elf.section_header_by_name(name).ok()??;
            Some((
                header.sh_addr..header.sh_addr + header.sh_size,
                Bytes::from(elf.section_data(&header).ok()?.0),
            ))
        };
        let ((eh_frame_svma, eh_frame), (eh_frame_hdr_svma, eh_frame_hdr)) =
            (section(".eh_frame").unzip(), section(".eh_frame_hdr").unzip());
        let sections = ExplicitModuleSectionInfo {
            eh_frame_svma,
            eh_frame,
            eh_frame_hdr_svma,
            eh_frame_hdr,
            ..Default::default()
        };
        Some(Self { sections, code_shift })
    }
}

impl Module {
    pub fn open(pid: i32, path: String) -> Self {
        let name = Text::from(path.rsplit('/').next().unwrap_or_default());
        // Through the process's root, in case it has its own mounts.
        let open = || File::open(format!("/proc/{pid}/root{path}")).or_else(|_| File::open(&path)).ok();
        // Descriptors are given out from below, so this leaves half of a low limit to what cannot do without.
        let spare =
            getrlimit(Resource::Nofile).current.map_or(u64::MAX, |limit| (limit / 2).saturating_sub(16));
        let file = (path != VDSO).then(open).flatten().filter(|file| (file.as_raw_fd() as u64) < spare);
        Self { is_runtime: is_runtime(&name), path, name, file, frames: OnceLock::new() }
    }

    /// A path that leads to the file that ran. Its own is best: separate debug files are found beside it.
    pub fn readable_path(&self) -> Option<PathBuf> {
        let Some(file) = &self.file else { return (self.path != VDSO).then(|| self.path.clone().into()) };
        let inode =
            |metadata: std::io::Result<std::fs::Metadata>| metadata.ok().map(|file| (file.dev(), file.ino()));
        let unchanged = inode(file.metadata()) == inode(std::fs::metadata(&self.path));
        Some(if unchanged {
            self.path.clone().into()
        } else {
            format!("/proc/self/fd/{}", file.as_raw_fd()).into()
        })
    }

    pub fn unwinding(&self, addresses: Range<u64>, offset: u64) -> Option<framehop::Module<Bytes>> {
        let read = || match &self.file {
            None if self.path == VDSO => own_vdso(addresses.clone()).and_then(Frames::read),
            None => Frames::read(File::open(&self.path).ok()?),
            Some(file) => Frames::read(file),
        };
        let frames = self.frames.get_or_init(read).as_ref()?;
        let base = addresses.start.wrapping_sub(offset.wrapping_add(frames.code_shift));
        Some(framehop::Module::new(self.path.clone(), addresses, base, frames.sections.clone()))
    }
}

/// The kernel maps the same image into every process.
fn own_vdso(theirs: Range<u64>) -> Option<Cursor<Vec<u8>>> {
    let mut image = vec![0; (theirs.end - theirs.start) as usize];
    // SAFETY: no precondition.
    let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) };
    File::open("/proc/self/mem").and_then(|memory| memory.read_exact_at(&mut image, start)).ok()?;
    Some(Cursor::new(image))
}
